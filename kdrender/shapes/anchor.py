"""A bare position, by which the builder sorts spheres and capsules into regions. It lies in one cell alone."""

from typing import Any

from kdrender.lanes import inline
from kdrender.lanes.memory import peek
from kdrender.lanes.vectors import FloatX4
from kdrender.shapes.box import Box, divide, intersection
from kdrender.shapes.interface import Shape


@inline
def _bounds(address: int) -> Box:
    return Box(peek(FloatX4, address), peek(FloatX4, address))


@inline
def _clip(address: int, box: Box, axis: int, plane: Any) -> tuple[Box, Box]:
    below, above = divide(box, axis, plane)
    return intersection(box, below), intersection(box, above)


SHAPE = Shape(name="anchor", size=12, bounds=_bounds, clip=_clip)
