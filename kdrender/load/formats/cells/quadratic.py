"""Cells of the second order, which have a node in the middle of each edge. Their faces are cut at those nodes."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]  # of points' numbers, with a row for each cell, face or edge

NO_NODE = -1
# The edges of each shape by their corners, in the order in which VTK lists their nodes after the corners.
_TRIANGLE = [(0, 1), (1, 2), (2, 0)]
_QUAD = [(0, 1), (1, 2), (2, 3), (3, 0)]
_EDGES = {
    "line": [(0, 1)],
    "triangle": _TRIANGLE,
    "quad": _QUAD,
    "tetra": [*_TRIANGLE, (0, 3), (1, 3), (2, 3)],
    "pyramid": [*_QUAD, (0, 4), (1, 4), (2, 4), (3, 4)],
    "wedge": [*_TRIANGLE, (3, 4), (4, 5), (5, 3), (0, 3), (1, 4), (2, 5)],
    "hexahedron": [*_QUAD, (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7)],
}
# How many nodes such a cell has. Those past its edges' lie within its faces or its volume, and are not used.
_NODE_COUNTS = {
    "line": (3,),
    "triangle": (6, 7),
    "quad": (8, 9),
    "tetra": (10,),
    "pyramid": (13, 14),
    "wedge": (15, 18),
    "hexahedron": (20, 24, 27),
}
_FARTHEST = 0.4  # that a node may lie from its edge's middle, over that edge's length. Another edge's lies farther


def middle_nodes(points: NDArray[np.float64], shape: str, cells: Rows) -> Rows | None:
    """Return the node on each edge of each cell, or None if the cells are not of the second order.

    A cell gets `NO_NODE` throughout if its nodes do not lie along its edges, as where a file has another order.
    """
    if cells.shape[1] not in _NODE_COUNTS.get(shape, ()):
        return None
    edges = _EDGES[shape]
    first = int(np.max(edges)) + 1
    middles = cells[:, first : first + len(edges)].copy()
    is_astray = np.zeros(len(cells), bool)
    for number, (start, end) in enumerate(edges):
        starts = points[cells[:, start]]
        chords = points[cells[:, end]] - starts
        offsets = points[middles[:, number]] - starts - chords / 2
        is_astray |= np.linalg.norm(offsets, axis=1) > _FARTHEST * np.linalg.norm(chords, axis=1)
    middles[is_astray] = NO_NODE
    return middles


def face_of(shape: str, corners: tuple[int, ...], cells: Rows, middles: Rows | None) -> Rows:
    """Return one face of each cell. Its corners come first, and then any nodes of the edges that start at those."""
    if middles is None:
        return cells[:, corners]
    edges = [set(edge) for edge in _EDGES[shape]]
    sides = [edges.index({start, end}) for start, end in zip(corners, (*corners[1:], corners[0]), strict=True)]
    return np.hstack([cells[:, corners], middles[:, sides]])


def joined(blocks: list[Rows]) -> Rows:
    """Return blocks of faces of one shape as one. If any has nodes on its edges, the others get `NO_NODE`."""
    width = max(block.shape[1] for block in blocks)
    padded = [np.pad(block, ((0, 0), (0, width - block.shape[1])), constant_values=NO_NODE) for block in blocks]
    return np.concatenate(padded)


def flat_pieces(faces: Rows, size: int) -> list[Rows]:
    """Return blocks of polygons that cover some faces. A curved one gives its middle, and a triangle at each corner."""
    if faces.shape[1] == size:
        return [faces]
    is_curved = faces[:, size] != NO_NODE
    corners = faces[is_curved, :size]
    middles = faces[is_curved, size:]
    tips = np.stack([np.roll(middles, 1, axis=1), corners, middles], axis=2)
    return [faces[~is_curved, :size], middles, tips.reshape(-1, 3)]


def straight_pieces(lines: Rows) -> Rows:
    """Return the segments of some lines, which are given as faces with two corners. A curved one gives two."""
    if lines.shape[1] == 2:
        return lines
    is_curved = lines[:, 2] != NO_NODE
    halves = lines[is_curved][:, [0, 2, 2, 1]].reshape(-1, 2)
    return np.concatenate([lines[~is_curved, :2], halves])
