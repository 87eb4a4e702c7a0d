"""Whether points lie inside a surface, judged by its windings along a few lines through each."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.queries.windings import Windings

# It returns the windings along a line in one direction through each of a batch of points.
Tracing = Callable[[NDArray[Any], NDArray[np.float32]], Windings]

_LINES = 8  # through a point that is in doubt. Each gives two opposite rays
_AGREED = 0.75  # the share of those rays that must wind the same way to show that solids overlap there
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
_CELLS = 256  # along a side of the grid that puts lines in order
_STRIP = 4  # cells, which is about the width of a packet


def are_inside(points: NDArray[Any], trace: Tracing, batch: int) -> NDArray[np.bool_]:
    """Return whether each point lies inside the surface. `trace` gets up to `batch` of them at a time.

    Two opposite rays settle most points, since one hole cannot mislead both. The others are put to a vote.
    An odd count of crossings needs no consistent winding. An even one is inside too where solids overlap.
    """
    windings, meets_doubled_faces = _windings_along(0, points, trace, batch)
    forward, backward = windings
    inside: NDArray[np.bool_] = forward != 0
    unsure = np.flatnonzero((forward != backward) | (abs(forward) > 1) | meets_doubled_faces)
    if len(unsure):
        others = [_windings_along(line, points[unsure], trace, batch).counts for line in range(1, _LINES)]
        votes = np.vstack([windings[:, unsure], *others])
        mostly_odd = (votes % 2).mean(0) > 0.5
        solids_overlap = np.maximum((votes > 0).mean(0), (votes < 0).mean(0)) >= _AGREED
        inside[unsure] = mostly_odd | solids_overlap
    return inside


def _windings_along(line: int, points: NDArray[Any], trace: Tracing, batch: int) -> Windings:
    """Return the windings along one of the lines through each point."""
    direction = _direction(line)
    order = _in_order_across(direction, points)
    forward, backward = counts = np.empty((2, len(points)), np.int64)
    meets_doubled_faces = np.empty(len(points), bool)
    for first in range(0, len(points), batch):
        rows = order[first : first + batch]
        found = trace(points.take(rows, axis=0), direction)
        forward[rows], backward[rows] = found.counts
        meets_doubled_faces[rows] = found.meets_doubled_faces
    return Windings(counts, meets_doubled_faces)


def _in_order_across(direction: NDArray[np.float32], points: NDArray[Any]) -> NDArray[np.intp]:
    """Return an order of some points in which their lines in this direction lie side by side, and so form packets."""
    right = np.cross(direction, (0.0, 0.0, 1.0))
    seen = np.array([right, np.cross(direction, right)]) @ points.T
    seen -= seen.min(1, keepdims=True)
    x, y = (seen / (seen.max() or 1) * (_CELLS - 1)).astype(np.uint16)
    strip, column = np.divmod(x, _STRIP)
    return np.argsort((strip * _CELLS + y) * _STRIP + column, kind="stable")


def _direction(line: int) -> NDArray[np.float32]:
    """Return the direction of one of the lines through a point.

    They lie on a Fibonacci spiral over half the sphere, clear of the axes and the diagonals that models tend to follow.
    """
    height = ((line + _LINES // 2) % _LINES + 0.5) / _LINES
    radius = (1 - height**2) ** 0.5
    turn = 0.4 + line * _GOLDEN_ANGLE
    return np.array([radius * np.cos(turn), radius * np.sin(turn), height], np.float32)
