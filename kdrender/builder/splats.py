"""The records of a model's Gaussian splats, and the regions of their BVH."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.budget import BuildBudget
from kdrender.builder.emitters import FOUND
from kdrender.builder.measure import Measures
from kdrender.builder.output import BvhRegion, Output
from kdrender.builder.sorted_bvh import FACE_WORD, BuiltBvhRegion, Cell, Rows, SortedBvh, write_sorted_bvh
from kdrender.builder.space import LocalSpace
from kdrender.load.model import Mesh, Part, Prototype
from kdrender.load.splats.harmonics import turned
from kdrender.scene.splats import FAINTEST, SPLAT_ROW, coefficients_of, deviations_of, encode, opacities_of
from kdrender.shapes.hull import extremes_around
from kdrender.tree.building.bvh import build_bvh
from kdrender.tree.bvh import WIDTH

# A row is a record with its face number in the place of its tail's offset, and then the words of its harmonics.
_RECORD_WORDS = SPLAT_ROW.itemsize // 4
_ROUNDING = np.float32(2.0**-20)  # of its reach and of its coordinates, which a box allows for
_AT_ONCE = 1 << 13  # splats that are decoded, so that they stay in the cache


def highest_degree(parts: list[Part]) -> int:
    """Return the degree of the harmonics that a file of these splats needs."""
    return max(mesh.degree for prototype in {part.prototype for part in parts} for mesh in prototype.meshes())


def row_words(degree: int) -> int:
    """Return the width of a splat's row while it is sorted."""
    return _RECORD_WORDS + coefficients_of(degree)


def write_splats(
    output: Output,
    splats: Prototype,
    degree: int,
    measured: Measures,
    space: LocalSpace,
    directions: NDArray[np.float32],
) -> SortedBvh:
    """Build and write the BVH of some splats, with harmonics of one degree. The directions are those of the hull."""
    budget = BuildBudget(output, measured.count, 0, row_words(degree), "splats")
    rows_of = partial(_rows_of, space=space, degree=degree)
    region_of = partial(_region_of, directions=directions, offset_bits=output.options.offset_bits)
    written = write_sorted_bvh(output, splats, measured, space, directions, budget, rows_of, region_of)
    return written._replace(facts=written.facts | {"degree": degree})


def _records_in(rows: Rows) -> NDArray[Any]:
    return rows[:, :_RECORD_WORDS].view(SPLAT_ROW)[:, 0]


def _rows_of(chunk: Mesh, space: LocalSpace, degree: int) -> Rows:
    """Return the rows of those of a chunk's splats whose centres are finite."""
    rows = np.zeros((len(chunk), row_words(degree)), np.float32)
    centres = chunk.corners()[:, 0]
    with np.errstate(invalid="ignore", over="ignore"):
        rows[:, :3] = space.to_local(centres)
        rows.view(np.int32)[:, FACE_WORD] = chunk.faces
        for first in range(0, len(chunk), _AT_ONCE):
            some = slice(first, first + _AT_ONCE)
            harmonics = rows.view(np.int32)[some, _RECORD_WORDS:]
            encode(_placed_gaussians(chunk.only(some), space.scale), _records_in(rows[some]), harmonics)
    return rows if np.isfinite(centres).all() else rows[np.isfinite(centres).all(1)]


def _placed_gaussians(chunk: Mesh, scale: float) -> NDArray[Any]:
    """Return a chunk's splats after its transform, and in local units."""
    assert chunk.gaussians is not None
    gaussians = chunk.gaussians.corners()[:, 0]
    if chunk.transform is None:
        gaussians["covariance"] *= np.float64(scale * scale)
        return gaussians
    linear = chunk.transform[:3, :3] * scale
    gaussians["covariance"] = linear @ gaussians["covariance"] @ linear.T
    if chunk.degree:
        gaussians["harmonics"] = turned(gaussians["harmonics"], linear)
    return gaussians


def _region_of(rows: Rows, _: Cell, directions: NDArray[np.float32], offset_bits: int) -> BuiltBvhRegion:
    """Return the region of some rows. Its extremes are their farthest centres, and no splat emits."""
    bvh = build_bvh(*_boxes_around(_records_in(rows)), WIDTH)
    words = rows[bvh.order, :_RECORD_WORDS]
    records = _records_in(words)
    tails = np.column_stack([records["tail"], rows.view(np.int32)[bvh.order, _RECORD_WORDS:]])
    records["tail"] = words.nbytes + np.arange(len(rows)) * (tails[0].nbytes - SPLAT_ROW.itemsize)
    extremes = extremes_around(records["centre"], np.zeros(len(rows), np.float32), directions)
    return BuiltBvhRegion(BvhRegion.of(words, bvh, offset_bits, tails), extremes, np.empty(0, FOUND))


def _boxes_around(records: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the low and the high corners of the boxes beyond which some splats are too faint to be drawn."""
    in_deviations = np.sqrt(2 * np.log(np.maximum(opacities_of(records) / FAINTEST, 1)))
    centres = records["centre"]
    reach = deviations_of(records) * in_deviations[:, None]
    reach += (reach + abs(centres)) * _ROUNDING
    return centres - reach, centres + reach
