"""The instructions behind `lanes/functions.py`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from kdrender.lanes.codegen.primitive import I32, I64, IrEmitter, common_type, define, is_real, lane_by_lane
from kdrender.lanes.codegen.types import (
    DOUBLE,
    FLOAT,
    FLOAT_X4,
    INT,
    INT_X8,
    WORD_MASKS,
    VectorType,
    element,
    map_fields,
)
from kdrender.lanes.functions import (
    any_lane,
    as_float,
    as_int,
    clamp_index,
    count_lanes,
    eight_lane_numbers,
    first_lane,
    floor,
    fma,
    four_lane_numbers,
    halves,
    lane_numbers,
    lane_of,
    lowest_bit,
    maximum,
    minimum,
    movemask,
    product_difference,
    reduce_max,
    reduce_min,
    reduce_sum,
    reverse_bits,
    rotate_triples,
    select,
    sqrt,
    tallied,
    tally_value,
    widen,
)
from kdrender.lanes.target import has_feature
from kdrender.lanes.vectors import LANES


def _lesser(emitter: IrEmitter, a: Any, b: Any, sign: str = "<") -> Any:
    compare = emitter.builder.fcmp_ordered if is_real(a) else emitter.builder.icmp_signed
    return emitter.builder.select(compare(sign, a, b), a, b)


def _greater(emitter: IrEmitter, a: Any, b: Any) -> Any:
    return _lesser(emitter, a, b, ">")


def _intrinsic(name: str) -> Any:
    return lane_by_lane(lambda emitter, *values: emitter.intrinsic(name, *values))


define(
    select,
    lambda _, a, b: common_type(a, b),
    lane_by_lane(lambda e, mask, a, b: e.builder.select(e.truths(mask), a, b), skip=1),
)

define(minimum, common_type, lane_by_lane(_lesser))

define(maximum, common_type, lane_by_lane(_greater))

define(clamp_index, common_type, _intrinsic("umin"))

define(fma, common_type, _intrinsic("fmuladd"))


def _product_difference(emitter: IrEmitter, a: Any, b: Any, c: Any, d: Any) -> Any:
    builder = emitter.builder
    if has_feature("fma") or has_feature("neon"):  # Kahan's algorithm
        rounded = builder.fmul(c, d)
        error = emitter.intrinsic("fma", builder.fneg(c), d, rounded)
        return builder.fadd(emitter.intrinsic("fma", a, b, builder.fneg(rounded)), error)
    a, b, c, d = (builder.fpext(factor, DOUBLE.llvm) for factor in (a, b, c, d))
    return builder.fptrunc(builder.fsub(builder.fmul(a, b), builder.fmul(c, d)), FLOAT.llvm)


define(product_difference, common_type, lane_by_lane(_product_difference))

define(
    widen,
    lambda kind: DOUBLE if isinstance(kind, VectorType) else types.float64,
    lambda e, x: e.builder.fpext(x, e.context.get_value_type(e.result)),
)

define(sqrt, common_type, _intrinsic("sqrt"))

define(floor, common_type, _intrinsic("floor"))

define(reverse_bits, common_type, _intrinsic("bitreverse"))


def _reinterpreted(element: Any) -> Callable[[Any], Any]:
    return lambda kind: VectorType(element, kind.width) if isinstance(kind, VectorType) else element


def _reinterpret(emitter: IrEmitter, value: Any) -> Any:
    if not is_real(value) and not isinstance(emitter.kinds[0], VectorType):
        value = emitter.convert(value, emitter.kinds[0], types.int32)  # Numba widens scalar integers as it goes
    return emitter.builder.bitcast(value, emitter.context.get_value_type(emitter.result))


define(as_float, _reinterpreted(types.float32), _reinterpret)

define(as_int, _reinterpreted(types.int32), _reinterpret)


def _halves(emitter: IrEmitter, value: Any) -> Any:
    builder = emitter.builder
    words = builder.bitcast(value, ir.VectorType(ir.FloatType(), 2 * LANES))  # as integers, LLVM would truncate
    parts = (emitter.shuffle(words, words, range(k, 2 * LANES, 2)) for k in (0, 1))
    return emitter.assemble((builder.bitcast(part, INT.llvm) for part in parts), emitter.result)


define(halves, lambda _: types.UniTuple(INT, 2), _halves)

define(lane_numbers, lambda: INT, lambda _: INT.llvm(list(range(LANES))))

define(eight_lane_numbers, lambda: INT_X8, lambda _: INT_X8.llvm(list(range(8))))

define(four_lane_numbers, lambda: FLOAT_X4, lambda _: FLOAT_X4.llvm([0.0, 1.0, 2.0, 3.0]))

define(
    rotate_triples,
    common_type,
    lambda e, v: e.shuffle(v, v, [i // 4 * 4 + (1, 2, 0, 3)[i % 4] for i in range(v.type.count)]),
)

define(movemask, lambda _: types.int64, IrEmitter.mask_bits)

define(any_lane, lambda _: types.boolean, lambda e, mask: e.builder.icmp_unsigned("!=", e.mask_bits(mask), I64(0)))

define(count_lanes, lambda _: types.int64, lambda e, mask: e.builder.ctpop(e.mask_bits(mask)))


def _tallied(emitter: IrEmitter, tally: Any, mask: Any) -> Any:
    """A mask of words is -1 where it is set. With mask registers, only for floats does LLVM keep a masked add."""
    builder = emitter.builder
    if WORD_MASKS:
        return builder.bitcast(builder.sub(builder.bitcast(tally, INT.llvm), mask), FLOAT.llvm)
    return builder.select(mask, builder.fadd(tally, FLOAT.llvm([1.0] * LANES)), tally)


def _tally_value(emitter: IrEmitter, tally: Any) -> Any:
    return emitter.builder.sitofp(emitter.builder.bitcast(tally, INT.llvm), FLOAT.llvm) if WORD_MASKS else tally


define(tallied, lambda *_: FLOAT, _tallied)

define(tally_value, lambda _: FLOAT, _tally_value)


def _first_lane(emitter: IrEmitter, mask: Any) -> Any:
    lane = emitter.builder.cttz(emitter.mask_bits(mask), ir.IntType(1)(0))
    return emitter.builder.and_(lane, I64(mask.type.count - 1))


define(first_lane, lambda _: types.int64, _first_lane)

define(lowest_bit, lambda _: types.int64, lambda e, word: e.builder.cttz(word, ir.IntType(1)(1)))


def _across(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(emitter: IrEmitter, value: Any) -> Any:
        width = value.type.count
        for level in reversed(range(width.bit_length() - 1)):
            value = combine(emitter, value, emitter.shuffle(value, value, [i ^ 1 << level for i in range(width)]))
        return emitter.builder.extract_element(value, I32(0))

    return emit


define(reduce_min, lambda vector: vector.element, _across(_lesser))

define(reduce_sum, lambda vector: vector.element, _across(lambda emitter, a, b: emitter.builder.fadd(a, b)))

define(reduce_max, lambda vector: vector.element, _across(_greater))


def _lane_of(emitter: IrEmitter, record: Any, lane: Any) -> Any:
    vectors = emitter.flatten(record, emitter.kinds[0])
    return emitter.assemble((emitter.builder.extract_element(vector, lane) for vector, _ in vectors), emitter.result)


define(lane_of, lambda record, _: map_fields(element, record), _lane_of)
