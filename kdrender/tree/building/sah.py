"""Chooses where to split, by the surface area heuristic, which it tries on a vector of planes at once.

Each plane's cost comes from two integer counts. Most planes are the bounds of boxes picked evenly from the
node, so they gather where the triangles are and land exactly on walls. Costs are left times the cell's half area.
"""

from typing import Any, NamedTuple

import numpy as np

from kdrender.lanes import (
    INFINITY,
    LANES,
    Float,
    Int,
    Long,
    as_float,
    as_int,
    first_lane,
    fma,
    inline,
    lane_numbers,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    select,
)
from kdrender.lanes.functions import four_lane_numbers, rotate_triples, tallied, tally_value
from kdrender.lanes.memory import Memory, fetch, peek
from kdrender.lanes.vectors import FloatX4
from kdrender.shapes.box import BOX_BYTES, HIGH_OFFSET, Box, half_area, intersection, read_box, union
from kdrender.tree.leaf import BLOCK, QUARTET
from kdrender.tree.node import LEAF

# Costs are in pairs tested. They were fitted to the work of bounce rays, with the file's size as a second aim.
_BLOCK_COST = 4
_QUARTET_COST = 6
_STEP_COST = np.float32(0.4)
_BYTES_COST = np.float32(19)  # of a split in a cell of one typical triangle's size
_MOST_BYTES_COST = np.float32(13)  # in any cell
_FEW_TRIANGLES = 2000  # whose bytes hardly matter

# How hard to search. These were fitted to keep trees within a few percent of the cost that a full search gives.
_SAMPLE = 256  # boxes
_HOPE = 0.33  # the share of the faces along an axis that a split on it is expected to save
_MANY = 512  # boxes, above which a node matters enough for a thorough search
_SPARSE = 32  # typical areas to a box, above which it does too
_EVENLY_SPACED = 1  # the attempt whose planes are not the bounds of boxes
_SHIFT = 0.38  # of the step between picked boxes, by which each attempt moves on, so that it picks others


class Split(NamedTuple):
    """A choice for a node, with what it would cost."""

    cost: Any
    axis: Any  # or LEAF
    plane: Any


class _Node(NamedTuple):
    boxes: Memory
    held: int  # the count of them
    cell: Box
    tight: Box  # around the boxes
    area: Any  # half the cell's
    rim: FloatX4


class _Bound(NamedTuple):
    at: Float


@inline
def typical_area(first: int, count: int) -> Any:
    """Return the area by which the `count` boxes at address `first` price a split's bytes.

    It is about the geometric mean of theirs, since a float's bits grow as its logarithm. For few boxes it is less.
    """
    words = 0
    for box in range(first, first + count * BOX_BYTES, BOX_BYTES):
        words += as_int(half_area(read_box(box)))
    return as_float(words // max(count, 1)) * np.float32(count / (count + _FEW_TRIANGLES))


@inline
def leaf_cost(count: Float) -> Float:
    """Return the cost of a leaf of so many pairs, which are found by the block and filtered by the quartet.

    A list that is longer than a block will be split further, so it pays for those on average.
    """
    is_long = count > BLOCK
    blocks = select(is_long, (count + (BLOCK - 1) / 2) * (1 / BLOCK), minimum(count, 1))
    quartets = select(is_long, (count + (QUARTET - 1) / 2) * (1 / QUARTET), blocks + Float(count > QUARTET))
    return fma(blocks, _BLOCK_COST, fma(quartets, _QUARTET_COST, count))


@inline
def split_price(typical: Any, area: Any) -> Any:
    """Return what a split itself costs in a cell of this area: a step for each ray, and its bytes.

    The bytes are the same anywhere, while the work that it saves is in proportion to the area.
    """
    return _STEP_COST * area + minimum(_BYTES_COST * typical, _MOST_BYTES_COST * area)


@inline
def _rim(cell: Box) -> FloatX4:
    """Return for each axis the half area that the cell loses for each unit that is cut from it."""
    turned = rotate_triples(cell.high - cell.low)
    return select(four_lane_numbers() < 3, turned + rotate_triples(turned), 0)


@inline
def _empty_cut(node: _Node) -> Split:
    """Return the best split that leaves one side empty, which needs no counting."""
    below, above = node.tight.low - node.cell.low, node.cell.high - node.tight.high
    saved = select(four_lane_numbers() < 3, maximum(below, above) * node.rim, 0)
    most_saved = reduce_max(saved)
    axis = first_lane(saved == most_saved)
    planes = select(below > above, node.tight.low, node.tight.high)
    return Split((node.area - most_saved) * leaf_cost(FloatX4(node.held))[0], axis, planes[axis])


@inline
def _planes(node: _Node, axis: int, attempt: int) -> Float:
    """Return the planes that one attempt tries on an axis."""
    lane = lane_numbers()
    if attempt == _EVENLY_SPACED:
        low, high = node.tight.low[axis], node.tight.high[axis]
        return fma(Float(high - low), (Float(lane) + 1) * (1 / (LANES + 1)), low)
    # With eight boxes or fewer, two lanes pick each, so the first attempt has both bounds of every one.
    steps = Float(lane >> 1) * 2 if node.held <= LANES // 2 else Float(lane) + (_SHIFT * attempt) % 1
    box = Int(steps * (node.held / LANES))
    side = (lane + attempt) & 1  # 0 for its low bound, and 1 for its high one
    return fetch(_Bound, node.boxes, Long(box * BOX_BYTES + side * HIGH_OFFSET + 4 * axis)).at


@inline
def _counts(node: _Node, axis: int, planes: Float, most: int) -> tuple[Float, Float]:
    """Return how many boxes reach the lower side of each plane, and how many the upper one.

    Many boxes are judged by a sample, unless the two counts together might pass `most`.
    """
    stride = (node.held // _SAMPLE) | 1 if most >= 2 * node.held else 1
    lower = upper = Float(0)
    bounds = node.boxes.address + 4 * axis
    while bounds < node.boxes.address + node.boxes.size:
        lower = tallied(lower, Float(peek(np.float32, bounds)) < planes)
        upper = tallied(upper, planes < peek(np.float32, bounds + HIGH_OFFSET))
        bounds += stride * BOX_BYTES
    lower, upper = tally_value(lower), tally_value(upper)
    if stride == 1:
        return lower, upper
    sampled = (node.held + stride - 1) // stride
    factor = node.held / sampled
    # A side that any box reaches has at least one, though the sample may have missed it.
    least_lower, least_upper = Float(planes > node.tight.low[axis]), Float(planes < node.tight.high[axis])
    return maximum(lower * factor, least_lower), maximum(upper * factor, least_upper)


@inline
def _best_on_axis(node: _Node, axis: int, attempt: int, most: int) -> Split:
    planes = _planes(node, axis, attempt)
    lower, upper = _counts(node, axis, planes, most)
    below, above = planes - node.cell.low[axis], node.cell.high[axis] - planes
    lower_area = fma(above, -node.rim[axis], node.area)
    upper_area = fma(below, -node.rim[axis], node.area)
    costs = lower_area * leaf_cost(lower) + upper_area * leaf_cost(upper)
    is_allowed = (minimum(below, above) >= 0) & (lower + upper <= most)
    costs = select(is_allowed, costs, INFINITY)
    least = reduce_min(costs)
    return Split(least, np.int64(axis), planes[first_lane(costs == least)])


@inline
def _attempts_for(count: int, thorough: bool) -> int:
    """Return how many sets of planes to try. Larger nodes repay a longer search."""
    if count > 2048:
        return 5
    if count > 256:
        return 3
    return 2 if count > (16 if thorough else 128) else 1


@inline
def best_split(first: int, count: int, cell: Box, most: int, typical: Any) -> Split:
    """Return the best split of the `count` boxes at address `first` that leaves at most `most` on its two sides.

    Its axis is LEAF if no split is worth its price.
    """
    tight = read_box(first)
    for k in range(1, count):
        tight = union(tight, read_box(first + k * BOX_BYTES))
    area = half_area(cell)
    node = _Node(Memory(first, count * BOX_BYTES), count, cell, intersection(tight, cell), area, _rim(cell))
    as_leaf = leaf_cost(FloatX4(count))[0]
    best = Split(as_leaf * area - split_price(typical, area), np.int64(LEAF), np.float32(0))
    cut = _empty_cut(node)
    best = select(cut.cost < best.cost, cut, best)

    sides = select(four_lane_numbers() < 3, (cell.high - cell.low) * node.rim, 0)  # the faces along each axis
    if count <= BLOCK and best.cost <= (area + area - reduce_max(sides)) * np.float32(_BLOCK_COST + _QUARTET_COST + 1):
        return best  # as for most leaves: two blocks would cost more, wherever the plane

    # A quick search tries an axis only if it has the best split so far, or at first if it is long enough to beat that.
    thorough = count > _MANY or area > _SPARSE * typical * count
    hoped = fma(sides, -_HOPE, area) * as_leaf
    longest = first_lane(sides == reduce_max(sides))
    for attempt in range(_attempts_for(count, thorough)):
        for turn in range(3):
            axis = (longest + turn) % 3
            if thorough or axis == best.axis or (attempt == 0 and hoped[axis] < best.cost):
                found = _best_on_axis(node, axis, attempt, most)
                best = select(found.cost < best.cost, found, best)
    return best
