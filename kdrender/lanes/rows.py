"""Rows: records in flight that are used one at a time. Each lies in one piece, so it costs one cache line."""

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from kdrender.lanes.codegen.primitive import I64, IrEmitter, define, fields, map_fields, primitive
from kdrender.lanes.layout import aligned_zeros, element, numba_type, record_bytes, short_name
from kdrender.lanes.memory import each_lane, gather_record, scatter_record
from kdrender.lanes.queue import BATCH, unbox_integer
from kdrender.lanes.vectors import LANES, Int

T = TypeVar("T")


class RowsType(types.Type):
    def __init__(self, record: Any, capacity: int = BATCH) -> None:
        self.record, self.capacity = record, capacity
        self.stride = 1 << (record_bytes(record) - 1).bit_length()
        super().__init__(f"Rows[{short_name(record)}, {capacity}]")

    @property
    def key(self) -> Any:
        return self.record, self.capacity


class Rows(Generic[T]):
    """In a kernel, `rows[i]` is one entry as plain numbers, or one a lane if `i` is a vector. Nothing checks it."""

    type_of = RowsType

    def __init__(self, annotation: Any) -> None:
        kind = numba_type(annotation)
        self._storage = aligned_zeros(kind.stride * kind.capacity)
        self._address = self._storage.ctypes.data

    if TYPE_CHECKING:

        def __getitem__(self, index: Int | int) -> T: ...
        def __setitem__(self, index: int, entry: T) -> None: ...


@register_model(RowsType)
class _RowsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RowsType) -> None:
        super().__init__(manager, kind, I64)


@unbox(RowsType)
def _unbox(_: Any, rows: Any, unboxer: Any) -> Any:
    return NativeValue(unbox_integer(unboxer, rows, "_address"))


def _start(emitter: IrEmitter, index: Any) -> Any:
    return emitter.builder.mul(emitter.integer(1, index), I64(emitter.kinds[0].stride))


def _fields(emitter: IrEmitter, address: Any, index: Any) -> Iterator[tuple[Any, Any]]:
    offset = _start(emitter, index)
    for field in map(element, fields(emitter.kinds[0].record)):
        yield emitter.pointer(address, offset, emitter.context.get_value_type(field)), field
        offset = emitter.builder.add(offset, I64(record_bytes(field)))


def _read(emitter: IrEmitter, address: Any, index: Any) -> Any:
    builder = emitter.builder
    if emitter.kinds[1] != Int.numba_type:
        values = (builder.load(pointer, align=4) for pointer, _ in _fields(emitter, address, index))
        return emitter.assemble(values, emitter.result)
    offsets = builder.mul(index, Int.numba_type.llvm([emitter.kinds[0].stride] * LANES))
    return gather_record(emitter, address, [builder.zext(offset, I64) for offset in each_lane(emitter, offsets)])


def _write(emitter: IrEmitter, address: Any, index: Any, entry: Any) -> None:
    values = emitter.flatten(entry, emitter.kinds[2])
    for (pointer, field), (value, kind) in zip(_fields(emitter, address, index), values, strict=True):
        emitter.builder.store(emitter.convert(value, kind, field), pointer, align=4)


def _entry_type(rows: Any, index: Any) -> Any:
    if not isinstance(rows, RowsType):
        return None
    return rows.record if index == Int.numba_type else map_fields(element, rows.record)


define(operator.getitem, _entry_type, _read, [(RowsType, types.Any)])
define(
    operator.setitem,
    lambda rows, *_: types.none if isinstance(rows, RowsType) else None,
    _write,
    [(RowsType, types.Integer, types.Any)],
)


def _store_rows(emitter: IrEmitter, address: Any, at: Any, record: Any) -> None:
    first = emitter.builder.add(address, _start(emitter, at))
    words = [word for word, _ in emitter.flatten(record, emitter.kinds[2])]
    scatter_record(emitter, first, emitter.kinds[0].stride, words)


@primitive(lambda *_: types.none, _store_rows)
def store_rows(rows: Rows[T], at: int, record: T) -> None:
    """One row a lane, from `at` on. The record's fields are 32 bits wide, and come in fours."""
