"""The instructions behind `lanes/rows.py`."""

import operator
from collections.abc import Iterator
from typing import Any

from numba import types

from kdrender.lanes.codegen.memory import each_lane, gather_record, scatter_record
from kdrender.lanes.codegen.primitive import I64, IrEmitter, define
from kdrender.lanes.codegen.types import INT, RowsType, element, fields, map_fields, record_bytes
from kdrender.lanes.rows import store_rows
from kdrender.lanes.vectors import LANES


def _start(emitter: IrEmitter, index: Any) -> Any:
    return emitter.builder.mul(emitter.integer(1, index), I64(emitter.kinds[0].layout.stride))


def _fields(emitter: IrEmitter, address: Any, index: Any) -> Iterator[tuple[Any, Any]]:
    offset = _start(emitter, index)
    for field in map(element, fields(emitter.kinds[0].record)):
        yield emitter.pointer(address, offset, emitter.context.get_value_type(field)), field
        offset = emitter.builder.add(offset, I64(record_bytes(field)))


def _read(emitter: IrEmitter, address: Any, index: Any) -> Any:
    builder = emitter.builder
    if emitter.kinds[1] != INT:
        values = (builder.load(pointer, align=4) for pointer, _ in _fields(emitter, address, index))
        return emitter.assemble(values, emitter.result)
    offsets = builder.mul(index, INT.llvm([emitter.kinds[0].layout.stride] * LANES))
    return gather_record(emitter, address, [builder.zext(offset, I64) for offset in each_lane(emitter, offsets)])


def _write(emitter: IrEmitter, address: Any, index: Any, entry: Any) -> None:
    values = emitter.flatten(entry, emitter.kinds[2])
    for (pointer, field), (value, kind) in zip(_fields(emitter, address, index), values, strict=True):
        emitter.builder.store(emitter.convert(value, kind, field), pointer, align=4)


def _entry_type(rows: Any, index: Any) -> Any:
    if not isinstance(rows, RowsType):
        return None
    return rows.record if index == INT else map_fields(element, rows.record)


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
    scatter_record(emitter, first, emitter.kinds[0].layout.stride, words)


define(store_rows, lambda *_: types.none, _store_rows)
