"""Sends shapes down a `BuildTree`, to every leaf whose cell they touch."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import as_float, entry
from kdrender.lanes.layout import FloatRows, IntRows, Ints
from kdrender.lanes.memory import address_of
from kdrender.shapes import AnySorted
from kdrender.shapes.box import BOX_BYTES, not_empty, read_box, write_box
from kdrender.shapes.interface import Shape
from kdrender.tree.building.subtree import BuildTree
from kdrender.tree.node import LEAF, MAX_DEPTH


@entry
def _route(
    shape: AnySorted,
    shapes: FloatRows,
    first: int,
    build_tree: BuildTree,
    upper_child: Ints,
    pairs: IntRows,
    boxes: FloatRows,
    pending: Ints,
) -> tuple[int, int]:
    """Fill `pairs` with leaves and triangles while it has room. Returns its length and the next triangle."""
    count = 0
    for number in range(first, len(shapes)):
        if count + len(build_tree.tag) > pairs.shape[1]:
            return count, number
        address = address_of(shapes) + number * shapes.strides[0]
        box, node, top = shape.bounds(address), 0, 0
        while True:
            axis = build_tree.tag[node]
            if axis != LEAF and not_empty(box):
                plane = as_float(build_tree.payload[node])
                below, above = box.low[axis] < plane, box.high[axis] >= plane
                if below and above:
                    box, upper = shape.clip(address, box, axis, plane)
                    write_box(address_of(boxes) + top * BOX_BYTES, upper)
                    pending[top] = upper_child[node]
                    top += 1
                node = node + 1 if below else upper_child[node]
                continue
            pairs[0, count], pairs[1, count] = node, number
            count += not_empty(box)
            if top == 0:
                break
            top -= 1
            box, node = read_box(address_of(boxes) + top * BOX_BYTES), pending[top]
    return count, len(shapes)


class Router:
    """Cells are half open, so each point lies in one, and that one gets every triangle with a corner there."""

    def __init__(self, shape: Shape, build_tree: BuildTree, cell: NDArray[np.float32]) -> None:
        self._outline, self._upper_child = build_tree, np.zeros(len(build_tree.tag), np.int32)
        self._shape = shape
        self.cells: dict[int, NDArray[np.float32]] = {}  # by each leaf's place in the build tree
        pending = [(-1, cell)]
        for node, (axis, plane) in enumerate(zip(build_tree.tag, build_tree.payload.view(np.float32), strict=True)):
            parent, cell = pending.pop()
            if parent >= 0:
                self._upper_child[parent] = node
            if axis == LEAF:
                self.cells[node] = cell
            else:
                lower, upper = cell.copy(), cell.copy()
                lower[1, axis] = upper[0, axis] = plane
                pending += [(node, upper), (-1, lower)]

    def route(self, shapes: NDArray[np.float32]) -> Iterator[tuple[int, NDArray[np.int32]]]:
        """Leaves and the rows that reach them. A leaf may come more than once, and gets its rows in order."""
        pairs = np.empty((2, 2 * len(shapes) + len(self._outline.tag)), np.int32)
        boxes, pending, first = np.empty((MAX_DEPTH, 8), np.float32), np.empty(MAX_DEPTH, np.int32), 0
        while first < len(shapes):
            count, first = _route(self._shape, shapes, first, self._outline, self._upper_child, pairs, boxes, pending)
            leaves = pairs[0, :count].astype(np.min_scalar_type(len(self._outline.tag)))  # small types sort by radix
            rows, sizes = pairs[1, np.argsort(leaves, kind="stable")], np.bincount(leaves)
            ends = np.cumsum(sizes)
            for leaf in np.flatnonzero(sizes).tolist():
                yield leaf, rows[ends[leaf] - sizes[leaf] : ends[leaf]]
