"""The studio's lights. They are distant, so they suit any size of model, and they stay put as the camera moves."""

from collections.abc import Iterable

from kdrender.checks import triple
from kdrender.description.light import Environment, Light
from kdrender.description.material import Material
from kdrender.optics.bsdfs import bsdf_of
from kdrender.studio.framing import orbit

_SKY = Environment((0.23, 0.24, 0.26))
_TENT = Environment((0.8, 0.8, 0.82))

# Azimuth, elevation, diameter, irradiance.
_KEY = (-25, 50, 45, (2.25, 2.14, 1.98))
_FILL = (90, 25, 80, (0.40, 0.43, 0.49))
_RIM = (185, 50, 70, (0.85, 0.85, 0.88))


def sky_for(materials: Iterable[Material]) -> Environment:
    """Glass shows the sky and not the backdrop, so a model that is all glass gets one about as bright."""
    return _TENT if all(bsdf_of(material).transmits for material in materials) else _SKY


def soft_lights(up: str) -> tuple[Light, ...]:
    return tuple(
        Light("sun", irradiance, direction=triple(orbit(up, azimuth, elevation)[2]), angle=diameter)
        for azimuth, elevation, diameter, irradiance in (_KEY, _FILL, _RIM)
    )
