"""Rays, boxes and the shapes that rays can hit. A tree holds one kind of shape."""

from typing import Annotated

from kdrender.shapes import triangle
from kdrender.shapes.interface import Shape

SHAPES = (triangle.SHAPE,)
AnyShape = Annotated[Shape, SHAPES]
