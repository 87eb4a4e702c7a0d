"""Lights, and the environment."""

from dataclasses import dataclass

from kdrender.checks import Triple
from kdrender.description.material import BLACK, Bitmap


@dataclass(frozen=True)
class Light:
    type: str
    power: Triple  # a sun's irradiance, or a point light's intensity
    direction: Triple = (0.0, -1.0, 0.0)  # of travel
    position: Triple = BLACK
    angle: float = 0.0  # a sun's diameter, a softbox's width, or from a spot's axis to its edge
    inner_angle: float | None = None  # where a spot starts to fade
    height: float = 0.0  # of a softbox, as an angle
    range: float | None = None  # the distance at which a lamp has faded out
    upward: Triple | None = None  # of a studio's light that does not stand upright in the scene


@dataclass(frozen=True)
class Environment:
    color: Triple = BLACK
    hdri: Bitmap | None = None
    rotation: float = 0.0
    strength: float = 1.0
