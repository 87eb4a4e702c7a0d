"""The reading of textures. Each image's size is checked before it is decoded."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LONGEST_SIDE
from kdrender.errors import KdrenderError, check_headroom
from kdrender.files import open_regular
from kdrender.image.picture import bands
from kdrender.interpreter import run_module

MOST_TEXELS = 1 << 29
KTX2_SIGNATURE = b"\xabKTX 20\xbb"
_KTX2_HEADER = struct.Struct("<12xI4xII")  # its Vulkan format, its width and its height

# The formats of textures, with the bytes that decoding takes for a texel. Some decoders keep a copy of the image, or
# all of its coefficients.
_TEXTURE_FORMATS = {
    "PNG": 4,
    "JPEG": 4,
    "WEBP": 16,
    "AVIF": 16,
    "BMP": 4,
    "GIF": 4,
    "TIFF": 12,
    "PPM": 12,
    "DDS": 12,
    "PSD": 12,
    "TGA": 4,  # last, since it has no signature
}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNK = struct.Struct(">I4s")  # its length and its type. Four bytes of checksum follow its data
_PNG_NOTES = (b"iCCP", b"tEXt", b"zTXt", b"iTXt")
_PROGRESSIVE = 12  # bytes a texel, for a progressive JPEG
_LARGE_WEBP = 8192 * 8192  # texels. Pillow allocates a WebP as it opens it, before its size is known
_BANDS_BYTES = 32 << 20  # the most that the conversion of a band takes


class TooLarge(ValueError):
    """An image past a limit, found from its header alone."""


def check_size(width: int, height: int, most: int) -> None:
    """Raise TooLarge for an image that has too long a side, or more than `most` pixels."""
    sides_fit = 0 < width <= LONGEST_SIDE and 0 < height <= LONGEST_SIDE
    if not sides_fit or width * height > most:
        raise TooLarge(f"{width} x {height} is past the limit of {LONGEST_SIDE} a side and {most:,} pixels")


@contextmanager
def _decoding(texels: int = 0) -> Iterator[None]:
    """Turn Pillow's many errors into ValueError, or into MemoryError if so many texels may not have fitted."""
    import PIL.Image

    try:
        yield
    except PIL.Image.DecompressionBombError as error:
        raise TooLarge("Pillow's limit on its size is passed") from error
    except (OSError, SyntaxError, EOFError, RuntimeError, ValueError, struct.error) as error:
        check_headroom(texels * max(_TEXTURE_FORMATS.values()))
        raise ValueError("it is truncated or damaged") from error


def _opened(file: BinaryIO, formats: Iterable[str] | None = None) -> Any:
    """Return the image that `PIL.Image.open` would, or None if it has none of these formats.

    That function has a limit on the size which is below what scans use, and which belongs to the whole process.
    """
    import PIL.Image

    PIL.Image.init()
    file.seek(0)
    start = file.read(16)
    for name in formats or PIL.Image.ID:
        factory, accepts = PIL.Image.OPEN[name]
        verdict = accepts(start) if accepts else True
        if not verdict or isinstance(verdict, str):  # a text says why the format is not supported
            continue
        file.seek(0)
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            return factory(file, "")
    return None


def _without_notes(png: BinaryIO) -> BinaryIO:
    """Return a PNG without the profile and the texts before its pixels.

    Pillow refuses a file in which one of them is large or has a wrong checksum, as some of Photoshop's have.
    """
    png.seek(len(_PNG_SIGNATURE))
    kept = [_PNG_SIGNATURE]
    has_notes = False
    while len(header := png.read(_PNG_CHUNK.size)) == _PNG_CHUNK.size:
        length, kind = _PNG_CHUNK.unpack(header)
        if kind in _PNG_NOTES:
            has_notes = True
            png.seek(length + 4, io.SEEK_CUR)
        elif kind == b"IDAT" or length > _BANDS_BYTES:
            return io.BytesIO(b"".join([*kept, header, png.read()])) if has_notes else png
        else:
            kept += [header, png.read(length + 4)]
    return png


def open_texture(file: BinaryIO) -> tuple[Any, int]:
    """Return Pillow's image, of which only the header is read, and the bytes that decoding it takes.

    Raise ValueError with the cause if it cannot be read.
    """
    file.seek(0)
    start = file.read(12)
    if start.startswith(_PNG_SIGNATURE):
        file = _without_notes(file)
    is_webp = start[8:] == b"WEBP"
    with _decoding(_LARGE_WEBP if is_webp else 0):
        image = _opened(file, _TEXTURE_FORMATS)
    if image is None:
        raise ValueError("it is not a kind of image that can be read")
    check_size(image.width, image.height, MOST_TEXELS)
    texels = image.width * image.height
    each = _PROGRESSIVE if image.info.get("progressive") else _TEXTURE_FORMATS.get(image.format, _PROGRESSIVE)
    return image, texels * each + min(16 * texels, _BANDS_BYTES)


def texel_bands(image: Any) -> Iterator[NDArray[np.uint8]]:
    """Yield RGBA bytes a band of rows at a time, so that a huge image is not held twice.

    Raise ValueError with the cause if it cannot be decoded.
    """
    with _decoding(image.width * image.height):
        if getattr(image, "tile", None):
            _allocate(image)
        image.load()
        for rows in bands(image.height, max(image.width // 4, 1)):  # each is four times as tall as a usual band
            band = image.crop((0, rows.start, image.width, min(rows.stop, image.height)))
            yield _rgba(band)


def _allocate(image: Any) -> None:
    """Give an image that is still to be decoded its memory, in one block if Pillow can make one so large.

    The heap would keep Pillow's usual small blocks for the rest of the build. Left to allocate, its reader of TIFFs
    would also ask its limit on the size again.
    """
    import PIL.Image

    width, height = getattr(image, "_tile_size", image.size)
    core = cast(Any, PIL.Image).core
    new = core.new_block if 4 * width * height < 1 << 31 else core.new
    image.im = new(image.mode, (width, height))


def _rgba(image: Any) -> NDArray[np.uint8]:
    """Return an image as RGBA bytes. Deep greys are scaled first, since Pillow would clip them to 255."""
    import PIL.Image

    if image.mode.startswith("I"):  # 16 bits
        levels = np.clip(np.asarray(image), 0, 65535) / 257
    elif image.mode == "F":  # floats from 0 to 1
        levels = np.clip(np.nan_to_num(np.asarray(image)), 0, 1) * 255
    else:
        return np.asarray(image.convert("RGBA"))
    grey = PIL.Image.fromarray((levels + 0.5).astype(np.uint8))
    return np.asarray(grey.convert("RGBA"))


def ktx2_size(start: bytes) -> tuple[int, int]:
    """Return the width and the height from a KTX2 file's first bytes, or raise ValueError with the cause."""
    if len(start) < _KTX2_HEADER.size:
        raise ValueError("it is truncated or damaged")
    vulkan_format, width, height = _KTX2_HEADER.unpack_from(start)
    check_size(width, height, MOST_TEXELS)
    if vulkan_format:
        raise ValueError("it is a KTX2 with neither ETC1S nor UASTC")
    return width, height


def decode_ktx2(data: bytes) -> NDArray[np.uint8]:
    """Return the RGBA bytes of a KTX2 file, or raise ValueError with the cause."""
    width, height = ktx2_size(data)
    try:
        texels = run_module("kdrender.image.ktx2", [], data)
        return np.frombuffer(texels, np.uint8).reshape(height, width, 4)
    except (ChildProcessError, ValueError):
        raise ValueError("it is truncated or damaged") from None


def pixels_of(image: Any) -> NDArray[np.uint8]:
    """Return the RGBA bytes of one of Pillow's images, or raise ValueError with the cause."""
    check_size(image.width, image.height, MOST_TEXELS)
    return joined_bands(texel_bands(image), image.width, image.height)


def joined_bands(parts: Iterable[NDArray[np.uint8]], width: int, height: int) -> NDArray[np.uint8]:
    """Return one image from its bands of RGBA rows. Unlike `np.concatenate`, this holds only one band at a time."""
    pixels = np.empty((height, width, 4), np.uint8)
    top = 0
    for part in parts:
        pixels[top : top + len(part)] = part
        top += len(part)
    return pixels


def size_of(path: Path) -> tuple[int, int] | None:
    """Return the width and the height in an image's header, or None if there is no such image."""
    with suppress(KdrenderError, OSError, ValueError), open_regular(path) as file, _decoding():
        if image := _opened(file):
            return image.width, image.height
    return None
