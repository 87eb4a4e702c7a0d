"""From linear light to what a display shows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.image.film import bands
from kdrender.settings import Triple

Image = NDArray[np.floating[Any]]


def neutral(color: Image) -> Image:
    """Khronos PBR Neutral, in the terms of its specification."""
    fresnel, knee, desaturation = 0.04, 0.76, 0.15
    red, green, blue = np.moveaxis(color, -1, 0)
    least = np.minimum(np.minimum(red, green), np.minimum(blue, 2 * fresnel))
    offset = least - least * least / (4 * fresnel)
    peak = np.maximum(np.maximum(np.maximum(red, green), blue) - offset, knee)
    new_peak = 1 - (1 - knee) ** 2 / (peak + 1 - 2 * knee)
    kept = 1 / (desaturation * (peak - new_peak) + 1)
    mapped: Image = (color - offset[..., None]) * (new_peak / peak * kept)[..., None] + (new_peak * (1 - kept))[
        ..., None
    ]
    return mapped


TONE_MAPS: dict[str, Callable[[Image], Image]] = {"neutral": neutral, "none": lambda color: color}


def srgb(linear: Image) -> Image:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


@dataclass(frozen=True)
class Finish:
    """How a frame becomes a picture."""

    exposure: float
    tonemap: str
    backdrop: Triple | None  # None keeps the alpha

    def exposed(self, color: Image) -> Image:
        with np.errstate(over="ignore"):
            return np.minimum(color * np.float32(2.0**self.exposure), np.float32(1e30))

    def picture(self, color: Image, alpha: Image) -> NDArray[np.uint8]:
        """sRGB bytes. Colour is tone mapped without its alpha, so that edges get no fringe on any backdrop."""
        out = np.empty((*alpha.shape, 4 if self.backdrop is None else 3), np.uint8)
        for rows in bands(*alpha.shape):
            cover = alpha[rows, :, None]
            shown = np.clip(TONE_MAPS[self.tonemap](self.exposed(color[rows]) / np.maximum(cover, 1e-7)), 0, 1)
            if self.backdrop is None:
                out[rows, :, 3:] = cover * 255 + 0.5
            else:
                shown = shown * cover + np.array(self.backdrop, np.float32) * (1 - cover)
            out[rows, :, :3] = srgb(shown) * 255 + 0.5
        return out
