"""A ray, its hit, and what traversal works out about a ray before it starts."""

from typing import Any, NamedTuple

from kdrender.lanes import (
    Float,
    Int,
    Long,
    Mask,
    Vec2,
    Vec3,
    broadcast,
    fma,
    kernel,
    largest_component,
    maximum,
    minimum,
    select,
    smallest_component,
)
from kdrender.tree.node import Tree

MISS = -1

# The triangle test and the plane distances together err by under 8 roundings of the largest coordinate in play.
_MARGIN = 2.0**-21
_SHALLOWEST = 1e-20  # a direction's component is kept from zero, so that no distance is a NaN


class Ray(NamedTuple):
    """In the tree's own coordinates, with a direction of length near 1. A hit needs least < distance < greatest."""

    origin: Vec3
    direction: Vec3
    least: Float
    greatest: Float


class Hit(NamedTuple):
    distance: Float
    face: Int  # or MISS, and then the other fields mean nothing
    triangle: Long  # its position in the file
    weights: Vec2  # of the second and third corners


class Rank(NamedTuple):
    """A hit's place among those of its ray. The order is total, so a ray can go on from any hit and miss none."""

    distance: Float
    face: Int


class Axes(NamedTuple):
    x: Int
    y: Int
    z: Int


class Turned(NamedTuple):
    """A ray with its axes rotated so that it runs mostly along z, as the triangle test wants."""

    origin: Vec3
    direction: Vec3
    shear: Vec2
    least: Float


class Course(NamedTuple):
    """A ray as the split planes see it."""

    origin: Vec3
    inverse: Vec3
    margin: Float  # how thick every plane is taken to be, so that rounding lets no ray slip between cells
    near: Float
    far: Float


class Pace(NamedTuple):
    """Along one axis, a ray enters a thick plane at plane * inverse + enters, and likewise leaves it."""

    inverse: Float
    enters: Float
    exits: Float


class Aim(NamedTuple):
    """All that the triangle test needs of a ray."""

    ray: Turned
    axes: Axes  # which of the tree's axes each turned one is


class Flight(NamedTuple):
    """One ray's entry in a batch."""

    ray: Ray
    hit: Hit
    after: Rank  # which its hit must follow
    course: Course
    waiting: Int  # a list of the rays that are left for the stream


@kernel
def precedes(a: Any, b: Any) -> Any:
    """For hits and ranks."""
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.face < b.face))


@kernel
def crossing(split: Any, origin: Any, inverse: Any, margin: Any) -> tuple[Any, Any]:
    """The distances at which a ray enters and leaves a thick plane."""
    middle, pace = (split - origin) * inverse, abs(inverse)
    return fma(-margin, pace, middle), fma(margin, pace, middle)


@kernel
def pace_of(origin: Float, inverse: Float, margin: Float) -> Pace:
    slack = margin * abs(inverse)
    return Pace(inverse, fma(-origin, inverse, -slack), fma(-origin, inverse, slack))


@kernel
def _inverse(component: Float) -> Float:
    return 1 / select(abs(component) > _SHALLOWEST, component, _SHALLOWEST)


@kernel
def plot_course(tree: Tree, ray: Ray) -> Course:
    """The course is empty, with not near <= far, for a ray that misses the tree's box or has a NaN for a limit."""
    low = broadcast(tree.low)
    high = broadcast(tree.high)
    inverse = Vec3(_inverse(ray.direction.x), _inverse(ray.direction.y), _inverse(ray.direction.z))
    margin = (largest_component(maximum(-low, high)) + largest_component(abs(ray.origin))) * _MARGIN
    to_low, to_high = (low - ray.origin - margin) * inverse, (high - ray.origin + margin) * inverse
    near = maximum(largest_component(minimum(to_low, to_high)), ray.least)
    far = minimum(smallest_component(maximum(to_low, to_high)), ray.greatest)
    return Course(ray.origin, inverse, margin, near, far)


@kernel
def rotated(v: Any, along_x: Mask, along_y: Mask) -> Any:
    return select(along_x, Vec3(v.y, v.z, v.x), select(along_y, Vec3(v.z, v.x, v.y), v))


@kernel
def turn(ray: Ray) -> Aim:
    size = abs(ray.direction)
    along_x, along_y = size.x >= maximum(size.y, size.z), size.y >= size.z
    axes = select(
        along_x,
        Axes(Int(1), Int(2), Int(0)),
        select(along_y, Axes(Int(2), Int(0), Int(1)), Axes(Int(0), Int(1), Int(2))),
    )
    direction = rotated(ray.direction, along_x, along_y)
    shear = Vec2(-direction.x / direction.z, -direction.y / direction.z)
    return Aim(Turned(rotated(ray.origin, along_x, along_y), direction, shear, ray.least), axes)
