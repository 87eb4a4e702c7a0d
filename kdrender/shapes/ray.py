"""A ray, its hit, and what traversal works out about a ray before it starts."""

from typing import Any, NamedTuple

from kdrender.lanes import (
    Float,
    Int,
    Long,
    Mask,
    Queue,
    Vec2,
    Vec3,
    broadcast,
    inline,
    maximum,
    select,
)

MISS = -1


class Ray(NamedTuple):
    """In the tree's own coordinates, with a direction of length near 1. A hit needs t_min < distance < t_max."""

    origin: Vec3
    direction: Vec3
    t_min: Float
    t_max: Float


class Hit(NamedTuple):
    distance: Float
    face: Long  # or MISS, and then the other fields mean nothing
    primitive: Long  # see `primitive.py`
    barycentrics: Vec2  # of the second and third corners, or a capsule's own coordinates


class HitKey(NamedTuple):
    """A hit's place among those of its ray. The order is total, so a ray can go on from any hit and miss none."""

    distance: Float
    face: Long


class Axes(NamedTuple):
    x: Int
    y: Int
    z: Int


class ShearedRay(NamedTuple):
    """A ray with its axes rotated so that it runs mostly along z, as the triangle test wants."""

    origin: Vec3
    direction: Vec3
    shear: Vec2
    t_min: Float


class WatertightRay(NamedTuple):
    """All that the triangle test needs of a ray."""

    ray: ShearedRay
    axes: Axes  # which of the tree's axes each permuted one is


@inline
def ray_in_every_lane(rays: Queue[Ray], number: int) -> Ray:
    origin, direction, t_min, t_max = rays[number]
    return Ray(broadcast(origin), broadcast(direction), Float(t_min), Float(t_max))


@inline
def precedes(a: Any, b: Any) -> Any:
    """For hits and their keys."""
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.face < b.face))


@inline
def rotated(v: Any, along_x: Mask, along_y: Mask) -> Any:
    return select(along_x, Vec3(v.y, v.z, v.x), select(along_y, Vec3(v.z, v.x, v.y), v))


@inline
def shear_ray(ray: Ray) -> WatertightRay:
    size = abs(ray.direction)
    along_x, along_y = size.x >= maximum(size.y, size.z), size.y >= size.z
    axes = select(
        along_x,
        Axes(Int(1), Int(2), Int(0)),
        select(along_y, Axes(Int(2), Int(0), Int(1)), Axes(Int(0), Int(1), Int(2))),
    )
    direction = rotated(ray.direction, along_x, along_y)
    shear = Vec2(-direction.x / direction.z, -direction.y / direction.z)
    return WatertightRay(ShearedRay(rotated(ray.origin, along_x, along_y), direction, shear, ray.t_min), axes)
