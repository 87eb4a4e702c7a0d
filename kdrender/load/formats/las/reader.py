"""A scan is decoded once, into a nameless scratch file, and is streamed from there."""

import shutil
import struct
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.errors import Unsupported, missing_extra, writing_scratch
from kdrender.files import mapped
from kdrender.interpreter import check_ending, start_module
from kdrender.load.formats.las.decoder import RECORD
from kdrender.load.model import Model, plain_material, point_cloud, rgba
from kdrender.load.source import Source

_HEADER = struct.Struct("<4s92xIIB")  # the signature, where the points start, the records before them, and their format
_RECORD_HEADER = 54
_COMPRESSED = 0x80


def read(source: Source) -> Model:
    _check_header(source)
    data = _decoded(source)
    (scales, offsets), records = data[:48].view("<f8").reshape(2, 3), data[48:].view(RECORD)
    # Colours should have 16 bits. Many programs write 8, and many leave them black.
    brightest = int(records["color"].max(initial=0))

    def positions(rows: NDArray[Any]) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(rows["position"] * scales + offsets)

    def colors(rows: NDArray[Any]) -> NDArray[np.uint8]:
        return rgba(rows["color"], 65535 if brightest > 255 else 255)

    points = point_cloud(records, positions, colors if brightest else None)
    return Model.of(str(source.path), [points], SceneDescription("+Z", [plain_material(brightest > 0)]))


def _check_header(source: Source) -> None:
    """The library would read as many records as a header claims."""
    data = source.mapped()
    if not b"LASF".startswith(data[:4].tobytes()):
        raise source.mistaken_for("LAS")
    if len(data) < _HEADER.size:
        raise source.truncated("its header stops short")
    _, start, records, point_format = _HEADER.unpack_from(data.data)
    if not records * _RECORD_HEADER <= start <= len(data):
        raise source.truncated("its header promises more than it holds")
    if point_format & _COMPRESSED and (need := missing_extra("lazrs", "formats")):
        raise Unsupported.of(source.path, f"this format {need}")


def _decoded(source: Source) -> NDArray[np.uint8]:
    with (
        writing_scratch(source.scratch),
        tempfile.TemporaryFile(dir=source.scratch) as file,
        start_module("kdrender.load.formats.las.decoder", [str(source.path)]) as decoder,
    ):
        assert decoder.stdout is not None
        try:
            shutil.copyfileobj(decoder.stdout, file, 1 << 20)
            errors = decoder.communicate()[1]
        finally:
            decoder.kill()
        try:
            check_ending(decoder.returncode, errors)
        except ChildProcessError:
            raise source.error("the file is truncated or damaged", "copy or export it again") from None
        file.flush()
        return np.frombuffer(mapped(file, source.path), np.uint8)
