"""Image files."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.files import replacing
from kdrender.image.formats import PNG, check_format
from kdrender.image.tonemap import Finish, Image


def write_image(path: Path, color: Image, alpha: Image, finish: Finish) -> None:
    """An EXR holds the exposed linear light with its alpha, and has no tone mapping and no backdrop."""
    kind = check_format(path, (alpha.shape[1], alpha.shape[0]), finish.backdrop is None)
    if kind.linear:
        write_exr(path, {"RGBA": np.dstack([finish.exposed(color), alpha])})
    elif kind is PNG:
        write_png(path, finish.picture(color, alpha))
    else:
        import imageio.v3 as imageio

        pixels = finish.picture(color, alpha)
        with replacing(path) as file:
            file.write(
                imageio.imwrite("<bytes>", pixels, plugin="pillow", extension=path.suffix.lower(), **kind.pillow)
            )


def png_of(pixels: NDArray[Any], notes: dict[str, str] | None = None) -> bytes:
    """`notes` become text chunks. imageio would load all of Pillow's plugins, which takes as long as a small render."""
    from PIL.Image import fromarray
    from PIL.PngImagePlugin import PngInfo

    chunks, data = PngInfo(), BytesIO()
    for key, text in (notes or {}).items():
        chunks.add_text(key, text)
    fromarray(pixels).save(data, "PNG", pnginfo=chunks, **PNG.pillow)
    return data.getvalue()


def write_png(path: Path, pixels: NDArray[Any], notes: dict[str, str] | None = None) -> None:
    with replacing(path) as file:
        file.write(png_of(pixels, notes))


def write_exr(path: Path, channels: dict[str, NDArray[Any]]) -> None:
    import OpenEXR

    with replacing(path) as file:
        OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}, channels).write(file)
