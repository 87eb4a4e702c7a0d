"""The instructions behind `lanes/threads.py`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kdrender.lanes.codegen.primitive import I32, I64, IrEmitter, define
from kdrender.lanes.codegen.types import named_type
from kdrender.lanes.target import KERNEL_NAME, ON_GPU
from kdrender.lanes.threads import atomic_add, atomic_max, atomic_slot, first_slot, new_count, stack_of

_STACK_DEPTH = 64


def _first_slot(emitter: IrEmitter) -> Any:
    if not ON_GPU:
        return I64(0)
    block, size, place = (emitter.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32) for name in ("ctaid", "ntid", "tid"))
    return emitter.builder.zext(emitter.builder.add(emitter.builder.mul(block, size), place), I64)


define(first_slot, lambda: types.int64, _first_slot)


def _take_slot(emitter: IrEmitter, keep: Any) -> Any:
    builder = emitter.builder
    # Everything is inlined into the kernel, whose first parameter is the address of its counter.
    counter = builder.asm(ir.FunctionType(I64, []), f"ld.param.b64 $0, [{KERNEL_NAME}_param_0];", "=l", [], False)
    slot = cgutils.alloca_once_value(builder, I32(0))
    with builder.if_then(builder.extract_element(keep, I32(0))):
        builder.store(builder.atomic_rmw("add", emitter.pointer(counter, I64(0), I32), I32(1), "monotonic"), slot)
    return builder.zext(builder.load(slot), I64)


define(new_count, lambda: types.CPointer(types.int64), lambda e: cgutils.alloca_once_value(e.builder, I64(0)))
define(atomic_slot, lambda _: types.int64, _take_slot)


def _atomic(operation: str) -> Any:
    def emit(emitter: IrEmitter, array: Any, index: Any, value: Any) -> Any:
        builder = emitter.builder
        data = emitter.context.make_array(emitter.kinds[0])(emitter.context, builder, array).data
        operand = emitter.convert(value, emitter.kinds[2], emitter.result)
        return builder.atomic_rmw(operation, builder.gep(data, [emitter.integer(1, index)]), operand, "monotonic")

    return emit


define(atomic_add, lambda array, *_: array.dtype, _atomic("add"))

define(atomic_max, lambda array, *_: array.dtype, _atomic("max"))


def _stack(emitter: IrEmitter, _: Any) -> Any:
    return cgutils.alloca_once(emitter.builder, emitter.context.get_data_type(emitter.result.dtype), _STACK_DEPTH)


define(stack_of, lambda kind: types.CPointer(named_type(kind)), _stack)
