"""Reads a LAS or a LAZ. It is decoded once, into a nameless scratch file, and is streamed from there."""

import shutil
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.description.system import DEGREES, CoordinateSystem
from kdrender.errors import Unsupported, missing_extra, writing_scratch
from kdrender.files import mapped
from kdrender.interpreter import check_ending, start_module
from kdrender.load.colors import plain_material, rgba
from kdrender.load.extent import placed_sample
from kdrender.load.formats.las.classes import kept_classes
from kdrender.load.formats.las.decoder import RECORD, SUMMARY, VALUED_RECORD
from kdrender.load.formats.las.records import RECORD_START, stated_system
from kdrender.load.geometry import point_cloud
from kdrender.load.model import Convert, Mesh, Model, Prototype
from kdrender.load.source import Source
from kdrender.load.systems.placing import lies_on_the_globe
from kdrender.shapes.primitive import POINT

# From a header: where the points start, the count of variable-length records before them, and the points' format.
_HEADER = struct.Struct("<96xIIB")
_COMPRESSED = 0x80  # a bit of the points' format
_FINEST_LENGTH = 1e-5  # a step in x and y below this may be one of degrees
_STEEPEST = 100  # a scan's height over its width


def read(source: Source) -> Model:
    """Return the point cloud in a LAS or a LAZ, without its withheld points and its unwanted classes."""
    _check_header(source)
    system = stated_system(source)
    data = _decoded(source)
    records = data[: -SUMMARY.itemsize].view(VALUED_RECORD if source.scalars.wanted else RECORD)
    scales, offsets, count, class_counts, dimensions = data[-SUMMARY.itemsize :].view(SUMMARY)[0]
    if count:
        source.classes[str(source.path)] = set(np.flatnonzero(class_counts).tolist())

    def positions(rows: NDArray[Any]) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(rows["position"] * scales + offsets)

    colors = _colors_of(records, source)
    values = itemgetter("value") if source.scalars.pick(dimensions.splitlines()) else None
    points = point_cloud(records, positions, colors, values=values)
    if len(records) < count:
        points = _numbered(points, records["face"])
    model = Model.of(str(source.path), [points], SceneDescription("+Z", [plain_material(colors is not None)]))
    model.counts[POINT] = int(count)
    model.description.system = _true_system(source, model, system, scales)
    return model


def _colors_of(records: NDArray[Any], source: Source) -> Convert | None:
    """Return what gives the colours of some records, or else the greys of their intensities, if they have either."""
    # Colours should have 16 bits. Many programs write 8, and many leave them black.
    if brightest := int(records["color"].max(initial=0)):
        white = 65535 if brightest > 255 else 255
        return lambda rows: rgba(rows["color"], white)
    if greys := source.intensity_scales["LAS"].add(records["intensity"]):
        return lambda rows: greys(rows["intensity"])
    return None


def _numbered(points: Prototype, faces: NDArray[np.uint32]) -> Prototype:
    """Return the points with the numbers that they have in the file."""

    def meshes() -> Iterator[Mesh]:
        for mesh in points.meshes():
            yield replace(mesh, faces=faces[mesh.positions.indices[:, 0]].astype(np.int64))

    return replace(points, meshes=meshes)


def _true_system(
    source: Source, model: Model, stated: CoordinateSystem | None, scales: NDArray[np.float64]
) -> CoordinateSystem | None:
    """Return the stated system, unless the points show that it is wrong about their being in degrees."""
    if stated is None and (abs(scales[:2]) < _FINEST_LENGTH).all() and not source.options.crs:
        sample = placed_sample(model.parts)
        if len(sample) and lies_on_the_globe(sample, DEGREES):
            east, north, up = np.ptp(sample, axis=0)
            is_needle = min(east, north) > 0 and up > _STEEPEST * max(east, north)
            return DEGREES if is_needle else None
    if stated and stated.is_geographic and not lies_on_the_globe(placed_sample(model.parts), stated):
        if not source.options.crs:
            source.warn_once(f"it is not in degrees, as its system {stated.name} is; give the right one as crs")
        return None
    return stated


def _check_header(source: Source) -> None:
    """Refuse a header that the file cannot hold, since the library would read as many records as it claims."""
    data = source.mapped()
    if not b"LASF".startswith(data[:4].tobytes()):
        raise source.mistaken_for("LAS")
    if len(data) < _HEADER.size:
        raise source.truncated("its header stops short")
    points_start, variable_records, point_format = _HEADER.unpack_from(data.data)
    if not variable_records * RECORD_START.size <= points_start <= len(data):
        raise source.truncated("its header promises more than it holds")
    if point_format & _COMPRESSED and (need := missing_extra("lazrs", "formats")):
        raise Unsupported.of(source.path, f"this format {need}")


def _decoded(source: Source) -> NDArray[np.uint8]:
    """Return the output of `decoder.py`, mapped from a scratch file."""
    classes = map(str, sorted(kept_classes(source.options.classes)))
    arguments = [str(source.path), source.scalars.wanted or "", *classes]
    with (
        writing_scratch(source.scratch),
        tempfile.TemporaryFile(dir=source.scratch) as file,
        start_module("kdrender.load.formats.las.decoder", arguments) as decoder,
    ):
        assert decoder.stdout is not None
        try:
            shutil.copyfileobj(decoder.stdout, file, 1 << 20)
            _, errors = decoder.communicate()
        finally:
            decoder.kill()
        try:
            check_ending(decoder.returncode, errors)
        except ChildProcessError:
            raise source.error("the file is truncated or damaged", "copy or export it again") from None
        file.flush()
        return np.frombuffer(mapped(file, source.path), np.uint8)
