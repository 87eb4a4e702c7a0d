"""A packet's rays seen as one thick ray, so that most of a leaf's triangles are dismissed four at a time."""

from typing import NamedTuple

import numpy as np

from kdrender.lanes import INFINITY, Float, Mask, Vec2, Vec3, bits, fma, kernel, largest, maximum, select, smallest
from kdrender.lanes.functions import rotate_triples
from kdrender.tree.ray import Turned


class Beam(NamedTuple):
    """In plain numbers. Each ray's shear is within `spread` of this one, and its origin within `radius` sideways."""

    origin: Vec3
    shear: Vec2
    spread: Vec2
    radius: Float


@kernel
def _middle_and_reach(values: Float, members: Mask) -> tuple[Float, Float]:
    low, high = smallest(select(members, values, INFINITY)), largest(select(members, values, -INFINITY))
    return (low + high) * np.float32(0.5), (high - low) * np.float32(0.5)


@kernel
def beam_around(rays: Turned, origin: Vec3, margin: Float, members: Mask) -> Beam:
    """`origin` is that of any member. The radius also covers all rounding, here and in the triangle test."""
    x, y = _middle_and_reach(rays.shear.x, members), _middle_and_reach(rays.shear.y, members)
    apart = abs(rays.origin - origin)
    radius = largest(select(members, fma(margin, 4, maximum(apart.x, apart.y) + apart.z), 0))
    return Beam(origin, Vec2(x[0], y[0]), Vec2(x[1], y[1]), radius)


@kernel
def dismissed(beam: Beam, x: Float, y: Float, z: Float) -> int:
    """Bit 4 k + 3 is set if every ray misses triangle k, whose corners are in three of four lanes.

    Which side of an edge a ray passes is linear in its shear, so the beam's corners bound it.
    """
    z -= beam.origin.z
    x, y = fma(z, beam.shear.x, x - beam.origin.x), fma(z, beam.shear.y, y - beam.origin.y)
    next_x, next_y, next_z = rotate_triples(x), rotate_triples(y), rotate_triples(z)
    size = fma(abs(z), beam.spread.x + beam.spread.y, abs(x) + abs(y) + beam.radius)
    doubt = (size + rotate_triples(size)) * beam.radius
    doubt = fma(abs(fma(z, next_y, -y * next_z)), beam.spread.x, doubt)
    doubt = fma(abs(fma(z, next_x, -x * next_z)), beam.spread.y, doubt)
    side = fma(x, next_y, -y * next_x)
    return (bits(side > doubt) & 0x7777) + 0x7777 & (bits(side < -doubt) & 0x7777) + 0x7777 & 0x8888
