"""The instructions behind `lanes/queue.py`."""

import operator
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic

from kdrender.lanes.codegen.compress import store_selected
from kdrender.lanes.codegen.primitive import I64, IrEmitter, define
from kdrender.lanes.codegen.types import QueueType, VectorType, element, fields, map_fields, record_bytes
from kdrender.lanes.queue import append, load, load_wide, store
from kdrender.lanes.target import ON_GPU
from kdrender.lanes.vectors import WIDE

_ALIGNMENT = None if ON_GPU else 4  # there every entry has that of its type


@infer_getattr
class _Fields(AttributeTemplate):
    key = QueueType

    def generic_resolve(self, queue: QueueType, name: str) -> Any:
        return QueueType(queue.layout.field(name)[0]) if name in getattr(queue.record, "fields", ()) else None


@lower_getattr_generic(QueueType)
def _field(_: Any, builder: Any, queue: QueueType, address: Any, name: str) -> Any:
    return builder.add(address, I64(queue.layout.field(name)[1]))


def _columns(emitter: IrEmitter, address: Any, index: Any, record: Any) -> Iterator[Any]:
    """A pointer into each column of the call's first argument, typed for the matching field of `record`."""
    start, index = 0, emitter.integer(1, index)
    for field in fields(record):
        size = record_bytes(field)
        offset = emitter.builder.add(emitter.builder.mul(index, I64(size)), I64(start))
        yield emitter.pointer(address, offset, emitter.context.get_value_type(field))
        start += size * emitter.kinds[0].layout.column_length


def _read(emitter: IrEmitter, address: Any, index: Any) -> Any:
    pointers = _columns(emitter, address, index, emitter.result)
    return emitter.assemble((emitter.builder.load(pointer, align=_ALIGNMENT) for pointer in pointers), emitter.result)


def _writes(emitter: IrEmitter, address: Any, index: Any, value: Any, record: Any) -> Iterator[tuple[Any, Any]]:
    pointers, values = _columns(emitter, address, index, record), emitter.flatten(value, emitter.kinds[2])
    for pointer, (part, kind), field in zip(pointers, values, fields(record), strict=True):
        yield emitter.convert(part, kind, field), pointer


def _set_entry(emitter: IrEmitter, address: Any, index: Any, value: Any) -> None:
    for part, pointer in _writes(emitter, address, index, value, map_fields(element, emitter.kinds[0].record)):
        emitter.builder.store(part, pointer, align=_ALIGNMENT)


def _widened(record: Any, width: int) -> Any:
    return map_fields(lambda field: VectorType(field.element, max(field.width, width)), record)


def _store(emitter: IrEmitter, address: Any, index: Any, value: Any) -> None:
    record = _widened(emitter.kinds[0].record, max(getattr(field, "width", 0) for field in fields(emitter.kinds[2])))
    for part, pointer in _writes(emitter, address, index, value, record):
        emitter.builder.store(part, pointer, align=_ALIGNMENT)


def _append(emitter: IrEmitter, address: Any, count: Any, value: Any, mask: Any) -> Any:
    builder = emitter.builder
    for part, pointer in _writes(emitter, address, count, value, emitter.kinds[2]):
        store_selected(emitter, builder.ptrtoint(pointer, I64), part, mask)
    return builder.add(count, builder.ctpop(emitter.mask_bits(mask)))


def _appended_type(queue: QueueType, _: Any, value: Any, mask: Any) -> Any:
    stored, given = ([element(field) for field in fields(kind)] for kind in (queue.record, value))
    return types.int64 if stored == given else None


define(
    operator.getitem,
    lambda queue, _: map_fields(element, queue.record) if isinstance(queue, QueueType) else None,
    _read,
    [(QueueType, types.Integer)],
)

define(
    operator.setitem,
    lambda queue, *_: types.none if isinstance(queue, QueueType) else None,
    _set_entry,
    [(QueueType, types.Integer, types.Any)],
)

define(load, lambda queue, _: queue.record, _read)

define(load_wide, lambda queue, _: _widened(queue.record, WIDE), _read)

define(store, lambda *_: types.none, _store)

define(append, _appended_type, _append)
