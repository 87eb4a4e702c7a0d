"""How far apart a cloud's points lie, judged at a few probes by one pass over all of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import LANES, Float, Int, any_lane, dot, entry, maximum, minimum, select
from kdrender.lanes.layout import FloatRows
from kdrender.lanes.memory import address_of, peek, peek_triples, poke, read_vec3
from kdrender.load.extent import FARTHEST, bulk_box
from kdrender.load.model import Prototype

_PROBES = 128  # points of the sample, whose neighbours are found
_NEIGHBOURS = 16

# A point's radius, as a share of the distance to its eighth neighbour.
_ON_A_SURFACE = 0.6  # which nearly closes the surface
_IN_A_VOLUME = 0.3  # which lets the volume be seen into

_WIDEST = 0.6  # of the distance to the sixteenth, which is the most that an even scan needs
_OPAQUE = 0.7  # of the same distance in plan


class Spacing(NamedTuple):
    """What a cloud's spacing asks of its radii."""

    even_radius: float  # if all its points are to have the same
    most_radius: float  # of any one. Where points lie too far apart for it, as stray returns from water do, is a gap
    rough_radius: float  # which just makes the cloud opaque from its broadest side, however its points lie in depth
    fills_volume: bool


def finite_corners(primitives: Prototype) -> Iterator[NDArray[np.float64]]:
    """Yield the corners of each chunk, without what is not finite or is absurdly far away and will be refused."""
    for chunk in primitives.chunks():
        corners = chunk.corners()
        is_sound = abs(corners) < FARTHEST
        if not is_sound.all():
            corners = corners[is_sound.all((1, 2))]
        if len(corners):
            yield corners


@entry
def _meet_neighbours(points: FloatRows, probes: FloatRows, nearest: FloatRows) -> None:
    """Insert each point's squared distance into each probe's sorted column of `nearest`.

    Row k has each probe's k-th least squared distance. The last row counts the points that lie at the probe itself.
    """
    for at in range(0, _PROBES, LANES):
        probe = peek_triples(Float, address_of(probes) + 12 * at, LANES)
        column = address_of(nearest) + 4 * at
        row_bytes = 4 * _PROBES
        farthest = peek(Float, column + row_bytes * (_NEIGHBOURS - 1))
        coincident = Int(0)
        for point in range(len(points)):
            offset = probe - read_vec3(address_of(points) + 12 * point)
            distance = dot(offset, offset)
            if any_lane(distance < farthest):
                coincident += Int(distance == 0)
                distance = select(distance == 0, farthest, distance)
                for row in range(_NEIGHBOURS):
                    held = peek(Float, column + row_bytes * row)
                    farthest = minimum(distance, held)
                    distance = maximum(distance, held)
                    poke(column + row_bytes * row, farthest)
        counter = column + row_bytes * _NEIGHBOURS
        poke(counter, peek(Float, counter) + Float(coincident))


def spacing_of(points: Prototype, sample: NDArray[np.float64], diagonal: float, may_be_scan: bool = True) -> Spacing:
    """Return the spacing of some points, given a random sample of them.

    The `rough_radius` doubles the work and only a scan uses it, so for any other cloud it is left infinite.
    """
    probes = sample[np.linspace(0, len(sample) - 1, _PROBES).astype(int)]
    centre = np.sort(probes, axis=0)[len(probes) // 2]
    unit = abs(probes - centre).max() or diagonal
    local_probes = ((probes - centre) / unit).astype(np.float32)
    nearest = np.full((_NEIGHBOURS + 1, _PROBES), np.inf, np.float32)
    nearest[-1] = 0
    in_plan = nearest.copy()
    flattening = (np.arange(3) != np.ptp(bulk_box(sample), axis=0).argmin()).astype(np.float32)
    with np.errstate(over="ignore"):
        for corners in finite_corners(points):
            local_points = ((corners[:, 0] - centre) / unit).astype(np.float32)
            _meet_neighbours(local_points, local_probes, nearest)
            if may_be_scan:
                _meet_neighbours(local_points * flattening, local_probes * flattening, in_plan)

    nearest.sort(axis=1)
    typical = nearest[:, _PROBES * 5 // 8]  # a little above the median over the probes
    fourth, eighth, sixteenth, copies = typical[[3, 7, 15, -1]].tolist()
    if sixteenth == np.inf:
        return Spacing(np.inf, np.inf, np.inf, fills_volume=False)
    share = _ON_A_SURFACE
    if copies < 2:
        # Four times the neighbours lie twice as far away on a surface, and 1.6 times in a volume.
        share = float(np.interp((sixteenth / fourth) ** 0.5, (1.65, 1.85), (_IN_A_VOLUME, _ON_A_SURFACE)))
    even_radius = share * unit * (eighth * min(copies, 8)) ** 0.5

    # From the air, the denser half of a scan has one spacing. From a tripod it has many, and the rest many more.
    dense, middle, sparse = np.sqrt(nearest[15, [_PROBES // 10, _PROBES // 2, _PROBES * 3 // 4]]).tolist()
    most_radius = _WIDEST * unit * sparse * min(copies, 8) ** 0.5 * (middle / dense) ** 3
    rough_radius = _OPAQUE * unit * (np.sort(in_plan[15])[_PROBES * 3 // 4] * min(copies, 8)) ** 0.5
    return Spacing(
        float(even_radius), float(most_radius), float(rough_radius), share < (_IN_A_VOLUME + _ON_A_SURFACE) / 2
    )
