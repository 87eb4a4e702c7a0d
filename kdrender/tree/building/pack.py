"""Turns an outline into nodes, index arrays and extensions.

Children are written before their parent, so every offset is known when its node is, and one pass settles
exactly which nodes need an extension. A region and the top of the tree go through the same code.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import entry
from kdrender.lanes.layout import Bytes, Ints, Longs
from kdrender.lanes.memory import address_of, poke
from kdrender.shapes.triangle import TRIANGLE_BYTES
from kdrender.tree.building.subtree import Outline
from kdrender.tree.node import EXTENSION_BYTES, INDEX_BYTES, LEAF, MAX_DEPTH, NODE_BYTES, Node, inner_node, write_node


class Laid(NamedTuple):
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


def renumber(outline: Outline, count: int) -> NDArray[np.int32]:
    """Number the triangles as the leaves first name them, so that a leaf's lie together. Returns the old numbers."""
    order = np.empty(count + 1, np.int32)
    return order[: _renumber(outline.references, np.full(count, -1, np.int32), order)]


@entry
def _write(outline: Outline, grafts: Longs, start: int, reach: int, out: Bytes, stack: Longs) -> tuple[int, int, int]:
    """Returns the root's position, the end and the count of extensions, and leaves the decoded root in `stack`."""
    address = address_of(out) - start
    end: Any = start
    second: Any
    references, graft, top, extensions = len(outline.references), len(grafts), 0, 0
    for k in range(len(outline.tag) - 1, -1, -1):
        tag, second, target = np.int64(outline.tag[k]), np.int64(outline.second[k]), end
        if tag != LEAF:
            top -= 6
            upper = Node(stack[top], stack[top + 1], stack[top + 2])
            lower = Node(stack[top + 3], stack[top + 4], stack[top + 5])
            end = write_node(address, target, lower, reach, target + 2 * NODE_BYTES)
            end = write_node(address, target + NODE_BYTES, upper, reach, end)
            extensions += (end - target - 2 * NODE_BYTES) // EXTENSION_BYTES
            tag, second, target = inner_node(tag, second, target, lower, upper)
        elif len(grafts):
            graft -= 3
            tag, second, target = grafts[graft], grafts[graft + 1], grafts[graft + 2]
        else:
            references -= second
            for triangle in outline.references[references : references + second]:
                poke(address + end, np.int32((triangle * TRIANGLE_BYTES - end) // INDEX_BYTES))
                end += INDEX_BYTES
            end += end % NODE_BYTES
        stack[top], stack[top + 1], stack[top + 2] = tag, second, target
        top += 3
    root = end
    if len(grafts) == 0:
        return root, end, extensions  # a region's root node is written by its parent, in the top
    end = write_node(address, root, Node(stack[0], stack[1], stack[2]), reach, root + NODE_BYTES)
    return root, end, extensions + (end > root + NODE_BYTES)


def most_bytes(nodes: int, references: int) -> int:
    return nodes * (NODE_BYTES + EXTENSION_BYTES + INDEX_BYTES) + references * INDEX_BYTES


def lay_out(outline: Outline, start: int, offset_bits: int, grafts: NDArray[np.int64] | None = None) -> Laid:
    """The bytes of a tree that will begin at position `start`.

    Its references number triangles that lie from position 0. The top of the tree has none: in place of each
    leaf it takes a row of `grafts`, which is the root of a subtree that is already placed.
    """
    room = most_bytes(len(outline.tag), len(outline.references))
    out, stack = np.zeros(room, np.uint8), np.empty(3 * (MAX_DEPTH + 2), np.int64)
    rows = np.empty(0, np.int64) if grafts is None else grafts.ravel()
    root, end, extensions = _write(outline, rows, start, 1 << offset_bits - 1, out, stack)
    return Laid(out[: end - start], Node(*stack[:3].tolist()), root, extensions)
