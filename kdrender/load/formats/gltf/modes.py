"""The modes in which a glTF's primitive makes points, lines or triangles of its indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.load.geometry import polylines
from kdrender.load.parsing.polygons import unstrip
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

MODES = range(7)
POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = MODES


def kind_of(mode: int) -> int:
    """Return our kind of primitive for a mode."""
    if mode == POINTS:
        return POINT
    return TRIANGLE if mode >= TRIANGLES else LINE


def faces_of(indices: NDArray[Any], mode: int) -> NDArray[Any]:
    """Return a row of indices for each point, segment or triangle. Indices that are left over are dropped."""
    indices = indices.astype(np.int64)
    if mode == POINTS:
        return indices[:, None]
    if mode == LINES:
        return indices[: len(indices) // 2 * 2].reshape(-1, 2)
    if mode == LINE_LOOP and len(indices) > 1:
        indices = np.append(indices, indices[0])
    if mode in (LINE_LOOP, LINE_STRIP):
        return polylines(indices, [len(indices)])
    if mode == TRIANGLE_STRIP:
        return unstrip(indices)
    if mode == TRIANGLE_FAN:
        hubs = np.repeat(indices[:1], len(indices[2:]))
        return np.stack([indices[1:-1], indices[2:], hubs], axis=1)
    return indices[: len(indices) // 3 * 3].reshape(-1, 3)
