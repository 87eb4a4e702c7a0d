"""What annotations say of memory. A record is a `NamedTuple` of vectors, or of other records."""

import struct
import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

_CACHE_LINE = 64

# A kernel's arrays are C-contiguous, and their annotation gives the number of dimensions.
Bytes = Annotated[np.ndarray[Any, np.dtype[np.uint8]], 1]
Ints = Annotated[np.ndarray[Any, np.dtype[np.int32]], 1]
Longs = Annotated[np.ndarray[Any, np.dtype[np.int64]], 1]
Floats = Annotated[np.ndarray[Any, np.dtype[np.float32]], 1]
Doubles = Annotated[np.ndarray[Any, np.dtype[np.float64]], 1]
IntRows = Annotated[np.ndarray[Any, np.dtype[np.int32]], 2]
LongRows = Annotated[np.ndarray[Any, np.dtype[np.int64]], 2]
FloatRows = Annotated[np.ndarray[Any, np.dtype[np.float32]], 2]
DoubleRows = Annotated[np.ndarray[Any, np.dtype[np.float64]], 2]


def aligned_zeros(size: int) -> Bytes:
    storage = np.zeros(size + _CACHE_LINE, np.uint8)
    return storage[-storage.ctypes.data % _CACHE_LINE :]


class Parsed(NamedTuple):
    """`Annotated[Queue[Ray], 64]` has the origin `Queue`, the arguments `(Ray,)` and the details `(64,)`."""

    origin: Any
    arguments: tuple[Any, ...]
    details: tuple[Any, ...]


def parsed(annotation: Any) -> Parsed:
    details: list[Any] = []
    if get_origin(annotation) is Annotated:
        annotation, *details = get_args(annotation)
    return Parsed(get_origin(annotation) or annotation, get_args(annotation), tuple(details))


def array_form(annotation: Any) -> tuple[np.dtype[Any], int]:
    """The type of an array's numbers, and its count of dimensions."""
    _, (_, dtype), (dimensions,) = parsed(annotation)
    return np.dtype(get_args(dtype)[0]), dimensions


@cache
def members(record: Any) -> dict[str, Any]:
    """The annotations of its fields. A vector has none."""
    return get_type_hints(record, include_extras=True) if issubclass(record, tuple) else {}


@cache
def dtype_of(record: Any) -> np.dtype[Any]:
    """One lane's worth of it, with no padding."""
    fields = [(name, dtype_of(member)) for name, member in members(record).items()]
    return np.dtype(fields or record.dtype)


def columns_of(record: Any) -> list[np.dtype[Any]]:
    return [column for member in members(record).values() for column in columns_of(member)] or [record.dtype]


@dataclass(frozen=True)
class Layout:
    """How a container keeps its records."""

    record: Any
    capacity: int = 0

    @cached_property
    def signature(self) -> int:
        """Equal in every process, so that compiled code can tell whether it was given what it was compiled for."""
        return zlib.crc32(repr(self).encode())

    def handle(self, address: int, count: int = 0) -> bytes:
        """All that an entry reads of the container's Python object."""
        return struct.pack("3q", self.signature, address, count)
