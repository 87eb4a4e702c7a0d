"""An instance: a prototype's triangles, placed in the scene by an affine map.

A ray finds its way in the prototype's own coordinates, but its exact test is with the placed triangle. That is rounded
as the builder would have stored it, so instancing changes no hit, and no ray slips between two instances.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import (
    Double,
    Float,
    Int,
    Long,
    Vec3,
    clamp_index,
    cross,
    dot,
    fma,
    inline,
    largest_component,
    select,
    sqrt,
)
from kdrender.lanes.memory import Memory, fetch, peek
from kdrender.shapes.ray import Ray
from kdrender.shapes.triangle import Triangle, narrowed, widened

INSTANCE_BYTES = 128
_ROUNDING = 2.0**-24


class MatrixRow(NamedTuple):
    x: Double
    y: Double
    z: Double
    offset: Double


class Instance(NamedTuple):
    """As the file holds it. The rows take the prototype's local coordinates to the scene's."""

    x: MatrixRow
    y: MatrixRow
    z: MatrixRow
    first_face: Long
    prototype: Int
    first_material: Int
    mirrored: Int
    area_scale: Float  # exact if it scales evenly, and typical if not


def cofactors_of(linear: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of 3 x 3 matrices. They take a face's area vector to that of the placed face."""
    m = np.ascontiguousarray(linear.transpose(1, 2, 0))
    entries = [
        [m[i - 2, j - 2] * m[i - 1, j - 1] - m[i - 2, j - 1] * m[i - 1, j - 2] for j in range(3)] for i in range(3)
    ]
    return np.array(entries).transpose(2, 0, 1)


@inline
def fetch_instance(file: Memory, first: int, number: Long) -> Instance:
    """`first` is the position of instance 0."""
    return fetch(Instance, file, number * INSTANCE_BYTES + first)


@inline
def _read_row(address: int) -> MatrixRow:
    x, y = peek(np.float64, address), peek(np.float64, address + 8)
    return MatrixRow(x, y, peek(np.float64, address + 16), peek(np.float64, address + 24))


@inline
def read_instance(file: Memory, first: int, number: int) -> Instance:
    """One for all lanes, as plain numbers."""
    address = file.address + clamp_index(number * INSTANCE_BYTES + first, file.size - INSTANCE_BYTES)
    return Instance(
        _read_row(address),
        _read_row(address + 32),
        _read_row(address + 64),
        peek(np.int64, address + 96),
        peek(np.int32, address + 104),
        peek(np.int32, address + 108),
        peek(np.int32, address + 112),
        peek(np.float32, address + 116),
    )


@inline
def _linear(row: MatrixRow) -> Any:
    return Vec3(row.x, row.y, row.z)  # type: ignore[arg-type]


@inline
def _inverse_columns(instance: Instance) -> tuple[Any, Any, Any]:
    x, y, z = _linear(instance.x), _linear(instance.y), _linear(instance.z)
    scale = 1 / dot(x, cross(y, z))
    return cross(y, z) * scale, cross(z, x) * scale, cross(x, y) * scale


@inline
def _placed_coordinates(row: Any, triangle: Triangle, instance: Instance) -> Vec3:
    x, y, z = widened(triangle.x), widened(triangle.y), widened(triangle.z)
    a, b, c = narrowed(fma(x, row.x, fma(y, row.y, fma(z, row.z, row.offset))))
    return select(instance.mirrored != 0, Vec3(a, c, b), Vec3(a, b, c))


@inline
def placed_triangle(instance: Instance, triangle: Triangle) -> Triangle:
    """A mirror turns a triangle's front to the back, and swapping its last two corners turns it again."""
    return Triangle(
        _placed_coordinates(instance.x, triangle, instance),
        _placed_coordinates(instance.y, triangle, instance),
        _placed_coordinates(instance.z, triangle, instance),
    )


@inline
def placed_normal(instance: Instance, normal: Vec3) -> Vec3:
    """Its largest component is 1."""
    (x, y, z), own = _inverse_columns(instance), widened(normal)
    placed = Vec3(dot(x, own), dot(y, own), dot(z, own))
    return narrowed(placed / largest_component(abs(placed)))


@inline
def placed_tangent(instance: Instance, tangent: Vec3) -> Vec3:
    own = widened(tangent)
    placed = Vec3(dot(_linear(instance.x), own), dot(_linear(instance.y), own), dot(_linear(instance.z), own))
    return narrowed(placed / sqrt(dot(placed, placed)))


@inline
def area_stretch(instance: Instance, normal: Vec3) -> Float:
    """What it multiplies the area of a face by, over its `area_scale`."""
    (x, y, z), own = (_linear(instance.x), _linear(instance.y), _linear(instance.z)), widened(normal)
    placed = Vec3(dot(cross(y, z), own), dot(cross(z, x), own), dot(cross(x, y), own))
    return Float(sqrt(dot(placed, placed))) / instance.area_scale


@inline
def ray_in_prototype(instance: Instance, ray: Ray) -> tuple[Ray, Float]:
    """Its distances stay the same. It comes with how far it may pass from a triangle that the scene's ray hits."""
    x, y, z = _inverse_columns(instance)
    offset: Any = Vec3(instance.x.offset, instance.y.offset, instance.z.offset)  # type: ignore[arg-type]
    start, direction = widened(ray.origin) - offset, widened(ray.direction)
    own = Ray(
        narrowed(x * start.x + y * start.y + z * start.z),
        narrowed(x * direction.x + y * direction.y + z * direction.z),
        ray.t_min,
        ray.t_max,
    )
    # A placed corner is rounded once, and the tests round its distance from the ray's origin up to eight times.
    size = largest_component(abs(_linear(instance.x)) + abs(_linear(instance.y)) + abs(_linear(instance.z))) * 3
    error = largest_component(abs(offset)) + (largest_component(abs(start)) + size) * 8
    return own, Float(error * largest_component(abs(x) + abs(y) + abs(z))) * _ROUNDING


@inline
def point_in_prototype(instance: Instance, point: Any) -> tuple[Any, Any]:
    """In plain float64. With it come weights for the squares of offsets there, whose sum is at most the scene's square.

    They are exact unless it shears. Then Gershgorin's theorem bounds how much the axes' lengths can overlap.
    """
    x, y, z = _inverse_columns(instance)
    start = point - Vec3(instance.x.offset, instance.y.offset, instance.z.offset)  # type: ignore[arg-type]
    lengths, rows = sqrt(x * x + y * y + z * z), (Vec3(x.x, y.x, z.x), Vec3(x.y, y.y, z.y), Vec3(x.z, y.z, z.z))
    a, b, c = rows[0] / lengths.x, rows[1] / lengths.y, rows[2] / lengths.z
    overlap = 1 + abs(dot(a, b)) + abs(dot(b, c)) + abs(dot(c, a))
    return x * start.x + y * start.y + z * start.z, 1 / (lengths * lengths * overlap)
