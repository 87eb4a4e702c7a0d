"""Axis-aligned boxes."""

from typing import Any, NamedTuple

from kdrender.lanes import INFINITY, inline, maximum, minimum, movemask, select
from kdrender.lanes.functions import four_lane_numbers
from kdrender.lanes.memory import peek, poke
from kdrender.lanes.vectors import FloatX4

BOX_BYTES = 32


class Box(NamedTuple):
    """The fourth lanes are no part of the box. The builder keeps a shape's number in that of `low`."""

    low: FloatX4
    high: FloatX4


@inline
def empty_box() -> Box:
    return Box(FloatX4(INFINITY), FloatX4(-INFINITY))


@inline
def read_box(address: int) -> Box:
    return Box(peek(FloatX4, address), peek(FloatX4, address + 16))


@inline
def write_box(address: int, box: Box) -> None:
    poke(address, box.low)
    poke(address + 16, box.high)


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
