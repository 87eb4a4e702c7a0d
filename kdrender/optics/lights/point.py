"""Point lights and spots. A point light is a spot whose cone takes in everything."""

import math
from typing import NamedTuple

from kdrender.lanes import (
    INFINITY,
    TINY,
    Float,
    Table,
    Vec3,
    clamp,
    dot,
    inline,
    largest_component,
    maximum,
    minimum,
    select,
    sqrt,
)
from kdrender.optics.lights.interface import LightSample
from kdrender.optics.warps import ALMOST_ONE


class PointLight(NamedTuple):
    position: Vec3
    intensity: Vec3
    axis: Vec3
    edge: Float  # the cosine at which it is dark
    sharpness: Float  # one over the cosines that it takes to come up to full strength


def cone(angle: float, inner_angle: float) -> dict[str, float]:
    edge, inner = (math.cos(math.radians(degrees)) for degrees in (angle, inner_angle))
    return {"edge": edge if angle < 180 else -2, "sharpness": 1 / max(inner - edge, 1e-7)}


@inline
def _incident(lamp: PointLight, point: Vec3) -> LightSample:
    offset = lamp.position - point
    squared = maximum(dot(offset, offset), TINY)
    distance = sqrt(squared)
    direction = offset / distance
    fade = clamp((-dot(direction, lamp.axis) - lamp.edge) * lamp.sharpness, 0, 1)
    return LightSample(direction, distance, lamp.intensity * (fade * fade / squared), Float(INFINITY))


@inline
def sample(lamps: Table[PointLight], point: Vec3, random: Float) -> LightSample:
    """Choose one by how brightly it shines here, in a single pass: a reservoir that reuses its random number."""
    chosen = _incident(lamps[0], point)
    mine = seen = largest_component(chosen.weight)
    for k in range(1, len(lamps)):
        rival = _incident(lamps[k], point)
        brightness = largest_component(rival.weight)
        seen += brightness
        chance = brightness / maximum(seen, TINY)
        wins = random < chance
        random = minimum(select(wins, random / chance, (random - chance) / (1 - chance)), ALMOST_ONE)
        chosen, mine = select(wins, rival, chosen), select(wins, brightness, mine)
    return LightSample(chosen.direction, chosen.distance, chosen.weight * (seen / maximum(mine, TINY)), chosen.pdf)
