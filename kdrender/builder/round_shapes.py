"""The records of a model's points or lines, and the regions of their BVH."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.budget import BuildBudget
from kdrender.builder.emitters import FOUND
from kdrender.builder.measure import Measures
from kdrender.builder.output import BvhRegion, Output
from kdrender.builder.rows import color_words
from kdrender.builder.scans import scanned_surface
from kdrender.builder.sorted_bvh import BuiltBvhRegion, Cell, Rows, SortedBvh, write_sorted_bvh
from kdrender.builder.space import LocalSpace
from kdrender.load.model import Mesh, Prototype
from kdrender.scene.records import as_round_records, round_offsets
from kdrender.shapes.capsule import BALL, ROUND_SHAPES, RoundShape, capsule_areas
from kdrender.shapes.hull import extremes_around
from kdrender.shapes.primitive import LINE
from kdrender.tree.building.bvh import BuildBvh, build_bvh, refit_bvh
from kdrender.tree.bvh import WIDTH

_STRAY = 2  # a point that needs so many times the most radius lies in a gap, and gets so many times less
_MOST_PIECES = 64  # of one line
_SPARE_PIECES = 1 << 15  # of a region, beyond half as many again as it has lines
_SHORTEST_SLANT = 8  # radii, for which a line is cut into pieces

# A box allows for the rounding of its radius, and of its coordinates.
_RADIUS_FACTOR = np.float32(1 + 2.0**-20)
_ROUNDING = np.float32(2.0**-22)

# These mix the seven words of a shape's ends and radius into a hash.
_HASH_FACTORS = np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1, 0xD3A2646D, 1], np.uint32)


class _Pieces(NamedTuple):
    """The segments that get a box each."""

    owners: NDArray[np.intp]  # the number of each one's record
    starts: NDArray[np.float32]
    ends: NDArray[np.float32]


def shape_of(kind: int) -> RoundShape:
    """Return the shape of points, or of lines."""
    return next(shape for shape in ROUND_SHAPES if shape.kind == kind)


def write_round_shapes(
    output: Output,
    primitives: Prototype,
    measured: Measures,
    space: LocalSpace,
    powers: NDArray[np.float64],
    directions: NDArray[np.float32],
) -> SortedBvh:
    """Build and write the BVH of some points or lines. The arguments are those of `write_kd_tree`."""
    shape = shape_of(primitives.kind)
    cell = space.cell_around(measured.bounds)
    width = shape.size // 4 + 2 * measured.is_scanned  # such a row ends with the two limits on its radius
    job = _RoundJob(shape, directions, output.options.offset_bits, powers, cell)
    budget = BuildBudget(output, measured.count, measured.emitting, width, shape.name)
    rows_of = partial(_record_words, space=space, width=width)
    return write_sorted_bvh(output, primitives, measured, space, directions, budget, rows_of, job.region)


def _record_words(chunk: Mesh, space: LocalSpace, width: int) -> Rows:
    """Return the records of a chunk's finite points or lines, as rows of words."""
    shape = shape_of(chunk.kind)
    corners = chunk.corners()
    with np.errstate(invalid="ignore", over="ignore"):
        ends = space.to_local(corners)
    words = np.zeros((len(chunk), width), np.float32)
    if width > shape.size // 4:
        words[:, -2] = chunk.most_radius * space.scale
        words[:, -1] = chunk.rough_radius * space.scale
    records = as_round_records(words, shape)
    records["start"], records["end"] = ends[:, 0], ends[:, -1]
    records["face"] = chunk.faces
    records["radius"] = chunk.radius * space.scale
    records["material"] = chunk.materials
    records["colors"] = color_words(chunk)
    if np.isfinite(corners).all():
        return words
    return words[np.isfinite(corners).all((1, 2))]


@dataclass(frozen=True)
class _RoundJob:
    """What all the regions of one BVH have in common."""

    shape: RoundShape
    directions: NDArray[np.float32]  # of the hull
    offset_bits: int
    powers: NDArray[np.float64]  # by material
    cell: Cell  # around them all

    def region(self, rows: Rows, cell: Cell) -> BuiltBvhRegion:
        """Return the region of the rows that lie in a cell."""
        rows = _without_repeats(rows, self.shape)
        records = as_round_records(rows, self.shape)
        if self.shape.kind == LINE:
            owners, starts, ends = _pieces_of(records)
        else:
            owners, starts, ends = _Pieces(np.arange(len(records)), records["start"], records["start"])
        bvh = build_bvh(*_boxes_around(starts, ends, records["radius"][owners]), WIDTH)

        rows = rows.take(owners[bvh.order], axis=0)
        words = np.ascontiguousarray(rows[:, : self.shape.size // 4])
        stored = as_round_records(words, self.shape)
        if rows.shape != words.shape:
            self._fit_scan(stored, rows[:, -2:], bvh, cell)
        if self.shape.kind == LINE:
            both_ends = np.concatenate([records["start"], records["end"]])
            extremes = extremes_around(both_ends, np.tile(records["radius"], 2), self.directions)
        else:
            extremes = extremes_around(stored["start"], stored["radius"], self.directions)
        return BuiltBvhRegion(BvhRegion.of(words, bvh, self.offset_bits), extremes, self._emitters(stored))

    def _fit_scan(self, points: NDArray[Any], limits: NDArray[Any], bvh: BuildBvh, cell: Cell) -> None:
        """Give the points that have automatic radii their planes, and radii of their own within the limits."""
        centres = np.ascontiguousarray(points["start"])
        refit_bvh(bvh, centres, centres)
        inner_sides = np.where(cell == self.cell, [[-np.inf], [np.inf]], cell).astype(np.float32)
        most, rough = limits.T
        planes, radii, is_smooth = scanned_surface(centres, bvh, inner_sides)
        points["colors"][:, 1] = np.where(most > 0, planes, BALL)
        allowed = np.where(radii > _STRAY * most, most / _STRAY, most)
        allowed = np.where(is_smooth, allowed, rough)
        points["radius"] = np.maximum(np.minimum(radii, allowed), points["radius"])
        refit_bvh(bvh, *_boxes_around(centres, centres, points["radius"]))

    def _emitters(self, records: NDArray[Any]) -> NDArray[Any]:
        densities = self.powers.take(records["material"], mode="clip")
        places = np.flatnonzero(densities > 0)
        emitting = records[places]
        areas = capsule_areas(emitting["end"].astype(float) - emitting["start"], emitting["radius"])
        found = np.empty(len(places), FOUND)
        found["primitive"] = round_offsets(self.shape, places) | self.shape.kind
        found["face"] = emitting["face"]
        found["power"] = areas * densities[places]
        return found[found["power"] > 0]


def _boxes_around(starts: NDArray[Any], ends: NDArray[Any], radii: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the low and the high corners of the boxes around some capsules."""
    reach = radii[:, None] * _RADIUS_FACTOR + np.maximum(abs(starts), abs(ends)) * _ROUNDING
    return np.minimum(starts, ends) - reach, np.maximum(starts, ends) + reach


def _without_repeats(words: Rows, shape: RoundShape) -> Rows:
    """Return the records with only the first leaf's worth of any that have equal ends and radii.

    Scans put all their failed returns at one place.
    """
    records = as_round_records(words, shape)
    forms = np.column_stack([records["start"], records["end"], records["radius"]]).view(np.uint32)
    hashes = np.sort(forms @ _HASH_FACTORS)
    if not (hashes[WIDTH:] == hashes[:-WIDTH]).any():  # as in most regions, which are spared the slower sort
        return words
    order = np.lexsort((records["face"], *forms.T))
    earlier, later = order[:-WIDTH], order[WIDTH:]
    is_repeat = (forms[later] == forms[earlier]).all(1)
    return np.delete(words, later[is_repeat], axis=0)


def _pieces_of(lines: NDArray[Any]) -> _Pieces:
    """Cut up long slanting lines, which fill little of their boxes. Such a line is stored once for each piece."""
    starts = lines["start"].astype(float)
    axes = lines["end"].astype(float) - lines["start"]
    slants = np.sort(abs(axes), axis=1)[:, 1]  # the second longest side of each one's box
    most_cuts = len(lines) // 2 + _SPARE_PIECES
    slant_a_piece = np.maximum(_SHORTEST_SLANT * lines["radius"], max(slants.sum() / most_cuts, 1e-30))
    counts = np.minimum(slants // slant_a_piece + 1, _MOST_PIECES).astype(np.intp)

    owners = np.repeat(np.arange(len(lines)), counts)
    first_pieces = np.cumsum(counts) - counts
    numbers = np.arange(len(owners)) - first_pieces[owners]  # within each line
    steps = (axes / counts[:, None])[owners]
    piece_starts = starts[owners] + steps * numbers[:, None]
    return _Pieces(owners, piece_starts.astype(np.float32), (piece_starts + steps).astype(np.float32))
