"""The studio's lights. They are distant, so they suit any size of model, and they stay put as the camera moves.

The front and the back are brighter than the two sides, and the top is brightest. So any three faces of a box differ.
"""

from kdrender.checks import triple
from kdrender.description.axes import upright_axes
from kdrender.description.light import Light
from kdrender.studio.framing import orbit

_AMBIENT = (0.135, 0.14, 0.16)
_BACKDROP = (0.62, 0.615, 0.605)

# Azimuth, elevation, width, height, power.
_KEY = (-28, 41, 62, 52, (3.1, 3.0, 2.8))
_FILL = (80, 12, 30, 76, (0.26, 0.28, 0.33))
_BACK = (160, 30, 72, 46, (2.1, 2.08, 2.02))


def studio_lights(up: str) -> tuple[Light, ...]:
    softboxes = (
        Light("softbox", power, direction=triple(orbit(up, azimuth, elevation)[2]), angle=width, height=height)
        for azimuth, elevation, width, height, power in (_KEY, _FILL, _BACK)
    )
    return *softboxes, Light("ambient", _AMBIENT), Light("backdrop", _BACKDROP, direction=triple(upright_axes(up)[2]))
