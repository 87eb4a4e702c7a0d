"""The view of a capture of splats: from within if it comes with its surroundings, and else from its richest side.

A trainer makes splats fine, and many, where the photos were taken from near by and show most. So the finest ones mark
the subject, and the surroundings are coarser ones that close the horizon around it. From outside they are a blur.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from kdrender.checks import triple
from kdrender.description.axes import upright_axes
from kdrender.options import AZIMUTH, ELEVATION
from kdrender.options.resolve import ResolvedOptions
from kdrender.scene.mapped import MappedScene
from kdrender.studio.composition import Composition
from kdrender.studio.framing import Array, orbit
from kdrender.studio.points import quantile
from kdrender.studio.splat_bulk import SplatSample, hull_of, sample_of, without_floaters

_FEWEST = 64  # splats, in which surroundings can be told from a subject
_FINE = 1 / 3  # the share of the splats that mark the subject

# The horizon is a band of directions from the subject's middle, which is cut into sectors.
_SECTORS = 24
_BAND = (-0.2, 0.5)  # the sines of its elevations
_CLOSED = 0.3  # the optical depth of a sector that hides what lies behind it
_MOSTLY = 0.6  # the share of the sectors that distant surroundings must close
_DISTANT = 3.0  # in the subject's radii
_ALL_AROUND = 0.9  # the share that the walls of a room must close
_WALL_FOOT = 0.15  # the sine below which a table or a plate may pass for a wall, since it grows coarser outwards too
_COARSER = 2.0  # the least ratio of the sizes of a wall's outermost splats and its innermost

# The views that are tried.
_FOV = 55.0  # as of a photo
_TURNS = (0, -60, 30, -30, 60, -90, 90, -120, 120, -150, 150, 180)  # from the usual azimuth, the most wanted first
_ELEVATIONS = (ELEVATION, 5.0)
_IN_THE_OPEN = (3.0, 2.0, 1.2, 0.6)  # distances, in the subject's radii
_IN_A_ROOM = (1.0, 0.6, 0.3)
_OUTSIDE = 2.2  # the distance from which all of a ball shows, in its radii
_NEARLY_BEST = 0.93  # the share of the best score that a more wanted view needs
_TUBE = 0.2  # the radius of the space that should be clear before the eye, as a share of its distance
_IN_A_CELL = 32  # splats for each cell of a picture. With fewer, chance would leave holes in a surface
_IN_A_CELL_WITHIN = 600  # since most are then out of view, and a plain wall has few


def from_within(scene: MappedScene, options: ResolvedOptions) -> Composition | None:
    """Return the composition that looks at a capture's subject from within its surroundings, if it has any."""
    sample = sample_of(scene)
    if len(sample.centres) < _FEWEST:
        return None
    is_fine = sample.deviations <= quantile(sample.deviations, _FINE)
    middle = quantile(sample.centres[is_fine], 0.5)
    around = sample._replace(centres=sample.centres - middle)
    distances = np.linalg.norm(around.centres, axis=1)
    radius = float(quantile(distances[is_fine], 0.6))
    tried = _distances_to_try(around.only(distances > 0), radius) if radius else ()
    if not tried:
        return None

    chosen: dict[str, Any] = {"target": triple(middle / scene.scale + scene.origin), "fov": _FOV}
    if options.eye is None:
        azimuth, elevation, distance = _best_orbit(around, [radius * each for each in tried], options)
        chosen |= {"azimuth": azimuth, "elevation": elevation, "distance": distance / scene.scale}
    return Composition(hull_of(scene, sample.only(distances <= 2 * radius)), chosen)


def richest_side(scene: MappedScene, options: ResolvedOptions) -> float:
    """Return the azimuth of the corner that shows most detail, and any cut. The formats agree on no front."""
    sample = sample_of(scene)
    if len(sample.centres) < _FEWEST:
        return AZIMUTH
    sample = without_floaters(sample)
    around = sample._replace(centres=sample.centres - sample.centres.mean(0))
    distance = _OUTSIDE * float(np.linalg.norm(around.centres, axis=1).max())
    corners = {AZIMUTH + turn: orbit(options.up, AZIMUTH + turn, ELEVATION) for turn in (0, 90, 180, 270)}
    facing_cut = [azimuth for azimuth, axes in corners.items() if options.clip and axes[2] @ options.clip[:3] < 0]
    return max(facing_cut or corners, key=lambda each: _shown_from(_in_axes(around, corners[each]), distance).sum())


def _distances_to_try(around: SplatSample, radius: float) -> tuple[float, ...]:
    """Return the distances that suit the origin's surroundings, in the subject's radii, or none if it has none.

    Distant splats must close most of a horizon, or near ones all of it, as a room's walls do. Each axis is tried,
    since the up axis is often wrong, and mending it must not move the eye in or out. Both its ends must agree, since
    a plate, or the body behind a fine face, closes the horizon of one end alone.
    """
    pairs = [(_Horizon(around, f"+{axis}"), _Horizon(around, f"-{axis}")) for axis in "XYZ"]
    if any(all(horizon.is_closed_beyond(_DISTANT * radius) for horizon in pair) for pair in pairs):
        return _IN_THE_OPEN
    is_room = any(all(horizon.has_walls() for horizon in pair) for pair in pairs)
    return _IN_A_ROOM if is_room else ()


class _Horizon:
    """The splats in the band around the origin, for one up axis."""

    def __init__(self, around: SplatSample, up: str) -> None:
        distances = np.linalg.norm(around.centres, axis=1)
        x, y, z = upright_axes(up) @ around.centres.T / distances
        in_band = np.flatnonzero((_BAND[0] < y) & (y < _BAND[1]))
        solid_angle = math.tau / _SECTORS * (_BAND[1] - _BAND[0])
        self._distances = distances[in_band]
        self._sines = y[in_band]
        self._sizes = around.deviations[in_band]
        self._sectors = ((np.arctan2(x[in_band], z[in_band]) / math.tau + 0.5) * _SECTORS).astype(int) % _SECTORS
        self._depths = around.areas[in_band] / self._distances**2 / solid_angle

    def _closed_sectors(self, beyond: float) -> Any:
        return np.flatnonzero(np.bincount(self._sectors, self._depths * (self._distances > beyond)) > _CLOSED)

    def is_closed_beyond(self, distance: float) -> bool:
        """Tell whether the splats beyond a distance close most of it."""
        return len(self._closed_sectors(distance)) > _MOSTLY * _SECTORS

    def has_walls(self) -> bool:
        """Tell whether all of it is closed by what is coarser on its outside. A hollow object is finer there."""
        closed = self._closed_sectors(0)
        if len(closed) <= _ALL_AROUND * _SECTORS:
            return False
        are_coarser_outside = []
        for sector in closed:
            own = np.flatnonzero((self._sectors == sector) & (self._sines > _WALL_FOOT))
            sizes = self._sizes[own[np.argsort(self._distances[own], kind="stable")]]
            are_coarser_outside.append(_end_coarser(sizes))
        return bool(np.mean(are_coarser_outside) > 0.5)


def _end_coarser(sizes: Array) -> bool:
    """Tell whether the last tenth of some splats are much larger than the first."""
    tenth = len(sizes) // 10 + 1
    return len(sizes) > 0 and bool(quantile(sizes[-tenth:], 0.5) > _COARSER * quantile(sizes[:tenth], 0.5))


def _best_orbit(around: SplatSample, distances: list[float], options: ResolvedOptions) -> tuple[float, float, float]:
    """Return the azimuth, the elevation and the distance that best fill the picture with detail. Stated angles stay."""
    azimuths = [AZIMUTH + turn for turn in _TURNS] if options.azimuth is None else [options.azimuth]
    elevations = _ELEVATIONS if options.elevation is None else (options.elevation,)
    scores = {}
    for azimuth, elevation in product(azimuths, elevations):
        seen = _in_axes(around, orbit(options.up, azimuth, elevation))
        for distance in distances:
            detail = np.sqrt(_shown_from(seen, distance, _IN_A_CELL_WITHIN)).sum()
            scores[azimuth, elevation, distance] = detail * _clearness(seen, distance)
    best = max(scores.values())
    return next(view for view, score in scores.items() if score >= _NEARLY_BEST * best)


def _in_axes(splats: SplatSample, rotation: Array) -> SplatSample:
    """Return the splats in a camera's axes, from the nearest on."""
    centres = splats.centres @ rotation.T
    return splats._replace(centres=centres).only(np.argsort(centres[:, 2]))


def _clearness(splats: SplatSample, distance: float) -> float:
    """Return the share of the light that passes a tube before the eye. The arguments are those of `_shown_from`.

    The view itself is so narrow there that a wall may have none of the sample in it.
    """
    x, y, z = splats.centres.T / distance
    is_in_tube = (x * x + y * y < _TUBE**2) & (abs(z + 1 - _TUBE) < 1.5 * _TUBE)
    return math.exp(-splats.areas[is_in_tube].sum() / (math.pi * (_TUBE * distance) ** 2))


def _shown_from(splats: SplatSample, distance: float, in_a_cell: int = _IN_A_CELL) -> Array:
    """Return how many splats show in each cell of a picture. They are `_in_axes`, and the eye is so far from 0."""
    grid = math.isqrt(len(splats.centres) // in_a_cell) + 2
    x, y, z = splats.centres.T
    half_widths = (z + distance) * math.tan(math.radians(_FOV) / 2)
    is_in_view = np.maximum(abs(x), abs(y)) < half_widths
    half_widths = half_widths[is_in_view]
    column, row = ((splats.centres[is_in_view, :2].T / half_widths + 1) * (grid / 2)).astype(np.uint16)
    cells = row * grid + column
    depths = splats.areas[is_in_view] / (2 * half_widths / grid) ** 2  # optical, if each stayed within its cell

    # What is much too large for its cell lies over all of the picture.
    own = np.minimum(depths, grid)
    hidden = np.cumsum(depths - own) / grid**2 + _before_in_cell(own, cells)
    return np.asarray(np.bincount(cells, np.exp(-hidden)), float)


def _before_in_cell(values: Array, cells: Any) -> Array:
    """Return, for each value, the sum of the earlier ones in its cell."""
    order = np.argsort(cells, kind="stable")
    totals = np.bincount(cells, values)
    sums = np.empty(len(values))
    sums[order] = np.cumsum(values[order])
    return np.asarray(sums - values - (np.cumsum(totals) - totals)[cells])
