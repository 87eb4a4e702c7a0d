"""From a point on the film to a ray."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST
from kdrender.lanes import Float, Table, Vec2, Vec3, cross, dot, inline, normalize, sqrt
from kdrender.optics import warps
from kdrender.optics.camera import Camera

FILTERS = ("box", "gaussian")
_BOX, _GAUSSIAN = range(len(FILTERS))
CENTRE = -1  # in place of a filter
_DEVIATION, _RADIUS = 0.4, 1.5  # of the Gaussian, in pixels


class LinearMap(NamedTuple):
    """A vector that is linear in a point of the film or of the aperture."""

    middle: Vec3
    along_x: Vec3
    along_y: Vec3


class CameraData(NamedTuple):
    """Across the film a perspective camera varies the direction, and an orthographic one the origin."""

    middle: Vec2  # of the film
    origin: LinearMap
    direction: LinearMap
    opening: LinearMap  # where a point of the unit disk lies on the aperture
    ahead: Vec3
    convergence: Float  # one over the distance in focus
    near: Float


def camera_data(
    camera: Camera, origin: NDArray[np.float64], scale: float, aperture: float = 0, focus: float = 1, near: float = 0
) -> Table[CameraData]:
    """In the coordinates (x - origin) * scale."""
    to_world = np.linalg.inv(camera.world_to_camera[:3, :3])
    eye = (-to_world @ camera.world_to_camera[:3, 3] - origin) * scale
    middle, unproject, zero = np.divide(camera.resolution, 2), np.linalg.inv(camera.intrinsics), np.zeros(3)
    across = np.array([unproject[:2] @ (*middle, 1), unproject[:2, 0], unproject[:2, 1]]) @ to_world.T[:2]
    starts, directions = np.array([eye, zero, zero]), np.array([to_world[:, 2], zero, zero])
    if camera.projection == "orthographic":
        starts += across * scale
    else:
        directions += across
    opening = np.array([zero, *to_world.T[:2]]) * aperture * scale
    row = {
        "middle": middle,
        "origin": starts,
        "direction": directions,
        "opening": opening,
        "ahead": to_world[:, 2],
        "convergence": 1 / (focus * scale),
        "near": min(near * scale, LARGEST),
    }
    return Table.of(CameraData, [row])


@inline
def filter_offset(kind: int, random: Vec2) -> Vec2:
    """Where a sample falls, from its pixel's centre. The filter is sampled, so every sample weighs the same."""
    if kind == _GAUSSIAN:
        return warps.gaussian(random, _DEVIATION, _RADIUS)
    if kind == _BOX:
        return Vec2(random.x - 0.5, random.y - 0.5)
    return Vec2(Float(0), Float(0))


@inline
def _mapped(linear: LinearMap, x: Float, y: Float) -> Vec3:
    return linear.middle + linear.along_x * x + linear.along_y * y


@inline
def ray_through(camera: CameraData, film: Vec2, disk: Vec2) -> tuple[Vec3, Vec3]:
    """An origin and a unit direction. The rays from one point of the film meet in the plane of focus."""
    x, y = film.x - camera.middle.x, film.y - camera.middle.y
    shift = _mapped(camera.opening, disk.x, disk.y)
    return _mapped(camera.origin, x, y) + shift, normalize(_mapped(camera.direction, x, y) - shift * camera.convergence)


@inline
def pixels_from_line(camera: CameraData, origin: Vec3, direction: Vec3, a: Vec3, b: Vec3) -> Float:
    """How far a camera ray's point of the film lies from the picture of the line through `a` and `b`."""
    edge, direction = b - a, direction / dot(direction, camera.ahead)
    across, turning = cross(a - origin, edge), cross(edge, direction)
    by_x = dot(camera.direction.along_x, across) - dot(camera.origin.along_x, turning)
    by_y = dot(camera.direction.along_y, across) - dot(camera.origin.along_y, turning)
    scale = 1 / (abs(by_x) + abs(by_y))  # keeps the squares in range
    return abs(dot(direction, across)) * scale / sqrt((by_x * scale) * (by_x * scale) + (by_y * scale) * (by_y * scale))
