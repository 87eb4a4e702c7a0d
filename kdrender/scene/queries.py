"""Ray queries on arrays of any length, a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import BATCH, LANES, Double, Queue, allocate
from kdrender.scene.geometry import tree_of
from kdrender.scene.mapped import MappedScene
from kdrender.settings import triple
from kdrender.tree.arrays import Found, Given, Points, normals_of, trace_arrays
from kdrender.tree.ray import MISS
from kdrender.tree.tracer import Tracer

_CALL = 16 * BATCH  # rays, after which Python can see a Ctrl-C


class Rays(NamedTuple):
    origins: NDArray[Any]  # (n, 3), float32 or float64
    directions: NDArray[Any]
    least: NDArray[np.float64]  # one number, or n
    greatest: NDArray[np.float64]

    def part(self, first: int, count: int) -> "Rays":
        rows = slice(first, first + count)
        least, greatest = (limit if len(limit) == 1 else limit[rows] for limit in (self.least, self.greatest))
        return Rays(self.origins[rows], self.directions[rows], least, greatest)


class Queries:
    """One serves one thread, for as long as its scene lives."""

    def __init__(self, scene: MappedScene) -> None:
        self._scale, self._centre = scene.scale, triple(scene.origin)
        self._tracer, self._stretch = Tracer(tree_of(scene), scene.name), allocate(Queue[Double])

    def intersect(self, rays: Rays, any_hit: bool = False) -> Found:
        total, tracer = len(rays.origins), self._tracer
        limits = _padded(rays.least), _padded(rays.greatest)
        given = Given(_points(rays.origins), _points(rays.directions), *limits, self._centre, self._scale)
        found = _room_for(total + -total % LANES)
        for first in range(0, total, _CALL):
            tracer.check(
                trace_arrays(tracer.rig, given, first, min(first + _CALL, total), any_hit, self._stretch, found)
            )
        return Found._make(column[:total] for column in found)

    def occluded(self, rays: Rays) -> NDArray[np.bool_]:
        blocked = np.empty(len(rays.origins), bool)
        for first in range(0, len(blocked), _CALL):
            blocked[first : first + _CALL] = self.intersect(rays.part(first, _CALL), any_hit=True).face != MISS
        return blocked


_spare: WeakKeyDictionary[MappedScene, list[Queries]] = WeakKeyDictionary()


@contextmanager
def borrowed(scene: MappedScene) -> Iterator[Queries]:
    """Queues are kept between calls, which makes a query of a few rays cheap."""
    spare = _spare.setdefault(scene, [])
    try:
        queries = spare.pop()
    except IndexError:
        queries = Queries(scene)
    yield queries
    spare.append(queries)


def normals(scene: MappedScene, triangles: NDArray[np.int64]) -> NDArray[np.float32]:
    out = np.empty((3, len(triangles) + LANES), np.float32)
    normals_of(tree_of(scene).file, np.pad(triangles, (0, LANES)), len(triangles), out)
    return out[:, : len(triangles)].T.copy()


def _room_for(rays: int) -> Found:
    """The columns that users never see share a block. Once glibc has freed one so large, it keeps memory for reuse."""
    triangle, second, third = np.split(np.empty(4 * rays, np.float32), [2 * rays, 3 * rays])
    return Found(np.empty(rays, np.float32), np.empty(rays, np.int64), triangle.view(np.int64), second, third)


def _points(rows: NDArray[Any]) -> Points:
    return Points(np.ascontiguousarray(rows).reshape(-1).view(np.uint8), rows.itemsize == 8)


def _padded(limits: NDArray[np.float64]) -> NDArray[np.float64]:
    return limits if len(limits) == 1 else np.concatenate([limits, np.zeros(LANES)])
