"""Leaves out the points and lines that only repeat a file's triangles, as the edges that CAD programs add do.

Those are the ones that lie on the triangles' corners with all their vertices. They are found by position, since they
often have vertices of their own. Space is cut into tiny cells, and a cell is known by a hash of its coordinates.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.extent import bulk_box, placed_count
from kdrender.load.flattening import flattened
from kdrender.load.model import Mesh, Model, Part, Prototype
from kdrender.load.parsing.sampling import sample_of
from kdrender.shapes.diagonal import diagonal_of
from kdrender.shapes.primitive import TRIANGLE

_CELL = 2.0**-16  # of the size of the first triangles
_SLACK = 1 / 16  # of a cell, by which rounding may have moved a vertex from its corner
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
_SIEVE_BITS = 20
_MOST_REPEATS = 1 << 21  # of instanced triangles, that are worth going through one by one
_WIDEST_SPAN = 16  # of the indices in a chunk, over their count, in which shared vertices are worth finding
_BYTES_EACH = 80  # of memory, for a primitive whose cells are kept

Hashes = NDArray[np.uint64]


def without_outlines(model: Model, kinds: Iterable[int], check_fits: Callable[[float], None] = lambda _: None) -> Model:
    """Return the model without its outlines of these kinds. All other faces keep their numbers."""
    kinds = [kind for kind in kinds if model.parts_of(kind)]
    if not kinds or not model.parts_of(TRIANGLE):
        return model
    check_fits(sum(model.counts[kind] for kind in kinds))
    is_outline = {kind: np.zeros(model.counts[kind], bool) for kind in kinds}
    for parts, are_placed_alike in _groups(model, kinds):
        if are_placed_alike:
            _mark_outlines([_first_placement(part) for part in parts], is_outline, check_fits)
            for part in parts:
                if part.prototype.kind != TRIANGLE:
                    faces = _faces_of(part)
                    is_outline[part.prototype.kind][faces] = is_outline[part.prototype.kind][faces[0]]
        else:
            _mark_outlines(parts, is_outline, check_fits)

    kept = list[Part]()
    for part in model.parts:
        kind = part.prototype.kind
        kept += _remains_of(part, is_outline[kind]) if kind in kinds else [part]
    return replace(model, parts=kept)


def _groups(model: Model, kinds: list[int]) -> Iterator[tuple[list[Part], bool]]:
    """Yield the sets of parts that are compared with each other, and whether their placements are all the same.

    That is one set, unless instances make too many triangles. Then a repeated part meets only those that go with it.
    """
    triangles = model.parts_of(TRIANGLE)
    repeats = placed_count(triangles) - sum(part.prototype.count for part in triangles)
    groups = defaultdict[bytes, list[Part]](list)
    for part in model.parts:
        if part.prototype.kind in (TRIANGLE, *kinds):
            goes_apart = repeats > _MOST_REPEATS and len(part.transforms) > 1
            groups[part.transforms.tobytes() if goes_apart else b""].append(part)
    for placements, parts in groups.items():
        yield parts, bool(placements)


def _first_placement(part: Part) -> Part:
    return part.only(np.arange(len(part.transforms)) == 0)


def _faces_of(part: Part) -> NDArray[np.int64]:
    """Return the numbers of a part's faces, with a row for each placement."""
    return part.first_faces[:, None] + np.arange(part.prototype.count)


def _mark_outlines(
    parts: list[Part], is_outline: dict[int, NDArray[np.bool_]], check_fits: Callable[[float], None]
) -> None:
    """Mark the parts' points and lines that lie on the corners of the parts' triangles, by kind and number."""
    by_kind = defaultdict[int, list[Part]](list)
    for part in parts:
        by_kind[part.prototype.kind].append(part)
    if TRIANGLE not in by_kind or len(by_kind) == 1:
        return
    triangles = flattened(by_kind.pop(TRIANGLE))
    others = [flattened(of_kind) for of_kind in by_kind.values()]
    other_count = sum(other.count for other in others)
    grid = _Grid(triangles)

    # Only the cells of the smaller side are ever kept.
    check_fits(min(triangles.count, other_count) * _BYTES_EACH)
    under_corners: Iterable[Hashes] = (grid.cells_at(_vertices_of(chunk).positions) for chunk in triangles.chunks())
    if other_count < triangles.count:
        wanted = _CellSet(grid.cells_near(_vertices_of(chunk).positions)[0] for chunk in _chunks_of(others))
        under_corners = [wanted.met_in(under_corners)]
    corner_cells = _CellSet(under_corners)

    for chunk in _chunks_of(others):
        vertices = _vertices_of(chunk)
        cells, owners = grid.cells_near(vertices.positions)
        is_on_corner = np.zeros(vertices.numbers.max() + 1, bool)
        is_on_corner[vertices.numbers[owners[corner_cells.find(cells)[0]]]] = True
        is_outline[chunk.kind][chunk.faces] = is_on_corner[vertices.of_faces].all(1)


class _Vertices(NamedTuple):
    """The vertices of a chunk's faces."""

    positions: NDArray[np.float64]
    numbers: NDArray[np.intp]  # of each one, which are small but may have gaps
    of_faces: NDArray[np.intp]  # those numbers, with a row for each face


def _vertices_of(chunk: Mesh) -> _Vertices:
    """Return a chunk's vertices. One that faces share comes only once, wherever that is cheap to tell."""
    indices = chunk.positions.indices
    has_one_transform = chunk.transform is None or chunk.transform.ndim == 2
    first = int(indices.min())
    span = int(indices.max()) + 1 - first
    if not has_one_transform or span > _WIDEST_SPAN * indices.size:
        positions = chunk.corners().reshape(-1, 3)
        numbers = np.arange(len(positions))
        return _Vertices(positions, numbers, numbers.reshape(len(chunk), -1))
    of_faces = np.subtract(indices, first, dtype=np.intp)
    is_used = np.zeros(span, bool)
    is_used[of_faces] = True
    numbers = np.flatnonzero(is_used)
    as_points = Mesh(chunk.positions._replace(indices=first + numbers[:, None]), transform=chunk.transform)
    return _Vertices(as_points.corners()[:, 0], numbers, of_faces)


def _chunks_of(prototypes: list[Prototype]) -> Iterator[Mesh]:
    for prototype in prototypes:
        yield from prototype.chunks()


class _Grid:
    """The cells, whose size suits some triangles."""

    def __init__(self, triangles: Prototype) -> None:
        sample = sample_of(next(triangles.chunks()).corners().reshape(-1, 3))
        sample = sample[np.isfinite(sample).all(1)]
        with np.errstate(over="ignore"):
            size = diagonal_of(bulk_box(sample)) if len(sample) else 0.0
        self._cell = (size if 0 < size < np.inf else 1) * _CELL

    def _in_cells(self, positions: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(over="ignore"):
            return positions / self._cell

    def cells_at(self, positions: NDArray[np.float64]) -> Hashes:
        """Return the cell of each position."""
        return _hashes(np.rint(self._in_cells(positions)))

    def cells_near(self, positions: NDArray[np.float64]) -> tuple[Hashes, NDArray[np.intp]]:
        """Return the cells that lie within the slack of some positions, and the row of the one that each is near."""
        places = self._in_cells(positions)
        low = np.rint(places - _SLACK)
        straddles = np.rint(places + _SLACK) > low
        cells = _hashes(low)
        owners = np.arange(len(places))
        for axis, factor in enumerate(_HASH_FACTORS):
            has_another = straddles[owners, axis]
            cells = np.append(cells, cells[has_another] + factor)
            owners = np.append(owners, owners[has_another])
        return cells, owners


def _hashes(cells: NDArray[np.float64]) -> Hashes:
    """Return a hash of each row of whole numbers. It is linear, so a neighbour's differs by that axis's factor."""
    with np.errstate(invalid="ignore"):
        return np.asarray(cells.astype(np.int64).view(np.uint64) @ _HASH_FACTORS)


class _CellSet:
    """Some cells in order, behind a sieve of their hashes' top bits that spares most other cells the search."""

    def __init__(self, pieces: Iterable[Hashes]) -> None:
        cells = np.concatenate(list(pieces))
        cells.sort()
        self._cells = cells
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)
        self._sieve[_top_bits(cells)] = True

    def find(self, cells: Hashes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the rows of those cells that the set holds, and their places in it."""
        rows = np.flatnonzero(self._sieve[_top_bits(cells)])
        rows = rows[np.argsort(cells[rows])]  # a search in order stays in the cache
        places = np.searchsorted(self._cells, cells[rows])
        is_held = self._cells.take(places, mode="clip") == cells[rows]
        return rows[is_held], places[is_held]

    def met_in(self, pieces: Iterable[Hashes]) -> Hashes:
        """Return those of the set's cells that are among these."""
        is_met = np.zeros(len(self._cells), bool)
        for cells in pieces:
            is_met[self.find(cells)[1]] = True
        return self._cells[is_met]


def _top_bits(cells: Hashes) -> NDArray[np.int64]:
    return (cells >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)


def _remains_of(part: Part, is_outline: NDArray[np.bool_]) -> list[Part]:
    """Return what is left of a part, as one part for each set of its placements that keep the same faces."""
    is_kept = ~is_outline[_faces_of(part)]
    if is_kept.all():
        return [part]
    numbers: dict[bytes, int] = {}
    sets = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in is_kept])
    remains = []
    for pattern, number in numbers.items():
        kept = np.frombuffer(pattern, bool)
        if kept.any():
            remains.append(replace(part.only(sets == number), prototype=part.prototype.only(kept)))
    return remains
