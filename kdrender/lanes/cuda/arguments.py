"""An entry's arguments as a kernel's parameters, which all have eight bytes.

The first is the address of the counter that it reserves from. The second is that of its own count, or 0 if Python
knows it. The arguments follow, flattened as Numba does it.
"""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numba import types

from kdrender.lanes.cuda.buffers import Buffer, bytes_of
from kdrender.lanes.queue import QueueType
from kdrender.lanes.table import TableType

if TYPE_CHECKING:
    from kdrender.lanes.cuda.gpu import Gpu

Packer = Callable[[Any], bytes]
WORD, _REAL = struct.Struct("q"), struct.Struct("d")


def packer_for(kind: Any, gpu: "Gpu") -> Packer:
    if isinstance(kind, QueueType):
        return lambda queue: WORD.pack(queue._address)
    if isinstance(kind, TableType):
        return gpu.once(lambda table: WORD.pack(table.address_on(gpu)) + WORD.pack(len(table)))
    if isinstance(kind, types.Array):
        return gpu.once(lambda buffer: _packed_array(kind, buffer))
    if isinstance(kind, types.BaseTuple):
        fields = [packer_for(field, gpu) for field in kind]
        return gpu.once(lambda record: b"".join(pack(field) for pack, field in zip(fields, record, strict=True)))
    return _REAL.pack if kind == types.float64 else WORD.pack


def _packed_array(kind: Any, buffer: Buffer) -> bytes:
    shape, item = buffer.shape, buffer.dtype.itemsize
    if not isinstance(buffer, Buffer) or (buffer.dtype.name, len(shape)) != (kind.dtype.name, kind.ndim):
        raise TypeError(f"a kernel was given something other than a GPU's {kind}")
    strides = [bytes_of(shape[axis + 1 :], buffer.dtype) for axis in range(len(shape))]
    owners = 0, 0
    return b"".join(map(WORD.pack, (*owners, buffer.nbytes // item, item, buffer.address, *shape, *strides)))
