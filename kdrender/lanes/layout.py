"""From annotations to Numba types. A record is a `NamedTuple` of vectors, or of other records."""

from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from numba import from_dtype, types

from kdrender.lanes.codegen.primitive import fields
from kdrender.lanes.vectors import Vector

_CACHE_LINE = 64
_PLAIN = {int: types.int64, float: types.float64, bool: types.boolean}

# A kernel's arrays are C-contiguous, and their annotation gives the number of dimensions.
Bytes = Annotated[np.ndarray[Any, np.dtype[np.uint8]], 1]
Ints = Annotated[np.ndarray[Any, np.dtype[np.int32]], 1]
Longs = Annotated[np.ndarray[Any, np.dtype[np.int64]], 1]
Floats = Annotated[np.ndarray[Any, np.dtype[np.float32]], 1]
Doubles = Annotated[np.ndarray[Any, np.dtype[np.float64]], 1]
IntRows = Annotated[np.ndarray[Any, np.dtype[np.int32]], 2]
FloatRows = Annotated[np.ndarray[Any, np.dtype[np.float32]], 2]
DoubleRows = Annotated[np.ndarray[Any, np.dtype[np.float64]], 2]


@cache
def numba_type(annotation: Any) -> Any:
    details: list[Any] = []
    if get_origin(annotation) is Annotated:
        annotation, *details = get_args(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _PLAIN:
        return _PLAIN[annotation]
    if origin is np.ndarray:
        return types.Array(from_dtype(np.dtype(get_args(arguments[1])[0])), *details, "C")
    if origin is tuple:
        return types.BaseTuple.from_types([numba_type(argument) for argument in arguments])
    if origin is not None:
        return origin.type_of(numba_type(arguments[0]), *details)
    if issubclass(annotation, np.number):
        return from_dtype(np.dtype(annotation))
    if issubclass(annotation, Vector):
        return annotation.numba_type
    members = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([numba_type(member) for member in members], annotation)


def named_type(kind: Any) -> Any:
    """The type that a class stands for, where a kernel passes the class itself as an argument."""
    if isinstance(kind, types.NumberClass):
        return kind.instance_type
    return numba_type(kind.instance_class if isinstance(kind, types.NamedTupleClass) else kind.typing_key)


def short_name(kind: Any) -> str:
    """A record's full name lists every field, and would be mangled into every symbol."""
    return kind.instance_class.__name__ if isinstance(kind, types.BaseNamedTuple) else str(kind)


def aligned_zeros(size: int) -> Bytes:
    storage = np.zeros(size + _CACHE_LINE, np.uint8)
    return storage[-storage.ctypes.data % _CACHE_LINE :]


def element(kind: Any) -> Any:
    return getattr(kind, "element", kind)


def record_bytes(kind: Any) -> int:
    """The size of one lane's worth of a record."""
    return sum(element(field).bitwidth // 8 for field in fields(kind))
