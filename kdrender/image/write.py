"""Image files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.files import replacing
from kdrender.image.tonemap import Finish, Image

_PILLOW: dict[str, dict[str, Any]] = {
    ".png": {"compress_level": 3},
    ".jpg": {"quality": 95, "subsampling": 0},
    ".jpeg": {"quality": 95, "subsampling": 0},
    ".webp": {"quality": 95},
}
SUFFIXES = (*_PILLOW, ".exr")
_LONGEST_WEBP = 16383


def check_format(path: Path, resolution: tuple[int, int] = (1, 1), transparent: bool = False) -> None:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise KdrenderError(f"{path}: this kind of image cannot be written; end the name in {', '.join(SUFFIXES)}")
    if transparent and suffix in (".jpg", ".jpeg"):
        raise KdrenderError(f"{path}: JPEG has no transparency; write a PNG or WebP, or give the background a colour")
    if suffix == ".webp" and max(resolution) > _LONGEST_WEBP:
        raise KdrenderError(f"{path}: WebP holds at most {_LONGEST_WEBP} pixels a side; write a PNG")


def write_image(path: Path, color: Image, alpha: Image, finish: Finish) -> None:
    """An EXR holds the exposed linear light with its alpha, and has no tone mapping and no backdrop."""
    check_format(path, (alpha.shape[1], alpha.shape[0]), finish.backdrop is None)
    if path.suffix.lower() == ".exr":
        write_exr(path, {"RGBA": np.dstack([finish.exposed(color), alpha])})
    else:
        write_pixels(path, finish.picture(color, alpha))


def encoded(pixels: NDArray[Any], suffix: str, **extras: Any) -> bytes:
    import imageio.v3 as imageio

    return bytes(imageio.imwrite("<bytes>", pixels, plugin="pillow", extension=suffix, **_PILLOW[suffix], **extras))


def write_pixels(path: Path, pixels: NDArray[Any], notes: dict[str, str] | None = None) -> None:
    """`notes` become a PNG's text chunks."""
    from PIL.PngImagePlugin import PngInfo

    chunks = PngInfo()
    for key, text in (notes or {}).items():
        chunks.add_text(key, text)
    with replacing(path) as file:
        file.write(encoded(pixels, path.suffix.lower(), pnginfo=chunks))


def write_exr(path: Path, channels: dict[str, NDArray[Any]]) -> None:
    import OpenEXR

    with replacing(path) as file:
        OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}, channels).write(file)
