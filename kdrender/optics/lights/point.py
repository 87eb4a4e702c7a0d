"""Lamps, which are point lights and spots. A point light is a spot whose cone takes in everything."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST
from kdrender.description.light import Light
from kdrender.lanes import (
    INFINITY,
    TINY,
    Float,
    Vec3,
    clamp,
    dot,
    inline,
    maximum,
    sqrt,
)
from kdrender.lanes.table import rows_of
from kdrender.optics.lights.interface import (
    Lighting,
    LightSample,
    unit_vector,
)

# Each has its keys in a scene file.
TYPES = {
    "point": dict.fromkeys(("position", "intensity")),
    "spot": dict.fromkeys(("position", "intensity", "direction", "angle")),
}


class PointLight(NamedTuple):
    position: Vec3
    intensity: Vec3
    axis: Vec3
    edge: Float  # the cosine at which it is dark
    sharpness: Float  # one over the cosines that it takes to come up to full strength
    inverse_range: Float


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
        "inverse_range": min(1 / (light.range * lighting.scale), LARGEST) if light.range else 0,
    }


def lamps_in(lighting: Lighting) -> NDArray[Any]:
    return rows_of(PointLight, (_row(lighting, light) for light in lighting.lights if light.type in TYPES))


@inline
def towards(light: PointLight, point: Vec3) -> LightSample:
    offset = light.position - point
    squared = maximum(dot(offset, offset), TINY)
    distance = sqrt(squared)
    direction = offset / distance
    fade = clamp((-dot(direction, light.axis) - light.edge) * light.sharpness, 0, 1)
    reached = distance * light.inverse_range
    window = maximum(1 - (reached * reached) * (reached * reached), 0)  # as KHR_lights_punctual recommends
    return LightSample(direction, distance, light.intensity * (fade * fade * window / squared), Float(INFINITY))
