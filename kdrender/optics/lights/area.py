"""Emitters, which are primitives whose material emits. They are sampled over their area, or as `solid_angle.py` says.

To choose among rows, each is given an interval of [0, 1). It begins at the row's `first`, and is `share` long.
"""

from typing import NamedTuple

from kdrender.lanes import (
    Float,
    Int,
    Long,
    Mask,
    Table,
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
from kdrender.lanes.bisection import bisect, bisect_between
from kdrender.optics.lights.interface import LightSample
from kdrender.shapes.primitive import INSTANCE_SHIFT, instance_of

KIND_SHIFT = 32  # of a primitive's kind, in a leaf's key
_ROUNDING = 2.0**-19  # bounds how far a shadow ray's end strays, as a share of its length


class EmitterRow(NamedTuple):
    """One emitting primitive, as a row of the file's section of emitters."""

    primitive: Long
    first: Float
    share: Float


class EmitterGroup(NamedTuple):
    """The emitters of one instance, or all those of one kind of primitive.

    The groups' intervals fill [0, 1), and so do those of each group's rows.
    """

    first: Float
    share: Float
    instance: Int
    first_row: Int
    rows: Int


class EmitterLeaf(NamedTuple):
    """A light of the light tree: one placed emitter, or a run of them."""

    key: Long  # names its first emitter by, from the high bits down, the instance, the kind and the stored face
    density: Float  # one over its area
    node: Int  # 0 if it is so dark that it is not in the tree
    first_row: Int
    rows: Int


class Emission(NamedTuple):
    """How a material emits."""

    radiance: Vec3
    both_sides: Float


class Apparent(NamedTuple):
    """How large a primitive is from a point."""

    area: Float
    solid_angle: Float  # 0 if it is sampled by its area from there


@inline
def _start_of(row: EmitterRow) -> Float:
    return row.first


@inline
def choose_primitive(rows: Table[EmitterRow], leaf: EmitterLeaf, random: Float) -> tuple[Long, Float]:
    """Return the placed primitive of a leaf whose interval holds `random`, and the number's place in that interval."""
    row = rows[bisect_between(rows, _start_of, random, leaf.first_row, leaf.rows)]
    primitive: Long = row.primitive | (instance_of(leaf.key) << INSTANCE_SHIFT)
    return primitive, clamp((random - row.first) / row.share, 0, 1)


@inline
def _key_of(leaf: EmitterLeaf) -> Long:
    return leaf.key


@inline
def leaf_of(leaves: Table[EmitterLeaf], key: Long) -> EmitterLeaf:
    """Return the leaf that holds the emitter with this key. The leaves are in the order of their keys."""
    return leaves[bisect(leaves, _key_of, key)]


@inline
def shines(emission: Emission, cosine: Float) -> Mask:
    """Return whether an emitter sends its radiance to a receiver. `cosine` is positive if that is in front of it."""
    return (cosine > 0) | (emission.both_sides != 0)


@inline
def pdf_of(density: Float, apparent: Apparent, cosine: Float, squared_distance: Float) -> Float:
    """Return the density per solid angle at a point of an emitter. `density` is the emitter's chance over its area."""
    by_angle = apparent.solid_angle > 0
    area = select(by_angle, apparent.area, squared_distance)
    return density * area / select(by_angle, apparent.solid_angle, maximum(abs(cosine), 1e-9))


@inline
def towards_point(
    emission: Emission, density: Float, apparent: Apparent, offset: Vec3, normal: Vec3, ray_offset: Float
) -> LightSample:
    """Return the light sample that leads to the point of an emitter at this offset from the receiver.

    It aims just off the surface, by more than the rounding of its own direction, so that the emitter does not shadow
    itself.
    """
    gap = fma(largest_component(abs(offset)), _ROUNDING, ray_offset)
    offset += face_forward(normal, -offset) * gap
    distance = sqrt(dot(offset, offset))
    direction = offset / distance
    cosine = -dot(normal, direction)
    pdf = pdf_of(density, apparent, cosine, distance * distance)
    weight = select((pdf > 0) & shines(emission, cosine), emission.radiance / pdf, 0)
    return LightSample(direction, distance, weight, pdf)
