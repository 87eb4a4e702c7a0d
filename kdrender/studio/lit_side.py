"""Turns the chosen view to the side that a file's own lights reach. It goes by their cosines, and not by shadows."""

import math
from collections.abc import Sequence

import numpy as np

from kdrender.description.light import Light
from kdrender.optics.bsdfs.interface import EMITS_COLOR
from kdrender.optics.lights.interface import power, unit_vector
from kdrender.studio.framing import Array, orbit
from kdrender.studio.previews import Preview, Previewer, fitted, pixel_size

_TURNS = (0, -60, 60, -120, 120, 180)  # from the view that the model's shape suggests, the most wanted first
_STEEP = 50  # the elevation that is tried for a light overhead, and its opposite for one below
_DARK = 0.4  # the share of the best side's brightness, below which that view is given up
_NEARLY_BEST = 0.7  # the share of the most light that any side shows, which a more wanted one needs
_GLOWING = 0.1  # the share of a view's pixels that must glow, for it to need no light
_MOST_LIGHTS = 64


def lit_view(
    previewer: Previewer, hull: Array, lights: Sequence[Light], azimuth: float, elevation: float
) -> tuple[float, float]:
    """Return this azimuth and elevation, unless the lights leave that side much darker than another."""
    views = [(azimuth + turn, tilt) for tilt in (elevation, _STEEP, -_STEEP) for turn in _TURNS]
    cameras = [fitted(hull, orbit(previewer.config.up, *view)) for view in views]
    previews = [previewer.look(camera).within(hull) for camera in cameras]
    levels = np.array([_brightness(seen, lights) for seen in previews])
    if _glows(previewer, previews[0]) or not levels[0] < _DARK * levels.max():
        return azimuth, elevation

    # A side counts by its area too, or a door would be seen by its bright edge.
    areas = [seen.size * pixel_size(camera).prod() for seen, camera in zip(previews, cameras, strict=True)]
    shown = levels * areas
    return views[np.argmax(shown >= _NEARLY_BEST * shown.max())]


def _glows(previewer: Previewer, seen: Preview) -> bool:
    """Tell whether much of what is seen gives off light of its own."""
    emits = np.array([material.power > 0 for material in previewer.config.materials])
    glows = emits.take(seen.materials, mode="clip") | (seen.flags & EMITS_COLOR != 0)
    return bool(glows.sum() > _GLOWING * seen.size)


def _brightness(seen: Preview, lights: Sequence[Light]) -> float:
    """Return the mean root of the irradiance on what is seen, which is about how bright that looks."""
    irradiance = np.zeros(seen.size)
    with np.errstate(all="ignore"):  # for a lamp that lies on the surface, or is past all measure
        for light in lights[:: math.ceil(len(lights) / _MOST_LIGHTS)]:
            irradiance += np.nan_to_num(_irradiance(seen, light), posinf=0)
    return float(np.sqrt(irradiance).sum() / max(seen.size, 1))


def _irradiance(seen: Preview, light: Light) -> Array:
    """Return the light that a sun or a lamp would give each point if nothing were in the way."""
    axis = unit_vector(light.direction)
    if light.type == "sun":
        return np.asarray(power(light.power) * np.maximum(seen.normals @ -axis, 0))
    offsets = seen.positions - light.position
    distances = np.linalg.norm(offsets, axis=1)
    cosines = -(seen.normals * offsets).sum(1) / distances
    is_reached = (cosines > 0) & (distances < (light.range or math.inf))
    if light.type == "spot":
        is_reached &= offsets @ axis > distances * math.cos(math.radians(light.angle))
    return np.where(is_reached, power(light.power) * cosines / distances**2, 0)
