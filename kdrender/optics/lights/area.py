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
    fma,
    kernel,
    largest_component,
    maximum,
    select,
    sqrt,
    towards,
)
from kdrender.optics import warps
from kdrender.optics.lights.interface import Incident, Seen


class Emitter(NamedTuple):
    """A row of the emitters section."""

    triangle: Long
    first: Float  # its stretch of [0, 1)
    share: Float


class Glow(NamedTuple):
    """How a material emits."""

    radiance: Vec3
    both_sides: Float
    density: Float  # of the samples on it, by area


@kernel
def choose(emitters: Table[Emitter], random: Vec2) -> tuple[Long, Vec2]:
    """A triangle, and the weights of a point on it."""
    first, count = Int(0), len(emitters)
    while count > 1:
        half = count >> 1
        first, count = select(emitters[first + half].first <= random.x, first + half, first), count - half
    chosen = emitters[first]
    return chosen.triangle, warps.triangle(Vec2(clamp((random.x - chosen.first) / chosen.share, 0, 1), random.y))


@kernel
def seen(glow: Glow, cosine: Float, distance: Float) -> Seen:
    """`cosine` is positive in front of the triangle."""
    shines = (cosine > 0) | (glow.both_sides != 0)
    return Seen(select(shines, glow.radiance, 0), glow.density * distance * distance / maximum(abs(cosine), 1e-9))


@kernel
def towards_point(glow: Glow, point: Vec3, front: Vec3, clearance: Float, origin: Vec3) -> Incident:
    """The shadow ray aims just off the triangle, by more than the rounding of its own direction."""
    offset = point - origin
    gap = fma(largest_component(abs(offset)), 2.0**-19, clearance)
    offset += towards(front, -offset) * gap
    distance = sqrt(dot(offset, offset))
    direction = offset / distance
    radiance, pdf = seen(glow, -dot(front, direction), distance)
    return Incident(direction, distance, radiance / pdf, pdf)
