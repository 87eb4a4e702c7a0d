"""Reads where a point instancer places its prototypes, and the primvars that it hands down to them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pxr import UsdGeom

from kdrender.load.formats.usd.primvars import InheritedPrimvars, PrimPrimvars, fitting
from kdrender.load.graph import SceneNode, check_placements
from kdrender.load.model import Mesh
from kdrender.load.source import Source

_BY_INSTANCE = ("vertex", "varying", "faceVarying")
_TO_NOTHING = (0, 0, 0, 1)  # the factors of a transform's columns that scale it to a point
_MOST_LOOKS = 4096  # of one prototype. Each takes a material of its own
_FINEST_STEPS = 256  # that a component's values are rounded to, where there are more looks than that


class _Leaf(NamedTuple):
    """A prototype's mesh, with each of its placements in that prototype."""

    meshes: list[Mesh]
    transforms: NDArray[np.float64]
    first_materials: NDArray[np.int64]
    material_count: int


class Instancer:
    """A point instancer at one time."""

    def __init__(self, source: Source, prim: Any, time: Any, primvars: PrimPrimvars) -> None:
        self._source = source
        self._path = prim.GetPath()
        self._primvars = primvars
        instancer = UsdGeom.PointInstancer(prim)
        self._chosen = np.array(instancer.GetProtoIndicesAttr().Get(time) or (), int)
        check_placements(str(source.path), len(self._chosen))
        matrices = instancer.ComputeInstanceTransformsAtTime(
            time, time, instancer.ExcludeProtoXform, instancer.IgnoreMask
        )
        if len(matrices) != len(self._chosen):
            raise source.error(f"the arrays of the instancer {prim.GetPath()} do not suit each other")
        self._transforms = np.array(matrices).reshape(-1, 4, 4).swapaxes(1, 2)
        self._is_shown = np.array(instancer.ComputeMaskAtTime(time) or True)  # the mask is empty if all are shown
        if instancer.GetInvisibleIdsAttr().ValueMightBeTimeVarying():  # then those that are hidden keep their numbers
            self._transforms[~np.broadcast_to(self._is_shown, len(self._chosen))] *= _TO_NOTHING
            self._is_shown = np.array(True)
        self._prototypes = list(map(prim.GetStage().GetPrimAtPath, instancer.GetPrototypesRel().GetTargets()))

    def prototypes(self) -> Iterator[tuple[Any, NDArray[np.int64]]]:
        """Yield each prototype that is shown, with the numbers of its instances."""
        for number, prototype in enumerate(self._prototypes):
            instances = np.flatnonzero(self._is_shown & (self._chosen == number))
            if not len(instances):
                continue
            if not prototype:
                raise self._source.error(f"the instancer {self._path} places a prototype that is not there")
            yield prototype, instances

    def groups(self, instances: NDArray[np.int64], names: set[str]) -> list[tuple[InheritedPrimvars, NDArray[Any]]]:
        """Return the sets of these instances that agree on the primvars with these names, each with their values."""
        found = {name: self._primvars.named(name) for name in self._primvars.names(*_BY_INSTANCE) if name in names}
        counts = dict.fromkeys(_BY_INSTANCE, len(self._chosen))
        primvars = fitting(self._source, {name: primvar for name, primvar in found.items() if primvar}, counts)
        if not primvars:
            return [({}, instances)]
        values = {
            name: np.nan_to_num(primvar.values[primvar.indices[instances * (primvar.interpolation != "constant")]])
            for name, primvar in primvars.items()
        }
        labels = _labels(np.hstack(list(values.values())).astype(float))
        groups = []
        for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
            means = {name: tuple(each[rows].mean(0, dtype=float).tolist()) for name, each in values.items()}
            groups.append((means, instances[rows]))
        return groups

    def placed(self, groups: list[tuple[SceneNode, NDArray[Any]]], name: str) -> Iterator[SceneNode]:
        """Yield the nodes that place one prototype, given its node for each set of instances.

        A node's instances place only its own meshes, so each of the prototype's meshes gets a separate one.
        """
        uses = defaultdict[tuple[int, int], list[tuple[_Leaf, NDArray[Any]]]](list)
        for node, instances in groups:
            for place, leaf in enumerate(_leaves(node, np.eye(4))):
                uses[place, id(leaf.meshes)].append((leaf, instances))
        for leaves in uses.values():
            numbers = []
            transforms = []
            shifts = []
            for leaf, instances in leaves:
                numbers.append(instances.repeat(len(leaf.transforms)))
                transforms.append((self._transforms[instances, None] @ leaf.transforms).reshape(-1, 4, 4))
                shifts.append(np.tile(leaf.first_materials, len(instances)))
            order = np.argsort(np.concatenate(numbers), kind="stable")
            yield SceneNode(
                meshes=leaf.meshes,
                instances=np.concatenate(transforms)[order],
                name=name,
                materials=range(leaf.material_count),
                material_shifts=np.concatenate(shifts)[order],
            )


def _labels(rows: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return a number for each row that equal rows share. If there would be too many, rows that are near do too."""
    shares = (rows - rows.min(0)) / np.maximum(np.ptp(rows, axis=0), 1e-30)
    steps = float(_FINEST_STEPS)
    while True:
        distinct, labels = np.unique(rows, axis=0, return_inverse=True)
        if len(distinct) <= _MOST_LOOKS:
            return labels.ravel()
        rows = np.rint(shares * (int(steps) - 1))
        steps /= 2


def _leaves(node: SceneNode, above: NDArray[np.float64]) -> Iterator[_Leaf]:
    """Yield the meshes of a node and of all below it, with their transforms to the space above that node."""
    transform = above @ node.transform
    if node.is_switched_off:
        transform = transform * _TO_NOTHING
    if node.meshes and node.materials:
        transforms = transform[None] if node.instances is None else transform @ node.instances
        shifts = np.zeros(len(transforms), np.int64) if node.material_shifts is None else node.material_shifts
        yield _Leaf(node.meshes, transforms, node.materials.start + shifts, len(node.materials))
    for child in node.children:
        yield from _leaves(child, transform)
