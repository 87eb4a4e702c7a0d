"""The studio's lights. They are distant, so they suit any size of model.

The front and the back are brighter than the two sides, and the top is brightest. So any three faces of a box differ.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from kdrender.checks import Triple, triple
from kdrender.description.axes import upright_axes
from kdrender.description.light import Light
from kdrender.options import AZIMUTH, ELEVATION
from kdrender.studio.framing import Array, orbit

_AMBIENT = (0.135, 0.14, 0.16)
_BACKDROP = (0.62, 0.615, 0.605)
_WARM = np.array([0.2, 0.0, -0.3])  # the most by which a drawn light's colour differs from white, either way

Softbox = tuple[float, float, float, float, Triple]  # azimuth, elevation, width, height, power
_KEY = (-28, 41, 62, 52, (3.1, 3.0, 2.8))
_FILL = (80, 12, 30, 76, (0.26, 0.28, 0.33))
_BACK = (160, 30, 72, 46, (2.1, 2.08, 2.02))


def studio_lights(
    up: str, boxes: Iterable[Softbox] = (_KEY, _FILL, _BACK), ambient: Triple = _AMBIENT
) -> tuple[Light, ...]:
    softboxes = (
        Light("softbox", power, direction=triple(orbit(up, azimuth, elevation)[2]), angle=width, height=height)
        for azimuth, elevation, width, height, power in boxes
    )
    return *softboxes, Light("ambient", ambient), Light("backdrop", _BACKDROP, direction=triple(upright_axes(up)[2]))


def random_lights(up: str, uniform: Callable[[float, float], float]) -> tuple[Light, ...]:
    """Around the usual camera. The key is always on its side of the model, so that no view is dark."""

    def softbox(azimuth: float, elevation: float, least: float, most: float) -> Softbox:
        power = triple(uniform(least, most) * (1 + uniform(-1, 1) * _WARM))
        return AZIMUTH + azimuth, elevation, uniform(15, 75), uniform(15, 75), power

    key = softbox(uniform(-65, 65), uniform(5, 65), 1.8, 3.2)
    fill = softbox(uniform(-100, 100), uniform(-25, 40), 0.1, 0.9)
    back = softbox(uniform(110, 250), uniform(0, 60), 0.2, 2.5)
    return studio_lights(up, (key, fill, back), triple([uniform(0.08, 0.3)] * 3))


def carried(lights: Iterable[Light], up: str, rotation: Array) -> tuple[Light, ...]:
    """Turned so that a camera with this rotation sees them as the usual camera does."""
    turn = orbit(up, AZIMUTH, ELEVATION).T @ rotation
    upward = triple(upright_axes(up)[1] @ turn)
    return tuple(replace(light, direction=triple(light.direction @ turn), upward=upward) for light in lights)
