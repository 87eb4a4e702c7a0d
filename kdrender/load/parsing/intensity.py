"""Greys for a scan that has no colours, from the strength of its returns.

Scanners share no range, and a few glints may be a hundred times as strong as the rest. So the greys span the bulk of
the values that are there.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Material
from kdrender.image.tonemap import srgb
from kdrender.load.colors import rgba
from kdrender.load.model import Convert

_BULK = (0.02, 0.98)  # quantiles
_GREYS = (0.25, 0.95)  # in sRGB, at the ends of the bulk. The darkest still shows the shading
_DROPPED_BITS = 14  # of a float32. The others number its bin, so that bins are fine enough for any range
_BINS = 1 << (32 - _DROPPED_BITS)
_AT_ONCE = 1 << 20  # values


class IntensityScale:
    """One scale of greys for all the tiles of a survey. How the points are shared among the tiles does not matter."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, intensities: NDArray[Any]) -> Convert | None:
        """Count a tile's values. Return what turns some of them into RGBA bytes, or None if it has only 0 and NaN."""
        counts = np.zeros(_BINS, np.int64)
        for first in range(0, len(intensities), _AT_ONCE):
            with np.errstate(over="ignore"):
                values = intensities[first : first + _AT_ONCE].astype(np.float32)
            counts += np.bincount(values[np.isfinite(values)].view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)
        if not _values_of(np.flatnonzero(counts)).any():
            return None
        self._counts += counts
        vars(self).pop("_range", None)
        return self._greys

    @cached_property
    def _range(self) -> tuple[float, float]:
        """Return the ends of the bulk, or of all the values if the bulk has only one."""
        bins = np.flatnonzero(self._counts)
        values = _values_of(bins)
        low, high = np.quantile(values, _BULK, weights=self._counts[bins], method="inverted_cdf")
        return (low, high) if low < high else (values.min(), values.max())

    def _greys(self, intensities: NDArray[Any]) -> NDArray[np.uint8]:
        low, high = self._range
        if low < high:
            greys = np.interp(intensities, (low, high), _GREYS)
        else:
            greys = srgb(np.full(intensities.shape, Material().color[0]))
        return rgba(np.stack([greys] * 3, axis=-1))


def _values_of(bins: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return each bin's value that is nearest to zero."""
    return (bins.astype(np.uint32) << _DROPPED_BITS).view(np.float32).astype(float)
