"""Walking a scene graph, whose instances can multiply a small file into more than could ever be built."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.load.model import Mesh, Model, check_count

DEEPEST = 1000
MOST_PLACEMENTS = 1 << 22


@dataclass(eq=False)
class SceneNode:
    transform: NDArray[np.float64] = field(default_factory=lambda: np.eye(4))
    meshes: list[Mesh] = field(default_factory=list)
    children: list["SceneNode"] = field(default_factory=list)
    instances: NDArray[np.float64] | None = None  # transforms that each place the meshes once, within `transform`


def count_instanced(name: str, root: SceneNode) -> int:
    """The triangles after instancing. Each node is counted once, so a graph past a limit is refused at once."""
    return _triangles_below(name, root)[root]


def _triangles_below(name: str, root: SceneNode) -> dict[SceneNode, int]:
    totals: dict[SceneNode, tuple[int, int, int]] = {}  # triangles, placements, levels
    path = [(root, iter(root.children))]
    while path:
        node, children = path[-1]
        if child := next((child for child in children if child not in totals), None):
            path.append((child, iter(child.children)))
        else:
            below = [totals[child] for child in node.children]
            copies = 1 if node.instances is None else len(node.instances)
            triangles = copies * sum(map(len, node.meshes)) + sum(total[0] for total in below)
            placements = copies + sum(total[1] for total in below)
            levels = 1 + max((total[2] for total in below), default=0)
            totals[node] = triangles, placements, levels
            path.pop()
        if len(path) + totals.get(node, (0, 0, 0))[2] > DEEPEST:
            raise KdrenderError(
                f"{name}: its nodes form a cycle, or nest past the depth limit of {DEEPEST}; flatten the scene"
            )
    triangles, placements, _ = totals[root]
    check_count(name, triangles)
    check_placements(name, placements)
    return {node: total[0] for node, total in totals.items()}


def check_placements(name: str, count: int) -> None:
    if count > MOST_PLACEMENTS:
        raise KdrenderError(
            f"{name}: {count:,} instances are past the limit of {MOST_PLACEMENTS:,}; merge some of them"
        )


def _placed_below(node: SceneNode, above: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore", over="ignore"):
        return above @ node.transform


def places(root: SceneNode) -> dict[SceneNode, NDArray[np.float64]]:
    """Each node's transform to the world. Of a node that is placed several times, the last one."""
    found, waiting = dict[SceneNode, NDArray[np.float64]](), [(root, np.eye(4))]
    while waiting:
        node, above = waiting.pop()
        if node not in found:
            found[node] = _placed_below(node, above)
            waiting += [(child, found[node]) for child in node.children]
    return found


def model_of_graph(name: str, root: SceneNode, description: SceneDescription) -> Model:
    """What has no triangles is taken out of the graph, since it could be placed millions of times."""
    triangles = _triangles_below(name, root)
    for node in triangles:
        node.meshes = [mesh for mesh in node.meshes if len(mesh)]
        node.children = [child for child in node.children if triangles[child]]

    def meshes() -> Iterator[Mesh]:
        waiting = [(root, np.eye(4))]
        while waiting:
            node, above = waiting.pop()
            transform = _placed_below(node, above)
            for placement in [transform] if node.instances is None or not node.meshes else transform @ node.instances:
                yield from (mesh.placed(placement) for mesh in node.meshes)
            waiting += [(child, transform) for child in reversed(node.children)]

    return Model(name, meshes, triangles[root], description)
