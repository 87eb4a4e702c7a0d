"""One number names a primitive: its position in the file, with its kind below that and its instance above.

For a triangle in a scene without instances, it is just the position.
"""

from typing import Any

from kdrender.lanes import inline

KINDS = ("triangles", "points", "lines")  # in the order of their face numbers
TRIANGLE, POINT, LINE = range(len(KINDS))
INSTANCE_SHIFT = 40
_POSITION = (1 << INSTANCE_SHIFT) - 4


@inline
def position_of(primitive: Any) -> Any:
    return primitive & _POSITION


@inline
def kind_of(primitive: Any) -> Any:
    return primitive & 3


@inline
def instance_of(primitive: Any) -> Any:
    return primitive >> INSTANCE_SHIFT
