"""Reads the sparse points of a COLMAP model, as text or binary. The photos that saw each point are passed over."""

import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.cameras.colmap import model_in, read_colmap
from kdrender.description.axes import lies_on_a_map, nearest_axis
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.load.colors import plain_material, rgba
from kdrender.load.extent import bulk_box
from kdrender.load.geometry import point_cloud
from kdrender.load.model import CHUNK, Model
from kdrender.load.parsing.sampling import sample_of
from kdrender.load.parsing.spool import Spool
from kdrender.load.source import Source

_COUNT = struct.Struct("<Q")
_POINT = struct.Struct("<8x3d3B8xQ")  # its key, its position, its colour, its error, and the length of its track
_SIGHTING_BYTES = 8  # in a track
_LOOKING_DOWN = 0.5  # how much it counts that photos look down, against their being upright


def read(source: Source) -> Model:
    """Return the point cloud in a `points3D.bin` or a `points3D.txt`."""
    points = _text_points(source) if source.path.suffix == ".txt" else _binary_points(source)
    with closing(Spool(source, (float, 6))) as spool:
        while batch := list(islice(points, CHUNK)):
            spool.extend(np.array(batch, float))
        rows = spool.finish()
    if not len(rows):
        raise source.error("it has no points", "run `colmap point_triangulator`, or give a mesh")
    is_colored = bool(rows[:, 3:].any())  # they are black until COLMAP has extracted their colours

    def positions(some: NDArray[Any]) -> NDArray[Any]:
        return some[..., :3]

    def colors(some: NDArray[Any]) -> NDArray[np.uint8]:
        return rgba(some[..., 3:], 255)

    description = SceneDescription(_up_axis(source, positions(sample_of(rows))), [plain_material(is_colored)])
    return Model.of(str(source.path), [point_cloud(rows, positions, colors if is_colored else None)], description)


def _binary_points(source: Source) -> Iterator[list[float]]:
    """Yield each point's position and colour."""
    data = source.mapped().data
    try:
        (count,) = _COUNT.unpack_from(data)
        at = _COUNT.size
        for _ in range(count):
            *values, track_length = _POINT.unpack_from(data, at)
            at += _POINT.size + _SIGHTING_BYTES * track_length
            yield values
    except (struct.error, OverflowError):
        raise source.truncated("it has fewer points than it counts") from None
    if at > len(data):
        raise source.truncated("its last point stops short")
    if at < len(data):
        source.check_surplus(len(data) - at, "bytes")


def _text_points(source: Source) -> Iterator[list[float]]:
    """Yield each point's position and colour."""
    with source.path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            words = line.split(maxsplit=7)
            if words and not words[0].startswith("#"):
                try:
                    _, x, y, z, red, green, blue = map(float, words[:7])
                except ValueError:
                    cause = f"line {number} is not a point's number, position and colour"
                    raise source.error(cause, "correct it, or take it out") from None
                yield [x, y, z, red, green, blue]


def _up_axis(source: Source, sample: NDArray[np.float64]) -> str:
    """Return the axis that points up: that of a map, or else that of the photos. An image's own +Y points down."""
    with np.errstate(all="ignore"):
        if lies_on_a_map(bulk_box(sample), "+Z"):
            return "+Z"
    with suppress(KdrenderError):  # the points do not need the cameras
        if files := model_in(source.path.parent):
            _, down, forward = np.mean([camera.world_to_camera[:3, :3] for _, camera in read_colmap(*files)], axis=0)
            return nearest_axis(-down - _LOOKING_DOWN * forward)
    return "-Y"
