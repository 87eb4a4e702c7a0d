"""A triangle while it is being built into a tree: one row of 32-bit words, with its face number and its attributes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.measure import LocalSpace, Measures
from kdrender.load.model import Mesh, Prototype, transformed
from kdrender.scene.octahedron import encode_normals
from kdrender.scene.regions import ATTRIBUTES, FLAT, WHITE

TriangleRows = NDArray[np.float32]

FACE = 9
NORMALS = 10
CREASED, SMOOTH = 1, 2  # codes of normals that are still to be worked out; no direction has them
_PENDING = {"flat": FLAT, "auto": CREASED, "smooth": SMOOTH}


def columns_for(attributes: set[str]) -> dict[str, slice]:
    columns, start = {}, NORMALS
    for name, words in ATTRIBUTES.items():
        if name in attributes:
            columns[name], start = slice(start, start + words), start + words
    return columns


def width_of(columns: dict[str, slice]) -> int:
    return int(max(column.stop for column in columns.values()))


def records(triangles: Prototype, measured: Measures, space: LocalSpace) -> Iterator[TriangleRows]:
    """The second pass over a model."""
    columns = columns_for(measured.attributes)
    for chunk in triangles.chunks():
        # A mirror turns a triangle's front to the back, and swapping two corners turns it again.
        order = [0, 2, 1] if chunk.is_mirrored else slice(None)
        corners = chunk.corners()[:, order]
        rows = np.empty((len(chunk), width_of(columns)), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            rows[:, :FACE] = space.to_local(corners).reshape(-1, 9) + np.float32(0)  # no -0, so that corners weld
        words = rows.view(np.int32)
        words[:, FACE] = chunk.faces
        for name, column in columns.items():
            values = _attribute(chunk, name)
            words[:, column] = (
                values[:, order].reshape(len(chunk), -1) if np.ndim(values) > 1 else np.reshape(values, (-1, 1))
            )
        yield rows if np.isfinite(corners).all() else rows[np.isfinite(corners).all((1, 2))]


def _attribute(chunk: Mesh, name: str) -> Any:
    """Words for each corner, for each triangle, or one for all."""
    channel = getattr(chunk, name)
    if name == "materials":
        return channel
    if name == "colors":
        return WHITE if channel is None else np.ascontiguousarray(channel.corners()).view(np.int32)
    if name != "normals":
        with np.errstate(over="ignore"):
            return (
                0 if channel is None else np.nan_to_num(channel.corners().astype("f4"), posinf=0, neginf=0).view("i4")
            )
    if channel is None or chunk.shading != "auto":
        return _PENDING[chunk.shading]
    normals = channel.corners()
    if chunk.transform is not None:
        x, y, z = chunk.transform[:3, :3].T
        cofactors = np.transpose([np.cross(y, z), np.cross(z, x), np.cross(x, y)])  # the inverse transpose, scaled
        normals = transformed(normals, cofactors * (-1 if chunk.is_mirrored else 1))
    return encode_normals(normals, otherwise=CREASED)
