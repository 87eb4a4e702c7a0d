"""Boxes, and the boxes of the pieces that a plane cuts a triangle into."""

from typing import Any, NamedTuple

import numpy as np

from kdrender.lanes import INFINITY, fma, inline, maximum, minimum, movemask, select
from kdrender.lanes.functions import four_lane_numbers
from kdrender.lanes.memory import peek, poke
from kdrender.lanes.vectors import FloatX4

BOX_BYTES = 32
_ROUNDING = 2.0**-22  # bounds the error of a point on an edge, relative to its ends


class Box(NamedTuple):
    """The fourth lanes are no part of the box. The builder keeps a triangle's number in that of `low`."""

    low: FloatX4
    high: FloatX4


@inline
def read_box(address: int) -> Box:
    return Box(peek(FloatX4, address), peek(FloatX4, address + 16))


@inline
def write_box(address: int, box: Box) -> None:
    poke(address, box.low)
    poke(address + 16, box.high)


@inline
def triangle_box(triangle: int) -> Box:
    """`triangle` is the address of three corners, and of at least one more word."""
    a, b, c = peek(FloatX4, triangle), peek(FloatX4, triangle + 12), peek(FloatX4, triangle + 24)
    return Box(minimum(a, minimum(b, c)), maximum(a, maximum(b, c)))


@inline
def union(a: Box, b: Box) -> Box:
    return Box(minimum(a.low, b.low), maximum(a.high, b.high))


@inline
def intersection(a: Box, b: Box) -> Box:
    return Box(maximum(a.low, b.low), minimum(a.high, b.high))


@inline
def not_empty(box: Box) -> bool:
    return movemask(box.low <= box.high) & 7 == 7


@inline
def half_area(box: Box) -> Any:
    size = box.high - box.low
    return size[0] * size[1] + size[1] * size[2] + size[2] * size[0]


@inline
def divide(box: Box, axis: int, plane: Any) -> tuple[Box, Box]:
    along = four_lane_numbers() == axis
    return Box(box.low, select(along, FloatX4(plane), box.high)), Box(select(along, FloatX4(plane), box.low), box.high)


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
    """Bounds on the parts of a triangle inside `box` that lie below and above a plane. Either may not exist."""
    lower = upper = Box(FloatX4(INFINITY), FloatX4(-INFINITY))
    lower, upper = _add_edge(triangle, triangle + 12, axis, plane, lower, upper)
    lower, upper = _add_edge(triangle + 12, triangle + 24, axis, plane, lower, upper)
    lower, upper = _add_edge(triangle + 24, triangle, axis, plane, lower, upper)
    below, above = divide(box, axis, plane)
    return intersection(lower, below), intersection(upper, above)
