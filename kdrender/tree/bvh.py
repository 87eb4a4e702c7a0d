"""The second hierarchy: boxes around instances, points or lines, on the k-d tree's nodes and extensions.

An inner node leads to a block: up to eight children side by side, and then their boxes, in a row for each bound.
A leaf leads to a run of records. `docs/kdt-format.md` is the specification.
"""

from typing import Any, NamedTuple

from kdrender.lanes import Float, as_int, clamp_index, inline, maximum, minimum, movemask, reduce_min, select
from kdrender.lanes.functions import eight_lane_numbers
from kdrender.lanes.memory import Memory, peek
from kdrender.lanes.vectors import FloatX8, IntX8
from kdrender.tree.node import LEAF, MAX_DEPTH, NODE_BYTES, Node, Tree, mark_visit, read_aligned_node, read_extension
from kdrender.tree.tracing.slabs import AxisSlab, SlabRay, axis_slab

INNER = 0  # the tag
WIDTH = 8  # the most children of an inner node, and the most records of a leaf
CHILD_BYTES = NODE_BYTES + 24
DEEPEST = MAX_DEPTH - 2
DAMAGED = -1  # for a leaf's count

# A cursor is a block that a ray has not finished with, in one word: from the low bits up, one for each child that is
# left, the count of children, the depth and the position.
_COUNT, _DEPTH, _POSITION = 8, 12, 20


class Bvh(NamedTuple):
    root: int
    first_face: int  # from which those of its points or lines count


class BoxRay(NamedTuple):
    """A ray as boxes see it."""

    x: AxisSlab
    y: AxisSlab
    z: AxisSlab
    t_near: Float
    t_far: Float
    margin: Float


@inline
def box_ray(ray: SlabRay) -> BoxRay:
    origin, inverse, margin, t_near, t_far = ray
    x, y = axis_slab(origin.x, inverse.x, margin), axis_slab(origin.y, inverse.y, margin)
    return BoxRay(x, y, axis_slab(origin.z, inverse.z, margin), t_near, t_far, margin)


@inline
def block_of(cursor: int) -> int:
    return cursor >> _POSITION


@inline
def _cursor(file: Memory, node: Node, depth: int) -> int:
    block, count = min(node.target, file.size - WIDTH * CHILD_BYTES), clamp_index(node.payload, WIDTH)
    cursor: int = block << _POSITION | depth << _DEPTH | count << _COUNT | (1 << count) - 1
    return cursor


@inline
def _node_at(file: Memory, position: int) -> Node:
    node = read_aligned_node(file, position)
    return read_extension(file, node.target) if (node.tag == LEAF) & (node.payload < 0) else node


@inline
def first_cursor(tree: Tree, bvh: Bvh) -> int:
    """A root is always an inner node."""
    return _cursor(tree.file, _node_at(tree.file, bvh.root & -NODE_BYTES), 0)


@inline
def _narrowed(span: tuple[Any, Any], row: int, row_bytes: int, slab: Any, wanted: Any) -> tuple[Any, Any]:
    """To the children's stretch of one axis. Other lanes are cleared, since their bits may be slow denormals."""
    low = select(wanted, peek(FloatX8, row), 0) * slab.inverse
    high = select(wanted, peek(FloatX8, row + 3 * row_bytes), 0) * slab.inverse
    return maximum(minimum(low, high) + slab.enters, span[0]), minimum(maximum(low, high) + slab.exits, span[1])


@inline
def _boxes_at(tree: Tree, cursor: int) -> tuple[int, int, Any]:
    """The address of the first row, the bytes from one to the next, and the children that are left."""
    row_bytes, wanted = 4 * (cursor >> _COUNT & 0xF), IntX8(cursor & 0xFF) >> eight_lane_numbers() & 1 != 0
    return tree.file.address + block_of(cursor) + 2 * row_bytes, row_bytes, wanted


@inline
def _take_nearest(
    tree: Tree, cursor: int, enters: Any, crossed: Any, stack: Any, top: int, stride: int
) -> tuple[Node, int]:
    block, depth, lane = block_of(cursor), cursor >> _DEPTH & 0xFF, eight_lane_numbers()
    first = reduce_min(select(crossed, as_int(enters) & -WIDTH | lane, 0x7FFFFFF8)) & WIDTH - 1
    left = movemask(crossed) & ~(1 << first)
    child = select(movemask(crossed) != 0, _node_at(tree.file, block + NODE_BYTES * first), Node(LEAF, 0, 0))
    if depth >= DEEPEST:
        return Node(LEAF, DAMAGED, 0), -1
    # No address here depends on the test, or the next ray's loads would have to wait for it.
    stack[top + stride] = onward = _cursor(tree.file, child, depth + 1)
    stack[top] = select(left != 0, cursor & -0x100 | left, onward)
    return child, top + stride * (int(child.tag != LEAF) - int(left == 0))


@inline
def step(tree: Tree, ray: Any, nearest: float, stack: Any, top: int, stride: int) -> tuple[Node, int]:
    """Take the nearest child that is left at the top of a ray's stack, with no branch but for an extension.

    Returns the child, and the new top, which is negative at the end. The ray is in plain numbers. A block is tested
    again whenever the ray comes back to it, which needs no sorting, and culls by the `nearest` hit so far.
    """
    cursor = stack[top]
    rows, row_bytes, wanted = _boxes_at(tree, cursor)
    span = FloatX8(ray.t_near), FloatX8(minimum(ray.t_far, nearest))
    span = _narrowed(span, rows, row_bytes, ray.x, wanted)
    span = _narrowed(span, rows + row_bytes, row_bytes, ray.y, wanted)
    enters, exits = _narrowed(span, rows + 2 * row_bytes, row_bytes, ray.z, wanted)
    return _take_nearest(tree, cursor, enters, wanted & (enters <= exits), stack, top, stride)


@inline
def _gap_squared(row: int, row_bytes: int, coordinate: float, wanted: Any) -> Any:
    low, high = select(wanted, peek(FloatX8, row), 0), select(wanted, peek(FloatX8, row + 3 * row_bytes), 0)
    gap = maximum(maximum(low - FloatX8(coordinate), FloatX8(coordinate) - high), 0)
    return gap * gap


@inline
def step_towards(tree: Tree, point: Any, reach: float, stack: Any, top: int) -> tuple[Node, int]:
    """As `step`, among the children that lie within reach of a point. It marks what it reads."""
    cursor = stack[top]
    rows, row_bytes, wanted = _boxes_at(tree, cursor)
    squared = _gap_squared(rows, row_bytes, point.x, wanted) + _gap_squared(
        rows + row_bytes, row_bytes, point.y, wanted
    )
    squared += _gap_squared(rows + 2 * row_bytes, row_bytes, point.z, wanted)
    child, top = _take_nearest(tree, cursor, squared, wanted & (squared <= FloatX8(reach * reach)), stack, top, 1)
    if tree.visits:
        mark_visit(tree, block_of(cursor))
        mark_visit(tree, child.target)
    return child, top
