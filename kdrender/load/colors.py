"""Turns the colours that a reader finds into the bytes and the materials of a `Model`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import WHITE, Material
from kdrender.image.tonemap import srgb


def rgba(levels: NDArray[Any], white: float = 1) -> NDArray[np.uint8]:
    """Return RGBA bytes for colours of three or four sRGB numbers, each from 0 to `white`."""
    colors = np.full((*levels.shape[:-1], 4), 255, np.uint8)
    colors[..., : levels.shape[-1]] = np.clip(np.nan_to_num(levels * (255 / white)), 0, 255) + 0.5
    return colors


def linear_rgba(levels: NDArray[Any]) -> NDArray[np.uint8]:
    """Return RGBA bytes in sRGB for colours of three or four linear numbers."""
    return rgba(np.hstack([srgb(levels[:, :3]), levels[:, 3:]]))


def white_level(levels: NDArray[Any]) -> int:
    """Return the number that stands for white in a file that may count its colours to 1 or to 255."""
    return 255 if (levels >= 2).any() else 1


def plain_material(colored: bool) -> Material:
    """Return the material for faces that name none. It is white if it is to multiply their vertex colours."""
    return Material(color=WHITE) if colored else Material()
