"""AOVs as files. `docs/recipes.md` says what each kind holds."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.files import replacing
from kdrender.image.heat import heat_map
from kdrender.image.tonemap import srgb
from kdrender.image.write import write_exr, write_pixels

_LEVELS = 65535
_CAPTIONS = {"steps": "nodes visited", "tests": "triangles tested"}


def depth_scale_for(farthest: float) -> float:
    """The length of one level of a 16-bit PNG: the least round number that reaches so far."""
    power = math.floor(math.log10(farthest / _LEVELS))
    return next(scale for digit in (1, 2, 5, 10) if (scale := float(f"{digit}e{power}")) * _LEVELS >= farthest)


def write_aov(path: Path, name: str, values: NDArray[Any], depth_scale: float) -> None:
    if path.suffix == ".npy":
        with replacing(path) as file:
            np.save(file, values)
    elif path.suffix == ".exr":
        kind = np.uint32 if name == "face" and values.max() > 1 << 24 else np.float32  # float32 would round them
        write_exr(path, {"RGB" if values.ndim == 3 else "Y": values.astype(kind)})
    elif name in ("depth", "distance"):
        levels = np.where(np.isfinite(values), np.clip(np.rint(values / np.float64(depth_scale)), 1, _LEVELS), 0)
        write_pixels(path, levels.astype(np.uint16), {"depth_scale": repr(depth_scale)})
    else:
        write_pixels(path, heat_map(values, _CAPTIONS[name]) if name in _CAPTIONS else _picture(name, values))


def _picture(name: str, values: NDArray[Any]) -> NDArray[np.uint8]:
    shares: NDArray[Any]
    if name == "face":
        mixed = values.astype(np.uint32)[..., None] * np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35], np.uint32)
        shares = (0.25 + 0.75 * mixed / 2**32) * (values >= 0)[..., None]
    else:
        shares = srgb(values) if name == "albedo" else (values + 1) / 2 if name == "normal" else values
    return np.asarray(np.clip(shares, 0, 1) * 255 + 0.5).astype(np.uint8)
