"""Reads COLLADA's controllers, which deform a geometry: a morph blends shapes, and a skin follows a skeleton."""

from collections import ChainMap
from collections.abc import Container
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.dae.document import ColladaDocument
from kdrender.load.formats.dae.geometry import Geometries
from kdrender.load.model import Channel, Mesh
from kdrender.load.parsing.skinning import SKINNED_BYTES, Influences, moved_normals, moved_points
from kdrender.load.parsing.xml import Element, tag_of

_MOST_CONTROLLERS = 8  # above one geometry. There are seldom more than a skin of a morph
_MOST_WORDS = 8  # in the name of a joint
_INFLUENCE_BYTES = 80  # of memory
_MORPHED_BYTES = 64  # of memory, for each vertex


class Deformers(NamedTuple):
    """A geometry, with the elements that deform it. Either of those may be None."""

    geometry: Element
    morph: Element = None
    skin: Element = None


class Deformation(NamedTuple):
    """What the deformers do to a geometry's vertices."""

    positions: NDArray[Any] | None  # that a morph has made, if it has any weight
    blend: NDArray[np.float64] | None  # a skin's 3 x 4 matrix for each vertex

    def applied_to(self, mesh: Mesh) -> Mesh:
        """Return one of the geometry's meshes in this pose. Only the vertices that it uses are moved."""
        if self.positions is not None:  # the file's normals are those of the base shape
            mesh = replace(mesh, positions=mesh.positions._replace(values=self.positions), normals=None)
        if self.blend is None:
            return mesh
        vertices = mesh.positions.indices
        used, places = np.unique(vertices, return_inverse=True)
        points = moved_points(self.blend[used], mesh.positions.values[used, :3])
        mesh = replace(mesh, positions=Channel(points, places))
        if mesh.normals is None:
            return mesh
        normals = moved_normals(self.blend[vertices.ravel()], mesh.normals.corners().reshape(-1, 3))
        return replace(mesh, normals=Channel(normals, np.arange(vertices.size).reshape(vertices.shape)))


class Controllers:
    """Reads the controllers of a document."""

    def __init__(self, document: ColladaDocument, geometries: Geometries) -> None:
        self._document = document
        self._source = document.source
        self._geometries = geometries
        self._nodes_below = cache(_nodes_by_name)

    def deformers(self, instance: Element) -> Deformers:
        """Return what an `instance_controller` draws."""
        document = self._document
        found: dict[str, Element] = {}
        controller = document.target("controller", instance)
        for _ in range(_MOST_CONTROLLERS):
            deformer = next(controller.iterchildren("{*}skin", "{*}morph"), None)
            if deformer is None:
                break
            found.setdefault(tag_of(deformer), deformer)
            deformed = deformer.get("source")
            controller = document.find("controller", deformed, deformer)
            if controller is None or document.find("geometry", deformed, deformer) is not None:
                return Deformers(document.target("geometry", deformer, "source"), **found)
        raise document.error(instance, "leads to no geometry")

    def morphed(self, morph: Element, geometry: Element) -> NDArray[Any] | None:
        """Return the positions that a morph gives a geometry's vertices, or None if no target has any weight."""
        names = self._names(morph.find("{*}targets"), "MORPH_TARGET")
        weights = self._numbers(morph.find("{*}targets"), "MORPH_WEIGHT")
        if not weights.any():
            return None
        base = self._geometries.positions(geometry)
        self._source.check_fits(len(base) * _MORPHED_BYTES)
        positions = base.copy()
        for name, weight in zip(names, weights, strict=False):
            if not weight:
                continue
            target = self._document.find("geometry", name, morph)
            shape = None if target is None else self._geometries.positions(target)
            if shape is None or shape.shape != base.shape:
                raise self._document.error(morph, f"has the target {name[:60]}, which is absent or is of another mesh")
            positions += weight * (shape if morph.get("method") == "RELATIVE" else shape - base)
        return positions

    def bind_shape(self, skin: Element) -> NDArray[np.float64]:
        """Return the transform that a skin's geometry had when it was bound."""
        matrix = skin.find("{*}bind_shape_matrix")
        return np.eye(4) if matrix is None else self._document.numbers(matrix, 16).reshape(4, 4)

    def joints(self, skin: Element, instance: Element, scene: Element) -> list[Element]:
        """Return the node of each of a skin's joints, or None for one that is not found.

        They should lie below the instance's `skeleton` elements, but many exporters give too few of those, or none.
        """
        skeletons = [self._document.find("node", root.text, instance) for root in instance.iterfind("{*}skeleton")]
        roots = [root for root in skeletons if root is not None]
        nodes = ChainMap(*map(self._nodes_below, [*roots, scene]))
        names = self._names(skin.find("{*}joints"), "JOINT")
        count = len(self.inverse_binds(skin))
        if len(names) > count:  # Autodesk's exporter leaves the spaces in them
            names = _rejoined(names, nodes)
        return [nodes.get(name) for name in names[:count]]

    def inverse_binds(self, skin: Element) -> NDArray[np.float64]:
        """Return, for each joint, the transform from the world to that joint when the skin was bound."""
        numbers = self._numbers(skin.find("{*}joints"), "INV_BIND_MATRIX")
        return numbers[: len(numbers) // 16 * 16].reshape(-1, 4, 4)

    def influences(self, skin: Element, joint_count: int, vertex_count: int) -> Influences:
        """Return a skin's influences. The joint -1 stands for the bind shape, and gets the number `joint_count`."""
        document = self._document
        table = skin.find("{*}vertex_weights")
        lists = [skin.find(f"{{*}}vertex_weights/{{*}}{tag}") for tag in ("vcount", "v")]
        counts, indices = (np.empty(0, int) if each is None else document.integers(each) for each in lists)
        self._source.check_fits(len(indices) * _INFLUENCE_BYTES + vertex_count * SKINNED_BYTES)
        inputs = skin.iterfind("{*}vertex_weights/{*}input")
        offsets = {each.get("semantic"): document.integer(each, "offset", 0) for each in inputs}
        stride = 1 + max([1, *offsets.values()])
        counts = counts[:vertex_count]
        if ((counts < 0) | (counts > len(indices))).any() or int(counts.sum()) * stride > len(indices):
            raise document.error(table, "has a vcount that does not suit its indices")

        rows = indices[: counts.sum() * stride].reshape(-1, stride)
        joints = rows[:, offsets.get("JOINT", 0)]
        weight_indices = rows[:, offsets.get("WEIGHT", 1)]
        all_weights = self._numbers(table, "WEIGHT")
        self._source.check_indices(joints[joints != -1], joint_count)
        self._source.check_indices(weight_indices, len(all_weights))
        weights = all_weights[weight_indices]
        pulls = weights > 0
        vertices = np.repeat(np.arange(len(counts)), counts)
        return Influences(vertices[pulls], joints[pulls] % (joint_count + 1), weights[pulls])

    def _array(self, owner: Element, semantic: str) -> Element:
        """Return the array in the source of one of an element's inputs, or None. The element may be None too."""
        named = None if owner is None else owner.find(f"{{*}}input[@semantic='{semantic}']")
        source = None if named is None else self._document.source_of(named)
        if source is None:
            return None
        return next(source.iterchildren("{*}float_array", "{*}Name_array", "{*}IDREF_array", "{*}SIDREF_array"), None)

    def _names(self, owner: Element, semantic: str) -> list[str]:
        array = self._array(owner, semantic)
        return [] if array is None else (array.text or "").split()

    def _numbers(self, owner: Element, semantic: str) -> NDArray[np.float64]:
        array = self._array(owner, semantic)
        return np.empty(0) if array is None else self._document.numbers(array)


def _rejoined(words: list[str], known: Container[str]) -> list[str]:
    """Return the names that some words were split from. Each is the longest run of them that is known, or else one."""
    names = []
    start = 0
    while start < len(words):
        runs = (words[start : start + length] for length in range(_MOST_WORDS, 1, -1))
        run = next((run for run in runs if " ".join(run) in known), words[start : start + 1])
        names.append(" ".join(run))
        start += len(run)
    return names


def _nodes_by_name(root: Element) -> dict[str, Element]:
    """Return the nodes from `root` down, by all that a skin may call them. A `sid` counts most, and a name least."""
    nodes: dict[str, Element] = {}
    for attribute in ("sid", "id", "name"):
        for node in root.iter("{*}node"):
            nodes.setdefault(node.get(attribute), node)
    return nodes
