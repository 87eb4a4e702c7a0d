"""The AOVs, and their files. `docs/datasets.md` says what each kind of file holds."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.image.heat import heat_map
from kdrender.image.tonemap import srgb
from kdrender.image.write import write_exr, write_png
from kdrender.marks import Mark, replacing_with_record

_LEVELS = 65535


class Ranges(NamedTuple):
    """What a PNG must hold. They are the same for all of a model's frames."""

    depth_scale: float
    heights: tuple[float, float]
    box: NDArray[np.float64]  # of the positions


Png = tuple[NDArray[Any], dict[str, str]]  # its pixels, and its text chunks


class Aov(NamedTuple):
    source: str  # an attribute of the integrator's `CentreRays`, such as a field of its interactions
    dtype: type[Any]
    shape: tuple[int, ...]  # in a pixel
    miss: float
    png: Callable[[NDArray[Any], Ranges], Png]
    is_length: bool = False  # so that it needs a hit's exact distance
    is_cost: bool = False  # of the walk, which a ray has whether it hits or not


def _bytes(shares: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.clip(shares, 0, 1) * 255 + 0.5).astype(np.uint8)


def _levels(values: NDArray[Any], scale: float) -> NDArray[np.uint16]:
    """0 is kept for a miss."""
    return np.where(np.isfinite(values), np.clip(np.rint(values / np.float64(scale)), 1, _LEVELS), 0).astype(np.uint16)


def _shares(values: NDArray[Any], _: Ranges) -> Png:
    return _bytes(values), {}


def _colors(colors: NDArray[Any], _: Ranges) -> Png:
    return _bytes(srgb(colors)), {}


def _normals(normals: NDArray[Any], _: Ranges) -> Png:
    return _bytes((normals + 1) / 2), {}


def _numbers(numbers: NDArray[Any], _: Ranges) -> Png:
    mixed = numbers.astype(np.uint32)[..., None] * np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35], np.uint32)
    return _bytes((0.25 + 0.75 * mixed / 2**32) * (numbers >= 0)[..., None]), {}


def _depths(depths: NDArray[Any], ranges: Ranges) -> Png:
    return _levels(depths, ranges.depth_scale), {"depth_scale": repr(ranges.depth_scale)}


def _heights(heights: NDArray[Any], ranges: Ranges) -> Png:
    low, high = ranges.heights
    scale = depth_scale_for((high - low) * 1.001 or 1)
    offset = (math.floor(low / scale) - 1) * scale
    return _levels(heights - offset, scale), {"height_scale": repr(scale), "height_offset": repr(offset)}


def _positions(positions: NDArray[Any], ranges: Ranges) -> Png:
    low, high = ranges.box
    shares = np.nan_to_num((positions - low) / np.where(high > low, high - low, 1))
    return _bytes(shares), {"position_bounds": repr(ranges.box.tolist())}


def _costs(caption: str, costs: NDArray[Any], _: Ranges) -> Png:
    return heat_map(costs, caption), {}


AOVS = {
    "albedo": Aov("interaction.material.color", np.float32, (3,), 0, _colors),
    "roughness": Aov("roughness", np.float32, (), 0, _shares),
    "metallic": Aov("metallic", np.float32, (), 0, _shares),
    "normal": Aov("normal", np.float32, (3,), 0, _normals),
    "camera_normal": Aov("camera_normal", np.float32, (3,), 0, _normals),
    "depth": Aov("depth", np.float32, (), np.inf, _depths, is_length=True),
    "distance": Aov("distance", np.float32, (), np.inf, _depths, is_length=True),
    "position": Aov("position", np.float64, (3,), np.nan, _positions, is_length=True),
    "height": Aov("height", np.float64, (), np.nan, _heights, is_length=True),
    "mask": Aov("mask", np.bool_, (), 0, _shares),
    "face": Aov("face", np.int64, (), -1, _numbers),
    "object": Aov("object", np.int64, (), -1, _numbers),
    "steps": Aov("steps", np.int32, (), 0, partial(_costs, "nodes visited"), is_cost=True),
    "tests": Aov("tests", np.int32, (), 0, partial(_costs, "triangles tested"), is_cost=True),
}


def shares_a_scale(name: str, aov_format: str) -> bool:
    """Tell whether an AOV's file depends on all of a model's views, through the scale of their depths."""
    return aov_format == "png" and AOVS[name].png is _depths


def blank_aovs(names: Iterable[str], *shape: int) -> dict[str, NDArray[Any]]:
    return {name: np.full((*shape, *AOVS[name].shape), AOVS[name].miss, AOVS[name].dtype) for name in names}


def depth_scale_for(farthest: float) -> float:
    """The length of one level of a 16-bit PNG: the least round number that reaches so far."""
    power = math.floor(math.log10(farthest / _LEVELS))
    return next(scale for digit in (1, 2, 5, 10) if (scale := float(f"{digit}e{power}")) * _LEVELS >= farthest)


def _write_npy(path: Path, name: str, values: NDArray[Any], ranges: Ranges, mark: Mark) -> None:
    with replacing_with_record(path, mark) as file:
        np.save(file, values)


def _write_exr(path: Path, name: str, values: NDArray[Any], ranges: Ranges, mark: Mark) -> None:
    kind = np.uint32 if values.dtype == np.int64 and values.max() > 1 << 24 else np.float32  # which would round
    write_exr(path, {"RGB" if values.ndim == 3 else "Y": values.astype(kind)}, mark)


def _write_png(path: Path, name: str, values: NDArray[Any], ranges: Ranges, mark: Mark) -> None:
    write_png(path, *AOVS[name].png(values, ranges), mark)


class AovFormat(NamedTuple):
    name: str
    write: Callable[[Path, str, NDArray[Any], Ranges, Mark], None]
    is_image: bool = True
    largest_number: float = math.inf  # of faces. The next stands for -1
    rounding: float = 0.0  # of a coordinate, as a share of it


AOV_FORMATS = {
    "exr": AovFormat("EXR", _write_exr, largest_number=(1 << 32) - 1, rounding=2.0**-23),
    "npy": AovFormat("NPY", _write_npy, is_image=False),
    "png": AovFormat("PNG", _write_png),
}
