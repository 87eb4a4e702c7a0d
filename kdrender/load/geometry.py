"""Turns the polylines, the UVs and the points that a reader finds into those of a `Model`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.load.model import CHUNK, Channel, Convert, Mesh, Prototype
from kdrender.shapes.primitive import POINT


def polylines(indices: NDArray[Any], sizes: Any) -> NDArray[Any]:
    """Return the segments of polylines, as pairs of indices. `sizes` says how many of `indices` each one takes."""
    ends = np.cumsum(sizes, dtype=np.int64)[np.greater(sizes, 0)]
    has_successor = np.ones(len(indices), bool)
    has_successor[ends - 1] = False
    return np.stack([indices[:-1], indices[1:]], axis=1)[has_successor[:-1]]


def flipped(uvs: NDArray[Any]) -> NDArray[Any]:
    """Return UVs whose v runs down from an image's top. Most formats count it up from the bottom."""
    return np.stack([uvs[..., 0], 1 - uvs[..., 1]], axis=-1)


def point_cloud(
    vertices: NDArray[Any], positions: Convert, colors: Convert | None, material: int = 0, values: Convert | None = None
) -> Prototype:
    """Return a prototype that streams points. Each of the functions converts some rows of `vertices`."""

    def meshes() -> Iterator[Mesh]:
        for first in range(0, len(vertices), CHUNK):
            indices = np.arange(first, min(first + CHUNK, len(vertices)))[:, None]
            painted = Channel(vertices, indices, colors) if colors else None
            valued = Channel(vertices, indices, values) if values else None
            places = Channel(vertices, indices, positions)
            yield Mesh(places, colors=painted, materials=material, kind=POINT, values=valued)

    return Prototype(meshes, len(vertices), POINT)
