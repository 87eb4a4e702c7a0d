"""Polygons and strips to triangles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mapbox_earcut import triangulate_float64
from numpy.typing import NDArray

_AT_ONCE = 1 << 18  # corners


def triangulate(points: Callable[[NDArray[np.int64]], NDArray[Any]], sizes: NDArray[Any]) -> NDArray[np.int64]:
    """Each triangle's corners, numbered through all the polygons. `points` gives the positions of such numbers.

    A polygon of n corners gives n - 2 consecutive triangles: a fan wherever that covers it.
    """
    sizes = sizes.astype(np.int64)
    counts = np.maximum(sizes - 2, 0)
    starts, firsts = np.cumsum(sizes) - sizes, np.cumsum(counts) - counts
    hubs = np.repeat(starts, counts)
    spokes = hubs + np.arange(len(hubs)) - np.repeat(firsts, counts)
    triangles = np.stack([hubs, spokes + 1, spokes + 2], axis=1)
    for size in np.unique(sizes[sizes > 3]).tolist():
        alike = np.flatnonzero(sizes == size)
        for polygons in np.array_split(alike, min(len(alike), len(alike) * size // _AT_ONCE + 1)):
            with np.errstate(invalid="ignore", over="ignore"):
                rings = points(starts[polygons, None] + np.arange(size)).astype(float)
                rings -= rings[:, :1]
                blades = np.cross(rings[:, 1:-1], rings[:, 2:])
                normals = blades.sum(1)
                folded = np.flatnonzero(((blades * normals[:, None]).sum(2) < 0).any(1) & np.isfinite(normals).all(1))
            for k in folded.tolist():
                triangles[firsts[polygons[k]] :][: size - 2] = starts[polygons[k]] + _clip_ears(rings[k], normals[k])
    return triangles


def _clip_ears(ring: NDArray[np.float64], normal: NDArray[np.float64]) -> NDArray[np.int64]:
    """Where collinear corners leave fewer ears, the rest are points."""
    axis = int(abs(normal).argmax())
    flat = np.ascontiguousarray(ring[:, [(axis + 1) % 3, (axis + 2) % 3]])
    ears = triangulate_float64(flat, np.array([len(ring)], np.uint32)).reshape(-1, 3)[: len(ring) - 2].astype(np.int64)
    a, b, c = ring[ears].swapaxes(0, 1)
    ears = np.where((np.cross(b - a, c - a) @ normal < 0)[:, None], ears[:, ::-1], ears)
    return np.pad(ears, ((0, len(ring) - 2 - len(ears)), (0, 0)))


def unstrip(indices: NDArray[Any]) -> NDArray[Any]:
    """A negative index starts a new strip."""
    first = np.arange(max(len(indices) - 2, 0))
    odd = (first - np.maximum.accumulate(np.where(indices[first] < 0, first + 1, 0))) % 2
    triangles = indices[np.stack([first, first + 1 + odd, first + 2 - odd], axis=1)]
    return np.asarray(triangles[(triangles >= 0).all(1)])
