"""A triangle's box, and the boxes of the parts that a plane cuts it into."""

from typing import Any

import numpy as np

from kdrender.lanes import INFINITY, fma, inline, maximum, minimum, select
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
def _add_edge(start: int, end: int, axis: int, plane: Any, lower: Box, upper: Box) -> tuple[Box, Box]:
    a, b = peek(FloatX4, start), peek(FloatX4, end)
    height, other = FloatX4(peek(np.float32, start + 4 * axis)), FloatX4(peek(np.float32, end + 4 * axis))
    nothing = Box(FloatX4(INFINITY), FloatX4(-INFINITY))
    point = fma(b - a, (plane - height) / (other - height), a)
    slack = (abs(a) + abs(b)) * _ROUNDING  # outwards: rounded to nearest, a piece would leave holes in a wall
    crossing = select((height < plane) ^ (other < plane), Box(point - slack, point + slack), nothing)
    lower = union(union(lower, crossing), select(height <= plane, Box(a, a), nothing))
    upper = union(union(upper, crossing), select(height >= plane, Box(a, a), nothing))
    return lower, upper


@inline
def clip(triangle: int, box: Box, axis: int, plane: Any) -> tuple[Box, Box]:
    lower = upper = Box(FloatX4(INFINITY), FloatX4(-INFINITY))
    lower, upper = _add_edge(triangle, triangle + 12, axis, plane, lower, upper)
    lower, upper = _add_edge(triangle + 12, triangle + 24, axis, plane, lower, upper)
    lower, upper = _add_edge(triangle + 24, triangle, axis, plane, lower, upper)
    below, above = divide(box, axis, plane)
    return intersection(lower, below), intersection(upper, above)
