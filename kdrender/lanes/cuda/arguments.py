"""An entry's arguments as a kernel's parameters, which all have eight bytes.

The first is the address of the counter that it reserves from. The second is that of its own count, or 0 if Python
knows it. The arguments follow, flattened as Numba does it.
"""

import struct
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kdrender.lanes.cuda.buffers import Buffer, bytes_of
from kdrender.lanes.entries import Static
from kdrender.lanes.layout import Layout, array_form, members, parsed
from kdrender.lanes.queue import Queue, QueueLayout
from kdrender.lanes.table import Table

if TYPE_CHECKING:
    from kdrender.lanes.cuda.gpu import Gpu

Packer = Callable[[Any], bytes]
WORD, _REAL = struct.Struct("q"), struct.Struct("d")


def packer_for(annotation: Any, gpu: "Gpu") -> Packer:
    origin, arguments, _ = parsed(annotation)
    if origin is Queue:
        return partial(_packed_queue, QueueLayout(arguments[0], gpu.capacity))
    if origin is Table:
        return gpu.once(partial(_packed_table, Layout(*arguments), gpu))
    if origin is np.ndarray:
        return gpu.once(partial(_packed_array, array_form(annotation)))
    if issubclass(origin, Static):
        return lambda _: WORD.pack(0)
    if issubclass(origin, tuple):
        fields = [packer_for(field, gpu) for field in arguments or members(origin).values()]
        return gpu.once(lambda record: b"".join(pack(field) for pack, field in zip(fields, record, strict=True)))
    return _REAL.pack if origin is float else WORD.pack


def _packed_queue(layout: QueueLayout, queue: Queue[Any]) -> bytes:
    if queue._layout.signature != layout.signature:
        raise TypeError(f"a kernel was given {queue._layout} for {layout}")
    return WORD.pack(queue._address)


def _packed_table(layout: Layout, gpu: "Gpu", table: Table[Any]) -> bytes:
    if table._layout != layout:
        raise TypeError(f"a kernel was given {table._layout} for {layout}")
    return WORD.pack(table.address_on(gpu)) + WORD.pack(len(table))


def _packed_array(form: tuple[np.dtype[Any], int], buffer: Buffer) -> bytes:
    shape, item = buffer.shape, buffer.dtype.itemsize
    if not isinstance(buffer, Buffer) or (buffer.dtype, len(shape)) != form:
        raise TypeError(f"a kernel was given something other than a GPU's array of {form}")
    strides = [bytes_of(shape[axis + 1 :], buffer.dtype) for axis in range(len(shape))]
    owners = 0, 0
    return b"".join(map(WORD.pack, (*owners, buffer.nbytes // item, item, buffer.address, *shape, *strides)))
