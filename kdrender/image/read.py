"""Textures and HDRIs from files."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError, explaining
from kdrender.files import note_input
from kdrender.image.film import bands
from kdrender.image.radiance import decode_radiance

LONGEST_SIDE = 32768
MOST_TEXELS = 1 << 29
MOST_HDRI_PIXELS = 1 << 27
_TEXTURE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "DDS", "TGA")


class TooLarge(ValueError):
    """An image past a limit, found from its header alone."""


def _check_size(width: int, height: int, most: int) -> None:
    if not 0 < min(width, height) <= max(width, height) <= LONGEST_SIDE or width * height > most:
        raise TooLarge(f"{width} x {height} is past the limit of {LONGEST_SIDE} a side and {most:,} pixels")


def read_texture(data: bytes, reserve: Callable[[int], None]) -> NDArray[np.uint8]:
    """RGBA bytes. Raises ValueError with the cause. `reserve` is told the bytes that decoding will take."""
    import PIL.Image

    # Pillow's own limit is below what scans use, so ours takes its place while this image is opened.
    limit, PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS, None
    try:
        image = PIL.Image.open(io.BytesIO(data), formats=_TEXTURE_FORMATS)
        _check_size(image.width, image.height, MOST_TEXELS)
        reserve(image.width * image.height * 8)
        return pixels_of(image)
    except PIL.UnidentifiedImageError as error:
        raise ValueError("it is not a kind of image that can be read") from error
    except (OSError, SyntaxError, EOFError, NotImplementedError) as error:
        raise ValueError(f"it is truncated or damaged: {error}") from error
    finally:
        PIL.Image.MAX_IMAGE_PIXELS = limit


def pixels_of(image: Any) -> NDArray[np.uint8]:
    """A band at a time, so that a huge image is not held three times over."""
    import PIL.Image

    _check_size(image.width, image.height, MOST_TEXELS)
    pixels = np.empty((image.height, image.width, 4), np.uint8)
    for rows in bands(image.height, max(image.width // 64, 1)):
        band = image.crop((0, rows.start, image.width, min(rows.stop, image.height)))
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            band = PIL.Image.fromarray((np.clip(np.asarray(band), 0, 65535) / 257 + 0.5).astype(np.uint8))
        pixels[rows] = np.asarray(band.convert("RGBA"))
    return pixels


def size_of(path: Path) -> tuple[int, int] | None:
    """The width and height in an image's header, if there is such an image."""
    import PIL.Image

    with suppress(OSError, ValueError), PIL.Image.open(path) as image:
        return image.size
    return None


def read_hdri(path: Path) -> NDArray[np.float32]:
    """Linear RGB, made finite and not negative."""
    with explaining(path, "read it", "check the path"), note_input(path).open("rb") as file:
        start = file.read(4)
        try:
            if start != b"v/1\x01" and not start.startswith(b"#?"):
                raise ValueError("it is neither Radiance nor OpenEXR")
            pixels = decode_radiance(start + file.read(), _check_hdri) if start.startswith(b"#?") else _read_exr(path)
        except (ValueError, RuntimeError) as error:
            raise KdrenderError(
                f"{path}: this HDRI cannot be read ({error}); give a whole .hdr or .exr panorama"
            ) from error
    return np.clip(np.nan_to_num(pixels, copy=False, posinf=0), 0, 1e20, out=pixels)


def _check_hdri(width: int, height: int) -> None:
    _check_size(width, height, MOST_HDRI_PIXELS)


def _read_exr(path: Path) -> NDArray[np.float32]:
    import OpenEXR

    with _silenced():
        low, high = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
        _check_hdri(*(np.subtract(high, low, dtype=np.int64) + 1).tolist())
        parts = OpenEXR.File(str(path), separate_channels=True).parts
    if not parts:
        raise ValueError("it is truncated or damaged")
    channels = parts[0].channels
    names = "RGB" if channels.keys() >= set("RGB") else "YYY"
    if names[0] not in channels or "RY" in channels:
        raise ValueError("it has no R, G and B channels")
    return np.stack([channels[name].pixels for name in names], axis=-1).astype(np.float32)


@contextmanager
def _silenced() -> Iterator[None]:
    """OpenEXR's C library prints its complaints on both streams."""
    with Path(os.devnull).open("wb") as nowhere, redirect_stdout(io.StringIO()):
        kept = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream in kept:
                os.dup2(nowhere.fileno(), stream)
            yield
        finally:
            for stream, copy in kept.items():
                os.dup2(copy, stream)
                os.close(copy)
