"""Storing a vector's selected lanes side by side, which is how every list and queue grows."""

from typing import Any

from llvmlite import ir

from kdrender.lanes.codegen.primitive import I8, I32, I64, IrEmitter
from kdrender.lanes.target import ON_GPU, has_feature

_AVX512 = "avx512vl"
_GROUP = 8
_SET_BITS = bytes(
    lane for mask in range(1 << _GROUP) for lane in sorted(range(_GROUP), key=lambda lane: not mask >> lane & 1)
)


def _selected_lanes(emitter: IrEmitter, mask_bits: Any) -> Any:
    """The numbers of a group's set lanes, lowest first, from a table."""
    table = emitter.context.insert_const_bytes(emitter.builder.module, _SET_BITS, "set_bits")
    row = emitter.builder.mul(mask_bits, I64(_GROUP))
    pointer = emitter.pointer(emitter.builder.ptrtoint(table, I64), row, ir.VectorType(I8, _GROUP))
    return emitter.builder.zext(emitter.builder.load(pointer, align=1), ir.VectorType(I32, _GROUP))


def _compressed(emitter: IrEmitter, values: Any, mask: Any, mask_bits: Any) -> Any:
    builder = emitter.builder
    if has_feature(_AVX512):
        return emitter.intrinsic("experimental.vector.compress", values, mask, values.type(ir.Undefined))
    # Without AVX-512, LLVM would expand that intrinsic lane by lane.
    lanes = _selected_lanes(emitter, mask_bits)
    if has_feature("avx2") and emitter.context.get_abi_sizeof(values.type.element) == 4:
        return emitter.call("llvm.x86.avx2.permd", lanes.type, builder.bitcast(values, lanes.type), lanes)
    packed = values
    for k in range(_GROUP):
        packed = builder.insert_element(
            packed, builder.extract_element(values, builder.extract_element(lanes, I32(k))), I32(k)
        )
    return packed


def store_selected(emitter: IrEmitter, address: Any, vector: Any, mask: Any) -> None:
    """Up to a whole vector is written, so the destination needs that much room past its end."""
    builder, size = emitter.builder, emitter.context.get_abi_sizeof(vector.type.element)
    if ON_GPU:  # the next slot is another thread's
        with builder.if_then(builder.extract_element(mask, I32(0))):
            builder.store(vector, emitter.pointer(address, I64(0), vector.type))
        return
    # One register at a time: LLVM's own splitting faults on alignment.
    width = 64 // size if has_feature(_AVX512) else _GROUP
    for first in range(0, vector.type.count, width):
        values, selected = (emitter.shuffle(whole, whole, range(first, first + width)) for whole in (vector, mask))
        mask_bits = emitter.mask_bits(selected)
        packed = _compressed(emitter, values, emitter.truths(selected), mask_bits)
        builder.store(packed, emitter.pointer(address, I64(0), packed.type), align=1)
        address = builder.add(address, builder.mul(builder.ctpop(mask_bits), I64(size)))
