"""The instructions behind `lanes/memory.py`, and gathers and scatters of whole records."""

from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kdrender.lanes.codegen.primitive import I8, I32, I64, IrEmitter, define
from kdrender.lanes.codegen.types import FLOAT, LONG, VectorType, fields, named_type, record_bytes
from kdrender.lanes.memory import (
    address_of,
    copy_from_each,
    fetch,
    peek,
    peek_triples,
    poke,
    prefetch,
    prefetch_eight,
    quads,
)
from kdrender.lanes.target import ON_GPU
from kdrender.lanes.vectors import LANES, Vec3

_QUAD = ir.VectorType(ir.FloatType(), 4)


def _peek(emitter: IrEmitter, _: Any, address: Any) -> Any:
    kind = emitter.context.get_value_type(emitter.result)
    return emitter.builder.load(
        emitter.pointer(emitter.integer(1, address), I64(0), kind), align=emitter.alignment(kind)
    )


define(peek, lambda kind, _: named_type(kind), _peek)


def _peek_triples(emitter: IrEmitter, _: Any, address: Any, count: Any) -> Any:
    builder, words = emitter.builder, VectorType(types.int32, 3 * LANES)
    kind = ir.VectorType(emitter.result[0].llvm.element, 3 * LANES)
    if ON_GPU:
        flat = builder.load(emitter.pointer(address, I64(0), kind), align=emitter.alignment(kind))
    else:
        limit = emitter.convert(builder.mul(count, I64(3)), types.int64, words)
        present = builder.icmp_signed("<", words.llvm(list(range(3 * LANES))), limit)
        name = f"llvm.masked.load.v{3 * LANES}{kind.element.intrinsic_name}.p0"
        flat = emitter.call(name, kind, emitter.pointer(address, I64(0), kind), I32(1), present, kind(None))
    return emitter.assemble((emitter.shuffle(flat, flat, range(k, 3 * LANES, 3)) for k in range(3)), emitter.result)


define(peek_triples, lambda kind, *_: types.NamedUniTuple(named_type(kind), 3, Vec3), _peek_triples)


def _poke(emitter: IrEmitter, address: Any, value: Any) -> None:
    pointer = emitter.pointer(emitter.integer(0, address), I64(0), value.type)
    emitter.builder.store(value, pointer, align=emitter.alignment(value.type))


define(poke, lambda *_: types.none, _poke)


def _prefetch(emitter: IrEmitter, address: Any, offset: Any) -> None:
    if ON_GPU:  # other threads hide the wait
        return
    for_reading, into_every_cache, as_data = I32(0), I32(3), I32(1)
    pointer = emitter.pointer(address, offset, I8)
    emitter.call("llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, into_every_cache, as_data)


define(prefetch, lambda _: types.none, lambda emitter, address: _prefetch(emitter, address, I64(0)))


def _prefetch_eight(emitter: IrEmitter, address: Any, offsets: Any) -> None:
    for lane in range(8):
        _prefetch(emitter, address, emitter.builder.load(emitter.pointer(offsets, I64(8 * lane), I64)))


define(prefetch_eight, lambda *_: types.none, _prefetch_eight)


def _address_of(emitter: IrEmitter, array: Any) -> Any:
    if not isinstance(emitter.kinds[0], types.Array):
        return array
    data = emitter.context.make_array(emitter.kinds[0])(emitter.context, emitter.builder, array).data
    return emitter.builder.ptrtoint(data, I64)


define(address_of, lambda _: types.int64, _address_of)


def _quads(emitter: IrEmitter, address: Any, offsets: Any) -> Any:
    pointers = [emitter.pointer(address, offset, _QUAD) for offset in cgutils.unpack_tuple(emitter.builder, offsets)]
    return emitter.joined([emitter.builder.load(pointer, align=1) for pointer in pointers])


define(quads, lambda *_: FLOAT, _quads)


def _copy_from_each(emitter: IrEmitter, target: Any, address: Any, offsets: Any) -> None:
    builder = emitter.builder
    for lane in range(LANES):
        offset = builder.load(emitter.pointer(offsets, I64(8 * lane), I64))
        builder.store(
            builder.load(emitter.pointer(address, offset, I64), align=1), emitter.pointer(target, I64(8 * lane), I64)
        )


define(copy_from_each, lambda *_: types.none, _copy_from_each)


def _transposed(emitter: IrEmitter, vectors: Sequence[Any]) -> list[Any]:
    """Transpose each 4 x 4 block of four vectors. No shuffle crosses 128 bits, so each is one fast instruction."""
    a, b, c, d = vectors
    width = a.type.count

    def interleave(a: Any, b: Any, half: int) -> Any:
        return emitter.shuffle(a, b, [i // 4 * 4 + 2 * half + i % 4 // 2 + i % 2 * width for i in range(width)])

    return [interleave(interleave(a, c, i), interleave(b, d, i), j) for i in (0, 1) for j in (0, 1)]


def scatter_record(emitter: IrEmitter, address: Any, stride: int, words: Sequence[Any]) -> None:
    """Write each lane's words side by side, a row every `stride` bytes."""
    words = [emitter.builder.bitcast(word, FLOAT.llvm) for word in words]
    for first in range(0, len(words), 4):
        vectors = _transposed(emitter, words[first : first + 4])
        for lane in range(LANES):
            quad = emitter.shuffle(vectors[lane % 4], vectors[lane % 4], range(lane & -4, (lane & -4) + 4))
            emitter.builder.store(quad, emitter.pointer(address, I64(stride * lane + 4 * first), _QUAD), align=4)


def _words(emitter: IrEmitter, address: Any, offsets: Sequence[Any], count: int) -> list[Any]:
    """`count` consecutive words from each lane's offset. Plain loads and shuffles beat the gather instruction."""
    builder, words = emitter.builder, list[Any]()

    def at(word: int, kind: Any) -> list[Any]:
        start = builder.add(address, I64(4 * word))
        return [builder.load(emitter.pointer(start, offset, kind), align=emitter.alignment(kind)) for offset in offsets]

    while len(words) < count:
        if count >= 4 and not ON_GPU:
            first = min(len(words), count - 4)  # the last load steps back rather than run past the record
            rows = at(first, _QUAD)
            words[first:] = _transposed(emitter, [emitter.joined(rows[k::4]) for k in range(4)])
        else:
            word = ir.VectorType(ir.FloatType(), len(offsets))(None)
            for lane, value in enumerate(at(len(words), ir.FloatType())):
                word = builder.insert_element(word, value, I32(lane))
            words.append(word)
    return words


def gather_record(emitter: IrEmitter, address: Any, offsets: Sequence[Any]) -> Any:
    """The record that the call returns, from `address` plus one offset a lane."""
    words = iter(_words(emitter, address, offsets, record_bytes(emitter.result) // 4))

    def values() -> Iterator[Any]:
        for field in fields(emitter.result):
            word, width = next(words), field.width
            if field.element.bitwidth == 64:
                word = emitter.shuffle(word, next(words), [i // 2 + i % 2 * width for i in range(2 * width)])
            yield emitter.builder.bitcast(word, field.llvm)

    return emitter.assemble(values(), emitter.result)


def each_lane(emitter: IrEmitter, vector: Any) -> list[Any]:
    """A vector's lanes as numbers. Reading them back from the stack is quicker than extracting them."""
    builder = emitter.builder
    if ON_GPU:
        return [builder.extract_element(vector, I32(0))]
    slot = cgutils.alloca_once(builder, vector.type)
    builder.store(vector, slot)
    builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)  # keeps the store
    first = builder.bitcast(slot, vector.type.element.as_pointer())
    return [builder.load(builder.gep(first, [I32(k)])) for k in range(vector.type.count)]


def _fetch(emitter: IrEmitter, _: Any, memory: Any, positions: Any) -> Any:
    address, size = cgutils.unpack_tuple(emitter.builder, memory)
    last = emitter.builder.sub(size, I64(record_bytes(emitter.result)))
    inside = emitter.intrinsic("umin", positions, emitter.convert(last, types.int64, LONG))
    if ON_GPU:  # a damaged file may give any position
        inside = emitter.builder.and_(inside, LONG.llvm([-4]))
    return gather_record(emitter, address, each_lane(emitter, inside))


define(fetch, lambda kind, *_: named_type(kind), _fetch)
