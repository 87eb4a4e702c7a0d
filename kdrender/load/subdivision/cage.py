"""A control mesh as a file gives it, and the sound net that is made of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.load.subdivision.net import Net, following, net_of

_INFINITELY_SHARP = 10  # and above


def _empty() -> NDArray[Any]:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Cage:
    """Polygons that ask to be subdivided. The words are USD's.

    The reader must have checked `sizes` and `vertices`. A crease, a corner or a hole that the mesh lacks is ignored.
    A sharpness is the count of levels for which a crease or a corner stays sharp, and may have a fraction.
    """

    points: NDArray[Any]
    sizes: NDArray[Any]  # each polygon's count of corners
    vertices: NDArray[Any]  # the point at each corner, through all the polygons
    scheme: str = "catmullClark"  # or "loop", which holds only if all the polygons are triangles
    boundary: str = "edgeAndCorner"  # "edgeOnly" rounds its corners, and "none" also leaves out the polygons along it
    creases: NDArray[Any] = field(default_factory=_empty)  # a pair of points for each edge
    crease_sharpness: NDArray[Any] = field(default_factory=_empty)  # one for each pair
    sharp_points: NDArray[Any] = field(default_factory=_empty)  # which USD calls corners
    point_sharpness: NDArray[Any] = field(default_factory=_empty)  # one for each of those
    holes: NDArray[Any] = field(default_factory=_empty)  # polygons that shape their neighbours, but are not drawn
    is_clockwise: bool = False
    level: int | None = None  # if the file states one

    @cached_property
    def kept_corners(self) -> NDArray[Any]:
        """Return the corners that the net has: none that repeats the next, and none of a polygon left without three."""
        is_distinct = self.vertices != self.vertices[following(self.sizes)]
        sizes = np.bincount(self._polygons[is_distinct], minlength=len(self.sizes))
        return np.flatnonzero(is_distinct & (sizes[self._polygons] >= 3))

    @cached_property
    def kept_polygons(self) -> NDArray[Any]:
        """Return the cage's number for each polygon of the net."""
        return np.unique(self._polygons[self.kept_corners])

    @cached_property
    def net(self) -> Net:
        """Return the net, with the sharpness that the file states and that which its boundary rule adds."""
        sizes = np.bincount(self._polygons[self.kept_corners])[self.kept_polygons]
        net = net_of(sizes, self.vertices[self.kept_corners].astype(np.int64), len(self.points))
        is_pinned = _is_pinched(net)
        if self.boundary == "edgeAndCorner":
            is_pinned |= net.polygons_at_vertices == 1
        stated = _sharpness_at(np.arange(len(self.points)), self.sharp_points, self.point_sharpness)
        return replace(
            net,
            edge_sharpness=np.maximum(net.edge_sharpness, self._stated_creases(net)),
            vertex_sharpness=np.where(is_pinned, np.inf, stated),
            is_loop=self.scheme == "loop" and bool((sizes == 3).all()),
        )

    def is_drawn(self) -> NDArray[np.bool_]:
        """Tell for each polygon of the net whether it is a part of the surface."""
        net = self.net
        is_drawn = ~np.isin(self.kept_polygons, self.holes)
        if self.boundary == "none":
            is_open = (net.polygons_at_edges == 1) & np.isfinite(self._stated_creases(net))
            is_drawn[net.polygons[np.isin(net.vertices, net.ends[is_open])]] = False
        return is_drawn

    @cached_property
    def _polygons(self) -> NDArray[Any]:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def _stated_creases(self, net: Net) -> NDArray[np.float64]:
        """Return the sharpness that the file gives to each edge of the net."""
        pairs = np.sort(np.reshape(self.creases, (-1, 2))).astype(np.int64)
        is_in_range = (pairs[:, 0] >= 0) & (pairs[:, 1] < len(self.points))
        digits = (len(self.points), 1)
        return _sharpness_at(net.ends @ digits, np.where(is_in_range, pairs @ digits, -1), self.crease_sharpness)


def _sharpness_at(keys: NDArray[Any], named: NDArray[Any], stated: NDArray[Any]) -> NDArray[np.float64]:
    """Return a sharpness for each of the sorted `keys`: the greatest that is `stated` for it, or else 0."""
    sharpness = np.zeros(len(keys))
    exists = np.isin(named, keys)
    np.fmax.at(sharpness, np.searchsorted(keys, named[exists]), stated[exists])
    return np.where(sharpness >= _INFINITELY_SHARP, np.inf, sharpness)


def _is_pinched(net: Net) -> NDArray[np.bool_]:
    """Tell for each vertex whether several sheets meet there, other than along a line that runs on through it."""
    _, fan_vertices = net.fans(net.is_border)
    sheets = np.bincount(fan_vertices, minlength=net.vertex_count)
    is_open = net.polygons_at_edges == 1
    runs_on = (net.count_at_vertices(net.is_border) == 2) & (net.count_at_vertices(is_open) == 0)
    return np.asarray((sheets > 1) & ~runs_on)
