"""Capsules and spheres, which are the shapes that a model's lines and points are given.

A capsule is all that lies within a radius of a segment, which is its axis. A sphere is a capsule of no length.

Where a triangle's hit has barycentrics, a capsule's has two coordinates of its own, which are polar. Their direction
goes round the axis. Their length runs from 0 to 1 over the first cap, on to 2 along the side, and on to 3 over the
other cap. The caps are projected stereographically, which loses no precision.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import (
    TINY,
    Double,
    Float,
    Int,
    Long,
    Static,
    Vec2,
    Vec3,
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
from kdrender.lanes.memory import Memory, fetch_read_only, peek
from kdrender.shapes.basis import Basis, basis_around, to_local, to_world
from kdrender.shapes.primitive import LINE, POINT, kind_of, position_of
from kdrender.shapes.triangle import narrowed, widened

# These say where the fields of a stored `Capsule` lie, in bytes.
FACE_OFFSET = 12
RADIUS_OFFSET = 16
MATERIAL_OFFSET = 20
COLORS_OFFSET = 24
_END_OFFSET = 32

# In a file that has scans, a sphere's `end_color` is one of these, or else the code of the scanned surface's normal.
BALL = 0  # it is the sphere that is measured
NO_PLANE = 1  # it is the centre


class Capsule(NamedTuple):
    """A capsule as the file stores it. A sphere's record stops before `end`."""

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
    """Return the capsule that each lane's primitive number names. A sphere gets its start as its end."""
    stored = fetch_read_only(Capsule, file, position_of(primitive))
    start, face, radius, material, start_color, end_color, end, unused = stored
    end = select(kind_of(primitive) == POINT, start, end)
    return Capsule(start, face, radius, material, start_color, end_color, end, unused)


@inline
def radius_at(address: int) -> float:
    """Return the radius of the sphere or the capsule that is stored at an address."""
    return np.float64(peek(np.float32, address + RADIUS_OFFSET))


@dataclass(frozen=True, eq=False, kw_only=True)
class RoundShape(Static):
    """What differs between spheres and capsules, as the static argument of a kernel that serves either."""

    kind: int  # as `primitive.py` numbers them
    size: int  # in a file, in bytes
    end_offset: int  # where the end of the axis is stored, in bytes. A sphere's end is its start


SPHERE = RoundShape(name="points", kind=POINT, size=32, end_offset=0)
CAPSULE = RoundShape(name="lines", kind=LINE, size=48, end_offset=_END_OFFSET)
ROUND_SHAPES = (SPHERE, CAPSULE)
AnyRoundShape = Annotated[RoundShape, ROUND_SHAPES]


@inline
def fetch_shape(shape: RoundShape, file: Memory, position: Long) -> Capsule:
    """Return the capsule at each lane's position, where all have one shape. A sphere gets its start as its end."""
    start, face, radius, material, start_color, end_color, end, unused = fetch_read_only(Capsule, file, position)
    end = select(shape.kind == POINT, start, end)
    return Capsule(start, face, radius, material, start_color, end_color, end, unused)


@inline
def _basis(axis: Vec3) -> Basis:
    """Return a basis whose z runs along an axis of any length. A sphere has no axis, and gets the scene's z."""
    longest = largest_component(abs(axis))
    direction = select(longest > TINY, normalize(axis / longest), Vec3(Float(0), Float(0), Float(1)))
    return basis_around(direction)


@inline
def _coordinates(along: Float, local: Vec3) -> Vec2:
    """Return a point's coordinates, given its share of the way along the axis, and its normal in `_basis`."""
    rim = sqrt(local.x * local.x + local.y * local.y)
    past_rim = 1 - rim / (1 + abs(local.z))  # this is 0 on the side, and 1 at a pole
    length = 1 + along + select(local.z < 0, -past_rim, past_rim)
    return select(rim > 0, Vec2(local.x * (length / rim), local.y * (length / rim)), Vec2(length, Float(0)))


@inline
def coordinates_of(capsule: Capsule, point: Any) -> Vec2:
    """Return the coordinates of a point on a capsule. The point is in float64."""
    start = widened(capsule.start)
    axis = widened(capsule.end) - start
    along = clamp(dot(point - start, axis) / maximum(dot(axis, axis), TINY_DOUBLE), 0.0, 1.0)
    normal = normalize(narrowed((point - start - axis * along) / Double(capsule.radius)))
    local = to_local(_basis(narrowed(axis)), normal)
    # A sphere has no side, so its lower half is the first cap and its upper half the second.
    share = select(dot(axis, axis) > 0, Float(along), Float(local.z > 0))
    return _coordinates(share, local)


@inline
def coordinates_on_sphere(normal: Vec3) -> Vec2:
    """Return the coordinates of the point of a sphere that has this normal. A sphere's basis is the scene's."""
    return _coordinates(Float(normal.z > 0), normal)


@inline
def share_along(coordinates: Vec2) -> Float:
    """Return how far along the axis some coordinates lie, from 0 at its start to 1 at its end."""
    return clamp(sqrt(coordinates.x * coordinates.x + coordinates.y * coordinates.y) - 1, 0, 1)


@inline
def point_and_normal(capsule: Capsule, coordinates: Vec2) -> tuple[Vec3, Vec3]:
    """Return the point of a capsule's surface that has given coordinates, and the unit normal there."""
    length = sqrt(coordinates.x * coordinates.x + coordinates.y * coordinates.y)
    # Undo the stereographic projection. Its radius is 0 at either pole, and 1 all along the side.
    projected = minimum(minimum(length, 3 - length), 1)
    scale = 1 / (1 + projected * projected)
    to_rim = 2 * projected * scale / maximum(length, TINY)
    height = 2 * scale - 1
    local = Vec3(coordinates.x * to_rim, coordinates.y * to_rim, select(length < 1.5, -height, height))
    normal = to_world(_basis(capsule.end - capsule.start), local)
    on_axis = lerp(capsule.start, capsule.end, share_along(coordinates))
    return on_axis + normal * capsule.radius, normal


@inline
def sample_surface(capsule: Capsule, random: Vec2) -> Vec2:
    """Return the coordinates of a random point on a capsule, chosen evenly by area.

    A ball has as much area at each height as the cylinder around it has, so the height can be chosen evenly.
    """
    axis = capsule.end - capsule.start
    length = sqrt(dot(axis, axis))
    height = random.x * (length + 2 * capsule.radius) - capsule.radius  # along the axis, from its start
    z = (height - clamp(height, 0, length)) / capsule.radius
    x, y = on_circle(random.y)
    rim = sqrt(maximum(1 - z * z, 0))
    along = clamp(height / maximum(length, TINY), 0, 1)
    return _coordinates(along, Vec3(x * rim, y * rim, z))


def capsule_areas(axes: NDArray[np.float64], radii: Any) -> NDArray[np.float64]:
    """Return the surface areas of capsules, given their radii and the vector from each one's start to its end."""
    lengths = np.sqrt(np.einsum("ij,ij->i", axes, axes))
    return np.asarray(2 * np.pi * radii * (lengths + 2 * radii))
