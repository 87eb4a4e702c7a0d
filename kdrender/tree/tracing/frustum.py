"""A packet's rays seen as one thick ray, so that most of a leaf's triangles are dismissed four at a time."""

from typing import NamedTuple

import numpy as np

from kdrender.lanes import INFINITY, Float, Mask, Vec2, Vec3, bits, fma, kernel, largest, maximum, select, smallest
from kdrender.shapes.ray import Turned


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
def _all_corners(mask: Mask) -> int:
    return (bits(mask) & 0x7777) + 0x1111  # three set bits carry into the fourth


@kernel
def dismissed(beam: Beam, x: Float, y: Float, z: Float) -> int:
    """Bit 4 k + 3 is set if triangle k, whose corners are in three of four lanes, lies wholly to one side.

    Trying the triangle's edges as well dismisses too few more to pay.
    """
    z -= beam.origin.z
    x, y = fma(z, beam.shear.x, x - beam.origin.x), fma(z, beam.shear.y, y - beam.origin.y)
    wide, high = fma(abs(z), beam.spread.x, beam.radius), fma(abs(z), beam.spread.y, beam.radius)
    beside = _all_corners(x > wide) | _all_corners(x < -wide) | _all_corners(y > high) | _all_corners(y < -high)
    return beside & 0x8888
