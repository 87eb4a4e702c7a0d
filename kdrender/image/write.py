"""Image files."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.files import replacing
from kdrender.image.film import Layers
from kdrender.image.formats import PNG, check_format
from kdrender.image.tonemap import Finish


def write_image(path: Path, linear: Layers, displayed: Layers, finish: Finish) -> None:
    """An EXR holds the exposed linear light with its alpha, and has no tone mapping and no backdrop."""
    height, width = linear.alpha.shape
    kind = check_format(path, (width, height), finish.backdrop is None)
    if kind.linear:
        write_exr(path, {"RGBA": np.dstack([finish.exposed(linear.color), linear.alpha])})
    elif kind is PNG:
        write_png(path, finish.picture(*displayed))
    else:
        import imageio.v3 as imageio

        pixels, suffix = finish.picture(*displayed), path.suffix.lower()
        with replacing(path) as file:
            file.write(imageio.imwrite("<bytes>", pixels, plugin="pillow", extension=suffix, **kind.pillow))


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


def world_file_for(image: Path) -> Path:
    """As GDAL looks for it: `.pgw` beside a `.png`."""
    return image.with_suffix(f"{image.suffix[:2]}{image.suffix[-1:]}w".lower() if image.suffix else ".wld")


def write_world_file(image: Path, text: str) -> None:
    with replacing(world_file_for(image)) as file:
        file.write(text.encode())
