"""Reads an E57. Its scans are decoded once, into a scratch file, and are streamed from there as one cloud."""

import math
import struct
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Material
from kdrender.description.scene import SceneDescription
from kdrender.description.system import CoordinateSystem
from kdrender.files import scratch_folder
from kdrender.image.tonemap import srgb
from kdrender.load.colors import plain_material, rgba
from kdrender.load.converting.converter import converted
from kdrender.load.formats.e57.records import POINTS_AT_ONCE, RECORD, Scan
from kdrender.load.geometry import point_cloud
from kdrender.load.model import Model
from kdrender.load.parsing.spool import Spool
from kdrender.load.source import Source

_HEADER = struct.Struct("<8s8xQQQ8x")  # the signature, the file's length, and where its XML starts and how long that is
_PAGE = 1024  # bytes, of which the last four are a checksum
_PAGE_DATA = _PAGE - 4
_XML_GROWTH = 20  # bytes of memory for each of its own
_NAMES_OF_OTHER_FILES = (b"<!DOCTYPE", b"chemaLocation")
_PATIENCE = 20  # seconds, and one more for so many bytes
_BYTES_A_SECOND = 200_000

# A point shows its intensity if that is a number, and else its colour.
_POINT = np.dtype([("position", "<f8", 3), ("color", "u1", 4), ("intensity", "<f4")])


def read(source: Source) -> Model:
    """Return the points of all the scans in an E57 file."""
    _check_container(source)
    patience = _PATIENCE + source.path.stat().st_size / _BYTES_A_SECOND
    with scratch_folder(source.scratch) as folder:
        decoded = folder / "records"
        scans, system_text = converted(source, "kdrender.load.formats.e57.convert", 0, decoded, patience=patience)
        points = _colored(source, decoded, scans)
    if not len(points):
        raise source.error("it has no valid points", "export it again with its scans")
    greys = source.intensity_scales["E57"].add(points["intensity"])
    is_colored = greys is not None or any(not math.isnan(scan.white) for scan in scans)

    def positions(rows: NDArray[Any]) -> NDArray[Any]:
        return rows["position"]

    def colors(rows: NDArray[Any]) -> NDArray[Any]:
        if greys is None:
            return rows["color"]
        return np.where(np.isnan(rows["intensity"])[..., None], rows["color"], greys(rows["intensity"]))

    cloud = point_cloud(points, positions, colors if is_colored else None)
    description = SceneDescription("+Z", [plain_material(is_colored)], system=_system_in(system_text))
    return Model.of(str(source.path), [cloud], description)


def _system_in(text: str) -> CoordinateSystem | None:
    """Return the system that a file names, if it is a map's in metres, as the points are. Many write any text there."""
    if not text or not find_spec("pyproj"):
        return None
    from kdrender.load.systems.named import system_named

    try:
        system = system_named(text.strip())
    except ValueError:
        return None
    return system if system and system.keys and system.unit == 1 and system.height_unit in (None, 1) else None


def _check_container(source: Source) -> None:
    """Refuse a file that is cut short, or whose XML would have the library open other files."""
    data = source.mapped()
    if not b"ASTM-E57".startswith(data[:8].tobytes()):
        raise source.mistaken_for("standard E57")
    if len(data) < _PAGE:
        raise source.truncated("its header stops short")
    _, length, xml_start, xml_length = _HEADER.unpack_from(data.data)
    if max(length, xml_start + xml_length) > len(data):
        raise source.truncated("its header promises more than it holds")
    source.check_fits(xml_length * _XML_GROWTH)
    first_page, offset = divmod(xml_start, _PAGE)
    pages = data[: len(data) // _PAGE * _PAGE].reshape(-1, _PAGE)[first_page:]
    xml = pages[: (offset + xml_length) // _PAGE_DATA + 1, :_PAGE_DATA].tobytes()[offset : offset + xml_length]
    if not xml.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") or b"\0" in xml[:4]:  # the standard asks for UTF-8
        raise source.error("the file is damaged (it lacks its XML)", "copy or export it again")
    if any(name in xml for name in _NAMES_OF_OTHER_FILES):
        raise source.unsupported("its XML has a DTD or a schema, which may name other files", "export it again")


def _colored(source: Source, decoded: Path, scans: list[Scan]) -> NDArray[Any]:
    """Return a `_POINT` for each record in a file. One that has neither a colour nor an intensity is grey."""
    grey = rgba(srgb(np.array(Material().color)))
    with decoded.open("rb") as file, closing(Spool(source, _POINT)) as spool:
        for scan in scans:
            for first in range(0, scan.points, POINTS_AT_ONCE):
                records = np.fromfile(file, RECORD, min(scan.points - first, POINTS_AT_ONCE))
                with np.errstate(all="ignore"):
                    levels = (records["color"] - scan.black) / (scan.white - scan.black)
                has_color = np.isfinite(levels).all(axis=-1)
                points = np.empty(len(records), _POINT)
                points["position"] = records["position"]
                points["color"] = np.where(has_color[:, None], rgba(levels.clip(0, 1)), grey)
                points["intensity"] = np.where(has_color, np.nan, records["intensity"])
                spool.extend(points)
        return spool.finish()
