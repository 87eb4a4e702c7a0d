"""Whether a model's points and lines are drawn, and how thick."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import warn
from kdrender.lanes import LANES, Float, Int, any_lane, dot, entry, maximum, minimum, select
from kdrender.lanes.layout import FloatRows
from kdrender.lanes.memory import address_of, peek, peek_triples, poke
from kdrender.load.model import Model, Prototype, flattened
from kdrender.shapes.primitive import KINDS, LINE, POINT
from kdrender.shapes.triangle import read_vec3

_NAMES = {POINT: "point", LINE: "line"}
_PROBES, _NEIGHBOURS = 128, 16
# Of the distance to a point's eighth neighbour. The first closes a surface, and the second lets a volume be seen into.
_ON_A_SURFACE, _IN_A_VOLUME = 0.6, 0.3
_LARGEST_POINT, _THICKEST_LINE = 0.03, 0.003  # of the model's diagonal
_MOST_INK = 0.05  # the lines' radius times their length, over the square of that diagonal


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
    primitives = flattened(model.parts_of(kind))
    low, high, length, probes, seen = np.full(3, np.inf), np.full(3, -np.inf), 0.0, [], 0
    wanted = np.sort(np.random.default_rng(0).choice(primitives.count, min(_PROBES, primitives.count), replace=False))
    for corners in _finite(primitives):
        by_axis = np.ascontiguousarray(corners.reshape(-1, 3).T)
        low, high = np.minimum(low, by_axis.min(1)), np.maximum(high, by_axis.max(1))
        length += float(np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1).sum()) if kind == LINE else 0
        probes.append(corners[wanted[(seen <= wanted) & (wanted < seen + len(corners))] - seen, 0])
        seen += len(corners)
    if not seen or not (diagonal := float(np.linalg.norm(high - low))):
        return 1.0
    if kind == LINE:
        return diagonal * min(_THICKEST_LINE, _MOST_INK * diagonal / (length or diagonal))
    return min(_radius_by_spacing(primitives, np.concatenate(probes), diagonal), _LARGEST_POINT * diagonal)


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
        probe, column, row_bytes = (
            peek_triples(Float, address_of(probes) + 12 * at, LANES),
            address_of(nearest) + 4 * at,
            4 * _PROBES,
        )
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
    if not len(probes):
        return np.inf
    centre = np.sort(probes, axis=0)[len(probes) // 2]
    unit, nearest = abs(probes - centre).max() or diagonal, np.full((_NEIGHBOURS + 1, _PROBES), np.inf, np.float32)
    local_probes, nearest[-1] = np.resize(((probes - centre) / unit).astype(np.float32), (_PROBES, 3)), 0
    with np.errstate(over="ignore"):
        for corners in _finite(points):
            _meet_neighbours(((corners[:, 0] - centre) / unit).astype(np.float32), local_probes, nearest)
    fourth, eighth, sixteenth, copies = np.sort(nearest[[3, 7, 15, -1]], axis=1)[:, _PROBES // 2].tolist()
    if sixteenth == np.inf:
        return np.inf
    # Four times the neighbours lie twice as far away on a surface, and 1.6 times in a volume.
    share = (
        np.interp((sixteenth / fourth) ** 0.5, (1.65, 1.85), (_IN_A_VOLUME, _ON_A_SURFACE))
        if copies < 2
        else _ON_A_SURFACE
    )
    return float(share * unit * (eighth * min(copies, 8)) ** 0.5)
