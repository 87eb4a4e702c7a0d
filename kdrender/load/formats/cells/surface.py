"""What can be seen of a mesh's cells: the boundary of its volumes, and its surfaces, lines and points."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.cells.quadratic import (
    NO_NODE,
    Rows,
    face_of,
    flat_pieces,
    joined,
    middle_nodes,
    straight_pieces,
)
from kdrender.load.parsing.polygons import triangulate
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

# The faces of each shape of volume, by its corners. A curved cell lists its corners first, and then its other nodes.
_FACES: dict[str, list[tuple[int, ...]]] = {
    "tetra": [(0, 2, 1), (0, 1, 3), (1, 2, 3), (0, 3, 2)],
    "pyramid": [(0, 3, 2, 1), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)],
    "wedge": [(0, 2, 1), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)],
    "hexahedron": [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)],
}
_CORNERS = {"vertex": 1, "line": 2, "triangle": 3, "quad": 4, "tetra": 4, "pyramid": 5, "wedge": 6, "hexahedron": 8}
_SYNONYMS = {"curve": "line", "quadrilateral": "quad", "tetrahedron": "tetra"}


class CellBlock(NamedTuple):
    """Cells of one type, which has meshio's name, such as "tetra10"."""

    type: str
    cells: Any  # `Rows`, or for each polyhedron a list of its faces


class _Cells:
    """A mesh's cells by their dimension, as `face_of` gives them. Polygons are kept by their count of corners."""

    def __init__(self, source: Source, points: NDArray[np.float64]) -> None:
        self._source = source
        self._points = points
        self.volume_faces = defaultdict[int, list[Rows]](list)
        self.surfaces = defaultdict[int, list[Rows]](list)
        self.lines = [np.empty((0, 2), np.int64)]
        self.vertices = [np.empty((0, 1), np.int64)]

    def add(self, block: CellBlock) -> None:
        shape = re.sub(r"^vtk_(lagrange|bezier)_|\d+$", "", block.type.lower())
        shape = _SYNONYMS.get(shape, shape)
        if shape == "polyhedron":
            self._add_polyhedra(block.cells)
            return
        if shape == "empty":
            return
        if shape not in _CORNERS and shape != "polygon":
            raise self._source.unsupported(
                f"its cells of the type {block.type} cannot be drawn", "triangulate it first"
            )
        cells = self._checked(block.cells)
        size = _CORNERS.get(shape, int(cells.shape[1]))
        middles = self._middle_nodes(block.type, shape, cells) if cells.shape[1] > size else None
        if shape in _FACES:
            centres = self._points[cells[:, :size]].mean(1)
            for corners in _FACES[shape]:
                faces = face_of(shape, corners, cells, middles)
                is_inward = self._face_inwards(cells[:, corners], centres)
                faces[is_inward] = face_of(shape, corners[::-1], cells, middles)[is_inward]
                self.volume_faces[len(corners)].append(faces)
        elif shape == "vertex":
            self.vertices.append(cells[:, :1])
        elif shape == "line":
            self.lines.append(face_of(shape, (0, 1), cells, middles))
        elif size > 2:
            self.surfaces[size].append(face_of(shape, tuple(range(size)), cells, middles))

    def _middle_nodes(self, cell_type: str, shape: str, cells: Rows) -> Rows | None:
        """Return the nodes on the edges of cells of a higher order, and warn of those that must go without."""
        is_bezier = "bezier" in cell_type.lower()  # whose further points do not lie on it
        middles = None if is_bezier else middle_nodes(self._points, shape, cells)
        if middles is None or (middles == NO_NODE).any():
            self._source.warn_once("some of its cells of a higher order are drawn straight from corner to corner")
        return middles

    def _checked(self, cells: Any) -> Rows:
        rows = np.asarray(cells, np.int64)
        self._source.check_indices(rows, len(self._points))
        return rows

    def _add_polyhedra(self, polyhedra: Any) -> None:
        by_size = defaultdict[int, list[tuple[Any, Any]]](list)
        for faces in polyhedra:
            centre = self._points[self._checked(np.concatenate(faces))].mean(0)
            for face in faces:
                by_size[len(face)].append((face, centre))
        for size, pairs in by_size.items():
            faces = np.array([face for face, _ in pairs], np.int64)
            is_inward = self._face_inwards(faces, np.array([centre for _, centre in pairs]))
            self.volume_faces[size].append(np.where(is_inward[:, None], faces[:, ::-1], faces))

    def _face_inwards(self, faces: Rows, centres: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell for each face whether it faces the centre of its cell. Programs disagree on the order of the corners."""
        first, second, third, last = (self._points[faces[:, corner]] for corner in (0, 1, 2, -1))
        normals = np.cross(third - first, last - second)
        return np.asarray((normals * (first + second + third - 3 * centres)).sum(1) < 0)


def visible_primitives(source: Source, points: NDArray[np.float64], blocks: list[CellBlock]) -> dict[int, Rows]:
    """Return the triangles, lines and points to draw, by kind. A mesh with no cells is a cloud of points.

    Files also list faces, edges and corners of their cells, to mark where conditions hold. Those add nothing.
    """
    if not blocks:
        return {POINT: np.arange(len(points))[:, None]}
    cells = _Cells(source, points)
    for block in blocks:
        cells.add(block)

    triangles = [np.empty((0, 3), np.int64)]
    edges = [np.empty((0, 2), np.int64)]
    for size in sorted(cells.surfaces.keys() | cells.volume_faces.keys()):
        faces = _exposed(cells.surfaces[size], cells.volume_faces[size], size)
        triangles += [_triangulated(points, polygons) for polygons in flat_pieces(faces, size)]
        corners = faces[:, :size]
        edges.append(np.stack([corners, np.roll(corners, 1, axis=1)], axis=2).reshape(-1, 2))

    all_triangles = np.concatenate(triangles)
    lines = joined(cells.lines)
    vertices = np.concatenate(cells.vertices)
    is_used = np.isin(vertices[:, 0], all_triangles) | np.isin(vertices[:, 0], lines)
    is_edge = np.isin(_edge_keys(lines[:, :2], len(points)), _edge_keys(np.concatenate(edges), len(points)))
    found = {TRIANGLE: all_triangles, LINE: straight_pieces(lines[~is_edge]), POINT: vertices[~is_used]}
    return {kind: rows for kind, rows in found.items() if len(rows)}


def _triangulated(points: NDArray[np.float64], polygons: Rows) -> Rows:
    corners = polygons.ravel()
    sizes = np.full(len(polygons), polygons.shape[1])
    return corners[triangulate(lambda numbers: points[corners[numbers]], sizes)]


def _edge_keys(edges: Rows, point_count: int) -> NDArray[np.int64]:
    """Return a number for each edge, which is the same in both directions."""
    return np.asarray(edges.min(1) * point_count + edges.max(1))


def _exposed(surfaces: list[Rows], volume_faces: list[Rows], size: int) -> Rows:
    """Return the volumes' faces that no second volume shares, and then the surfaces that repeat no other polygon."""
    polygons = joined([*volume_faces, *surfaces])
    is_surface = np.arange(len(polygons)) >= sum(map(len, volume_faces))
    keys = np.sort(polygons[:, :size], axis=1)
    order = np.lexsort(keys.T)  # it is stable, so among equal polygons the volumes' come first
    equals_next = (keys[order[1:]] == keys[order[:-1]]).all(1)
    is_first = np.append(True, ~equals_next)
    is_shared = np.append(equals_next & ~is_surface[order[1:]], False)
    exposed: Rows = polygons[np.sort(order[is_first & ~is_shared])]
    return exposed
