"""The film: each pixel's sums over its samples, and the picture that they make."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kdrender.image.channels import CHANNELS, COLUMNS

_BRIGHTEST = np.finfo(np.float32).max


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
        return bool(self.sums[self.channels.index(CHANNELS["coverage"].start)].any())

    def has(self, channel: str) -> bool:
        return CHANNELS[channel].start in self.channels

    def pixels_without_a_number(self) -> int:
        return sum(int(np.isnan(self.sums[:, rows]).any(0).sum()) for rows in bands(*self.sums.shape[1:]))

    def means(self) -> Iterator[tuple[slice, dict[str, NDArray[np.float64]]]]:
        """Band by band. Each channel has its columns first, and one that is not kept is 0."""
        _, height, width = self.sums.shape
        for rows in bands(height, width):
            counts = self.samples[np.arange(height)[rows] // self.side].repeat(self.side, axis=1)[:, :width]
            mean = np.zeros((COLUMNS, *counts.shape))
            mean[list(self.channels)] = self.sums[:, rows] / np.maximum(counts, 1)
            yield rows, {name: mean[numbers.start : numbers.stop] for name, numbers in CHANNELS.items()}

    def resolve(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Premultiplied colour, and alpha. The ground's shadow is black with an alpha, or darkens the environment."""
        _, height, width = self.sums.shape
        color, alpha = np.empty((height, width, 3), np.float32), np.ones((height, width), np.float32)
        for rows, mean in self.means():
            (shadowed,), (unshadowed,), (coverage,) = mean["shadowed"], mean["unshadowed"], mean["coverage"]
            shadow = np.divide(shadowed, unshadowed, out=np.zeros_like(shadowed), where=unshadowed > 0)
            shadow = np.minimum(shadow, 1)
            color[rows] = np.moveaxis(
                np.minimum(mean["radiance"] + mean["environment"] * (1 - shadow), _BRIGHTEST), 0, -1
            )
            if not self.has("environment"):
                alpha[rows] = coverage + (1 - coverage) * shadow
        return color, alpha


def bands(height: int, width: int) -> list[slice]:
    """A few rows at a time keeps the temporaries small, and in the cache."""
    rows = max(1, (1 << 15) // width)
    return [slice(top, top + rows) for top in range(0, height, rows)]
