"""How often a surface winds round points, judged by where a line through each point crosses it.

Two faces that lie back to back are entered and left at one place. That may be a wall between two solids that touch,
which changes nothing. Or it is a sheet that was written twice so as to show from both sides, which counts once. Only
the rest of the line can tell: a wall lies within solids that the line leaves as often as it enters.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Windings(NamedTuple):
    """The answer for some points, with a column for each."""

    counts: NDArray[np.int64]  # how many more times a ray leaves than enters, with a row for forwards and backwards
    meets_doubled_faces: NDArray[np.bool_]


def windings_of(
    count: int, lines: NDArray[np.int64], distances: NDArray[Any], senses: NDArray[Any], tolerance: float
) -> Windings:
    """Return the windings along `count` lines, from the crossings of them all. Each line's own come in order.

    A sense is 1 where a line leaves and -1 where it enters. Crossings within `tolerance` are at one place.
    """
    order = np.argsort(lines.astype(np.min_scalar_type(count)), kind="stable")  # small types sort by radix
    lines = lines[order]
    distances = distances[order]
    starts_line = np.diff(lines, prepend=-1) != 0
    places = np.flatnonzero(starts_line | (np.diff(distances, prepend=0) > tolerance))
    lines = lines[places]
    net_senses = np.add.reduceat(senses[order], places).astype(np.int64)
    rays = lines + count * (distances[places] <= 0)

    def sums(chosen_rays: NDArray[np.int64], weights: NDArray[Any] | None = None) -> NDArray[np.int64]:
        return np.bincount(chosen_rays, weights, minlength=2 * count).astype(np.int64).reshape(2, count)

    counts = sums(rays, net_senses)
    counts[1] *= -1  # the backward ray leaves where the line enters
    is_doubled = net_senses == 0
    if not is_doubled.any():
        return Windings(counts, np.zeros(count, bool))

    totals = counts[0] - counts[1]
    depths = np.cumsum(net_senses) - (np.cumsum(totals) - totals)[lines]
    is_wall = (depths != 0) & (totals[lines] == 0)
    sheets = sums(rays[is_doubled & ~is_wall])
    # A sheet has no outside, so a line that meets one can only tell odd from even.
    counts = np.where(sheets.any(0), (counts + sheets) % 2, counts)
    return Windings(counts, np.bincount(lines[is_doubled], minlength=count) > 0)
