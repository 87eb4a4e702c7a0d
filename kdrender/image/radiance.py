"""Radiance's .hdr: three bytes and a shared exponent a pixel, in rows that may be run-length coded."""

import re
from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from kdrender.image.primaries import XYZ_TO_SRGB, in_srgb
from kdrender.lanes import entry, inline
from kdrender.lanes.layout import Bytes
from kdrender.lanes.scalars import byte_at


@inline
def _decode_pixels(data: Bytes, at: int, out: Bytes, start: int, end: int) -> int:
    """A row of whole pixels, in which three ones repeat the one before. Returns the position after it, or -1."""
    shift = 0
    while start < end:
        if at + 4 > len(data):
            return -1
        if data[at] == 1 and data[at + 1] == 1 and data[at + 2] == 1 and start > 0:
            size, shift = 4 * (byte_at(data, at + 3) << shift), min(shift + 8, 24)
            if start + size > end:
                return -1
            for k in range(start, start + size):
                out[k] = out[k - 4]
        else:
            size, shift = 4, 0
            for k in range(4):
                out[start + k] = data[at + k]
        at, start = at + 4, start + size
    return at


@entry
def _decode_rows(data: Bytes, width: int, out: Bytes) -> bool:
    """False if the data ends early or a run overshoots its row."""
    at = 0
    for row in range(0, len(out), 4 * width):
        if at + 4 > len(data):
            return False
        if data[at] != 2 or data[at + 1] != 2 or data[at + 2] * 256 + data[at + 3] != width:
            at = _decode_pixels(data, at, out, row, row + 4 * width)
            if at < 0:
                return False
            continue
        at += 4
        for channel in range(4):
            column = 0
            while column < width:
                code = byte_at(data, at) if at < len(data) else 0
                count, step = (code - 128, 0) if code > 128 else (code, 1)
                end = at + 1 + max(count * step, 1)
                if count == 0 or column + count > width or end > len(data):
                    return False
                for k in range(count):
                    out[row + 4 * (column + k) + channel] = data[at + 1 + k * step]
                at, column = end, column + count
    return True


def decode_radiance(data: bytes, check_size: Callable[[int, int], None]) -> NDArray[np.float32]:
    size = re.search(rb"\n\r?\n([-+])Y +(\d+) +([-+])X +(\d+)\r?\n", data[: 1 << 16])
    if not size:
        raise ValueError("its header does not describe rows of pixels")
    header = data[: size.start()]
    if re.search(rb"(?m)^VIEW=.*-vt[ahs]", header):
        raise ValueError("it is a fisheye view, and not a panorama by latitude and longitude")
    height, width = int(size[2]), int(size[4])
    check_size(width, height)
    rgbe = np.empty((height, width, 4), np.uint8)
    if not _decode_rows(np.frombuffer(data, np.uint8, offset=size.end()), width, rgbe.reshape(-1)):
        raise ValueError("it is truncated or damaged")
    rgbe = rgbe[:: 1 if size[1] == b"-" else -1, :: 1 if size[3] == b"+" else -1]
    with np.errstate(all="ignore"):
        pixels: NDArray[np.float32] = np.ldexp(rgbe[..., :3].astype(np.float32), rgbe[..., 3:].astype(np.int16) - 136)
        for factors in (*_numbers(header, "EXPOSURE", 1), *_numbers(header, "COLORCORR", 3)):  # that were applied
            pixels /= factors if min(factors) > 0 else 1
        if b"rle_xyze" in header:
            return pixels @ XYZ_TO_SRGB.T.astype(np.float32)
    return reduce(in_srgb, _numbers(header, "PRIMARIES", 8)[-1:], pixels)


def _numbers(header: bytes, name: str, count: int) -> list[list[float]]:
    """Those of each line that sets this variable."""
    number = r"[ \t]*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\S)"
    lines = re.findall(f"(?m)^{name}=((?:{number}){{{count}}})", header.decode(errors="replace"))
    return [list(map(float, line.split())) for line in lines]
