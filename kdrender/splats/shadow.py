"""The soft shadow of splats on the ground: the share of an even sky that they hide. It goes by one look from below."""

import math

import numpy as np

from kdrender.description.axes import upright_axes
from kdrender.integrator.config import RenderConfig, Tile, View
from kdrender.optics.camera import Camera
from kdrender.scene.mapped import MappedScene
from kdrender.splats.blending import SOLID
from kdrender.splats.frustum import Rays, Sight, Values, along
from kdrender.splats.painter import Painter
from kdrender.studio.bulk import bulk_of

_SIDE = 64  # of the shadow's map, in texels
_SPREAD = 2  # the map's side over the model's longest
_FADING = 8  # texels, over which the shadow ends at the map's border
_DARKEST = 0.7


class Shadow:
    """A square map of the ground under the splats."""

    def __init__(self, scene: MappedScene, config: RenderConfig, painter: Painter) -> None:
        right, up, front = upright_axes(config.up)
        axes = np.array([right, -front, up])
        hull = bulk_of(scene).hull @ axes.T
        texel = (_SPREAD * np.ptp(hull, axis=0).max() or 1 / scene.scale) / _SIDE
        corner = (hull.min(0) + hull.max(0) - texel * _SIDE) / 2
        corner[2] = hull[:, 2].min() if config.ground_height is None else config.ground_height

        pose = np.eye(4)
        pose[:3] = np.column_stack([axes, -corner])
        sight = Sight(scene, View(Camera(np.diag([1 / texel, 1 / texel, 1]), pose, (_SIDE, _SIDE), "orthographic")))
        endless = np.full((_SIDE, _SIDE), np.inf)
        (layer,) = painter.layers(sight, Tile(0, 0, _SIDE, _SIDE), [endless], with_harmonics=False)
        self._axes = axes
        self._corner = axes @ scene.to_local(corner @ axes)
        self._texel = texel * scene.scale
        self._map = _hidden_sky(np.where(layer.alpha >= SOLID, layer.range / self._texel, np.inf))

    def seen_by(self, rays: Rays) -> Values:
        """Return the shadow's alpha where each ray comes down on the ground."""
        x, y, height = (along(rays.origins, axis) - start for axis, start in zip(self._axes, self._corner, strict=True))
        step_x, step_y, rise = (along(rays.directions, axis) for axis in self._axes)
        comes_down = rays.is_seen & (height > 0) & (rise < 0)
        distances = height / np.where(comes_down, -rise, np.inf)
        places = np.array([x + step_x * distances, y + step_y * distances]) / self._texel - 0.5
        (across, down), whole = np.modf(np.clip(places, 0, _SIDE - 1.001))
        column, row = whole.astype(np.intp)
        upper = self._map[row, column] * (1 - across) + self._map[row, column + 1] * across
        lower = self._map[row + 1, column] * (1 - across) + self._map[row + 1, column + 1] * across
        return np.asarray((upper * (1 - down) + lower * down) * comes_down)


def _hidden_sky(heights: Values) -> Values:
    """Return the shadow under level patches at these heights in texels, by the sum of their form factors."""
    y, x = np.indices(heights.shape)
    hidden = np.zeros(heights.shape)
    for row, column in np.argwhere(np.isfinite(heights)):
        squared = max(float(heights[row, column]), 1) ** 2
        hidden += squared / (math.pi * (squared + (x - column) ** 2 + (y - row) ** 2) ** 2)
    from_border = np.minimum(np.minimum(x, _SIDE - 2 - x), np.minimum(y, _SIDE - 2 - y))
    return np.asarray(_DARKEST * np.minimum(hidden, 1) * np.clip(from_border / _FADING, 0, 1))
