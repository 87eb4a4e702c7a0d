"""Where to split: the surface area heuristic, tried on a vector of planes an axis at once.

Each plane's cost comes from two integer counts. Most planes are the bounds of boxes picked evenly from the
node, so they gather where the triangles are and land exactly on walls.
"""

from typing import Any, NamedTuple

import numpy as np

from kdrender.lanes import (
    INFINITY,
    LANES,
    Float,
    Int,
    Long,
    Vec3,
    as_float,
    as_int,
    broadcast,
    first_lane,
    fma,
    inline,
    lane_numbers,
    maximum,
    minimum,
    reduce_min,
    select,
)
from kdrender.lanes.functions import tallied, tally_value
from kdrender.lanes.memory import Memory, fetch
from kdrender.shapes.box import BOX_BYTES, Box, half_area, intersection, read_box, union
from kdrender.shapes.triangle import read_vec3
from kdrender.tree.node import BLOCK, LEAF

# Costs are in triangles tested. They were fitted to the work of bounce rays, with the file's size as a second aim.
_BLOCK_COST = 10
_STEP_COST = 0.4
_BYTES_COST, _MOST_BYTES_COST = 15, 11  # of a split in a cell of one typical triangle's size, and in any cell
_SAMPLE = 256  # boxes
_FEW_TRIANGLES = 2000  # whose bytes hardly matter


class Split(NamedTuple):
    cost: Any
    axis: Any  # or LEAF
    plane: Any
    lower: Any  # how many boxes reach each side
    upper: Any


class _Bounds(NamedTuple):
    low: Vec3
    triangle: Int
    high: Vec3
    unused: Int


@inline
def typical_area(first: int, count: int) -> Any:
    """About the geometric mean of the boxes' areas, since a float's bits grow as its logarithm."""
    words = 0
    for box in range(first, first + count * BOX_BYTES, BOX_BYTES):
        words += as_int(half_area(read_box(box)))
    return as_float(words // max(count, 1)) * np.float32(count / (count + _FEW_TRIANGLES))


@inline
def leaf_cost(count: Float) -> Float:
    """A leaf is tested by the block. A longer list will be split further, so it pays for its blocks on average."""
    return fma(select(count > BLOCK, (count + (BLOCK - 1) / 2) * (1 / BLOCK), minimum(count, 1)), _BLOCK_COST, count)


@inline
def split_price(typical: Any, area: Any) -> Any:
    """A split's bytes are the same anywhere, but it saves work in proportion to its cell's area."""
    return np.float32(_STEP_COST + minimum(_BYTES_COST * typical / area, _MOST_BYTES_COST))


@inline
def _planes(boxes: Memory, count: int, tight: Box, attempt: int) -> Vec3:
    lane, low, high = lane_numbers(), broadcast(tight.low), broadcast(tight.high)
    if attempt == 1:
        return fma(high - low, (Float(lane) + 1) * (1 / (LANES + 1)), low)
    # With eight boxes or fewer, the first attempt has both bounds of every one.
    spread = Float(lane >> 1) * 2 if count <= LANES // 2 else Float(lane) + 0.38 * attempt % 1
    picked = fetch(_Bounds, boxes, Long(Int(spread * (count / LANES))) * BOX_BYTES)
    planes = select((lane + attempt) & 1 == 0, picked.low, picked.high)
    if attempt == 0 and count > LANES // 2:
        planes = select(lane == 0, low, select(lane == LANES - 1, high, planes))
    return planes


@inline
def _tally(tallies: Vec3, a: Vec3, b: Vec3) -> Vec3:
    """The lanes where a < b, axis by axis."""
    return Vec3(tallied(tallies.x, a.x < b.x), tallied(tallies.y, a.y < b.y), tallied(tallies.z, a.z < b.z))


@inline
def _counts(tallies: Vec3, share: Any, a: Vec3, b: Vec3) -> Vec3:
    """Each box that was tallied stands for a `share`. Where a < b there is some box, though a sample may have none."""
    counts = Vec3(tally_value(tallies.x), tally_value(tallies.y), tally_value(tallies.z)) * share
    return maximum(counts, Vec3(Float(a.x < b.x), Float(a.y < b.y), Float(a.z < b.z)))


@inline
def _best_on_axis(best: Split, axis: int, cell: Box, planes: Float, lower: Float, upper: Float, most: int) -> Split:
    size, scale = cell.high - cell.low, np.float32(1) / half_area(cell)
    width, depth = size[(axis + 1) % 3], size[(axis + 2) % 3]
    cap, rim = width * depth * scale, (width + depth) * scale
    below, above = planes - cell.low[axis], cell.high[axis] - planes
    cost = (below * rim + cap) * leaf_cost(lower) + (above * rim + cap) * leaf_cost(upper)
    cost = select((minimum(below, above) >= 0) & (lower + upper <= most), minimum(cost, INFINITY), INFINITY)
    least = reduce_min(cost)
    lane = first_lane(cost == least)
    found = Split(least, np.int64(axis), planes[lane], np.int64(lower[lane]), np.int64(upper[lane]))
    return select(least < best.cost, found, best)


@inline
def _least_cost(count: int, cell: Box, tight: Box) -> Any:
    """Of any split of one block, which settles most leaves. It cuts off empty space, or leaves a block on each side."""
    size, area = cell.high - cell.low, half_area(cell)
    smallest_face = minimum(size[0] * size[1], minimum(size[1], size[0]) * size[2])
    return (
        minimum(
            half_area(intersection(tight, cell)) * (_BLOCK_COST + count), (area + smallest_face) * (_BLOCK_COST + 1)
        )
        / area
    )


@inline
def best_split(first: int, count: int, cell: Box, most: int, typical: Any) -> Split:
    """The best split of the `count` boxes at address `first` that leaves at most `most` on its two sides."""
    boxes, tight = Memory(first, count * BOX_BYTES), read_box(first)
    for k in range(1, count):
        tight = union(tight, read_box(first + k * BOX_BYTES))

    price = split_price(typical, half_area(cell))
    best = Split(leaf_cost(Float(count))[0] - price, np.int64(LEAF), np.float32(0), count, count)
    if count <= BLOCK and best.cost <= _least_cost(count, cell, tight):
        return best
    # Many boxes are judged by a sample, unless the cap on their copies is so near that the counts must be exact.
    stride = count // _SAMPLE | 1 if most >= 2 * count else 1
    share = np.float32(count / -(-count // stride)) if stride > 1 else np.float32(1)
    for attempt in range(1 + (count > 16) + (count > 256) + 2 * (count > 2048)):
        planes = _planes(boxes, count, tight, attempt)
        lower = upper = Vec3(Float(0), Float(0), Float(0))
        for box in range(first, first + count * BOX_BYTES, stride * BOX_BYTES):
            lower = _tally(lower, read_vec3(box), planes)
            upper = _tally(upper, planes, read_vec3(box + 16))
        lower, upper = (
            _counts(lower, share, broadcast(tight.low), planes),
            _counts(upper, share, planes, broadcast(tight.high)),
        )
        best = _best_on_axis(best, 0, cell, planes.x, lower.x, upper.x, most)
        best = _best_on_axis(best, 1, cell, planes.y, lower.y, upper.y, most)
        best = _best_on_axis(best, 2, cell, planes.z, lower.z, upper.z, most)
    return best
