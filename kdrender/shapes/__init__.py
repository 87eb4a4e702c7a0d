"""Rays, boxes and the shapes that rays can hit."""

from typing import Annotated

from kdrender.shapes import anchor, triangle
from kdrender.shapes.interface import Shape

SHAPES = (triangle.SHAPE,)
AnyShape = Annotated[Shape, SHAPES]  # that a k-d tree can hold
AnySorted = Annotated[Shape, (*SHAPES, anchor.SHAPE)]  # that can be sorted into regions
