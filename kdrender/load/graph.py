"""Walking a scene graph, whose nodes can multiply a small file into more than could ever be built."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import repeat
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


@dataclass(eq=False, slots=True)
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


def _total_of(node: SceneNode, totals: dict[SceneNode, _Total]) -> _Total:
    placements = 1 if node.instances is None else len(node.instances)
    faces = placements * sum(map(len, node.meshes))
    levels = 0
    for child in node.children:
        below = totals[child]
        faces += below.faces
        placements += below.placements
        levels = max(levels, below.levels)
    return _Total(faces, placements, levels + 1)


def check_graph(name: str, root: SceneNode) -> dict[SceneNode, _Total]:
    """Each node is counted once, so a graph past a limit is refused at once."""
    totals: dict[SceneNode, _Total] = {}
    path = [(root, iter(root.children))]
    while path:
        node, children = path[-1]
        for child in children:
            if child not in totals:
                if child.children:
                    path.append((child, iter(child.children)))
                    break
                totals[child] = _total_of(child, totals)
        else:
            totals[node] = _total_of(node, totals)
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


class Places:
    """The nodes of a graph, with their transforms to the world. A node that is placed several times has its last."""

    def __init__(self, root: SceneNode) -> None:
        self._parents: dict[SceneNode, SceneNode | None] = {}
        self._transforms: dict[SceneNode | None, NDArray[np.float64]] = {None: np.eye(4)}
        waiting: list[tuple[SceneNode, SceneNode | None]] = [(root, None)]
        while waiting:
            node, parent = waiting.pop()
            if node not in self._parents:
                self._parents[node] = parent
                waiting += zip(node.children, repeat(node))

    def __contains__(self, node: SceneNode) -> bool:
        return node in self._parents

    def __getitem__(self, node: SceneNode) -> NDArray[np.float64]:
        """Only the few nodes that are asked for are worked out."""
        unknown = list[SceneNode]()
        above: SceneNode | None = node
        while above is not None and above not in self._transforms:
            unknown.append(above)
            above = self._parents[above]
        with np.errstate(invalid="ignore", over="ignore"):
            for below in reversed(unknown):
                self._transforms[below] = self._transforms[self._parents[below]] @ below.transform
        return self._transforms[node]


@dataclass(slots=True)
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
        if node.children:
            node.children = [child for child in node.children if totals[child].faces]
        is_placed = node.instances is None or len(node.instances) > 0
        node.meshes = list(filter(len, node.meshes)) if is_placed else []
    if not all(total.faces for total in totals.values()):
        totals |= check_graph(name, root)
    check_fits(totals[root].placements * PLACEMENT_BYTES)

    placements = _Placements(range(len(description.materials)))
    waiting = [(root, np.eye(4), _Owner(""))]
    with np.errstate(invalid="ignore", over="ignore"):
        while waiting:
            node, above, owner = waiting.pop()
            if node.is_hidden:
                placements.counts[TRIANGLE] += totals[node].faces
                continue
            transform = above @ node.transform
            if node.name is not None:
                owner = _Owner(node.name)
            if node.meshes:
                placements.add(node, transform, owner)
            for child in reversed(node.children):
                waiting.append((child, transform, owner))
    return Model(name, placements.parts(), placements.counts, description, placements.objects)
