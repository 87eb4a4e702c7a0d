"""Builds a subtree over some triangles on the CPU, as a `BuildTree` that `pack.py` turns into bytes."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import as_int, entry, inline, maximum, minimum, movemask, select
from kdrender.lanes.layout import FloatRows, Floats, Ints, LongRows
from kdrender.lanes.memory import address_of, peek, poke
from kdrender.lanes.vectors import FloatX8
from kdrender.shapes import AnyShape, AnySorted
from kdrender.shapes.box import BOX_BYTES, Box, divide, half_area, not_empty, read_box, write_box
from kdrender.shapes.interface import Shape
from kdrender.tree.building.sah import best_split, typical_area
from kdrender.tree.node import LEAF, MAX_DEPTH

NUMBER_OFFSET = 12  # where a box keeps its triangle's number


class BuildTree(NamedTuple):
    """Nodes in depth-first order, the lower child first. Leaves take their triangles from `references` in turn."""

    tag: Ints
    payload: Ints  # the split position's bits, or the count of triangles
    depth: Ints
    area: Floats  # half the surface of the node's cell
    references: Ints


class Workspace(threading.local):
    """Each thread keeps its boxes' memory from one subtree to the next, since the system clears every fresh page."""

    _boxes = np.empty((0, 8), np.float32)

    def boxes(self, count: int) -> NDArray[np.float32]:
        if len(self._boxes) < count:
            self._boxes = np.empty((count, 8), np.float32)
        return self._boxes


@inline
def write_reference(address: int, box: Box, number: int) -> int:
    """Returns the address for the next one. Every box gets some thickness, so a face in a plane needs no rule."""
    low = minimum(box.low, box.high - maximum(abs(box.high) * 2.0**-22, 2.0**-40))
    write_box(address, Box(low, box.high))
    poke(address + NUMBER_OFFSET, np.int32(number))
    return address + BOX_BYTES * not_empty(box)


@inline
def _first_boxes(shape: AnyShape, rows: FloatRows, cell: Box, start: int) -> int:
    """Bound each triangle's part inside the cell. Returns the address after the last box."""
    end = start
    for number in range(len(rows)):
        row = address_of(rows) + number * rows.strides[0]
        box, inside = shape.bounds(row), True
        for axis in range(3 * (movemask((box.low < cell.low) | (box.high > cell.high)) & 7 != 0)):
            if box.low[axis] < cell.low[axis]:
                inside &= box.high[axis] > cell.low[axis]  # one that only touches belongs to the neighbour
                box = shape.clip(row, box, axis, cell.low[axis])[1]
            if box.high[axis] > cell.high[axis]:
                box = shape.clip(row, box, axis, cell.high[axis])[0]
        if inside:
            end = write_reference(end, box, number)
    return end


@entry
def _bound(shape: AnyShape, rows: FloatRows, cell: FloatRows, boxes: FloatRows) -> tuple[int, float]:
    start = address_of(boxes)
    count = (_first_boxes(shape, rows, read_box(address_of(cell)), start) - start) // BOX_BYTES
    return count, typical_area(start, count)


def root_boxes(shape: Shape, rows: NDArray[np.float32], cell: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
    """The boxes that `build_subtree` starts from, and their typical area."""
    boxes = np.empty((len(rows), 8), np.float32)
    count, typical = _bound(shape, rows, np.pad(cell.astype(np.float32), ((0, 0), (0, 1))), boxes)
    return boxes[:count], typical


@inline
def _partition(
    shape: AnyShape, rows: FloatRows, start: int, end: int, axis: int, plane: Any, lower: int, spare: int
) -> tuple[int, int]:
    """The lower side's boxes go to `lower`, and the upper side's stay at `start`. Returns where each of those ends."""
    address, upper, across = start, start, spare
    while address < end:
        below, above = peek(np.float32, address + 16 + 4 * axis) <= plane, peek(np.float32, address + 4 * axis) >= plane
        poke(select(below, lower, select(above, upper, across)), peek(FloatX8, address))
        lower, upper = lower + BOX_BYTES * below, upper + BOX_BYTES * above
        across, address = across + BOX_BYTES * (not below | above), address + BOX_BYTES
    for address in range(spare, across, BOX_BYTES):
        number = peek(np.int32, address + NUMBER_OFFSET)
        parts = shape.clip(address_of(rows) + number * rows.strides[0], read_box(address), axis, plane)
        lower, upper = write_reference(lower, parts[0], number), write_reference(upper, parts[1], number)
    return lower, upper


@entry
def _build_subtree(
    shape: AnySorted,
    rows: FloatRows,
    cells: FloatRows,
    depth: int,
    enough: int,
    build_tree: BuildTree,
    boxes: FloatRows,
    pending: LongRows,
) -> tuple[int, int]:
    """Returns the counts of nodes and references.

    The boxes of pending nodes lie on two stacks. A node's are on top of one, and its lower child's go on the other.
    """
    start, cell = address_of(boxes) + BOX_BYTES & -BOX_BYTES, read_box(address_of(cells))
    other_top, spare = start + len(boxes) // 3 * BOX_BYTES, start + len(boxes) // 3 * 2 * BOX_BYTES
    end = _first_boxes(shape, rows, cell, start)
    made = (end - start) // BOX_BYTES
    allowed = len(build_tree.references)  # what `made` may reach by the end of this node's subtree
    typical = typical_area(start, made)
    nodes = references = top = 0
    while True:
        count, axis, plane = (end - start) // BOX_BYTES, LEAF, np.float32(0)
        if count > enough and depth < MAX_DEPTH and nodes + top + 3 <= len(build_tree.tag):
            _, axis, plane = best_split(start, count, cell, count + allowed - made, typical)
        build_tree.tag[nodes], build_tree.depth[nodes], build_tree.area[nodes] = axis, depth, half_area(cell)
        build_tree.payload[nodes] = count if axis == LEAF else as_int(plane)
        nodes += 1

        if axis != LEAF:
            lower_end, upper_end = _partition(shape, rows, start, end, axis, plane, other_top, spare)
            lower, upper = (lower_end - other_top) // BOX_BYTES, (upper_end - start) // BOX_BYTES
            made += lower + upper - count
            cell, upper_cell = divide(cell, axis, plane)
            depth += 1
            write_box(address_of(cells) + top * BOX_BYTES, upper_cell)
            pending[top, 0], pending[top, 1], pending[top, 2] = start, upper_end, other_top
            pending[top, 3], pending[top, 4] = depth, allowed
            top += 1
            # The lower child gets its share of the copies still allowed, and what it leaves goes to the upper one.
            allowed = made + (allowed - made) * lower // max(lower + upper, 1)
            start, end, other_top = other_top, lower_end, upper_end
            continue

        for address in range(start, end, BOX_BYTES):
            build_tree.references[references] = peek(np.int32, address + NUMBER_OFFSET)
            references += 1
        if top == 0:
            return nodes, references
        top -= 1
        start, end, other_top, depth, allowed = pending[top]
        cell = read_box(address_of(cells) + top * BOX_BYTES)


def build_subtree(
    shape: Shape,
    rows: NDArray[np.float32],
    cell: NDArray[np.float32],
    *,
    depth: int,
    most_references: int,
    enough: int = 0,
    workspace: Workspace | None = None,
) -> BuildTree:
    """Each row of `rows` starts with a shape and has at least one more word. `cell` is (low, high).

    The subtree's root lies at `depth`, and a node with `enough` triangles or fewer is not split. The buffers are
    sized for the worst case, but only the pages that get used take memory.
    """
    most_nodes = most_references + 2 * MAX_DEPTH
    tags, payloads, depths = (np.empty(most_nodes, np.int32) for _ in range(3))
    areas, listed = np.empty(most_nodes, np.float32), np.empty(most_references, np.int32)
    build_tree = BuildTree(tags, payloads, depths, areas, listed)
    cells, pending = np.zeros((MAX_DEPTH, 8), np.float32), np.empty((MAX_DEPTH, 5), np.int64)
    cells[0].reshape(2, 4)[:, :3] = cell
    boxes = (workspace or Workspace()).boxes(3 * (most_references + 2))
    nodes, references = _build_subtree(shape, rows, cells, depth, enough, build_tree, boxes, pending)
    return BuildTree(tags[:nodes], payloads[:nodes], depths[:nodes], areas[:nodes], listed[:references])
