"""Builds subtrees on a GPU, a level of all of them at a time, with the CPU's costs and its clipping.

A thread prices one plane of one node, or cuts one box. A node's boxes lie together, in an order that prefix sums keep,
so a subtree depends neither on the order of the threads nor on its companions. Only the nodes' numbers do.
"""

from typing import Any, NamedTuple

import numpy as np

from kdrender.lanes import Float, as_float, as_int, each_one, gpu_entry, inline
from kdrender.lanes.cuda.scan import Sums, sum_before
from kdrender.lanes.layout import FloatRows, Floats, IntRows, Ints, Longs
from kdrender.lanes.memory import address_of, peek, poke
from kdrender.lanes.threads import atomic_add, atomic_max
from kdrender.shapes import AnyShape
from kdrender.shapes.box import BOX_BYTES, Box, divide, empty_box, half_area, not_empty, read_box, write_box
from kdrender.tree.building.sah import leaf_cost, split_price
from kdrender.tree.building.subtree import NUMBER_OFFSET, write_reference
from kdrender.tree.node import LEAF, MAX_DEPTH

OWNER_OFFSET = 28  # where a box keeps its node's number
PLANES = 32  # that are tried on each axis: a warp's worth
LOW_HALF = 0xFFFFFFFF
_LOWEST = -(1 << 31)


class Nodes(NamedTuple):
    """The roots come first, and each level follows the one above it."""

    cell: FloatRows
    reach: IntRows  # `ordered` bounds of its boxes: the low corner negated, and the high one
    split: Longs  # the saving, the axis and the plane, from the high bits down; 0 for a leaf
    subtree: Ints
    depth: Ints
    first: Ints  # of its boxes, among those of its level
    held: Ints  # the count of them
    target: Ints  # its lower child, or where a leaf's triangles are listed

    @property
    def gpu(self) -> Any:
        return self.cell.gpu  # type: ignore[attr-defined]


class Budgets(NamedTuple):
    """For each subtree. What it has left of its cap on references and nodes is shared out afresh for each level."""

    spare: Longs
    held: Longs  # the boxes of this level
    spent: Longs  # by this level's splits
    references: Longs  # the boxes of the next


@inline
def row_of(boxes: FloatRows, row: int) -> int:
    return address_of(boxes) + row * BOX_BYTES


@inline
def split_of(nodes: Nodes, node: int) -> tuple[int, Any]:
    """The axis, or LEAF, and the plane."""
    return (nodes.split[node] >> 32 & 3 if nodes.split[node] else LEAF), as_float(nodes.split[node])


@inline
def ordered(word: Any) -> Any:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return word ^ (word >> 31 & 0x7FFFFFFF)


@inline
def _candidate(nodes: Nodes, node: int, boxes: FloatRows, axis: int, lane: int) -> Any:
    """As on the CPU, half are the bounds of boxes picked evenly, and half are evenly spaced."""
    first, held, half = nodes.first[node], nodes.held[node], PLANES // 2
    if lane < half and (2 * held <= half or 0 < lane < half - 1):
        return boxes[first + (lane & -2 if 2 * held <= half else lane) * held // half, axis + 4 * (lane & 1)]
    low, high = -as_float(ordered(nodes.reach[node, axis])), as_float(ordered(nodes.reach[node, 3 + axis]))
    if lane < half:
        return high if lane else low
    return low + (high - low) * (np.float32(lane - half + 1) / np.float32(half + 1))


@gpu_entry
def price_planes(nodes: Nodes, count: int, start: int, boxes: FloatRows, typical: Floats, budgets: Budgets) -> None:
    """For the nodes from `start` on. `typical` has an area for each subtree."""
    for thread in each_one(count):
        node, axis, lane = start + thread // (3 * PLANES), thread // PLANES % 3, thread % PLANES
        first, held = nodes.first[node], nodes.held[node]
        if held <= (0 if lane < PLANES // 2 else PLANES // 2) or nodes.depth[node] >= MAX_DEPTH:
            continue
        plane, lower, upper = _candidate(nodes, node, boxes, axis, lane), 0, 0
        for bounds in range(row_of(boxes, first) + 4 * axis, row_of(boxes, first + held), BOX_BYTES):
            lower, upper = lower + (peek(np.float32, bounds) < plane), upper + (peek(np.float32, bounds + 16) > plane)
        cell, subtree = read_box(row_of(nodes.cell, node)), nodes.subtree[node]
        area, (below, above) = half_area(cell), divide(cell, axis, plane)
        cost = (leaf_cost(Float(lower)) * half_area(below) + leaf_cost(Float(upper)) * half_area(above)) / area
        saving = (leaf_cost(Float(held)) - split_price(typical[subtree], area) / area - cost)[0]
        fits = (lower + upper + 2 - held) * budgets.held[subtree] <= budgets.spare[subtree] * held
        if fits and saving > 2.0**-20 and nodes.cell[node, axis] <= plane <= nodes.cell[node, 4 + axis]:
            atomic_max(nodes.split, node, (as_int(saving) & -4 | axis) << 32 | as_int(plane) & LOW_HALF)


@inline
def _clipped(nodes: Nodes, address: int, shape: AnyShape, rows: FloatRows) -> tuple[Box, Box]:
    """What of a box lies below its node's plane, and what above. Neither exists in a leaf."""
    box, nothing = read_box(address), empty_box()
    axis, plane = split_of(nodes, peek(np.int32, address + OWNER_OFFSET))
    if axis == LEAF:
        return nothing, nothing
    if not peek(np.float32, address + 16 + 4 * axis) > plane:
        return box, nothing
    if not peek(np.float32, address + 4 * axis) < plane:
        return nothing, box
    return shape.clip(address_of(rows) + peek(np.int32, address + NUMBER_OFFSET) * rows.strides[0], box, axis, plane)


@gpu_entry
def count_references(
    nodes: Nodes, count: int, boxes: FloatRows, shape: AnyShape, rows: FloatRows, sides: Longs
) -> None:
    """The low half of a number counts lower pieces, and the high half upper ones."""
    for k in each_one(count):
        lower, upper = _clipped(nodes, row_of(boxes, k), shape, rows)
        sides[k] = np.int64(not_empty(lower)) | np.int64(not_empty(upper)) << 32


@inline
def _start_node(nodes: Nodes, node: int, parent: int, cell: Box, first: int, held: int) -> None:
    write_box(row_of(nodes.cell, node), cell)
    for bound in range(6):
        nodes.reach[node, bound] = _LOWEST
    nodes.split[node], nodes.subtree[node], nodes.depth[node] = 0, nodes.subtree[parent], nodes.depth[parent] + 1
    nodes.first[node], nodes.held[node] = first, held


@gpu_entry
def split_nodes(nodes: Nodes, count: int, start: int, sides: Sums, budgets: Budgets, totals: Longs) -> None:
    """`totals` counts the listed triangles, and then the next level's boxes with its nodes in the high half.

    Nodes that do not fit are counted, and not written.
    """
    for k in each_one(count):
        node = start + k
        axis, plane = split_of(nodes, node)
        if axis == LEAF:
            nodes.target[node] = atomic_add(totals, 0, nodes.held[node])
            continue
        both = sum_before(sides, nodes.first[node] + nodes.held[node]) - sum_before(sides, nodes.first[node])
        lower, upper = both & LOW_HALF, both >> 32
        atomic_add(budgets.spent, nodes.subtree[node], lower + upper + 2 - nodes.held[node])
        atomic_add(budgets.references, nodes.subtree[node], lower + upper)
        taken = atomic_add(totals, 1, lower + upper | 2 << 32)
        child, first = start + count + (taken >> 32), taken & LOW_HALF
        if child + 2 <= len(nodes.split):
            below, above = divide(read_box(row_of(nodes.cell, node)), axis, plane)
            nodes.target[node] = child
            _start_node(nodes, child, node, below, first, lower)
            _start_node(nodes, child + 1, node, above, first + lower, upper)


@inline
def _hand_down(nodes: Nodes, child: int, out: FloatRows, rank: int, reference: Box, number: int) -> None:
    if not_empty(reference):
        row = nodes.first[child] + rank
        write_reference(row_of(out, row), reference, number)
        poke(row_of(out, row) + OWNER_OFFSET, np.int32(child))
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
    """Each goes to its node's children in `out`, or to its leaf's list. Cutting it again is cheaper than storing it."""
    for k in each_one(count):
        box = row_of(boxes, k)
        node, number = peek(np.int32, box + OWNER_OFFSET), peek(np.int32, box + NUMBER_OFFSET)
        if nodes.split[node] == 0:
            listed[nodes.target[node] + k - nodes.first[node]] = number
            continue
        lower, upper = _clipped(nodes, box, shape, rows)
        ranks = sum_before(sides, k) - sum_before(sides, nodes.first[node])
        _hand_down(nodes, nodes.target[node], out, ranks & LOW_HALF, lower, number)
        _hand_down(nodes, nodes.target[node] + 1, out, ranks >> 32, upper, number)
