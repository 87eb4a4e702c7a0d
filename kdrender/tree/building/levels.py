"""Builds subtrees on a GPU, a level of all of them at a time, with the CPU's costs and its clipping.

A thread prices one plane of one node, or cuts one box. A node's boxes lie together, in an order that prefix sums keep,
so a subtree depends neither on the order of the threads nor on its companions. Only the nodes' numbers do.

Two counts often share one 64-bit number, a half each, so that one prefix sum or one atomic serves both.
"""

from typing import Any, NamedTuple

import numpy as np

from kdrender.lanes import Float, as_float, as_int, each_one, gpu_entry, inline
from kdrender.lanes.cuda.scan import Sums, sum_before
from kdrender.lanes.layout import FloatRows, Floats, IntRows, Ints, Longs
from kdrender.lanes.memory import peek, poke
from kdrender.lanes.threads import atomic_add, atomic_max
from kdrender.shapes import AnyShape
from kdrender.shapes.box import (
    BOX_BYTES,
    HIGH_OFFSET,
    Box,
    divide,
    empty_box,
    half_area,
    not_empty,
    read_box,
    write_box,
)
from kdrender.tree.building.numbered_box import (
    OWNER_OFFSET,
    append_box,
    box_address,
    high_at,
    low_at,
    number_at,
    owner_at,
    row_address,
)
from kdrender.tree.building.sah import leaf_cost, split_price
from kdrender.tree.node import LEAF, MAX_DEPTH

PLANES = 32  # that are tried on each axis: a warp's worth
_PICKED = PLANES // 2  # of those, which are the bounds of boxes. The others are evenly spaced
_LEAST_SAVING = 2.0**-20
_LOW_HALF = 0xFFFFFFFF
_LOWEST = -(1 << 31)


class Nodes(NamedTuple):
    """The nodes of a group of subtrees. The roots come first, and each level follows the one above it."""

    cell: FloatRows
    reach: IntRows  # `ordered` bounds of its boxes: the low corner negated, and the high one
    split: Longs  # as `_split_key` gives it, or 0 for a leaf
    subtree: Ints
    depth: Ints
    first: Ints  # of its boxes, among those of its level
    held: Ints  # the count of them
    target: Ints  # its lower child, or where a leaf's shapes are listed

    @property
    def gpu(self) -> Any:
        """Return the GPU that holds the arrays, on which an entry that takes them first will run."""
        return self.cell.gpu  # type: ignore[attr-defined]


class Budgets(NamedTuple):
    """What each subtree has left of its cap on references and nodes. That is shared out afresh for each level."""

    spare: Longs
    held: Longs  # the boxes of this level
    spent: Longs  # by this level's splits
    references: Longs  # the boxes of the next


@inline
def _two_counts(low: Any, high: Any) -> Any:
    return np.int64(low) | (np.int64(high) << 32)


@inline
def both_counts(joined: Any) -> tuple[Any, Any]:
    """Return the counts in the low half and in the high half of one number."""
    return joined & _LOW_HALF, joined >> 32


@inline
def _split_key(saving: Any, axis: int, plane: Any) -> Any:
    """Return a split as one number, which is greater for a greater saving. The axis takes that one's last two bits."""
    return (((as_int(saving) & -4) | axis) << 32) | (as_int(plane) & _LOW_HALF)


@inline
def split_of(nodes: Nodes, node: int) -> tuple[int, Any]:
    """Return a node's axis, or LEAF, and its plane."""
    key = nodes.split[node]
    axis = (key >> 32) & 3 if key else LEAF
    return axis, as_float(key)


@inline
def ordered(word: Any) -> Any:
    """Turn a float's bits into an integer that sorts as the float does, or turn such an integer back."""
    return word ^ ((word >> 31) & 0x7FFFFFFF)


@inline
def _candidate(nodes: Nodes, node: int, boxes: FloatRows, axis: int, lane: int) -> Any:
    """Return one of a node's planes. As on the CPU, some are the bounds of boxes picked evenly, and some are spaced.

    Few boxes have both their bounds picked. Among more, the first and the last pick are the bounds of them all.
    """
    held = nodes.held[node]
    has_few = 2 * held <= _PICKED
    if lane < _PICKED and (has_few or 0 < lane < _PICKED - 1):
        step = lane & -2 if has_few else lane
        side = lane & 1  # 0 for its low bound, and 1 for its high one
        return boxes[nodes.first[node] + step * held // _PICKED, axis + 4 * side]
    low, high = -as_float(ordered(nodes.reach[node, axis])), as_float(ordered(nodes.reach[node, 3 + axis]))
    if lane < _PICKED:
        return high if lane else low
    return low + (high - low) * (np.float32(lane - _PICKED + 1) / np.float32(_PICKED + 1))


@inline
def _count_sides(boxes: FloatRows, first: int, held: int, axis: int, plane: Any) -> tuple[int, int]:
    """Return how many of a node's boxes reach below a plane, and how many above it."""
    lower, upper = 0, 0
    for bounds in range(box_address(boxes, first) + 4 * axis, box_address(boxes, first + held), BOX_BYTES):
        lower += peek(np.float32, bounds) < plane
        upper += peek(np.float32, bounds + HIGH_OFFSET) > plane
    return lower, upper


@gpu_entry
def price_planes(nodes: Nodes, count: int, start: int, boxes: FloatRows, typical: Floats, budgets: Budgets) -> None:
    """Leave the best split in each node from `start` on, if any is worth its price and fits the node's budget.

    There is a thread for each plane of each axis. `typical` has an area for each subtree.
    """
    for thread in each_one(count):
        node = start + thread // (3 * PLANES)
        axis = thread // PLANES % 3
        lane = thread % PLANES
        held = nodes.held[node]
        too_few = 0 if lane < _PICKED else _PICKED  # a small node needs no evenly spaced planes
        if held <= too_few or nodes.depth[node] >= MAX_DEPTH:
            continue
        plane = _candidate(nodes, node, boxes, axis, lane)
        lower, upper = _count_sides(boxes, nodes.first[node], held, axis, plane)

        subtree = nodes.subtree[node]
        cell = read_box(box_address(nodes.cell, node))
        area = half_area(cell)
        below, above = divide(cell, axis, plane)
        cost = (leaf_cost(Float(lower)) * half_area(below) + leaf_cost(Float(upper)) * half_area(above)) / area
        saving = (leaf_cost(Float(held)) - split_price(typical[subtree], area) / area - cost)[0]
        spent = lower + upper + 2 - held  # new references and nodes
        fits = spent * budgets.held[subtree] <= budgets.spare[subtree] * held  # its share goes by its boxes
        if fits and saving > _LEAST_SAVING and nodes.cell[node, axis] <= plane <= nodes.cell[node, 4 + axis]:
            atomic_max(nodes.split, node, _split_key(saving, axis, plane))


@inline
def _clipped(nodes: Nodes, address: int, shape: AnyShape, rows: FloatRows) -> tuple[Box, Box]:
    """Return the part of a box that lies below its node's plane, and the part above. In a leaf both are empty."""
    box = read_box(address)
    nothing = empty_box()
    axis, plane = split_of(nodes, owner_at(address))
    if axis == LEAF:
        return nothing, nothing
    if not high_at(address, axis) > plane:
        return box, nothing
    if not low_at(address, axis) < plane:
        return nothing, box
    return shape.clip(row_address(rows, number_at(address)), box, axis, plane)


@gpu_entry
def count_references(
    nodes: Nodes, count: int, boxes: FloatRows, shape: AnyShape, rows: FloatRows, sides: Longs
) -> None:
    """Note in `sides` two counts for each box: whether it has a lower part, and whether it has an upper one."""
    for k in each_one(count):
        lower, upper = _clipped(nodes, box_address(boxes, k), shape, rows)
        sides[k] = _two_counts(not_empty(lower), not_empty(upper))


@inline
def _start_node(nodes: Nodes, node: int, parent: int, cell: Box, first: int, held: int) -> None:
    write_box(box_address(nodes.cell, node), cell)
    for bound in range(6):
        nodes.reach[node, bound] = _LOWEST
    nodes.split[node] = 0
    nodes.subtree[node] = nodes.subtree[parent]
    nodes.depth[node] = nodes.depth[parent] + 1
    nodes.first[node] = first
    nodes.held[node] = held


@gpu_entry
def split_nodes(nodes: Nodes, count: int, start: int, sides: Sums, budgets: Budgets, totals: Longs) -> None:
    """Give each leaf of the level room in the list of shapes, and each other node its two children.

    `totals[0]` counts the listed triangles. `totals[1]` has two counts: the next level's boxes, and its nodes.
    Nodes that do not fit are counted, and not written.
    """
    for k in each_one(count):
        node = start + k
        held = nodes.held[node]
        axis, plane = split_of(nodes, node)
        if axis == LEAF:
            nodes.target[node] = atomic_add(totals, 0, held)
            continue
        lower, upper = both_counts(sum_before(sides, nodes.first[node] + held) - sum_before(sides, nodes.first[node]))
        atomic_add(budgets.spent, nodes.subtree[node], lower + upper + 2 - held)
        atomic_add(budgets.references, nodes.subtree[node], lower + upper)
        first_box, nodes_before = both_counts(atomic_add(totals, 1, _two_counts(lower + upper, 2)))
        child = start + count + nodes_before
        if child + 2 <= len(nodes.split):
            below, above = divide(read_box(box_address(nodes.cell, node)), axis, plane)
            nodes.target[node] = child
            _start_node(nodes, child, node, below, first_box, lower)
            _start_node(nodes, child + 1, node, above, first_box + lower, upper)


@inline
def _hand_down(nodes: Nodes, child: int, out: FloatRows, rank: int, part: Box, number: int) -> None:
    """Write a part of a box at its rank among a child's boxes, unless it is empty, and widen that child's reach."""
    if not_empty(part):
        row = nodes.first[child] + rank
        append_box(box_address(out, row), part, number)
        poke(box_address(out, row) + OWNER_OFFSET, np.int32(child))
        for axis in range(3):
            atomic_max(nodes.reach, 6 * child + axis, ordered(as_int(-out[row, axis])))
            atomic_max(nodes.reach, 6 * child + 3 + axis, ordered(as_int(out[row, 4 + axis])))


@gpu_entry
def move_boxes(
    nodes: Nodes,
    count: int,
    boxes: FloatRows,
    shape: AnyShape,
    rows: FloatRows,
    sides: Sums,
    out: FloatRows,
    listed: Ints,
) -> None:
    """Move each box to its node's children in `out`, or its number to its leaf's place in `listed`.

    Cutting a box a second time is cheaper than storing its parts.
    """
    for k in each_one(count):
        box = box_address(boxes, k)
        node = owner_at(box)
        number = number_at(box)
        if nodes.split[node] == 0:
            listed[nodes.target[node] + k - nodes.first[node]] = number
            continue
        lower, upper = _clipped(nodes, box, shape, rows)
        lower_rank, upper_rank = both_counts(sum_before(sides, k) - sum_before(sides, nodes.first[node]))
        _hand_down(nodes, nodes.target[node], out, lower_rank, lower, number)
        _hand_down(nodes, nodes.target[node] + 1, out, upper_rank, upper, number)
