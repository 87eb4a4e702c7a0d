"""Emitting primitives, which are sampled evenly over their area."""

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

KIND_SHIFT = 32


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


class EmitterLeaf(NamedTuple):
    """A light of the light tree: one placed emitter, or a run of them."""

    key: Long  # of its first: from the high bits down, the instance, the kind and the stored face
    density: Float  # one over its area
    node: Int
    first_row: Int
    rows: Int


class Emission(NamedTuple):
    """How a material emits."""

    radiance: Vec3
    both_sides: Float


@inline
def choose(table: Table[Any], first: Int, count: Int, random: Float) -> tuple[Any, Float]:
    """Of `count` rows from `first` on, the one whose stretch holds a number, and that number's place in the stretch."""
    while any_lane(count > 1):
        half = maximum(count, 1) >> 1
        first, count = select(table[first + half].first <= random, first + half, first), count - half
    chosen = table[first]
    return chosen, clamp((random - chosen.first) / chosen.share, 0, 1)


@inline
def leaf_of(leaves: Table[EmitterLeaf], key: Long) -> EmitterLeaf:
    first, count = Int(0), len(leaves)
    while count > 1:
        half = count >> 1
        first, count = select(leaves[first + half].key <= key, first + half, first), count - half
    return leaves[first]


@inline
def evaluate(emission: Emission, density: Float, cosine: Float, distance: Float) -> LightEval:
    """`density` is that of the samples on it, by area. `cosine` is positive in front of it."""
    shines = (cosine > 0) | (emission.both_sides != 0)
    return LightEval(select(shines, emission.radiance, 0), density * distance * distance / maximum(abs(cosine), 1e-9))


@inline
def towards_point(
    emission: Emission, density: Float, point: Vec3, normal: Vec3, ray_offset: Float, origin: Vec3
) -> LightSample:
    """The shadow ray aims just off the triangle, by more than the rounding of its own direction."""
    offset = point - origin
    gap = fma(largest_component(abs(offset)), 2.0**-19, ray_offset)
    offset += face_forward(normal, -offset) * gap
    distance = sqrt(dot(offset, offset))
    direction = offset / distance
    radiance, pdf = evaluate(emission, density, -dot(normal, direction), distance)
    return LightSample(direction, distance, select(pdf > 0, radiance / pdf, 0), pdf)
