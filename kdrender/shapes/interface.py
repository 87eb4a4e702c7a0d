"""What the builders need of a shape. The walks test a whole leaf at once, with code that each shape has of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kdrender.lanes import Static
from kdrender.shapes.box import Box


@dataclass(frozen=True, eq=False, kw_only=True)
class Shape(Static):
    """Its functions take the address of one shape, among the builder's rows."""

    size: int  # in a file, in bytes
    bounds: Callable[[int], Box]
    # Bounds on its parts inside a box that lie below and above a plane on an axis. Either may be empty.
    clip: Callable[[int, Box, int, Any], tuple[Box, Box]]
