"""What the studio decides by looking at the model, with a few thousand rays."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.axes import upright_axes
from kdrender.optics.camera import Camera
from kdrender.options import AZIMUTH, ELEVATION
from kdrender.studio.framing import Array, orbit

_SIDE = 32  # of a preview, in pixels
_AZIMUTHS = (AZIMUTH, -30.0, 60.0, -60.0, 120.0, -120.0, 150.0, -150.0)  # the nearer to the front, the more wanted
_RAISED = (35.0, 50.0)
_TO_RISE, _TO_TURN = 1.22, 1.6  # the gain in area, and in score, that it takes
_FLAT = 0.3  # a model's height over its length, below which the view may rise
_PALE, _PALE_SHARE = 0.66, 0.3  # an albedo's least component, and of the model's pixels
_CLEAR_SHARE = 0.15


class Preview(NamedTuple):
    """A row for each pixel that shows the model."""

    normals: NDArray[np.float32]
    albedos: NDArray[np.float32]  # with what is emitted
    transmits: NDArray[np.bool_]


Look = Callable[[Camera], Preview]


def _fitted(hull: Array, rotation: Array) -> tuple[Camera, Array]:
    """An orthographic camera whose pixels are stretched over the model, and the model's width and height."""
    points = hull @ rotation.T
    low, size = points.min(0), np.ptp(points, axis=0)
    size = np.maximum(size, 1e-3 * size.max() or 1)
    world_to_camera = np.eye(4)
    world_to_camera[:3, :3], world_to_camera[:3, 3] = rotation, (0, 0, size.max()) - low
    return Camera(np.diag([*_SIDE / size[:2], 1]), world_to_camera, (_SIDE, _SIDE), "orthographic"), size[:2]


class _Shown(NamedTuple):
    area: float  # as a share of the picture
    variety: float  # the entropy of the normals and colours, in bits

    @property
    def score(self) -> float:
        return float((self.variety + 0.3) * self.area**0.5)


def _shown(look: Look, hull: Array, rotation: Array, aspect: float) -> _Shown:
    camera, (width, height) = _fitted(hull, rotation)
    normals, albedos, _ = look(camera)
    cells = np.round(np.hstack([normals * 3, np.sqrt(albedos) * 3])) @ 8.0 ** np.arange(6)
    shares = np.array(list(Counter(cells.tolist()).values())) / max(len(cells), 1)
    area = len(cells) / _SIDE**2 * width * height / (aspect * max(width / aspect, height) ** 2)
    return _Shown(area, float(-(shares * np.log2(shares)).sum()))


def chosen_view(look: Look, hull: Array, up: str, aspect: float) -> tuple[float, float]:
    """An azimuth and an elevation. The usual ones stay unless others show clearly more."""
    azimuth, elevation = AZIMUTH, ELEVATION
    best = _shown(look, hull, orbit(up, azimuth, elevation), aspect)
    for raised in _RAISED if np.ptp(hull @ upright_axes(up)[1]) < _FLAT * np.ptp(hull, axis=0).max() else ():
        other = _shown(look, hull, orbit(up, azimuth, raised), aspect)
        if other.area > _TO_RISE * best.area:
            best, elevation = other, raised
    scores = [best.score] + [_shown(look, hull, orbit(up, side, elevation), aspect).score for side in _AZIMUTHS[1:]]
    if max(scores) > _TO_TURN * best.score:
        azimuth = next(side for side, score in zip(_AZIMUTHS, scores, strict=True) if score > 0.9 * max(scores))
    return azimuth, elevation


def all_sides(hull: Array, up: str) -> list[Camera]:
    return [_fitted(hull, orbit(up, AZIMUTH + turn, ELEVATION))[0] for turn in (0, 120, 240)]


def pale_colors(albedos: NDArray[np.floating[Any]], exposure: float) -> NDArray[np.bool_]:
    return np.asarray(albedos.min(1) * 2.0**exposure > _PALE)


def is_pale(look: Look, cameras: list[Camera], exposure: float) -> bool:
    """Whether much of the model would melt into a bright backdrop. Clear glass needs one."""
    _, albedos, transmits = map(np.concatenate, zip(*map(look, cameras), strict=True))
    pale = pale_colors(albedos, exposure) & ~transmits
    return bool(pale.sum() > _PALE_SHARE * len(pale) and transmits.sum() < _CLEAR_SHARE * len(pale))
