"""The records that leaves hold, as NumPy reads and arranges them. No other NumPy code knows their bytes.

A k-d tree's leaves name pairs of triangles, which lie among their vertices at the start of their region. Their ranks
and the arrays of attributes follow. A BVH's leaves hold instances, points or lines. `tree/leaf.py` has a picture of a
pair, and `docs/kdt-format.md` is the specification.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.kdt.container import Container, damaged
from kdrender.lanes.layout import dtype_of
from kdrender.scene.regions import FLAT, RANKED, REGION_ROW, VERTEX_ARRAYS, WHITE
from kdrender.shapes.capsule import COLORS_OFFSET, FACE_OFFSET, MATERIAL_OFFSET, RADIUS_OFFSET, RoundShape
from kdrender.shapes.instance import INSTANCE_BYTES, Instance
from kdrender.tree.leaf import BARE_BYTES, FARTHEST_VERTEX, HALF_BYTES, INDEX_BYTES, NO_FACE, RECORD_BYTES

Positions = NDArray[np.int64]
Words = NDArray[np.int32]

_WORD_BYTES = 4
_PAIR_ROW = np.dtype([("faces", "<i4", 2), ("corners", "<u2", 4)])
_VERTEX_ROW = np.dtype([("place", "<f4", 3), ("normal", "<i4")])
_RANK = np.dtype([("bits", "u1", RANKED // 8), ("before", "<i4")])
_RANK_ROW = np.dtype([("vertices", _RANK), ("pairs", _RANK)])
_BARE_CORNERS = (2, 2, 1, 0)
# For each half and each turn, the corners of its pair that it has, in the order of the input.
_HALVES = np.array([[np.roll(half, -turn) for turn in (0, 1, 2, 1)] for half in ((0, 1, 2), (0, 2, 3))])
_UNIFORM_FIELDS = {"materials": "material", "colors": "color"}  # of the region table, for an array of one value

_AFTER_MATRIX = Instance._fields[3:]
INSTANCE_ROW = np.dtype(
    {
        "names": ["matrix", *_AFTER_MATRIX],
        "formats": [("<f8", (3, 4)), *(dtype_of(Instance)[name] for name in _AFTER_MATRIX)],
        "itemsize": INSTANCE_BYTES,
    }
)


def round_row(shape: RoundShape) -> np.dtype[Any]:
    """Return the type of a point's record, or of a line's. A point's `end` is its `start`."""
    return np.dtype(
        {
            "names": ["start", "face", "radius", "material", "colors", "end"],
            "formats": [("<f4", 3), "<i4", "<f4", "<i4", ("<i4", 2), ("<f4", 3)],
            "offsets": [0, FACE_OFFSET, RADIUS_OFFSET, MATERIAL_OFFSET, COLORS_OFFSET, shape.end_offset],
            "itemsize": shape.size,
        }
    )


def as_round_records(words: NDArray[Any], shape: RoundShape) -> NDArray[Any]:
    """Return a view of rows of 32-bit words as the records of points, or of lines. A row may have more words."""
    return words[:, : shape.size // _WORD_BYTES].view(round_row(shape))[:, 0]


class Triangles(NamedTuple):
    """Some stored triangles, in the local coordinates of their tree."""

    corners: NDArray[np.float32]  # by triangle, corner and axis
    faces: NDArray[np.int32]


def view_records(container: Container, position: int, count: int, dtype: Any) -> NDArray[Any]:
    """Return a view of `count` records that lie side by side in the file."""
    end = position + count * np.dtype(dtype).itemsize
    if not 0 <= position <= end <= container.size:
        raise damaged(container.name, "a region lies outside it")
    return np.frombuffer(container.mapping, dtype, count, position)


def _gathered(container: Container, positions: Positions, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return a copy of the record at each position. One that lies outside a damaged file reads the nearest inside."""
    last = container.size - dtype.itemsize
    at_each_word = np.ndarray(last // _WORD_BYTES + 1, f"V{dtype.itemsize}", container.mapping, strides=(_WORD_BYTES,))
    return np.asarray(at_each_word[positions.clip(0, last) // _WORD_BYTES].view(dtype))


def _is_bare(positions: Positions) -> NDArray[np.bool_]:
    return np.asarray(positions % RECORD_BYTES == BARE_BYTES)


def _faces_at(container: Container, positions: Positions) -> Words:
    return _gathered(container, positions, np.dtype("<i4"))


def vertices_at(container: Container, positions: Positions) -> Positions:
    """Return the positions of the three vertices of the triangle at each position."""
    records = positions & -RECORD_BYTES
    corners = _gathered(container, records, _PAIR_ROW)["corners"]
    corners[_is_bare(positions)] = _BARE_CORNERS
    each = np.arange(len(positions))
    halves = positions // HALF_BYTES & 1
    turns = corners[each, 2 * halves] >> 15 | corners[each, 2 * halves + 1] >> 15 << 1
    records_back = corners[each[:, None], _HALVES[halves, turns]] & FARTHEST_VERTEX
    return np.asarray(records[:, None] - RECORD_BYTES * records_back.astype(np.int64))


def triangles_at(container: Container, positions: Positions) -> Triangles:
    """Return the triangles at these positions, as hits and emitters name them."""
    vertices = _gathered(container, vertices_at(container, positions), _VERTEX_ROW)
    return Triangles(vertices["place"], _faces_at(container, positions))


def halves_of(pairs: Positions) -> Positions:
    """Return the positions of both halves of each pair, whether or not it has a second."""
    return np.asarray(pairs[:, None] | (0, HALF_BYTES))


def _triangles_of(container: Container, pairs: Positions) -> Positions:
    """Return the positions of the triangles in the pairs at these positions."""
    halves = halves_of(pairs)
    is_there = _faces_at(container, halves) != NO_FACE
    is_there[_is_bare(pairs), 1] = False
    return np.asarray(halves[is_there])


def triangles_in_leaf(container: Container, target: int, pairs: int) -> int:
    """Return how many triangles a leaf has, whose references to so many pairs lie at `target`."""
    distances = view_records(container, target, max(pairs, 0), "<i4") + np.arange(pairs)
    return len(_triangles_of(container, target + INDEX_BYTES * distances))


def round_records_at(container: Container, shape: RoundShape, positions: Positions) -> NDArray[Any]:
    """Return the points or the lines at these positions, as rows of `round_row`."""
    return _gathered(container, positions, round_row(shape))


def round_offsets(shape: RoundShape, numbers: Any) -> Positions:
    """Return how many bytes from the start of their region the points or the lines with these numbers lie."""
    return np.asarray(numbers, np.int64) * shape.size


def record_ends(regions: NDArray[Any]) -> Positions:
    """Return the position at which the pairs and the vertices end, for each row of the region table."""
    return np.asarray(regions["start"] + RECORD_BYTES * regions["records"].astype(np.int64))


def vertices_start(regions: NDArray[Any], positions: Positions) -> Positions:
    """Return the first position at which the pairs from each position on may have a vertex, given its region's row."""
    return np.asarray(np.maximum(positions - FARTHEST_VERTEX * RECORD_BYTES, regions["start"]))


def has_arrays(regions: NDArray[Any]) -> NDArray[np.bool_]:
    """Tell for each row of the region table whether it has any array of attributes."""
    return np.asarray(np.any([regions[name] for name in (*VERTEX_ARRAYS, "materials")], axis=0))


class TriangleRegion:
    """A reader of one region's triangles and attributes. Whatever it returns for each triangle is in one order."""

    def __init__(self, container: Container, row: Any) -> None:
        """Take a row of the region table."""
        self._container = container
        self._row = row
        self.start = int(row["start"])
        self.count = int(row["triangles"])
        self._records = len(view_records(container, self.start, int(row["records"]), _VERTEX_ROW))
        rank_rows = -(-self._records // RANKED)
        self._ranks = view_records(container, self.start + int(row["ranks"]), rank_rows, _RANK_ROW)

    @property
    def ranks_span(self) -> tuple[int, int]:
        """Return the start and the end of the ranks, which everything else here reads."""
        start = self.start + int(self._row["ranks"])
        return start, start + self._ranks.nbytes

    def _is_among(self, kind: str) -> NDArray[np.bool_]:
        """Tell for each record whether it is among the "vertices", or the "pairs". A bare triangle's last is both."""
        return np.unpackbits(self._ranks[kind]["bits"], count=self._records, bitorder="little").view(bool)

    @cached_property
    def _vertices_before(self) -> NDArray[np.int64]:
        """Return a count for each record, and then one for their end."""
        return np.concatenate([[0], np.cumsum(self._is_among("vertices"))])

    @cached_property
    def pairs(self) -> Positions:
        """Return where in the file the pairs and the bare triangles lie. Each of these places is a triangle's too."""
        records = np.flatnonzero(self._is_among("pairs"))
        return np.asarray(self.start + RECORD_BYTES * records + BARE_BYTES * self._is_among("vertices")[records])

    def pairs_near(self, places: NDArray[np.int64]) -> Positions:
        """Return the position of a pair from about each of some places among the triangles. This reads few ranks."""
        if not self._records:
            raise damaged(self._container.name, "a region has lost its triangles")
        rows, columns = np.divmod(places * self._records // self.count, RANKED)
        ranks = self._ranks[rows]
        is_pair, is_vertex = (
            np.unpackbits(ranks[kind]["bits"], 1, bitorder="little") for kind in ("pairs", "vertices")
        )
        nearest = np.where(is_pair, abs(np.arange(RANKED) - columns[:, None]), RANKED).argmin(1)
        is_bare = is_vertex[np.arange(len(rows)), nearest]
        return np.asarray(self.start + RECORD_BYTES * (RANKED * rows + nearest) + BARE_BYTES * is_bare)

    @cached_property
    def positions(self) -> Positions:
        """Return where in the file the triangles lie."""
        positions = _triangles_of(self._container, self.pairs)
        if len(positions) != self.count:
            raise damaged(self._container.name, "a region has lost its triangles")
        return positions

    def triangles(self) -> Triangles:
        return triangles_at(self._container, self.positions)

    def _numbers(self, positions: Positions) -> Positions:
        """Return the place among the records of whatever lies at each position, or of their nearest end."""
        return ((positions - self.start) // RECORD_BYTES).clip(0, self._records)

    def _array(self, name: str, count: int, words: int) -> Words:
        return view_records(self._container, self.start + int(self._row[name]), count, ("<i4", (words,)))

    @cached_property
    def _vertices(self) -> Positions:
        return vertices_at(self._container, self.positions)

    def _normals(self) -> Words | None:
        if not self._row["has_normals"]:
            return None
        codes = _gathered(self._container, self._vertices, _VERTEX_ROW)["normal"]
        return np.where(_is_bare(self.positions)[:, None], np.int32(FLAT), codes)

    def attribute(self, name: str) -> Words | None:
        """Return the words of each triangle's three corners in a row, or None if the region lacks this attribute."""
        if name == "normals":
            return self._normals()
        if not self._row[name]:
            return None
        values = self._array(name, max(int(self._vertices_before[-1]), 1), VERTEX_ARRAYS[name])
        numbers = self._vertices_before[self._numbers(self._vertices)]
        return values.take(numbers, axis=0, mode="clip").reshape(len(numbers), 3 * VERTEX_ARRAYS[name])

    def colors(self) -> Words | None:
        """Return the RGBA bytes of each triangle's corners, or None if all are white."""
        colors = self.attribute("colors")
        if colors is None and self._row["color"] != WHITE:
            return np.full((len(self.positions), 3), self._row["color"], np.int32)
        return colors

    def materials(self) -> Words | int:
        """Return each triangle's material, or the one that they all have."""
        if not self._row["materials"]:
            return int(self._row["material"])
        by_pair = self._array("materials", len(self.pairs), 1)
        return np.take(by_pair, np.searchsorted(self.pairs, self.positions, "right") - 1)

    def entries_used_by(self, starts: Positions, ends: Positions) -> tuple[Positions, Positions]:
        """Return the starts and the ends of the arrays' entries that the pairs in these spans of the file may use."""
        vertices = self._vertices_before[self._numbers(np.array([vertices_start(self._row, starts), ends]))]
        spans = [
            self._row[name] + _WORD_BYTES * words * vertices for name, words in VERTEX_ARRAYS.items() if self._row[name]
        ]
        if self._row["materials"]:
            spans.append(self._row["materials"] + _WORD_BYTES * np.searchsorted(self.pairs, [starts, ends]))
        used_starts, used_ends = self.start + np.hstack(spans)
        return used_starts, used_ends


class RoundRegion:
    """A reader of one region's points or lines. A record's number is its place among them."""

    def __init__(self, container: Container, shape: RoundShape, start: int, count: int) -> None:
        self.shape = shape
        self.start = start
        self.count = count
        self.records = view_records(container, start, count, round_row(shape))

    def positions(self, numbers: Any) -> Positions:
        """Return where in the file the records with these numbers lie."""
        return self.start + round_offsets(self.shape, numbers)


class RegionRecords(NamedTuple):
    """All of a new region that lies before its tree."""

    arrays: dict[str, Words]  # in the order of the file
    padding: Words  # which aligns the tree to 8 bytes
    row: NDArray[Any]  # of the region table, as if the region started at 0

    @property
    def parts(self) -> list[NDArray[Any]]:
        return [*self.arrays.values(), self.padding]

    @property
    def size(self) -> int:
        return sum(part.nbytes for part in self.parts)


def _ranks_of(records: int, pairs: Positions) -> NDArray[Any]:
    """Return the ranks of so many records, among which pairs lie at these positions."""
    ranks = np.zeros(-(-records // RANKED), _RANK_ROW)
    is_pair = np.zeros(len(ranks) * RANKED, bool)
    is_pair[pairs // RECORD_BYTES] = True
    is_vertex = ~is_pair
    is_vertex[pairs[_is_bare(pairs)] // RECORD_BYTES] = True
    is_vertex[records:] = False
    for kind, is_of_kind in (("vertices", is_vertex), ("pairs", is_pair)):
        bits = np.packbits(is_of_kind, bitorder="little")
        ranks[kind]["bits"] = bits.reshape(len(ranks), RANKED // 8)
        ranks[kind]["before"][1:] = np.cumsum(np.bitwise_count(bits.view("<u4")))[:-1]
    return ranks


def arrange_region(
    records: Words, pairs: Positions, triangles: int, has_normals: bool, attributes: Iterable[tuple[str, Words]]
) -> RegionRecords:
    """Return the layout of a region's records and of its named arrays. `pairs` has the pairs' positions in it.

    An array is left out if it is all zeros, or if it has one value that the region table can hold.
    """
    row = np.zeros((), REGION_ROW)
    row["triangles"] = triangles
    row["records"] = len(records)
    row["has_normals"] = has_normals
    row["ranks"] = records.nbytes
    row["color"] = WHITE
    arrays = {"records": records, "ranks": _ranks_of(len(records), pairs)}
    size = sum(array.nbytes for array in arrays.values())
    for name, values in attributes:
        if name in _UNIFORM_FIELDS and len(values) and (values == values[0, 0]).all():
            row[_UNIFORM_FIELDS[name]] = values[0, 0]
        elif values.any():
            row[name] = size
            arrays[name] = values
            size += values.nbytes
    return RegionRecords(arrays, np.zeros(size // _WORD_BYTES % 2, np.int32), row)
