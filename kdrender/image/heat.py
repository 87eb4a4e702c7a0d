"""Counts as a heat map, with a legend below it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_RAMP = np.array([(8, 8, 30), (50, 30, 130), (170, 45, 120), (245, 125, 40), (255, 245, 170)])  # ever lighter


def heat_colors(shares: NDArray[Any]) -> NDArray[np.uint8]:
    stops = np.linspace(0, 1, len(_RAMP))
    return np.stack([np.interp(shares, stops, channel) + 0.5 for channel in _RAMP.T], axis=-1).astype(np.uint8)


def heat_map(counts: NDArray[Any], caption: str) -> NDArray[np.uint8]:
    """The scale ends below the few worst pixels, which would leave the rest dark."""
    from PIL import Image, ImageDraw, ImageFont

    width, top = counts.shape[1], max(int(np.quantile(counts, 0.999)), 1)
    size = max(width // 40, 9)
    margin, font = size // 2, ImageFont.load_default(size)
    legend = np.full((3 * size, width, 3), _RAMP[0], np.uint8)
    bar = legend[margin:][: size - margin // 2, margin:-margin]
    bar[:] = heat_colors(np.linspace(0, 1, bar.shape[1]))
    draw = ImageDraw.Draw(image := Image.fromarray(legend))
    labels = [(margin, "0", "l"), (width - margin, f"{top}+" if counts.max() > top else str(top), "r")]
    if width > 16 * size:
        labels.append((width // 2, caption, "m"))
    for x, text, side in labels:
        draw.text((x, 3 * size - margin), text, "white", font, anchor=f"{side}s")
    return np.concatenate([heat_colors(counts / top), np.asarray(image)])
