"""A triangle's box, and the boxes of the parts that a plane cuts it into."""

from typing import Any

import numpy as np

from kdrender.lanes import fma, inline, maximum, minimum, select
from kdrender.lanes.memory import peek
from kdrender.lanes.vectors import FloatX4
from kdrender.shapes.box import Box, divide, intersection, union

_ROUNDING = 2.0**-22  # bounds the error of a point on an edge, relative to its ends


@inline
def triangle_box(triangle: int) -> Box:
    """`triangle` is the address of three corners, and of at least one more word."""
    a, b, c = peek(FloatX4, triangle), peek(FloatX4, triangle + 12), peek(FloatX4, triangle + 24)
    return Box(minimum(a, minimum(b, c)), maximum(a, maximum(b, c)))


@inline
def _point_box(corner: int) -> Box:
    return Box(peek(FloatX4, corner), peek(FloatX4, corner))


@inline
def _crossing(start: int, end: int, axis: int, plane: Any) -> Box:
    """Around the point where an edge passes through the plane."""
    a, b = peek(FloatX4, start), peek(FloatX4, end)
    height, other = peek(np.float32, start + 4 * axis), peek(np.float32, end + 4 * axis)
    point = fma(b - a, FloatX4((plane - height) / (other - height)), a)
    slack = (abs(a) + abs(b)) * _ROUNDING  # outwards: rounded to nearest, a piece would leave holes in a wall
    return Box(point - slack, point + slack)


@inline
def _is_below(corner: int, axis: int, plane: Any) -> Any:
    return peek(np.float32, corner + 4 * axis) < plane


@inline
def clip(triangle: int, box: Box, axis: int, plane: Any) -> tuple[Box, Box]:
    """The plane cuts off a tip, and leaves a base with the other two corners."""
    a, b, c = triangle, triangle + 12, triangle + 24
    a_below, b_below, c_below = _is_below(a, axis, plane), _is_below(b, axis, plane), _is_below(c, axis, plane)
    a_is_tip, c_is_tip = b_below == c_below, a_below == b_below
    if a_is_tip & c_is_tip:  # it lies on one side
        lower = upper = triangle_box(triangle)
    else:
        a, b, c = b - 12 * a_is_tip + 12 * c_is_tip, a + 12 * a_is_tip, c - 12 * c_is_tip
        cut = union(_crossing(a, b, axis, plane), _crossing(a, c, axis, plane))
        tip, base = union(cut, _point_box(a)), union(cut, union(_point_box(b), _point_box(c)))
        tip_below = FloatX4(peek(np.float32, a + 4 * axis)) < plane
        lower, upper = select(tip_below, tip, base), select(tip_below, base, tip)
    below, above = divide(box, axis, plane)
    return intersection(lower, below), intersection(upper, above)
