"""A box as the k-d builders keep it, with the number of the shape whose part in a cell it bounds.

It has eight words: the low corner, the shape's number, the high corner, and on a GPU the number of its node.
"""

from typing import Any

import numpy as np

from kdrender.lanes import inline, maximum, minimum
from kdrender.lanes.layout import FloatRows
from kdrender.lanes.memory import address_of, peek, poke
from kdrender.shapes.box import BOX_BYTES, HIGH_OFFSET, Box, not_empty, write_box

NUMBER_OFFSET = 12
OWNER_OFFSET = 28


@inline
def low_at(address: int, axis: int) -> Any:
    return peek(np.float32, address + 4 * axis)


@inline
def high_at(address: int, axis: int) -> Any:
    return peek(np.float32, address + HIGH_OFFSET + 4 * axis)


@inline
def number_at(address: int) -> Any:
    return peek(np.int32, address + NUMBER_OFFSET)


@inline
def owner_at(address: int) -> Any:
    return peek(np.int32, address + OWNER_OFFSET)


@inline
def box_address(boxes: FloatRows, row: int) -> int:
    """Return the address of one of an array of boxes."""
    return address_of(boxes) + row * BOX_BYTES


@inline
def row_address(rows: FloatRows, number: int) -> int:
    """Return the address of the shape that has this number among the builder's rows."""
    return address_of(rows) + number * rows.strides[0]


@inline
def append_box(address: int, box: Box, number: int) -> int:
    """Write a box with its shape's number. Return the address for the next one, which is the same if this is empty.

    Every box gets some thickness, so a face that lies in a plane needs no rule of its own.
    """
    thickness = maximum(abs(box.high) * 2.0**-22, 2.0**-40)
    write_box(address, Box(minimum(box.low, box.high - thickness), box.high))
    poke(address + NUMBER_OFFSET, np.int32(number))
    return address + BOX_BYTES * not_empty(box)
