"""The film: each pixel's sums over its samples, and the picture that they make."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LIGHT, COVERAGE, SKY, UNSHADOWED, SHADOWED, ALBEDO, NORMAL = (
    slice(0, 3),
    3,
    slice(4, 7),
    7,
    8,
    slice(9, 12),
    slice(12, 15),
)
_CHANNELS = 15
_BRIGHTEST = np.finfo(np.float32).max


def channels_for(*, sky: bool, ground: bool, features: bool) -> tuple[int, ...]:
    """A film keeps only the channels that its render fills."""
    return (
        (0, 1, 2, COVERAGE) + (4, 5, 6) * sky + (UNSHADOWED, SHADOWED) * ground + tuple(range(9, _CHANNELS)) * features
    )


@dataclass
class Film:
    channels: tuple[int, ...]
    sums: NDArray[np.float64]  # channel, row, column
    side: int  # of its tiles
    samples: NDArray[np.int32]  # that each tile's pixels have, by the tile's row and column

    @classmethod
    def blank(cls, channels: tuple[int, ...], resolution: tuple[int, int], side: int) -> "Film":
        width, height = resolution
        tiles = -(-height // side), -(-width // side)
        return cls(channels, np.zeros((len(channels), height, width)), side, np.zeros(tiles, np.int32))

    @property
    def sees_model(self) -> bool:
        return bool(self.sums[COVERAGE].any())

    def pixels_without_a_number(self) -> int:
        return sum(int(np.isnan(self.sums[:, rows]).any(0).sum()) for rows in bands(*self.sums.shape[1:]))

    def means(self) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """Band by band, with every channel in its usual place."""
        _, height, width = self.sums.shape
        for rows in bands(height, width):
            counts = self.samples[np.arange(height)[rows] // self.side].repeat(self.side, axis=1)[:, :width]
            mean = np.zeros((_CHANNELS, *counts.shape))
            mean[list(self.channels)] = self.sums[:, rows] / np.maximum(counts, 1)
            yield rows, mean

    def resolve(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Premultiplied colour, and alpha. The ground's shadow is black with an alpha, or else darkens the sky."""
        _, height, width = self.sums.shape
        color, alpha = np.empty((height, width, 3), np.float32), np.ones((height, width), np.float32)
        for rows, mean in self.means():
            shadow = np.divide(
                mean[SHADOWED], mean[UNSHADOWED], out=np.zeros_like(mean[SHADOWED]), where=mean[UNSHADOWED] > 0
            )
            shadow = np.minimum(shadow, 1)
            color[rows] = np.moveaxis(np.minimum(mean[LIGHT] + mean[SKY] * (1 - shadow), _BRIGHTEST), 0, -1)
            if SKY.start not in self.channels:
                alpha[rows] = mean[COVERAGE] + (1 - mean[COVERAGE]) * shadow
        return color, alpha


def bands(height: int, width: int) -> list[slice]:
    """A few rows at a time keeps the temporaries small, and in the cache."""
    rows = max(1, (1 << 15) // width)
    return [slice(top, top + rows) for top in range(0, height, rows)]
