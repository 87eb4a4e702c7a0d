"""Python's operators and the conversions, for vectors and `Vec3`. Nothing here fuses or reorders arithmetic."""

import operator
from itertools import product
from typing import Any

from numba import types

from kdrender.lanes.codegen.primitive import IrEmitter, common_type, define, is_real, lane_by_lane
from kdrender.lanes.codegen.types import VectorType, numba_type
from kdrender.lanes.vectors import Double, Float, FloatX4, FloatX8, Int, IntX8, Long, LongX8, Mask, Vec3, WideFloat

_OURS = (VectorType, types.BaseNamedTuple)
_UNARY = [(kind,) for kind in _OURS]
_BINARY = [pair for pair in product((*_OURS, types.Number, types.Boolean), repeat=2) if set(pair) & set(_OURS)]
# Numba compares named tuples itself, and a pattern for ours would catch every one in the process.
_COMPARED = [pair for pair in _BINARY if types.BaseNamedTuple not in pair]


def _arithmetic_type(*kinds: Any) -> Any:
    ours = [isinstance(kind, VectorType) or getattr(kind, "instance_class", None) is Vec3 for kind in kinds]
    plain = [isinstance(kind, types.Number | types.Boolean) for kind in kinds]
    return common_type(*kinds) if any(ours) and sum(ours) + sum(plain) == len(kinds) else None


def _comparison_type(*kinds: Any) -> Any:
    kind = _arithmetic_type(*kinds)
    return VectorType(types.boolean, kind.width) if isinstance(kind, VectorType) else None


def _arithmetic(name: str, on_reals: str, on_integers: str) -> None:
    emit = lane_by_lane(lambda e, a, b: getattr(e.builder, on_reals if is_real(a) else on_integers)(a, b))
    for spelling in (f"__{name}__", f"__i{name}__"):
        define(getattr(operator, spelling), _arithmetic_type, emit, _BINARY)


def _comparison(name: str, sign: str) -> None:
    def compare(emitter: IrEmitter, a: Any, b: Any) -> Any:
        return emitter.mask((emitter.builder.fcmp_ordered if is_real(a) else emitter.builder.icmp_signed)(sign, a, b))

    define(getattr(operator, name), _comparison_type, lane_by_lane(compare), _COMPARED)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "sdiv")
for _name, _instruction in {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr"}.items():
    _arithmetic(_name, _instruction, _instruction)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(_name, _sign)


def _negate(emitter: IrEmitter, value: Any) -> Any:
    return emitter.builder.fneg(value) if is_real(value) else emitter.builder.sub(value.type(None), value)


define(operator.neg, _arithmetic_type, lane_by_lane(_negate), _UNARY)
define(operator.invert, _arithmetic_type, lane_by_lane(lambda e, a: e.builder.not_(a)), _UNARY)
define(abs, _arithmetic_type, lane_by_lane(lambda e, a: e.intrinsic("fabs", a)), _UNARY)
define(
    operator.getitem,
    lambda vector, _: vector.element if isinstance(vector, VectorType) else None,
    lambda e, vector, lane: e.builder.extract_element(vector, lane),
    [(VectorType, types.Integer)],
)


def _convert(emitter: IrEmitter, value: Any) -> Any:
    (source,), target = emitter.kinds, emitter.result
    if source == target or not isinstance(source, VectorType):
        return emitter.convert(value, source, target)
    if source.element == types.boolean:
        ones = emitter.convert(emitter.context.get_constant(types.int32, 1), types.int32, target)
        return emitter.builder.select(emitter.truths(value), ones, target.llvm(None))
    widens = target.element.bitwidth > source.element.bitwidth
    instruction = {
        (True, True): "fpext" if widens else "fptrunc",
        (False, False): "sext" if widens else "trunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
    }[is_real(value), isinstance(target.element, types.Float)]
    return getattr(emitter.builder, instruction)(value, target.llvm)


def _conversion(vector: Any) -> None:
    def result(source: Any) -> Any:
        """A vector keeps its width, and a number takes the class's."""
        return VectorType(numba_type(vector).element, getattr(source, "width", numba_type(vector).width))

    define(vector, result, _convert)


for _vector in (Mask, Float, Double, Int, Long, FloatX4, FloatX8, WideFloat, IntX8, LongX8):
    _conversion(_vector)
