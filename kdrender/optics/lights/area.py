"""Emitting triangles, chosen by power and then sampled evenly over their area."""

from typing import NamedTuple

from kdrender.lanes import (
    Float,
    Int,
    Long,
    Table,
    Vec2,
    Vec3,
    clamp,
    dot,
    face_forward,
    fma,
    inline,
    largest_component,
    maximum,
    select,
    sqrt,
)
from kdrender.optics import warps
from kdrender.optics.lights.interface import LightEval, LightSample


class EmitterRow(NamedTuple):
    """A row of the emitters section."""

    triangle: Long
    first: Float  # its stretch of [0, 1)
    share: Float


class Emission(NamedTuple):
    """How a material emits."""

    radiance: Vec3
    both_sides: Float
    density: Float  # of the samples on it, by area


@inline
def choose(emitters: Table[EmitterRow], random: Vec2) -> tuple[Long, Vec2]:
    """A triangle, and the weights of a point on it."""
    first, count = Int(0), len(emitters)
    while count > 1:
        half = count >> 1
        first, count = select(emitters[first + half].first <= random.x, first + half, first), count - half
    chosen = emitters[first]
    return chosen.triangle, warps.triangle(Vec2(clamp((random.x - chosen.first) / chosen.share, 0, 1), random.y))


@inline
def evaluate(emission: Emission, cosine: Float, distance: Float) -> LightEval:
    """`cosine` is positive in front of the triangle."""
    shines = (cosine > 0) | (emission.both_sides != 0)
    return LightEval(
        select(shines, emission.radiance, 0), emission.density * distance * distance / maximum(abs(cosine), 1e-9)
    )


@inline
def towards_point(emission: Emission, point: Vec3, normal: Vec3, ray_offset: Float, origin: Vec3) -> LightSample:
    """The shadow ray aims just off the triangle, by more than the rounding of its own direction."""
    offset = point - origin
    gap = fma(largest_component(abs(offset)), 2.0**-19, ray_offset)
    offset += face_forward(normal, -offset) * gap
    distance = sqrt(dot(offset, offset))
    direction = offset / distance
    radiance, pdf = evaluate(emission, -dot(normal, direction), distance)
    return LightSample(direction, distance, radiance / pdf, pdf)
