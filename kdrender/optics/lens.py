"""From a point on the film to a ray."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST
from kdrender.lanes import Float, Mask, Table, Vec2, Vec3, cross, dot, inline, normalize, select, sqrt
from kdrender.optics import warps
from kdrender.optics.camera import Camera

FILTERS = ("box", "gaussian")
_BOX, _GAUSSIAN = range(len(FILTERS))
CENTRE = -1  # in place of a filter
_DEVIATION, _RADIUS = 0.4, 1.5  # of the Gaussian, in pixels
_NEWTON_STEPS = 10


class LinearMap(NamedTuple):
    """A vector that is linear in a point of the film or of the aperture."""

    middle: Vec3
    along_x: Vec3
    along_y: Vec3


class Distortion(NamedTuple):
    is_present: Float
    radial: Vec3
    tangential: Vec2
    focal: Vec2  # with the next two, the intrinsics
    skew: Float
    centre: Vec2


class Window(NamedTuple):
    """Where a camera's picture lies in a larger one, whose pixels it is to have bit for bit."""

    left: int
    top: int
    whole: tuple[int, int]


class CameraData(NamedTuple):
    """Across the film a perspective camera varies the direction, and an orthographic one the origin."""

    middle: Vec2  # of the film
    origin: LinearMap
    direction: LinearMap
    opening: LinearMap  # where a point of the unit disk lies on the aperture
    ahead: Vec3
    convergence: Float  # one over the distance in focus
    near: Float
    distortion: Distortion


def camera_data(
    camera: Camera,
    origin: NDArray[np.float64],
    scale: float,
    aperture: float = 0,
    focus: float = 1,
    near: float = 0,
    window: Window | None = None,
) -> Table[CameraData]:
    """In the coordinates (x - origin) * scale."""
    to_world = np.linalg.inv(camera.world_to_camera[:3, :3])
    eye = (-to_world @ camera.world_to_camera[:3, 3] - origin) * scale
    left, top, whole = window or Window(0, 0, camera.resolution)
    intrinsics = camera.intrinsics + np.outer((left, top, 0), (0, 0, 1))
    middle, unproject, zero = np.divide(whole, 2), np.linalg.inv(intrinsics), np.zeros(3)
    across = np.array([unproject[:2] @ (*middle, 1), unproject[:2, 0], unproject[:2, 1]]) @ to_world.T[:2]
    starts, directions = np.array([eye, zero, zero]), np.array([to_world[:, 2], zero, zero])
    if camera.projection == "orthographic":
        starts += across * scale
    else:
        directions += across
    opening = np.array([zero, *to_world.T[:2]]) * aperture * scale
    (k1, k2, p1, p2, k3), ((focal_x, skew, centre_x), (_, focal_y, centre_y), _) = camera.distortion, intrinsics
    row = {
        "distortion": [any(camera.distortion), (k1, k2, k3), (p1, p2), (focal_x, focal_y), skew, (centre_x, centre_y)],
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
def undistorted(lens: Distortion, film: Vec2) -> tuple[Vec2, Mask]:
    """Where a pinhole would have shown what the lens shows here, by Newton's method, and whether it shows anything."""
    (k1, k2, k3), (p1, p2) = lens.radial, lens.tangential
    y = seen_y = (film.y - lens.centre.y) / lens.focal.y
    x = seen_x = (film.x - lens.centre.x - lens.skew * seen_y) / lens.focal.x
    found = Mask(False)
    for _ in range(_NEWTON_STEPS):
        r2 = x * x + y * y
        gain, slope = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), 2 * k1 + r2 * (4 * k2 + r2 * 6 * k3)
        off_x = x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) - seen_x
        off_y = y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) - seen_y
        xx, yy = gain + slope * x * x + 2 * p1 * y + 6 * p2 * x, gain + slope * y * y + 2 * p2 * x + 6 * p1 * y
        xy = slope * x * y + 2 * p1 * x + 2 * p2 * y
        determinant = xx * yy - xy * xy
        found = (abs(off_x) + abs(off_y) < 1e-4) & (determinant > 0) & (gain > 0)
        x, y = x - (yy * off_x - xy * off_y) / determinant, y - (xx * off_y - xy * off_x) / determinant
    ideal = Vec2(x * lens.focal.x + y * lens.skew + lens.centre.x, y * lens.focal.y + lens.centre.y)
    return select(found, ideal, film), found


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
