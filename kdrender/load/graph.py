"""Walking a scene graph, whose nodes can multiply a small file into more than could ever be built."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.objects import Objects, Run
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.load.model import Mesh, Model, Part, Prototype, prototypes_of
from kdrender.scene.contents import MOST_INSTANCES
from kdrender.shapes.primitive import KINDS, TRIANGLE

DEEPEST = 1000
PLACEMENT_BYTES = 200


@dataclass(eq=False)
class SceneNode:
    transform: NDArray[np.float64] = field(default_factory=lambda: np.eye(4))
    meshes: list[Mesh] = field(default_factory=list)  # nodes that have the same ones share a prototype
    children: list["SceneNode"] = field(default_factory=list)
    instances: NDArray[np.float64] | None = None  # transforms that each place the meshes once, within `transform`
    name: str | None = None  # without one, its meshes belong to the object of the node above it
    materials: range | None = None  # that its meshes choose from, if not all
    is_hidden: bool = False  # with all below it. Those are triangles, and they keep their numbers


class _Total(NamedTuple):
    """Of a node and all below it."""

    faces: int
    placements: int
    levels: int


def check_graph(name: str, root: SceneNode) -> dict[SceneNode, _Total]:
    """Each node is counted once, so a graph past a limit is refused at once."""
    totals: dict[SceneNode, _Total] = {}
    path = [(root, iter(root.children))]
    while path:
        node, children = path[-1]
        if child := next((child for child in children if child not in totals), None):
            path.append((child, iter(child.children)))
        else:
            below = [totals[child] for child in node.children]
            copies = 1 if node.instances is None else len(node.instances)
            totals[node] = _Total(
                copies * sum(map(len, node.meshes)) + sum(total.faces for total in below),
                copies + sum(total.placements for total in below),
                1 + max((total.levels for total in below), default=0),
            )
            path.pop()
        if len(path) + (totals[node].levels if node in totals else 0) > DEEPEST:
            raise KdrenderError(
                f"{name}: its nodes form a cycle, or nest past the depth limit of {DEEPEST}; flatten the scene"
            )
    check_placements(name, totals[root].placements)
    return totals


def check_placements(name: str, count: int) -> None:
    if count > MOST_INSTANCES:
        raise KdrenderError(f"{name}: {count:,} instances are past the limit of {MOST_INSTANCES:,}; merge some of them")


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


@dataclass
class _Owner:
    """A placed node. It becomes an object once it is known to have faces."""

    name: str
    number: int | None = None


class _Placements:
    """Gathers them by prototype, in the order of their faces."""

    def __init__(self, materials: range) -> None:
        self.objects, self.counts, self._materials = Objects(), [0] * len(KINDS), materials
        self._prototypes: dict[tuple[int, ...], list[Prototype]] = {}
        self._placed = defaultdict[tuple[Prototype, range], Any](lambda: (bytearray(), array("q")))

    def add(self, node: SceneNode, transform: NDArray[np.float64], owner: _Owner) -> None:
        if (key := tuple(map(id, node.meshes))) not in self._prototypes:
            self._prototypes[key] = prototypes_of(node.meshes)
        if node.instances is not None:
            with np.errstate(invalid="ignore", over="ignore"):
                transform = transform @ node.instances
            number, copies = self.objects.add(owner.name, len(transform)), len(transform)
        else:
            owner.number = self.objects.add(owner.name) if owner.number is None else owner.number
            number, copies = owner.number, 1
        for prototype in self._prototypes[key]:
            first, each = self.counts[prototype.kind], prototype.count
            transforms, first_faces = self._placed[prototype, node.materials or self._materials]
            transforms += transform.tobytes()
            first_faces.extend(range(first, first + each * copies, each))
            self.objects.assign(prototype.kind, Run(first, each, number))
            self.counts[prototype.kind] += each * copies

    def parts(self) -> list[Part]:
        return [
            Part(
                prototype, np.frombuffer(transforms).reshape(-1, 4, 4), np.frombuffer(first_faces, np.int64), materials
            )
            for (prototype, materials), (transforms, first_faces) in self._placed.items()
        ]


def model_of_graph(
    name: str, root: SceneNode, description: SceneDescription, check_fits: Callable[[float], None] = lambda _: None
) -> Model:
    """What has no faces is taken out of the graph, since it could be placed millions of times."""
    totals = check_graph(name, root)
    for node in totals:
        node.meshes = [mesh for mesh in node.meshes if len(mesh) and (node.instances is None or len(node.instances))]
        node.children = [child for child in node.children if totals[child].faces]
    check_fits(check_graph(name, root)[root].placements * PLACEMENT_BYTES)

    placements, waiting = _Placements(range(len(description.materials))), [(root, np.eye(4), _Owner(""))]
    while waiting:
        node, above, owner = waiting.pop()
        if node.is_hidden:
            placements.counts[TRIANGLE] += totals[node].faces
            continue
        transform, owner = _placed_below(node, above), owner if node.name is None else _Owner(node.name)
        if node.meshes:
            placements.add(node, transform, owner)
        waiting += [(child, transform, owner) for child in reversed(node.children)]
    return Model(name, placements.parts(), placements.counts, description, placements.objects)
