"""The studio's lights. They are distant, so they suit any size of model, and they stay put as the camera moves."""

from kdrender.scene.look import Environment, Light
from kdrender.settings import triple
from kdrender.studio.framing import orbit

SKY = Environment((0.30, 0.31, 0.33))

# Azimuth, elevation, diameter, irradiance.
_KEY = (-25, 50, 45, (2.25, 2.14, 1.98))
_FILL = (90, 25, 80, (0.40, 0.43, 0.49))
_RIM = (185, 50, 70, (0.85, 0.85, 0.88))


def soft_lights(up: str) -> tuple[Light, ...]:
    return tuple(
        Light("sun", irradiance, direction=triple(orbit(up, azimuth, elevation)[2]), angle=diameter)
        for azimuth, elevation, diameter, irradiance in (_KEY, _FILL, _RIM)
    )
