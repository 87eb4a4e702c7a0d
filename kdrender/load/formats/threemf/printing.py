"""Makes a project's objects look as they come off the printer, with their holes cut and their colours changed.

An object's node is shared by its build items, so what changes is a copy.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.threemf.cutting import Modifier, Solid, cut
from kdrender.load.formats.threemf.filaments import Filaments
from kdrender.load.formats.threemf.heights import Change, banded, bands_of
from kdrender.load.formats.threemf.slicer import Volume
from kdrender.load.graph import SceneNode
from kdrender.load.model import Mesh
from kdrender.load.source import Source

Matrix = NDArray[np.float64]

_TRIANGLE_BYTES = 250  # of memory, while its colours are changed


class Printer:
    """Works on the nodes of build items. `volumes` has the node of each part of an object that has settings."""

    def __init__(
        self, source: Source, filaments: Filaments, volumes: dict[SceneNode, Volume], layer_height: float
    ) -> None:
        self._source = source
        self._filaments = filaments
        self._volumes = volumes
        self._layer_height = layer_height
        self._cut_object = cache(self._new_cut_object)

    def cut_parts(self, item: SceneNode) -> list[SceneNode]:
        """Hide the parts of a build item that are cut, and return a further item with what is left of them, if any.

        That is for the end of the graph, so that all the other faces keep their numbers.
        """
        [placed] = item.children
        uncut, remains = self._cut_object(placed)
        item.children = [uncut]
        return [replace(item, children=[remains])] if remains else []

    def _new_cut_object(self, placed: SceneNode) -> tuple[SceneNode, SceneNode | None]:
        """Return an object with its cut parts hidden, and a node with their remains."""
        parts = {part: self._volumes[part] for part in placed.children if part in self._volumes}
        negatives = [solid for part, volume in parts.items() if volume.is_negative for solid in _solids(part)]
        modifiers = [
            Modifier(solid, self._filaments.material(volume.filament))
            for part, volume in parts.items()
            if volume.recolors
            for solid in _solids(part)
        ]
        if not negatives and not modifiers:
            return placed, None
        name = f"the object {placed.name[:60]}" if placed.name else "an object"
        uncut = replace(placed, children=[])
        remains = SceneNode(name=placed.name, is_one_object=placed.is_one_object)
        for part in placed.children:
            solids = [] if part.is_hidden else list(_solids(part))
            material = self._filaments.material(parts[part].filament if part in parts else 1)
            outcomes = [cut(self._source, name, solid, material, negatives, modifiers) for solid in solids]
            if not any(outcomes):
                uncut.children.append(part)
                continue
            uncut.children.append(replace(part, is_hidden=True))
            for solid, pieces in zip(solids, outcomes, strict=True):
                whole = SceneNode(solid.transform, [solid.mesh], name=part.name)
                remains.children.append(SceneNode(meshes=pieces, name=part.name) if pieces else whole)
        return uncut, remains if remains.children else None

    def change_colors(self, items: dict[SceneNode, list[Change]], changes: list[Change]) -> None:
        """Give the build items of one plate the colours that its changes lead to, and those of their own."""
        meshes = {id(solid.mesh): solid.mesh for item in items for solid in _solids(item)}
        used = {material for mesh in meshes.values() for material in np.unique(mesh.materials).tolist()}
        if len(used) == 1 and not any(items.values()):
            changes = [change._replace(filament=0) if change.color else change for change in changes]
        else:  # a slicer turns to another filament only on a plate that has just one
            changes = [change for change in changes if change.color]

        @cache  # so that copies which stand the same way share their meshes
        def changed(key: int, height_row: tuple[float, ...], own: tuple[Change, ...]) -> Mesh:
            return self._banded(meshes[key], np.array(height_row), [*changes, *own])

        def change(own: tuple[Change, ...], mesh: Mesh, transform: Matrix) -> Mesh:
            return changed(id(mesh), tuple(transform[2].tolist()), own)

        for item, own in items.items():
            if own or changes:
                item.children = _with_meshes(item, np.eye(4), partial(change, tuple(own))).children

    def _banded(self, mesh: Mesh, height_row: NDArray[np.float64], changes: list[Change]) -> Mesh:
        """Return a mesh in the colours that some changes lead to. `height_row` is the third of its transform."""
        filaments = self._filaments
        self._source.check_fits(len(mesh) * _TRIANGLE_BYTES)
        heights = mesh.corners() @ height_row[:3] + height_row[3]
        materials = np.asarray(mesh.materials)
        for material in np.intersect1d(materials, list(filaments.of_material)).tolist():
            bands = bands_of(filaments.of_material[material], changes, self._layer_height, filaments.color_of)
            if len(bands) > 1:
                chosen = materials == material
                mesh = banded(mesh, heights, chosen, bands, filaments.flat_material, filaments.ramp_material)
        return mesh


def _solids(top: SceneNode) -> Iterator[Solid]:
    """Yield the meshes in a node and below it, with their transforms to its parent. It may be hidden, but they not."""
    waiting = [(top, top.transform)]
    while waiting:
        node, transform = waiting.pop()
        yield from (Solid(mesh, transform) for mesh in node.meshes)
        waiting += [(child, transform @ child.transform) for child in reversed(node.children) if not child.is_hidden]


def _with_meshes(node: SceneNode, above: Matrix, change: Callable[[Mesh, Matrix], Mesh]) -> SceneNode:
    """Return a copy of a node and of all below it, in which each mesh that is drawn has been changed."""
    if node.is_hidden:
        return node
    transform = above @ node.transform
    meshes = [change(mesh, transform) for mesh in node.meshes]
    return replace(node, meshes=meshes, children=[_with_meshes(child, transform, change) for child in node.children])
