"""Builds a BVH over boxes, and packs it as `tree/bvh.py` reads it.

A node's children come from splitting its largest part in two until there are eight. A split is the best of a few bins
by the surface area heuristic: Wald, "On fast Construction of SAH-based Bounding Volume Hierarchies" (2007).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import INFINITY, entry, first_lane, inline, maximum, minimum, reduce_max
from kdrender.lanes.layout import Bytes, FloatRows, Floats, Ints, Longs
from kdrender.lanes.memory import address_of, peek, poke
from kdrender.lanes.vectors import FloatX8
from kdrender.shapes.box import BOX_BYTES, Box, empty_box, half_area, read_box, union, write_box
from kdrender.tree.building.numbered_box import box_address, high_at, low_at
from kdrender.tree.building.pack import PackedTree, node_in, reach_of_offsets
from kdrender.tree.bvh import CHILD_BYTES, INNER, WIDTH
from kdrender.tree.node import EXTENSION_BYTES, LEAF, NODE_BYTES, Node, write_node

_BINS = 16
_DEEPEST_PRICED = 12  # below this depth, parts are simply halved, so that a region and the top together stay under 62


class BuildBvh(NamedTuple):
    """Nodes breadth first. Each holds a run of `order`, and an inner node's children lie side by side."""

    box: FloatRows
    first: Ints  # of its run
    held: Ints  # the length of that
    depth: Ints
    first_child: Ints
    children: Ints  # 0 for a leaf
    order: Ints  # the boxes' numbers


class _Bins(NamedTuple):
    """Room for one split's bins."""

    boxes: FloatRows  # around what each one holds
    sizes: Ints
    upper_areas: Floats  # of the box around each one and all that follow it


@inline
def _set_node(bvh: BuildBvh, node: int, boxes: FloatRows, first: int, end: int, depth: int) -> None:
    """Make a node a leaf that holds the boxes from `first` to `end`."""
    box = empty_box()
    for k in range(first, end):
        box = union(box, read_box(box_address(boxes, k)))
    write_box(box_address(bvh.box, node), box)
    bvh.first[node] = first
    bvh.held[node] = end - first
    bvh.depth[node] = depth
    bvh.children[node] = 0


@inline
def _bin_of(box: int, axis: int, low: Any, scale: Any) -> int:
    """Return the bin of the box at an address, by the sum of its bounds on an axis."""
    place = (low_at(box, axis) + high_at(box, axis) - low) * scale
    return int(minimum(maximum(place, 0), _BINS - 1))


@inline
def _last_lower_bin(bins: _Bins, count: int) -> int:
    """Return the bin after which it is cheapest to split. They hold `count` boxes in all."""
    box = empty_box()
    for k in range(_BINS - 1, 0, -1):
        box = union(box, read_box(box_address(bins.boxes, k)))
        bins.upper_areas[k] = half_area(box)
    box = empty_box()
    lower = 0
    least = INFINITY
    best = 0
    for k in range(_BINS - 1):
        box = union(box, read_box(box_address(bins.boxes, k)))
        lower += bins.sizes[k]
        cost = half_area(box) * lower + bins.upper_areas[k + 1] * (count - lower)
        if cost < least:
            least = cost
            best = k
    return best


@inline
def _split(boxes: FloatRows, order: Ints, first: int, end: int, bins: _Bins) -> int:
    """Reorder the boxes from `first` to `end` into two parts, and return where the second starts.

    They are binned on the axis over which their centres spread most. Size is a fourth axis, which parts a ground
    from what stands on it.
    """
    halfway = (first + end) // 2
    centres = empty_box()  # doubled
    for k in range(first, end):
        box = read_box(box_address(boxes, k))
        centres = union(centres, Box(box.low + box.high, box.low + box.high))
    spread = reduce_max(centres.high - centres.low)
    if not spread > 0:
        return halfway
    axis = first_lane(centres.high - centres.low == spread)
    low = centres.low[axis]
    scale = np.float32(_BINS) / spread

    for k in range(_BINS):
        write_box(box_address(bins.boxes, k), empty_box())
        bins.sizes[k] = 0
    for address in range(box_address(boxes, first), box_address(boxes, end), BOX_BYTES):
        k = _bin_of(address, axis, low, scale)
        bin_box = box_address(bins.boxes, k)
        write_box(bin_box, union(read_box(address), read_box(bin_box)))
        bins.sizes[k] += 1
    last_lower = _last_lower_bin(bins, end - first)

    # Every box is swapped with the first of the upper part, so that nothing branches on its side.
    middle = first
    for k in range(first, end):
        here, there = box_address(boxes, k), box_address(boxes, middle)
        is_lower = _bin_of(here, axis, low, scale) <= last_lower
        moved = peek(FloatX8, here)
        poke(here, peek(FloatX8, there))
        poke(there, moved)
        order[k], order[middle] = order[middle], order[k]
        middle += is_lower
    return middle if first < middle < end else halfway


@inline
def _largest(bvh: BuildBvh, start: int, end: int, leaf_size: int, by_count: bool) -> int:
    """Return the largest node from `start` to `end` that holds too much for a leaf, or -1 if none does."""
    largest = -1
    most = -1.0
    for node in range(start, end):
        size = bvh.held[node] if by_count else maximum(half_area(read_box(box_address(bvh.box, node))), 0)
        if bvh.held[node] > leaf_size and size > most:
            largest = node
            most = size
    return largest


@inline
def _add_children(bvh: BuildBvh, node: int, start: int, boxes: FloatRows, leaf_size: int, bins: _Bins) -> int:
    """Divide a node's boxes among new nodes from `start` on, and return the number that follows the last of those."""
    depth = bvh.depth[node] + 1
    halves = depth > _DEEPEST_PRICED
    _set_node(bvh, start, boxes, bvh.first[node], bvh.first[node] + bvh.held[node], depth)
    stop = start + 1
    while stop - start < WIDTH:
        part = _largest(bvh, start, stop, leaf_size, halves)
        if part < 0:
            break
        first, end = bvh.first[part], bvh.first[part] + bvh.held[part]
        middle = (first + end) // 2 if halves else _split(boxes, bvh.order, first, end, bins)
        _set_node(bvh, part, boxes, first, middle, depth)
        _set_node(bvh, stop, boxes, middle, end, depth)
        stop += 1
    bvh.first_child[node] = start
    bvh.children[node] = stop - start
    return stop


@entry
def _build(boxes: FloatRows, leaf_size: int, inner_root: bool, bvh: BuildBvh, bins: _Bins) -> int:
    """Fill `bvh`, and return its count of nodes."""
    _set_node(bvh, 0, boxes, 0, len(boxes), 0)
    nodes = 1
    node = 0
    while node < nodes:
        if bvh.held[node] > leaf_size or (inner_root and node == 0):
            nodes = _add_children(bvh, node, nodes, boxes, leaf_size, bins)
        node += 1
    return nodes


def _boxes_of(low: NDArray[Any], high: NDArray[Any]) -> FloatRows:
    boxes = np.empty((len(low), 8), np.float32)
    boxes[:, :3], boxes[:, 4:7] = low, high
    x, y, z = (high - low).T
    boxes[:, 3] = boxes[:, 7] = np.maximum(x, np.maximum(y, z))  # the fourth axis
    return boxes


def build_bvh(low: NDArray[Any], high: NDArray[Any], leaf_size: int, inner_root: bool = True) -> BuildBvh:
    """Return a BVH over the boxes with these float32 corners, whose leaves hold up to `leaf_size` each.

    With `inner_root`, the root has children even if one leaf would do.
    """
    boxes = _boxes_of(low, high)
    most_nodes = 2 * len(low) + 1
    bvh = BuildBvh(
        box=np.empty((most_nodes, 8), np.float32),
        first=np.empty(most_nodes, np.int32),
        held=np.empty(most_nodes, np.int32),
        depth=np.empty(most_nodes, np.int32),
        first_child=np.empty(most_nodes, np.int32),
        children=np.empty(most_nodes, np.int32),
        order=np.arange(len(low), dtype=np.int32),
    )
    bins = _Bins(np.empty((_BINS, 8), np.float32), np.empty(_BINS, np.int32), np.empty(_BINS, np.float32))
    nodes = _build(boxes, leaf_size, inner_root, bvh, bins)
    by_node: list[Any] = [column[:nodes] for column in bvh[:-1]]
    return BuildBvh._make([*by_node, bvh.order])


@entry
def _refit(boxes: FloatRows, bvh: BuildBvh) -> None:
    for node in range(len(bvh.first) - 1, -1, -1):
        box = empty_box()
        for child in range(bvh.children[node]):
            box = union(box, read_box(box_address(bvh.box, bvh.first_child[node] + child)))
        if not bvh.children[node]:
            for k in range(bvh.first[node], bvh.first[node] + bvh.held[node]):
                box = union(box, read_box(box_address(boxes, k)))
        write_box(box_address(bvh.box, node), box)


def refit_bvh(bvh: BuildBvh, low: NDArray[Any], high: NDArray[Any]) -> None:
    """Fit a BVH's nodes around new boxes, which come in its order."""
    _refit(_boxes_of(low, high), bvh)


@inline
def _node(bvh: BuildBvh, node: int, record_bytes: int, subtree_roots: Longs, blocks: Longs) -> Node:
    """Return a node as the file holds it. An inner node's block must have been written."""
    if bvh.children[node]:
        return Node(INNER, np.int64(bvh.children[node]), blocks[node])
    if len(subtree_roots):
        return node_in(subtree_roots, bvh.order[bvh.first[node]])
    return Node(LEAF, np.int64(bvh.held[node]), bvh.first[node] * record_bytes)


@entry
def _write(
    bvh: BuildBvh, record_bytes: int, subtree_roots: Longs, start: int, reach: int, out: Bytes, blocks: Longs
) -> tuple[int, int, int]:
    """Return the root's position, the end and the count of extensions.

    Each inner node gets a block: its children, their boxes, and any extensions. Children's blocks come before
    their parent's, as in a k-d tree.
    """
    address = address_of(out) - start
    end = start
    extensions = 0
    for node in range(len(bvh.first) - 1, -1, -1):
        children = bvh.children[node]
        block = end
        blocks[node] = block
        bounds = address + block + NODE_BYTES * children
        block_end = block + CHILD_BYTES * children
        end = block_end
        for k in range(children):
            child = bvh.first_child[node] + k
            decoded = _node(bvh, child, record_bytes, subtree_roots, blocks)
            end = write_node(address, block + NODE_BYTES * k, decoded, reach, end)
            for axis in range(3):
                poke(bounds + 4 * (axis * children + k), bvh.box[child, axis])
                poke(bounds + 4 * ((3 + axis) * children + k), bvh.box[child, 4 + axis])
        extensions += (end - block_end) // EXTENSION_BYTES
    root = end
    if len(subtree_roots):
        end = write_node(address, root, _node(bvh, 0, record_bytes, subtree_roots, blocks), reach, root + NODE_BYTES)
        extensions += (end - root - NODE_BYTES) // EXTENSION_BYTES
    return root, end, extensions


def pack_bvh(
    bvh: BuildBvh, record_bytes: int, start: int, offset_bits: int, subtree_roots: NDArray[np.int64] | None = None
) -> PackedTree:
    """Return the bytes of a BVH that will begin at position `start`. Its records lie from position 0, in its order.

    A top has no records. In place of each leaf it takes a row of `subtree_roots`, as `pack_tree` does.
    """
    out = np.zeros(len(bvh.first) * (CHILD_BYTES + EXTENSION_BYTES), np.uint8)
    blocks = np.empty(len(bvh.first), np.int64)
    roots = np.empty(0, np.int64) if subtree_roots is None else subtree_roots.ravel()
    root, end, extensions = _write(bvh, record_bytes, roots, start, reach_of_offsets(offset_bits), out, blocks)
    return PackedTree(out[: end - start], Node(INNER, int(bvh.children[0]), int(blocks[0])), root, extensions, blocks)
