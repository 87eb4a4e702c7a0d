"""The reading of images that hold linear floats: HDRIs, and textures that are EXRs."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError, explaining
from kdrender.files import open_regular
from kdrender.image.picture import bands
from kdrender.image.radiance import decode_radiance
from kdrender.image.read import check_size
from kdrender.image.tonemap import srgb
from kdrender.inputs import note_input
from kdrender.interpreter import run_module

_MOST_HDRI_PIXELS = 1 << 27
_RADIANCE_SIGNATURE = b"#?"
EXR_SIGNATURE = b"v/1\x01"
_HDRI_BYTES = 48  # for a pixel of up to four channels, while it is read
_BRIGHTEST_HDRI = 1e20


def read_hdri(path: Path, reserve: Callable[[int], None] = lambda _: None) -> NDArray[np.float32]:
    """Return the linear RGB of a `.hdr` or an `.exr`, made finite and not negative.

    `reserve` is told the bytes that each step will take, and may raise.
    """
    check = partial(_reserve_floats, reserve)
    with explaining(path, "read it", "check the path"), open_regular(note_input(path)) as file:
        start = file.read(len(EXR_SIGNATURE))
        try:
            if start.startswith(_RADIANCE_SIGNATURE):
                reserve(2 * path.stat().st_size)
                pixels = decode_radiance(start + file.read(), check)
            elif start == EXR_SIGNATURE:
                pixels = _read_exr(path, check, "panorama")
            else:
                raise ValueError("it is neither Radiance nor OpenEXR")
        except (ValueError, ChildProcessError) as error:
            raise KdrenderError(
                f"{path}: this HDRI cannot be read ({error}); give a whole .hdr or .exr environment map"
            ) from error
    np.nan_to_num(pixels, copy=False, posinf=0)
    return np.clip(pixels, 0, _BRIGHTEST_HDRI, out=pixels)


def decode_exr_texture(path: Path, reserve: Callable[[int], None]) -> NDArray[np.float32]:
    """Return the linear RGBA of an EXR, or raise ValueError with the cause. `reserve` is as for `read_hdri`."""
    try:
        return _read_exr(path, partial(_reserve_floats, reserve), "texture")
    except ChildProcessError as error:
        raise ValueError(str(error)) from None


def float_bands(pixels: NDArray[np.float32], is_color: bool) -> Iterator[NDArray[np.uint8]]:
    """Yield linear RGBA as bytes, a band of rows at a time. Colours become sRGB, and all values stop at 1."""
    for rows in bands(*pixels.shape[:2]):
        levels = np.clip(np.nan_to_num(pixels[rows]), 0, 1)
        if is_color:
            levels[..., :3] = srgb(levels[..., :3])
        yield (levels * 255 + 0.5).astype(np.uint8)


def _reserve_floats(reserve: Callable[[int], None], width: int, height: int, channels: int = 3) -> None:
    """Check the size of an image of floats, and tell `reserve` the bytes that reading it takes."""
    check_size(width, height, _MOST_HDRI_PIXELS)
    further_channels = max(channels - 4, 0)
    reserve(width * height * (_HDRI_BYTES + 4 * further_channels))


def _read_exr(path: Path, check: Callable[[int, int, int], None], use: str) -> NDArray[np.float32]:
    """Return an EXR's pixels, for its `use` as a "panorama" or a "texture".

    `check` gets each width, height and count of channels before anything is decoded.
    """

    def check_sizes(line: bytes) -> None:
        for width, height, channels in json.loads(line or b"[]"):
            check(width, height, channels)

    data = run_module("kdrender.image.exr", [str(path), use], b"decode", approve=check_sizes)
    shape = np.frombuffer(data, np.int64, 3)
    return np.frombuffer(data, np.float32, offset=shape.nbytes).reshape(shape).copy()
