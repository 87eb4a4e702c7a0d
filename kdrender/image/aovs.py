"""The AOVs, and their files. `docs/recipes.md` says what each kind of file holds."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.files import replacing
from kdrender.image.heat import heat_map
from kdrender.image.tonemap import srgb
from kdrender.image.write import write_exr, write_png

AOV_FORMATS = ("exr", "npy", "png")
_LEVELS = 65535
MOST_IN_EXR = (1 << 32) - 1  # whole numbers lie below this, which stands for -1


class Aov(NamedTuple):
    source: str  # an attribute of the integrator's `CentreRays`, such as a field of its interactions
    dtype: type[Any]
    shape: tuple[int, ...]  # in a pixel
    miss: float
    picture: Callable[[NDArray[Any]], NDArray[np.uint8]] | None = None  # for a PNG. A length takes 16 bits instead
    is_cost: bool = False  # of the walk, which a ray has whether it hits or not

    @property
    def is_length(self) -> bool:
        return self.picture is None


def _bytes(shares: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.clip(shares, 0, 1) * 255 + 0.5).astype(np.uint8)


def _hashed_colors(numbers: NDArray[Any]) -> NDArray[np.uint8]:
    mixed = numbers.astype(np.uint32)[..., None] * np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35], np.uint32)
    return _bytes((0.25 + 0.75 * mixed / 2**32) * (numbers >= 0)[..., None])


AOVS = {
    "albedo": Aov("interaction.material.color", np.float32, (3,), 0, lambda colors: _bytes(srgb(colors))),
    "normal": Aov("interaction.material.normal", np.float32, (3,), 0, lambda normals: _bytes((normals + 1) / 2)),
    "depth": Aov("depth", np.float32, (), np.inf),
    "distance": Aov("distance", np.float32, (), np.inf),
    "mask": Aov("mask", np.bool_, (), 0, _bytes),
    "face": Aov("face", np.int64, (), -1, _hashed_colors),
    "object": Aov("object", np.int64, (), -1, _hashed_colors),
    "steps": Aov("steps", np.int32, (), 0, partial(heat_map, caption="nodes visited"), is_cost=True),
    "tests": Aov("tests", np.int32, (), 0, partial(heat_map, caption="triangles tested"), is_cost=True),
}


def blank_aovs(names: Iterable[str], *shape: int) -> dict[str, NDArray[Any]]:
    return {name: np.full((*shape, *AOVS[name].shape), AOVS[name].miss, AOVS[name].dtype) for name in names}


def depth_scale_for(farthest: float) -> float:
    """The length of one level of a 16-bit PNG: the least round number that reaches so far."""
    power = math.floor(math.log10(farthest / _LEVELS))
    return next(scale for digit in (1, 2, 5, 10) if (scale := float(f"{digit}e{power}")) * _LEVELS >= farthest)


def write_aov(path: Path, name: str, values: NDArray[Any], depth_scale: float) -> None:
    if path.suffix == ".npy":
        with replacing(path) as file:
            np.save(file, values)
    elif path.suffix == ".exr":
        kind = np.uint32 if values.dtype == np.int64 and values.max() > 1 << 24 else np.float32  # which would round
        write_exr(path, {"RGB" if values.ndim == 3 else "Y": values.astype(kind)})
    elif picture := AOVS[name].picture:
        write_png(path, picture(values))
    else:
        levels = np.where(np.isfinite(values), np.clip(np.rint(values / np.float64(depth_scale)), 1, _LEVELS), 0)
        write_png(path, levels.astype(np.uint16), {"depth_scale": repr(depth_scale)})
