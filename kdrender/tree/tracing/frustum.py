"""A packet's rays seen as one thick ray, so that most of a leaf's triangles are culled four at a time."""

from typing import NamedTuple

import numpy as np

from kdrender.lanes import (
    INFINITY,
    Float,
    Mask,
    Vec2,
    Vec3,
    fma,
    inline,
    maximum,
    movemask,
    reduce_max,
    reduce_min,
    select,
)
from kdrender.shapes.ray import ShearedRay


class Frustum(NamedTuple):
    """In plain numbers. Each ray's shear is within `spread` of this one, and its origin within `radius` sideways."""

    origin: Vec3
    shear: Vec2
    spread: Vec2
    radius: Float


@inline
def _middle_and_reach(values: Float, members: Mask) -> tuple[Float, Float]:
    low, high = reduce_min(select(members, values, INFINITY)), reduce_max(select(members, values, -INFINITY))
    return (low + high) * np.float32(0.5), (high - low) * np.float32(0.5)


@inline
def frustum_around(rays: ShearedRay, origin: Vec3, margin: Float, members: Mask) -> Frustum:
    """`origin` is that of any member. The radius also covers all rounding, here and in the triangle test."""
    x, y = _middle_and_reach(rays.shear.x, members), _middle_and_reach(rays.shear.y, members)
    apart = abs(rays.origin - origin)
    radius = reduce_max(select(members, fma(margin, 4, maximum(apart.x, apart.y) + apart.z), 0))
    return Frustum(origin, Vec2(x[0], y[0]), Vec2(x[1], y[1]), radius)


@inline
def _all_corners(mask: Mask) -> int:
    return (movemask(mask) & 0x7777) + 0x1111  # three set bits carry into the fourth


@inline
def culled(frustum: Frustum, x: Float, y: Float, z: Float) -> int:
    """Bit 4 k + 3 is set if triangle k, whose corners are in three of four lanes, lies wholly to one side.

    Trying the triangle's edges as well culls too few more to pay.
    """
    z -= frustum.origin.z
    x, y = fma(z, frustum.shear.x, x - frustum.origin.x), fma(z, frustum.shear.y, y - frustum.origin.y)
    wide, high = fma(abs(z), frustum.spread.x, frustum.radius), fma(abs(z), frustum.spread.y, frustum.radius)
    beside = _all_corners(x > wide) | _all_corners(x < -wide) | _all_corners(y > high) | _all_corners(y < -high)
    return beside & 0x8888
