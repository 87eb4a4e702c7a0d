"""Turns a `BuildTree` into nodes, index arrays and extensions.

Children are written before their parent, so every offset is known when its node is, and one pass settles
exactly which nodes need an extension. A region and the top of the tree go through the same code.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import entry
from kdrender.lanes.layout import Bytes, Ints, Longs
from kdrender.lanes.memory import address_of, poke
from kdrender.shapes.interface import Shape
from kdrender.tree.building.subtree import BuildTree
from kdrender.tree.node import EXTENSION_BYTES, INDEX_BYTES, LEAF, MAX_DEPTH, NODE_BYTES, Node, inner_node, write_node


class PackedTree(NamedTuple):
    data: Bytes
    root: Node
    root_position: int
    extensions: int


@entry
def _renumber(references: Ints, rank: Ints, order: Ints) -> int:
    used = 0
    for k in range(len(references)):
        triangle = references[k]
        order[used] = triangle
        fresh = rank[triangle] < 0
        rank[triangle] = used if fresh else rank[triangle]
        references[k] = rank[triangle]
        used += fresh
    return used


def renumber(build_tree: BuildTree, count: int) -> NDArray[np.int32]:
    """Number the triangles as the leaves first name them, so that a leaf's lie together. Returns the old numbers."""
    order = np.empty(count + 1, np.int32)
    return order[: _renumber(build_tree.references, np.full(count, -1, np.int32), order)]


@entry
def _write(
    build_tree: BuildTree, subtree_roots: Longs, size: int, start: int, reach: int, out: Bytes, stack: Longs
) -> tuple[int, int, int]:
    """Returns the root's position, the end and the count of extensions, and leaves the decoded root in `stack`."""
    address = address_of(out) - start
    end: Any = start
    payload: Any
    references, subtree_root, top, extensions = len(build_tree.references), len(subtree_roots), 0, 0
    for k in range(len(build_tree.tag) - 1, -1, -1):
        tag, payload, target = np.int64(build_tree.tag[k]), np.int64(build_tree.payload[k]), end
        if tag != LEAF:
            top -= 6
            upper = Node(stack[top], stack[top + 1], stack[top + 2])
            lower = Node(stack[top + 3], stack[top + 4], stack[top + 5])
            end = write_node(address, target, lower, reach, target + 2 * NODE_BYTES)
            end = write_node(address, target + NODE_BYTES, upper, reach, end)
            extensions += (end - target - 2 * NODE_BYTES) // EXTENSION_BYTES
            tag, payload, target = inner_node(tag, payload, target, lower, upper)
        elif len(subtree_roots):
            subtree_root -= 3
            tag = subtree_roots[subtree_root]
            payload = subtree_roots[subtree_root + 1]
            target = subtree_roots[subtree_root + 2]
        else:
            references -= payload
            for number in build_tree.references[references : references + payload]:
                poke(address + end, np.int32((number * size - end) // INDEX_BYTES))
                end += INDEX_BYTES
            end += end % NODE_BYTES
        stack[top], stack[top + 1], stack[top + 2] = tag, payload, target
        top += 3
    root = end
    if len(subtree_roots) == 0:
        return root, end, extensions  # a region's root node is written by its parent, in the top
    end = write_node(address, root, Node(stack[0], stack[1], stack[2]), reach, root + NODE_BYTES)
    return root, end, extensions + (end > root + NODE_BYTES)


def most_bytes(nodes: int, references: int) -> int:
    return nodes * (NODE_BYTES + EXTENSION_BYTES + INDEX_BYTES) + references * INDEX_BYTES


def pack_tree(
    shape: Shape, build_tree: BuildTree, start: int, offset_bits: int, subtree_roots: NDArray[np.int64] | None = None
) -> PackedTree:
    """The bytes of a tree that will begin at position `start`.

    Its references number triangles that lie from position 0. The top of the tree has none: in place of each
    leaf it takes a row of `subtree_roots`, which is the root of a subtree that is already placed.
    """
    room = most_bytes(len(build_tree.tag), len(build_tree.references))
    out, stack = np.zeros(room, np.uint8), np.empty(3 * (MAX_DEPTH + 2), np.int64)
    rows = np.empty(0, np.int64) if subtree_roots is None else subtree_roots.ravel()
    root, end, extensions = _write(build_tree, rows, shape.size, start, 1 << offset_bits - 1, out, stack)
    return PackedTree(out[: end - start], Node(*stack[:3].tolist()), root, extensions)
