"""How a Python name becomes a few LLVM instructions.

Typing and lowering are registered directly: going through `@overload` would compile a function for each use.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from kdrender.lanes.codegen.types import WORD_MASKS, VectorType
from kdrender.lanes.target import ON_GPU

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
ANY_ARGUMENTS = [(types.VarArg(types.Any),)]
_ADDRESS_SPACE = 1 if ON_GPU else 0  # a GPU's main memory is one of several


class IrEmitter:
    """What an emitting function works with: the builder, and the Numba types of the call."""

    def __init__(self, context: Any, builder: Any, call: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.result = call.args, call.return_type

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), values)

    def intrinsic(self, name: str, *values: Any) -> Any:
        """Call an LLVM intrinsic that is overloaded on its first argument's type, and returns that type."""
        kind = values[0].type
        suffix = f"v{kind.count}{kind.element.intrinsic_name}" if hasattr(kind, "count") else kind.intrinsic_name
        return self.call(f"llvm.{name}.{suffix}", kind, *values)

    def shuffle(self, first: Any, second: Any, order: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(order))(list(order)))

    def convert(self, value: Any, source: Any, target: Any) -> Any:
        """Cast a number, and broadcast it where the target is a vector."""
        if source == target:
            return value
        if not isinstance(target, VectorType):
            return self.context.cast(self.builder, value, source, target)
        if WORD_MASKS and target.element == types.boolean:
            word = self.builder.sext(self.convert(value, source, types.boolean), I32)
            return self.convert(word, types.int32, VectorType(types.int32, target.width))
        first = self.builder.insert_element(target.llvm(None), self.convert(value, source, target.element), I32(0))
        return self.shuffle(first, first, [0] * target.width)

    def mask(self, truths: Any) -> Any:
        """A `Mask` from a comparison's result. LLVM would narrow it again if it could see where it came from."""
        if not WORD_MASKS:
            return truths
        words, width = self.builder.sext(truths, ir.VectorType(I32, truths.type.count)), min(truths.type.count, 8)
        parts = [self.shuffle(words, words, range(k, k + width)) for k in range(0, truths.type.count, width)]
        return self.joined([self._opaque(part, "x") for part in parts])

    def truths(self, mask: Any) -> Any:
        """The inverse of `mask`. A plain truth value stays as it is."""
        wide = WORD_MASKS and isinstance(mask.type, ir.VectorType)
        return self.builder.icmp_signed("<", mask, mask.type(None)) if wide else mask

    def mask_bits(self, mask: Any) -> Any:
        """A `Mask` as a number. Left to join the registers' bits itself, LLVM takes a slow way through shuffles."""
        builder, lanes = self.builder, mask.type.count
        if not WORD_MASKS or lanes <= 8:
            word = builder.zext(builder.bitcast(self.truths(mask), ir.IntType(lanes)), I64)
            return self._opaque(word, "r") if WORD_MASKS else word
        low, high = (self.mask_bits(self.shuffle(mask, mask, range(k, k + lanes // 2))) for k in (0, lanes // 2))
        return builder.or_(low, builder.shl(high, I64(lanes // 2)))

    def _opaque(self, value: Any, register: str) -> Any:
        """The same value, through an empty `asm` that the optimiser cannot see into."""
        asm = ir.InlineAsm(ir.FunctionType(value.type, [value.type]), "", f"={register},0")
        return self.builder.call(asm, [value], attrs=("readnone", "nounwind"))

    def joined(self, parts: Sequence[Any]) -> Any:
        """Vectors of one width, side by side."""
        if len(parts) == 1:
            return parts[0]
        first, second = self.joined(parts[: len(parts) // 2]), self.joined(parts[len(parts) // 2 :])
        return self.shuffle(first, second, range(2 * first.type.count))

    def integer(self, position: int, value: Any) -> Any:
        return self.convert(value, self.kinds[position], types.int64)

    def pointer(self, address: Any, offset: Any, kind: Any) -> Any:
        """A pointer to `kind`, `offset` bytes past an integer address."""
        start = self.builder.inttoptr(address, I8.as_pointer(_ADDRESS_SPACE))
        return self.builder.bitcast(self.builder.gep(start, [offset]), kind.as_pointer(_ADDRESS_SPACE))

    def alignment(self, kind: Any) -> int:
        """What a number or a vector can count on. A GPU faults on less than its element's size."""
        return int(self.context.get_abi_sizeof(getattr(kind, "element", kind))) if ON_GPU else 1

    def flatten(self, value: Any, kind: Any) -> Iterator[tuple[Any, Any]]:
        """Each field of a nested record, with its type."""
        if isinstance(kind, types.BaseTuple):
            for index, field in enumerate(kind):
                yield from self.flatten(self.builder.extract_value(value, index), field)
        else:
            yield value, kind

    def assemble(self, values: Iterator[Any], kind: Any) -> Any:
        """The inverse of `flatten`."""
        if isinstance(kind, types.BaseTuple):
            return self.context.make_tuple(self.builder, kind, [self.assemble(values, field) for field in kind])
        return next(values)


def define(name: Any, typer: Callable[..., Any], emit: Callable[..., Any], patterns: Any = ANY_ARGUMENTS) -> None:
    """Make `name` callable in kernels. `typer` gives the result's type, or None for arguments that are not ours."""

    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            kinds = [types.unliteral(kind) for kind in kinds]
            result = typer(*kinds)
            return None if result is None else signature(result, *kinds)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        result = emit(IrEmitter(context, builder, call), *values)
        return context.get_dummy_value() if result is None else result

    infer_global(name, types.Function(type("Typing", (Typing,), {"key": name})))
    for pattern in patterns:
        lower_builtin(name, *pattern)(lower)


def common_type(*kinds: Any) -> Any:
    """The type in which mixed operands meet: a record over a vector over a number, and float32 over a constant."""
    record = next((kind for kind in kinds if isinstance(kind, types.BaseNamedTuple)), None)
    if record is not None:
        columns = [[k[i] if isinstance(k, types.BaseTuple) else k for k in kinds] for i in range(len(record))]
        met = [common_type(*column) for column in columns]
        return None if None in met else types.BaseTuple.from_types(met, record.instance_class)
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    if vectors:
        return vectors.pop() if len(vectors) == 1 else None
    return next((kind for kind in (types.float32, types.float64, types.int64) if kind in kinds), kinds[0])


def lane_by_lane(operation: Callable[..., Any], skip: int = 0) -> Callable[..., Any]:
    """An emitter that brings its operands to their common type and applies `operation` to each field.

    The first `skip` arguments are passed on as they are.
    """

    def emit(emitter: IrEmitter, *arguments: Any) -> Any:
        def apply(values: Sequence[Any], kinds: Sequence[Any], target: Any) -> Iterator[Any]:
            operands = list(zip(values, kinds, strict=True))
            if not isinstance(target, types.BaseTuple):
                yield operation(emitter, *arguments[:skip], *(emitter.convert(v, k, target) for v, k in operands))
                return
            for index, field in enumerate(target):
                parts = [
                    (emitter.builder.extract_value(v, index), k[index]) if isinstance(k, types.BaseTuple) else (v, k)
                    for v, k in operands
                ]
                yield from apply([v for v, _ in parts], [k for _, k in parts], field)

        kinds = emitter.kinds[skip:]
        return emitter.assemble(apply(arguments[skip:], kinds, common_type(*kinds)), emitter.result)

    return emit


def is_real(value: Any) -> bool:
    return not isinstance(getattr(value.type, "element", value.type), ir.IntType)
