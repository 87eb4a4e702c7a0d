"""The film: each pixel's sums over its samples, and the picture that they make."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LIGHT, COVERED, SKY, FALLING, BLOCKED = slice(0, 3), 3, slice(4, 7), 7, 8
CHANNELS = 9
_BRIGHTEST = np.finfo(np.float32).max


@dataclass
class Film:
    sums: NDArray[np.float64]  # channel, row, column
    samples: int = 0  # in every pixel

    @classmethod
    def blank(cls, resolution: tuple[int, int]) -> "Film":
        return cls(np.zeros((CHANNELS, *resolution[::-1])))

    @property
    def sees_model(self) -> bool:
        return bool(self.sums[COVERED].any())

    def develop(self, shows_sky: bool) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Premultiplied colour, and alpha. The ground's shadow is black with an alpha, or else darkens the sky."""
        _, height, width = self.sums.shape
        color, alpha = np.empty((height, width, 3), np.float32), np.ones((height, width), np.float32)
        for rows in bands(height, width):
            mean = self.sums[:, rows] / max(self.samples, 1)
            shadow = np.divide(mean[BLOCKED], mean[FALLING], out=np.zeros_like(mean[BLOCKED]), where=mean[FALLING] > 0)
            shadow = np.fmin(shadow, 1)
            color[rows] = np.moveaxis(np.fmin(mean[LIGHT] + mean[SKY] * (1 - shadow), _BRIGHTEST), 0, -1)
            if not shows_sky:
                alpha[rows] = mean[COVERED] + (1 - mean[COVERED]) * shadow
        return color, alpha


def bands(height: int, width: int) -> list[slice]:
    """A few rows at a time keeps the temporaries small, and in the cache."""
    rows = max(1, (1 << 15) // width)
    return [slice(top, top + rows) for top in range(0, height, rows)]
