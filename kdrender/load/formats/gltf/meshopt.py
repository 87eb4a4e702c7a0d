"""The bitstreams and filters of KHR_meshopt_compression, which include those of EXT_meshopt_compression.

Every stream ends in a tail, so one check keeps several reads inside the data.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import entry, inline
from kdrender.lanes.layout import Bytes, Longs
from kdrender.lanes.scalars import byte_at

_GROUP, _LONGEST_GROUP = 16, 24  # elements, and the bytes that they may take
_DAMAGED = 1 << 60  # a position beyond any stream
_FIFO = 16


class Damaged(ValueError):
    """A stream that does not follow the specification."""


@inline
def _unpack_group(data: Bytes, at: int, bits: int, out: Bytes, first: int, stride: int, count: int) -> int:
    """A delta with all its bits set is followed by a whole byte. Returns the position after the group."""
    extra, sentinel = at + 2 * bits, (1 << bits) - 1
    for k in range(_GROUP if bits else 0):
        shift = k & 7 if bits == 1 else 8 - bits - (k * bits & 7)
        delta = byte_at(data, at + (k * bits >> 3)) >> shift & sentinel
        if bits < 8 and delta == sentinel:
            delta, extra = byte_at(data, extra), extra + 1
        if k < count:
            out[first + k * stride] = delta
    return extra


@inline
def _unpack_column(data: Bytes, at: int, end: int, widths: int, out: Bytes, first: int, stride: int, count: int) -> int:
    """One byte of each of a block's elements. `widths` has a hexadecimal digit of bits for each header value."""
    groups = (count + _GROUP - 1) // _GROUP
    headers, at = at, at + (groups + 3) // 4
    for group in range(groups):
        if at > end:
            return _DAMAGED
        bits = widths >> 4 * (data[headers + group // 4] >> 2 * (group & 3) & 3) & 15
        at = _unpack_group(data, at, bits, out, first + group * _GROUP * stride, stride, count - group * _GROUP)
    return at


@entry
def _unpack_deltas(data: Bytes, end: int, stride: int, out: Bytes) -> bool:
    """`out` starts as zeros. At least `_LONGEST_GROUP` bytes follow `end`."""
    at, version, elements, block = 1, data[0] & 15, len(out) // stride, min(8192 // stride & -_GROUP, 256)
    for start in range(0, elements, block):
        count, controls = min(block, elements - start), at
        at += version * stride // 4
        for byte in range(stride):
            if at > end:
                return False
            control = data[controls + byte // 4] >> 2 * (byte & 3) & 3 if version else 0
            if control < 2:
                widths = 0x8421 if control else 0x4210 if version else 0x8420
                at = _unpack_column(data, at, end, widths, out, start * stride + byte, stride, count)
            elif control == 3:
                for k in range(min(count, end - at)):
                    out[(start + k) * stride + byte] = data[at + k]
                at += count
    return at == end


def _attributes(data: Bytes, count: int, stride: int) -> Bytes:
    version = int(data[0]) - 0xA0
    if version not in (0, 1) or stride % 4 or not 0 < stride <= 256:
        raise Damaged
    tail, rows = stride + version * stride // 4, np.zeros((count, stride), np.uint8)
    end = len(data) - max(tail, _LONGEST_GROUP if version else 32)
    if end < 1 or not _unpack_deltas(data, end, stride, rows.reshape(-1)):
        raise Damaged
    baseline, modes = data[-tail:][:stride], data[-tail:][stride:] if version else np.zeros(stride // 4, np.uint8)
    for channel, mode in enumerate(modes.tolist()):
        if mode & 15 > 2:
            raise Damaged
        columns, kind = slice(4 * channel, 4 * channel + 4), np.dtype(f"<u{1 << (mode & 15)}")
        deltas, first = rows[:, columns].view(kind), baseline[columns].view(kind)
        if mode & 15 == 2:
            deltas[:] = np.bitwise_xor.accumulate(deltas >> (mode >> 4) | deltas << (-(mode >> 4) & 31)) ^ first
        else:
            deltas[:] = np.cumsum(deltas >> 1 ^ -(deltas & 1), axis=0, dtype=kind) + first
    return rows.reshape(-1)


@inline
def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """The value, and the position after it."""
    value = 0
    for k in range(5):
        value |= (byte_at(data, at + k) & 127) << 7 * k
        if data[at + k] < 128:
            break
    return value & 0xFFFFFFFF, at + k + 1


@inline
def _zigzag(value: int) -> int:
    return value >> 1 ^ -(value & 1)


@entry
def _decode_triangles(data: Bytes, out: Longs, edges: Longs, vertices: Longs) -> bool:
    """`edges` and `vertices` are the two rings of what was seen last."""
    end = len(data) - _FIFO
    at, fresh, last, edge_count, vertex_count = 1 + len(out) // 3, 0, 0, 0, 0
    for first in range(0, len(out), 3):
        if at > end:
            return False
        code = byte_at(data, 1 + first // 3)
        shares_edge = code < 0xF0
        if shares_edge:
            edge = (edge_count - 1 - (code >> 4)) % _FIFO
            out[first], out[first + 1], codes = edges[2 * edge], edges[2 * edge + 1], code
        elif code < 0xFE:
            codes = byte_at(data, end + (code & 15))
        else:
            codes, at = byte_at(data, at) | (0xF00 if code == 0xFF else 0), at + 1
            fresh = 0 if codes & 255 == 0 else fresh

        unseen = 0  # a bit for each corner that joins the ring
        for corner in range(2 if shares_edge else 0, 3):
            way = codes >> 4 * (2 - corner) & 15
            if way == 0:
                out[first + corner], fresh = fresh, fresh + 1
            elif way == 15:
                value, at = _varint(data, at)
                out[first + corner] = last = last + _zigzag(value)
            elif shares_edge and way >= 13:
                out[first + corner] = last = last + 2 * (way - 13) - 1
            else:
                out[first + corner] = vertices[(vertex_count - way - shares_edge) % _FIFO]
                continue
            unseen |= 1 << corner
        for corner in range(3):
            if unseen >> corner & 1:
                vertices[vertex_count % _FIFO], vertex_count = out[first + corner], vertex_count + 1
            if corner or not shares_edge:
                edge, edge_count = edge_count % _FIFO, edge_count + 1
                edges[2 * edge], edges[2 * edge + 1] = out[first + (corner + 1) % 3], out[first + corner]
    return at == end


@entry
def _decode_sequence(data: Bytes, out: Longs, baselines: Longs) -> bool:
    at, end = 1, len(data) - 4
    for k in range(len(out)):
        if at >= end:
            return False
        value, at = _varint(data, at)
        baselines[value & 1] += _zigzag(value >> 1)
        out[k] = baselines[value & 1]
    return at == end


def _indices(data: Bytes, count: int, stride: int, are_triangles: bool) -> Bytes:
    out, edges, vertices = np.empty(count, np.int64), np.zeros(2 * _FIFO, np.int64), np.zeros(_FIFO, np.int64)
    if are_triangles:
        sound = data[0] == 0xE1 and count % 3 == 0 and _decode_triangles(data, out, edges, vertices)
    else:
        sound = data[0] == 0xD1 and _decode_sequence(data, out, vertices)
    if not sound or stride not in (2, 4):
        raise Damaged
    return out.astype(f"<u{stride}").view(np.uint8)


def _octahedral(data: Bytes, stride: int) -> NDArray[Any]:
    rows = data.view(f"<i{stride // 4}").reshape(-1, 4)
    xy = rows[:, :2] / np.maximum(rows[:, 2:3], 1).astype(np.float32)
    z = 1 - abs(xy).sum(1, keepdims=True)
    vectors = np.hstack([xy - np.copysign(np.minimum(z, 0), xy), z])
    rows[:, :3] = np.rint(vectors / np.linalg.norm(vectors, axis=1, keepdims=True) * np.iinfo(rows.dtype).max)
    return rows


def _quaternion(data: Bytes, stride: int) -> NDArray[Any]:
    rows = data.view("<i2").reshape(-1, 4)
    stored = np.clip(rows[:, :3] / (rows[:, 3:] | 3) * 0.5**0.5, -1, 1)
    parts = np.hstack([np.sqrt(np.maximum(1 - (stored**2).sum(1, keepdims=True), 0)), stored])
    return np.asarray(np.rint(np.take_along_axis(parts, (np.arange(4) - (rows[:, 3:] & 3)) % 4, 1) * 32767), "<i2")


def _exponential(data: Bytes, stride: int) -> NDArray[Any]:
    words = data.view("<i4")
    with np.errstate(over="ignore"):
        return np.asarray(np.ldexp((words << 8 >> 8).astype("<f4"), words >> 24))


def _color(data: Bytes, stride: int) -> NDArray[Any]:
    rows = data.view(f"<u{stride // 4}").reshape(-1, 4)
    (y, _, _, alpha), (_, co, cg, _) = rows.T.astype(np.int32), rows.view(f"<i{stride // 4}").T
    white = (1 << np.frexp(alpha | 1)[1]) - 1
    alpha &= white >> 1
    levels = np.stack([y + co - cg, y + cg, y - co - cg, alpha << 1 | alpha & 1], axis=1) / white[:, None]
    return np.asarray(np.rint(levels.clip(0, 1) * np.iinfo(rows.dtype).max), rows.dtype)


# Each with the strides that it allows.
_FILTERS: dict[str, tuple[Callable[[Bytes, int], NDArray[Any]], Any]] = {
    "NONE": (lambda data, _: data, range(257)),
    "OCTAHEDRAL": (_octahedral, (4, 8)),
    "QUATERNION": (_quaternion, (8,)),
    "EXPONENTIAL": (_exponential, range(4, 257, 4)),
    "COLOR": (_color, (4, 8)),
}


def decode(stream: memoryview, count: int, stride: int, mode: str, filter_name: str) -> memoryview:
    data = np.array(stream, np.uint8)
    unfilter, strides = _FILTERS.get(filter_name, (None, ()))
    if not (
        len(data) and unfilter and stride in strides and count >= 0 and mode in ("ATTRIBUTES", "TRIANGLES", "INDICES")
    ):
        raise Damaged
    packed = (
        _attributes(data, count, stride) if mode == "ATTRIBUTES" else _indices(data, count, stride, mode == "TRIANGLES")
    )
    return np.ascontiguousarray(unfilter(packed, stride)).reshape(-1).view(np.uint8).data
