"""Point lights and spots. A point light is a spot whose cone takes in everything."""

import math
from typing import Any, NamedTuple

import numpy as np

from kdrender.checks import LARGEST
from kdrender.description.light import Light
from kdrender.lanes import (
    INFINITY,
    TINY,
    Float,
    Table,
    Vec2,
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
from kdrender.optics.lights.interface import (
    Lighting,
    LightKind,
    LightSample,
    LightSampleContext,
    PreparedLights,
    unit_vector,
)
from kdrender.optics.warps import ALMOST_ONE


class PointLight(NamedTuple):
    position: Vec3
    intensity: Vec3
    axis: Vec3
    edge: Float  # the cosine at which it is dark
    sharpness: Float  # one over the cosines that it takes to come up to full strength


def _row(lighting: Lighting, light: Light) -> dict[str, Any]:
    angle = light.angle if light.type == "spot" else 180
    edge = math.cos(math.radians(angle))
    inner = edge if light.inner_angle is None else math.cos(math.radians(light.inner_angle))
    position = np.subtract(light.position, lighting.origin) * lighting.scale
    intensity = np.multiply(light.power, lighting.scale**2)  # it goes with the square of the unit of length
    return {
        "position": np.clip(position, -LARGEST, LARGEST),
        "intensity": np.clip(intensity, -LARGEST, LARGEST),
        "axis": unit_vector(light.direction),
        "edge": edge if angle < 180 else -2,
        "sharpness": 1 / max(inner - edge, 1e-7),
    }


def prepare(lighting: Lighting) -> PreparedLights | None:
    rows = [_row(lighting, light) for light in lighting.lights if light.type in LIGHT.types]
    return PreparedLights(Table.of(PointLight, rows), hittable=0) if rows else None


@inline
def _sample_one(light: PointLight, point: Vec3) -> LightSample:
    offset = light.position - point
    squared = maximum(dot(offset, offset), TINY)
    distance = sqrt(squared)
    direction = offset / distance
    fade = clamp((-dot(direction, light.axis) - light.edge) * light.sharpness, 0, 1)
    return LightSample(direction, distance, light.intensity * (fade * fade / squared), Float(INFINITY))


@inline
def sample(lights: Table[PointLight], context: LightSampleContext, random: Vec2) -> LightSample:
    """Choose one by how brightly it shines here, in a single pass: a reservoir that reuses its random number."""
    u, chosen = random.x, _sample_one(lights[0], context.origin)
    total = chosen_brightness = largest_component(chosen.weight)
    for k in range(1, len(lights)):
        other = _sample_one(lights[k], context.origin)
        brightness = largest_component(other.weight)
        total += brightness
        chance = brightness / maximum(total, TINY)
        wins = u < chance
        u = minimum(select(wins, u / chance, (u - chance) / (1 - chance)), ALMOST_ONE)
        chosen, chosen_brightness = select(wins, other, chosen), select(wins, brightness, chosen_brightness)
    weight = chosen.weight * (total / maximum(chosen_brightness, TINY))
    return LightSample(chosen.direction, chosen.distance, weight, chosen.pdf)


LIGHT = LightKind(
    name="point",
    types={
        "point": dict.fromkeys(("position", "intensity")),
        "spot": dict.fromkeys(("position", "intensity", "direction", "angle")),
    },
    data=Table[PointLight],
    prepare=prepare,
    sample=sample,
)
