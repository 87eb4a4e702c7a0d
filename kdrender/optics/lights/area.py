"""Emitting primitives, chosen by power and then sampled evenly over their area."""

from typing import Any, NamedTuple

from kdrender.lanes import (
    Float,
    Int,
    Long,
    Table,
    Vec3,
    any_lane,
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
from kdrender.optics.lights.interface import LightEval, LightSample


class EmitterRow(NamedTuple):
    """A row of the emitters section."""

    primitive: Long
    first: Float  # its stretch of [0, 1)
    share: Float


class EmitterGroup(NamedTuple):
    """The emitters of one instance, or all of one kind. Their stretches fill [0, 1) again."""

    first: Float  # its own stretch
    share: Float
    instance: Int
    first_row: Int
    rows: Int


class Emission(NamedTuple):
    """How a material emits."""

    radiance: Vec3
    both_sides: Float
    density: Float  # of the samples on it, by area


@inline
def choose(table: Table[Any], first: Int, count: Int, random: Float) -> tuple[Any, Float]:
    """Of `count` rows from `first` on, the one whose stretch holds a number, and that number's place in the stretch."""
    while any_lane(count > 1):
        half = maximum(count, 1) >> 1
        first, count = select(table[first + half].first <= random, first + half, first), count - half
    chosen = table[first]
    return chosen, clamp((random - chosen.first) / chosen.share, 0, 1)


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
