"""The checks of the arrays that a mesh may be given. Each raises ValueError as those of `checks.py` do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST, reflectance
from kdrender.load.arrays.numbers import numbers_in
from kdrender.load.colors import linear_rgba, rgba


def value_array(given: Any) -> NDArray[Any]:
    """Return a row of numbers, from a row or a column."""
    values = numbers_in(given)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError("must be a row of single numbers")
    return values.reshape(-1)


def radius_array(given: Any) -> NDArray[Any]:
    radii = value_array(given)
    if not ((radii >= 0) & (radii.astype(float) <= LARGEST)).all():
        raise ValueError("must be lengths that are finite and at least 0")
    return radii


def color_array(given: Any) -> NDArray[np.uint8]:
    """Return opaque RGBA bytes, from rows of linear numbers, from rows of sRGB bytes, or from texts as #rrggbb."""
    if isinstance(given, list | tuple | np.ndarray) and any(isinstance(entry, str) for entry in given):
        given = [reflectance(entry) for entry in given]
    levels = numbers_in(given)
    if levels.shape[1:] in ((3,), (4,)) and levels.min(initial=0) >= 0:
        if levels.dtype != np.uint8 and levels.max(initial=0) <= 1:
            return linear_rgba(levels[:, :3].astype(float))
        if levels.dtype.kind in "iu" and levels.max(initial=0) <= 255:
            return rgba(levels[:, :3], white=255)
    raise ValueError("must be rows of three linear numbers up to 1, rows of sRGB bytes, or sRGB as #rrggbb")
