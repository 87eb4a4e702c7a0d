"""Image files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.files import replacing
from kdrender.image.formats import IMAGE_FORMATS, check_format
from kdrender.image.tonemap import Finish, Image


def write_image(path: Path, color: Image, alpha: Image, finish: Finish) -> None:
    """An EXR holds the exposed linear light with its alpha, and has no tone mapping and no backdrop."""
    if check_format(path, (alpha.shape[1], alpha.shape[0]), finish.backdrop is None).linear:
        write_exr(path, {"RGBA": np.dstack([finish.exposed(color), alpha])})
    else:
        write_pixels(path, finish.picture(color, alpha))


def encoded(pixels: NDArray[Any], suffix: str, **extras: Any) -> bytes:
    import imageio.v3 as imageio

    options = {**IMAGE_FORMATS[suffix].pillow, **extras}
    return bytes(imageio.imwrite("<bytes>", pixels, plugin="pillow", extension=suffix, **options))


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
