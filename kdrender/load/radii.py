"""Whether a model's points and lines are drawn, and how thick."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import warn
from kdrender.lanes import LANES, Float, Int, any_lane, dot, entry, maximum, minimum, select
from kdrender.lanes.layout import FloatRows
from kdrender.lanes.memory import address_of, peek, peek_triples, poke
from kdrender.load.flattening import flattened
from kdrender.load.model import Model, Prototype
from kdrender.shapes.primitive import KINDS, LINE, POINT
from kdrender.shapes.triangle import read_vec3

_NAMES = {POINT: "point", LINE: "line"}
_SAMPLE, _PROBES, _NEIGHBOURS = 2048, 128, 16
_STRAY = 5  # times the size of the rest
# Of the distance to a point's eighth neighbour. The first closes a surface, and the second lets a volume be seen into.
_ON_A_SURFACE, _IN_A_VOLUME = 0.6, 0.3
_LARGEST_POINT, _THICKEST_LINE = 0.03, 0.003  # of the model's diagonal
_LEAST_COVER = 0.003  # the points' radii squared and summed, over the square of that diagonal
_MOST_INK = 0.05  # the lines' radius times their length, likewise


class Radii(NamedTuple):
    """Each is a length, "auto", or None if it was not given."""

    points: float | str | None = None
    lines: float | str | None = None

    def of(self, kind: int) -> float | str | None:
        return self.points if kind == POINT else self.lines

    def drawn(self, name: object, present: Iterable[int], has_triangles: bool) -> list[int]:
        """The kinds that a reader is to take. A file's triangles are what it is about, if it has any."""
        kinds = sorted(set(present))
        if left_out := [kind for kind in kinds if has_triangles and self.of(kind) is None]:
            what = " and ".join(KINDS[kind] for kind in left_out)
            flags = " and ".join(f"--{_NAMES[kind]}-radius" for kind in left_out)
            keys = " and ".join(f"{_NAMES[kind]}_radius" for kind in left_out)
            warn(f"{name}: its {what} are left out; draw them with {flags} ({keys} in Python and scene files)")
        return [kind for kind in kinds if kind not in left_out]


def radii_for(model: Model, given: Radii, auto: Callable[[int], float]) -> dict[int, float]:
    """For the kinds that it has."""
    wanted = {kind: given.of(kind) for kind in _NAMES if model.parts_of(kind)}
    return {kind: radius if isinstance(radius, float) else auto(kind) for kind, radius in wanted.items()}


def with_radii(model: Model, given: Radii, keep_own: bool = False) -> Model:
    """With `keep_own`, a kind for which none is given stays as it is."""
    radii = radii_for(model, given, lambda kind: 0.0 if keep_own and not given.of(kind) else auto_radius(model, kind))
    return replace(model, parts=[replace(part, radius=radii.get(part.prototype.kind)) for part in model.parts])


def auto_radius(model: Model, kind: int) -> float:
    primitives, length, probes, seen = flattened(model.parts_of(kind)), 0.0, [], 0
    wanted = np.sort(np.random.default_rng(0).choice(primitives.count, min(_SAMPLE, primitives.count), replace=False))
    for corners in _finite(primitives):
        length += float(np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1).sum()) if kind == LINE else 0
        probes.append(corners[wanted[(seen <= wanted) & (wanted < seen + len(corners))] - seen].reshape(-1, 3))
        seen += len(corners)
    if not seen or not len(sample := np.concatenate(probes)) or not (diagonal := _diagonal(model, kind, sample)):
        return 1.0
    if kind == LINE:
        return diagonal * min(_THICKEST_LINE, _MOST_INK * diagonal / (length or diagonal))
    by_spacing = _radius_by_spacing(primitives, sample[np.linspace(0, len(sample) - 1, _PROBES).astype(int)], diagonal)
    return min(max(by_spacing, diagonal * (_LEAST_COVER / seen) ** 0.5), _LARGEST_POINT * diagonal)


def _diagonal(model: Model, kind: int, sample: NDArray[np.float64]) -> float:
    """Of a sample of one kind without its strays, and of the first few chunks of the others."""
    ordered = np.sort(sample, axis=0)
    whole, bulk = ordered[[0, -1]], ordered[[len(sample) // 20, -1 - len(sample) // 20]]
    corners = [bulk if 0 < _STRAY * np.ptp(bulk, axis=0).max() < np.ptp(whole, axis=0).max() else whole]
    for parts in filter(None, (model.parts_of(other) for other in range(len(KINDS)) if other != kind)):
        corners += [chunk.reshape(-1, 3) for chunk in islice(_finite(flattened(parts, gathers=False)), 4)]
    return float(np.linalg.norm(np.ptp(np.concatenate(corners), axis=0)))


def _finite(primitives: Prototype) -> Iterator[NDArray[np.float64]]:
    """What lies absurdly far away is left out too, and is refused later."""
    for chunk in primitives.chunks():
        corners = chunk.corners()
        if not (sound := abs(corners) < 1e100).all():
            corners = corners[sound.all((1, 2))]
        if len(corners):
            yield corners


@entry
def _meet_neighbours(points: FloatRows, probes: FloatRows, nearest: FloatRows) -> None:
    """Row k of `nearest` has each probe's k-th least squared distance. The last row counts the points at the probe."""
    for at in range(0, _PROBES, LANES):
        probe = peek_triples(Float, address_of(probes) + 12 * at, LANES)
        column = address_of(nearest) + 4 * at
        row_bytes = 4 * _PROBES
        farthest, coincident = peek(Float, column + row_bytes * (_NEIGHBOURS - 1)), Int(0)
        for point in range(len(points)):
            offset = probe - read_vec3(address_of(points) + 12 * point)
            distance = dot(offset, offset)
            if any_lane(distance < farthest):
                coincident += Int(distance == 0)
                distance = select(distance == 0, farthest, distance)
                for row in range(_NEIGHBOURS):
                    held = peek(Float, column + row_bytes * row)
                    farthest, distance = minimum(distance, held), maximum(distance, held)
                    poke(column + row_bytes * row, farthest)
        poke(column + row_bytes * _NEIGHBOURS, peek(Float, column + row_bytes * _NEIGHBOURS) + Float(coincident))


def _radius_by_spacing(points: Prototype, probes: NDArray[np.float64], diagonal: float) -> float:
    """From the nearest neighbours of a few points, found in one pass."""
    centre = np.sort(probes, axis=0)[len(probes) // 2]
    unit, nearest = abs(probes - centre).max() or diagonal, np.full((_NEIGHBOURS + 1, _PROBES), np.inf, np.float32)
    local_probes, nearest[-1] = ((probes - centre) / unit).astype(np.float32), 0
    with np.errstate(over="ignore"):
        for corners in _finite(points):
            _meet_neighbours(((corners[:, 0] - centre) / unit).astype(np.float32), local_probes, nearest)
    fourth, eighth, sixteenth, copies = np.sort(nearest[[3, 7, 15, -1]], axis=1)[:, _PROBES * 5 // 8].tolist()
    if sixteenth == np.inf:
        return np.inf
    # Four times the neighbours lie twice as far away on a surface, and 1.6 times in a volume.
    share = (
        np.interp((sixteenth / fourth) ** 0.5, (1.65, 1.85), (_IN_A_VOLUME, _ON_A_SURFACE))
        if copies < 2
        else _ON_A_SURFACE
    )
    return float(share * unit * (eighth * min(copies, 8)) ** 0.5)
