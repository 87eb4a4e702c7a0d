"""The instructions behind `lanes/table.py`."""

import operator
from collections.abc import Iterator
from typing import Any

from numba import types

from kdrender.lanes.codegen.memory import each_lane, gather_record
from kdrender.lanes.codegen.primitive import I32, I64, IrEmitter, define
from kdrender.lanes.codegen.types import INT, LONG, TableType, fields, record_bytes


def _look_up(emitter: IrEmitter, table: Any, index: Any) -> Any:
    builder, size = emitter.builder, I64(record_bytes(emitter.result))
    address = builder.extract_value(table, 0)
    last = emitter.intrinsic("usub.sat", builder.extract_value(table, 1), I64(1))
    if emitter.kinds[1] == INT:
        rows = emitter.intrinsic("umin", index, emitter.convert(last, types.int64, INT))
        offsets = builder.mul(builder.zext(rows, LONG.llvm), emitter.convert(size, types.int64, LONG))
        return gather_record(emitter, address, each_lane(emitter, offsets))

    def values(offset: Any) -> Iterator[Any]:
        for field in fields(emitter.result):
            value = builder.load(emitter.pointer(address, offset, field.llvm.element), align=emitter.alignment(I32))
            yield emitter.convert(value, field.element, field)
            offset = builder.add(offset, I64(record_bytes(field)))

    row = emitter.intrinsic("umin", emitter.integer(1, index), last)
    return emitter.assemble(values(builder.mul(row, size)), emitter.result)


define(
    operator.getitem,
    lambda table, _: table.record if isinstance(table, TableType) else None,
    _look_up,
    [(TableType, types.Any)],
)

define(
    len,
    lambda table: types.int64 if isinstance(table, TableType) else None,
    lambda emitter, table: emitter.builder.extract_value(table, 1),
    [(TableType,)],
)
