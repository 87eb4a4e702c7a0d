"""Functions of one or a few instructions. The lane-by-lane ones also take numbers and whole records."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types

from kdrender.lanes.codegen.primitive import I32, I64, IrEmitter, common_type, is_real, lane_by_lane, primitive
from kdrender.lanes.target import has_feature
from kdrender.lanes.vectors import LANES, Double, Float, FloatX4, Int, IntX8, Long, Mask, Vector, VectorType

T = TypeVar("T")


def _lesser(emitter: IrEmitter, a: Any, b: Any, sign: str = "<") -> Any:
    compare = emitter.builder.fcmp_ordered if is_real(a) else emitter.builder.icmp_signed
    return emitter.builder.select(compare(sign, a, b), a, b)


def _greater(emitter: IrEmitter, a: Any, b: Any) -> Any:
    return _lesser(emitter, a, b, ">")


def _intrinsic(name: str) -> Any:
    return lane_by_lane(lambda emitter, *values: emitter.intrinsic(name, *values))


@primitive(
    lambda _, a, b: common_type(a, b),
    lane_by_lane(lambda e, mask, a, b: e.builder.select(e.truths(mask), a, b), skip=1),
)
def select(condition: Mask | bool, if_true: T, if_false: T | float) -> T: ...


@primitive(common_type, lane_by_lane(_lesser))
def minimum(a: T, b: T | float) -> T:
    """A NaN in either place yields `b`, which makes this one instruction on x86."""


@primitive(common_type, lane_by_lane(_greater))
def maximum(a: T, b: T | float) -> T:
    """A NaN in either place yields `b`."""


@primitive(common_type, _intrinsic("umin"))
def clamp_index(index: T, last: T | int) -> T:
    """An unsigned minimum: whatever `index` holds, the result lies in 0..last."""


@primitive(common_type, _intrinsic("fmuladd"))
def fma(a: T, b: T | Float | float, c: T | float) -> T:
    """a * b + c, with one rounding where the CPU can."""


def _product_difference(emitter: IrEmitter, a: Any, b: Any, c: Any, d: Any) -> Any:
    builder = emitter.builder
    if has_feature("fma") or has_feature("neon"):  # Kahan's algorithm
        rounded = builder.fmul(c, d)
        error = emitter.intrinsic("fma", builder.fneg(c), d, rounded)
        return builder.fadd(emitter.intrinsic("fma", a, b, builder.fneg(rounded)), error)
    a, b, c, d = (builder.fpext(factor, Double.numba_type.llvm) for factor in (a, b, c, d))
    return builder.fptrunc(builder.fsub(builder.fmul(a, b), builder.fmul(c, d)), Float.numba_type.llvm)


@primitive(common_type, lane_by_lane(_product_difference))
def product_difference(a: T, b: T, c: T, d: T) -> T:
    """a * b - c * d with the right sign and all but the last bit, however much cancels."""


@primitive(
    lambda kind: Double.numba_type if isinstance(kind, VectorType) else types.float64,
    lambda e, x: e.builder.fpext(x, e.context.get_value_type(e.result)),
)
def widen(x: Any) -> Any:
    """Like `Double(x)`, but a plain number stays one, so work on it is not repeated in every lane."""


@primitive(common_type, _intrinsic("sqrt"))
def sqrt(x: T) -> T: ...


@primitive(common_type, _intrinsic("floor"))
def floor(x: T) -> T: ...


@primitive(common_type, _intrinsic("bitreverse"))
def reverse_bits(x: Int) -> Int: ...


def _reinterpreted(element: Any) -> Callable[[Any], Any]:
    return lambda kind: VectorType(element, kind.width) if isinstance(kind, VectorType) else element


def _reinterpret(emitter: IrEmitter, value: Any) -> Any:
    if not is_real(value) and not isinstance(emitter.kinds[0], VectorType):
        value = emitter.convert(value, emitter.kinds[0], types.int32)  # Numba widens scalar integers as it goes
    return emitter.builder.bitcast(value, emitter.context.get_value_type(emitter.result))


@primitive(_reinterpreted(types.float32), _reinterpret)
def as_float(word: Any) -> Any:
    """The float32 with the same bits."""


@primitive(_reinterpreted(types.int32), _reinterpret)
def as_int(number: Any) -> Any:
    """The int32 with the same bits."""


def _halves(emitter: IrEmitter, value: Any) -> Any:
    builder = emitter.builder
    words = builder.bitcast(value, ir.VectorType(ir.FloatType(), 2 * LANES))  # as integers, LLVM would truncate
    parts = (emitter.shuffle(words, words, range(k, 2 * LANES, 2)) for k in (0, 1))
    return emitter.assemble((builder.bitcast(part, Int.numba_type.llvm) for part in parts), emitter.result)


@primitive(lambda _: types.UniTuple(Int.numba_type, 2), _halves)
def halves(words: Long) -> tuple[Int, Int]:
    """The low and the high 32 bits."""


@primitive(lambda: Int.numba_type, lambda _: Int.numba_type.llvm(list(range(LANES))))
def lane_numbers() -> Int: ...


@primitive(lambda: IntX8.numba_type, lambda _: IntX8.numba_type.llvm(list(range(8))))
def eight_lane_numbers() -> IntX8: ...


@primitive(lambda: FloatX4.numba_type, lambda _: FloatX4.numba_type.llvm([0.0, 1.0, 2.0, 3.0]))
def four_lane_numbers() -> FloatX4: ...


@primitive(common_type, lambda e, v: e.shuffle(v, v, [i // 4 * 4 + (1, 2, 0, 3)[i % 4] for i in range(LANES)]))
def rotate_triples(vector: Float) -> Float:
    """Turn each group of four lanes from (a, b, c, d) to (b, c, a, d)."""


@primitive(lambda _: types.int64, IrEmitter.mask_bits)
def movemask(mask: Mask) -> int:
    """One bit a lane, lane 0 lowest."""


@primitive(lambda _: types.boolean, lambda e, mask: e.builder.icmp_unsigned("!=", e.mask_bits(mask), I64(0)))
def any_lane(mask: Mask) -> bool: ...


@primitive(lambda _: types.int64, lambda e, mask: e.builder.ctpop(e.mask_bits(mask)))
def count_lanes(mask: Mask) -> int: ...


def _first_lane(emitter: IrEmitter, mask: Any) -> Any:
    lane = emitter.builder.cttz(emitter.mask_bits(mask), ir.IntType(1)(0))
    return emitter.builder.and_(lane, I64(mask.type.count - 1))


@primitive(lambda _: types.int64, _first_lane)
def first_lane(mask: Mask) -> int:
    """The lowest lane that is set, or 0 if none is."""


@primitive(lambda _: types.int64, lambda e, word: e.builder.cttz(word, ir.IntType(1)(1)))
def lowest_bit(word: int) -> int:
    """The number of the lowest bit that is set, in a word that is not 0."""


def _across(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(emitter: IrEmitter, value: Any) -> Any:
        width = value.type.count
        for level in reversed(range(width.bit_length() - 1)):
            value = combine(emitter, value, emitter.shuffle(value, value, [i ^ 1 << level for i in range(width)]))
        return emitter.builder.extract_element(value, I32(0))

    return emit


@primitive(lambda vector: vector.element, _across(_lesser))
def reduce_min(vector: Vector) -> Any: ...


@primitive(lambda vector: vector.element, _across(lambda emitter, a, b: emitter.builder.fadd(a, b)))
def reduce_sum(vector: Float) -> Any: ...


@primitive(lambda vector: vector.element, _across(_greater))
def reduce_max(vector: Vector) -> Any: ...
