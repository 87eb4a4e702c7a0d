"""Radiance's .hdr: three bytes and a shared exponent a pixel, in rows that may be run-length coded."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import entry
from kdrender.lanes.layout import Bytes


@entry
def _decode_rows(data: Bytes, width: int, out: Bytes) -> bool:
    """False if the data ends early or a run overshoots its row."""
    at = 0
    for row in range(0, len(out), 4 * width):
        if at + 4 > len(data):
            return False
        if data[at] != 2 or data[at + 1] != 2 or data[at + 2] * 256 + data[at + 3] != width:
            if at + 4 * width > len(data):
                return False
            for k in range(4 * width):
                out[row + k] = data[at + k]
            at += 4 * width
            continue
        at += 4
        for channel in range(4):
            column = 0
            while column < width:
                code: Any = np.int64(data[at]) if at < len(data) else 0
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
    if not size or b"rle_xyze" in data[: size.start()]:
        raise ValueError("its header does not describe rows of RGB")
    height, width = int(size[2]), int(size[4])
    check_size(width, height)
    rgbe = np.empty((height, width, 4), np.uint8)
    if not _decode_rows(np.frombuffer(data, np.uint8, offset=size.end()), width, rgbe.reshape(-1)):
        raise ValueError("it is truncated or damaged")
    rgbe = rgbe[:: 1 if size[1] == b"-" else -1, :: 1 if size[3] == b"+" else -1]
    with np.errstate(over="ignore"):
        pixels: NDArray[np.float32] = np.ldexp(rgbe[..., :3].astype(np.float32), rgbe[..., 3:].astype(np.int16) - 136)
    return pixels
