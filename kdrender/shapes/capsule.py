"""Lines are capsules: all that lies within a radius of a segment. Points are spheres, which are capsules of no length.

A hit's two coordinates are polar. Their direction goes round the axis. Their length runs to 1 over the first cap,
to 2 along the side, and to 3 over the other cap. The caps are projected stereographically, which loses no precision.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import (
    INFINITY,
    TINY,
    Float,
    Int,
    Long,
    Static,
    Vec2,
    Vec3,
    broadcast,
    clamp,
    dot,
    inline,
    largest_component,
    lerp,
    maximum,
    minimum,
    normalize,
    select,
    sqrt,
)
from kdrender.lanes.elementary import on_circle
from kdrender.lanes.geometry import TINY_DOUBLE
from kdrender.lanes.memory import Memory, fetch, peek
from kdrender.shapes.basis import Basis, basis_around, to_local, to_world
from kdrender.shapes.primitive import LINE, POINT, kind_of, position_of
from kdrender.shapes.triangle import read_vec3, widened

FACE_OFFSET, RADIUS_OFFSET, MATERIAL_OFFSET, COLORS_OFFSET, _END_OFFSET = 12, 16, 20, 24, 32


class Capsule(NamedTuple):
    """As the file holds it. A sphere stops before `end`."""

    start: Vec3
    face: Int
    radius: Float
    material: Int
    start_color: Int
    end_color: Int
    end: Vec3
    unused: Int


@inline
def fetch_capsule(file: Memory, primitive: Long) -> Capsule:
    start, face, radius, material, start_color, end_color, end, unused = fetch(Capsule, file, position_of(primitive))
    end = select(kind_of(primitive) == POINT, start, end)
    return Capsule(start, face, radius, material, start_color, end_color, end, unused)


@inline
def _span(offset: Any, direction: Any, radius: float) -> tuple[Any, Any]:
    """Where a line enters and leaves a ball, by its nearest approach (Haines and others, Ray Tracing Gems, chapter 7).

    It enters after it leaves if it misses. With no direction, it is inside for ever or never.
    """
    speed = maximum(dot(direction, direction), TINY_DOUBLE)
    middle = -dot(offset, direction) / speed
    nearest = offset + direction * middle
    inside = radius * radius - dot(nearest, nearest)
    if not inside > 0:
        return INFINITY, -INFINITY
    half = sqrt(inside / speed)
    return middle - half, middle + half


@inline
def radius_at(address: int) -> float:
    return np.float64(peek(np.float32, address + RADIUS_OFFSET))


@inline
def _sphere_span(address: int, origin: Any, direction: Any) -> tuple[float, float]:
    return _span(origin - widened(read_vec3(address)), direction, radius_at(address))


@inline
def _capsule_span(address: int, origin: Any, direction: Any) -> tuple[float, float]:
    """It is convex, so its span is the union of those of its cylinder and its two balls."""
    start, end, radius = widened(read_vec3(address)), widened(read_vec3(address + _END_OFFSET)), radius_at(address)
    offset, axis = origin - start, end - start
    scale = 1 / maximum(dot(axis, axis), TINY_DOUBLE)
    along: Any = dot(offset, axis) * scale
    rate: Any = dot(direction, axis) * scale
    enters, exits = _span(offset - axis * along, direction - axis * rate, radius)
    if enters > exits:
        return enters, exits
    rate = rate if abs(rate) > TINY_DOUBLE else TINY_DOUBLE
    at_start, at_end = -along / rate, (1 - along) / rate
    enters, exits = maximum(enters, minimum(at_start, at_end)), minimum(exits, maximum(at_start, at_end))
    if enters > exits:
        enters, exits = INFINITY, -INFINITY
    first, last = _span(offset, direction, radius), _span(origin - end, direction, radius)
    return minimum(enters, minimum(first[0], last[0])), maximum(exits, maximum(first[1], last[1]))


@dataclass(frozen=True, eq=False, kw_only=True)
class RoundShape(Static):
    kind: int
    size: int  # in a file, in bytes
    end_offset: int
    # From its address and a ray in plain float64, the distances at which that enters and leaves it.
    span: Callable[[int, Any, Any], tuple[float, float]]


SPHERE = RoundShape(name="points", kind=POINT, size=32, end_offset=0, span=_sphere_span)
CAPSULE = RoundShape(name="lines", kind=LINE, size=48, end_offset=_END_OFFSET, span=_capsule_span)
ROUND_SHAPES = (SPHERE, CAPSULE)
AnyRoundShape = Annotated[RoundShape, ROUND_SHAPES]


@inline
def _basis(axis: Vec3) -> Basis:
    longest = largest_component(abs(axis))
    return basis_around(select(longest > TINY, normalize(axis / longest), Vec3(Float(0), Float(0), Float(1))))


@inline
def _coordinates(along: Float, local: Vec3) -> Vec2:
    """From the share of the way along the axis, and the normal in the axis's basis."""
    rim = sqrt(local.x * local.x + local.y * local.y)
    past_rim = 1 - rim / (1 + abs(local.z))
    length = 1 + along + select(local.z < 0, -past_rim, past_rim)
    return select(rim > 0, Vec2(local.x * (length / rim), local.y * (length / rim)), Vec2(length, Float(0)))


@inline
def coordinates_of(shape: RoundShape, address: int, point: Any) -> Vec2:
    """Of a point on the surface, which is in plain float64."""
    start = widened(read_vec3(address))
    axis = widened(read_vec3(address + shape.end_offset)) - start
    along = clamp(dot(point - start, axis) / maximum(dot(axis, axis), TINY_DOUBLE), 0.0, 1.0)
    normal = normalize(broadcast((point - start - axis * along) / radius_at(address)))
    local = to_local(_basis(broadcast(axis)), normal)
    return _coordinates(Float(along) if dot(axis, axis) > 0 else Float(local.z > 0), local)


@inline
def share_along(coordinates: Vec2) -> Float:
    """The weight of the axis's end."""
    return clamp(sqrt(coordinates.x * coordinates.x + coordinates.y * coordinates.y) - 1, 0, 1)


@inline
def point_and_normal(capsule: Capsule, coordinates: Vec2) -> tuple[Vec3, Vec3]:
    length = sqrt(coordinates.x * coordinates.x + coordinates.y * coordinates.y)
    projected = minimum(minimum(length, 3 - length), 1)
    scale = 1 / (1 + projected * projected)
    rim, height = 2 * projected * scale / maximum(length, TINY), 2 * scale - 1
    local = Vec3(coordinates.x * rim, coordinates.y * rim, select(length < 1.5, -height, height))
    normal = to_world(_basis(capsule.end - capsule.start), local)
    return lerp(capsule.start, capsule.end, share_along(coordinates)) + normal * capsule.radius, normal


@inline
def sample_surface(capsule: Capsule, random: Vec2) -> Vec2:
    """Evenly by area. A ball has as much of that at each height as its cylinder does."""
    axis = capsule.end - capsule.start
    length = sqrt(dot(axis, axis))
    height = random.x * (length + 2 * capsule.radius) - capsule.radius
    z = (height - clamp(height, 0, length)) / capsule.radius
    (x, y), rim = on_circle(random.y), sqrt(maximum(1 - z * z, 0))
    return _coordinates(clamp(height / maximum(length, TINY), 0, 1), Vec3(x * rim, y * rim, z))


def capsule_areas(axes: NDArray[np.float64], radii: Any) -> NDArray[np.float64]:
    return np.asarray(2 * np.pi * radii * (np.sqrt(np.einsum("ij,ij->i", axes, axes)) + 2 * radii))
