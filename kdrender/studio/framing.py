"""Where the camera stands. Whatever the options leave open is chosen so that the model fills the frame."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.axes import upright_axes
from kdrender.description.scene import FileCamera
from kdrender.optics.camera import Camera
from kdrender.options import AZIMUTH, ELEVATION, RenderOptions

Array = NDArray[np.float64]

_FILL = 0.86  # of the frame, along the side that the model fills first
_GOLDEN_ANGLE = 180 * (3 - 5**0.5)
_NEAREST = 0.2  # from the eye to the model, in its radii


def orbit(up: str, azimuth: float, elevation: float) -> Array:
    """The rotation to a camera's axes (right, down, ahead) that looks in from this direction."""
    turn, tilt = math.radians(azimuth), math.radians(elevation)
    right = np.array([math.cos(turn), 0, -math.sin(turn)])
    ahead = -np.array([math.sin(turn) * math.cos(tilt), math.sin(tilt), math.cos(turn) * math.cos(tilt)])
    rotation: Array = np.array([right, np.cross(ahead, right), ahead]) @ upright_axes(up)
    return rotation


def angles_of(up: str, outward: Array) -> tuple[float, float]:
    """The azimuth and elevation of a direction."""
    x, y, z = upright_axes(up) @ outward
    return math.degrees(math.atan2(x + 0.0, z + 0.0)), math.degrees(math.atan2(y, math.hypot(x, z)))


class FramedCamera(NamedTuple):
    camera: Camera
    distance: float  # of what it looks at


class _Orbit(NamedTuple):
    """What the options fix of a view."""

    target: Array
    azimuth: float
    elevation: float
    distance: float | None


def _orbit_of(hull: Array, up: str, options: RenderOptions) -> _Orbit:
    """An azimuth or an elevation carries a scene file's eye around its target."""
    target = (hull.min(0) + hull.max(0)) / 2 if options.target is None else np.array(options.target)
    azimuth, elevation, distance = AZIMUTH, ELEVATION, None
    if options.eye is not None:
        if np.array_equal(options.eye, target):
            raise ValueError("the camera's eye lies on its target; move one of them")
        outward = options.eye - target
        (azimuth, elevation), distance = angles_of(up, outward), float(np.linalg.norm(outward))
    azimuth = azimuth if options.azimuth is None else options.azimuth
    elevation = elevation if options.elevation is None else options.elevation
    return _Orbit(target, azimuth, elevation, options.distance or distance)


def turntable(hull: Array, up: str, options: RenderOptions, count: int) -> Iterator[FramedCamera]:
    """Once around the model's extreme points, with one framing that suits every side. A count of 1 is a plain view."""
    target, azimuth, elevation, distance = _orbit_of(hull, up, options)
    sides = azimuth + np.arange(0, 360, 5 if count > 1 else 360)
    points, shift = np.concatenate([(hull - target) @ orbit(up, side, elevation).T for side in sides]), np.zeros(3)
    if options.target is None and distance is None:
        shift = _centring(points, options) * (1 if count == 1 else 0, 1, 0)
    distance = distance or standoff(points - shift, options)
    for k in range(count):
        rotation = orbit(up, azimuth + 360 * k / count, elevation)
        eye = target + (shift - (0, 0, distance)) @ rotation
        yield FramedCamera(camera_at(eye, rotation, points - shift, options), distance)


def all_around(hull: Array, up: str, options: RenderOptions, count: int) -> Iterator[FramedCamera]:
    """A Fibonacci spiral over the whole sphere, from the top down. Every view holds the ball around the model."""
    target, azimuth, _, distance = _orbit_of(hull, up, options)
    turns = np.radians(np.arange(360))
    rim = _radius(hull - target) * np.stack([np.cos(turns), 0 * turns, np.sin(turns)], axis=1)
    ball = np.concatenate([rim, rim[:, [1, 0, 2]]])
    distance = distance or standoff(ball, options)
    for k in range(count):
        rotation = orbit(up, azimuth + k * _GOLDEN_ANGLE, math.degrees(math.asin(1 - (2 * k + 1) / count)))
        yield FramedCamera(camera_at(target - rotation[2] * distance, rotation, ball, options), distance)


def aimed(hull: Array, up: str, options: RenderOptions) -> FramedCamera:
    """Straight at the target, from as near as this one view allows."""
    target, azimuth, elevation, distance = _orbit_of(hull, up, options)
    points = (hull - target) @ (rotation := orbit(up, azimuth, elevation)).T
    distance = distance or standoff(points, options)
    return FramedCamera(camera_at(target - rotation[2] * distance, rotation, points, options), distance)


def from_file(camera: FileCamera, hull: Array, options: RenderOptions) -> FramedCamera:
    right = np.cross(camera.ahead, camera.upward)
    rotation = np.array([right, np.cross(camera.ahead, right), camera.ahead])
    rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)
    return through(camera_at(np.array(camera.eye), rotation, (hull - camera.eye) @ rotation.T, options), hull)


def through(camera: Camera, hull: Array) -> FramedCamera:
    """A camera that is given looks at the middle of the model."""
    return FramedCamera(camera, abs(float(camera.world_to_camera[2] @ (*(hull.min(0) + hull.max(0)) / 2, 1))) or 1.0)


def _slopes(options: RenderOptions) -> Array:
    """Of the sides of the pyramid that the model should fill."""
    width, height = options.resolution
    return np.asarray(np.array([width / height, 1], float) * (math.tan(math.radians(options.fov) / 2) * _FILL))


def _centring(points: Array, options: RenderOptions) -> Array:
    """The sideways move that leaves equal room on opposite sides of the picture."""
    shift = np.zeros(3)
    for _ in range(8):  # perspective ties the move to the distance, and the two settle quickly
        moved = points - shift
        depth = np.ones((len(points), 1)) if options.ortho else moved[:, 2:] + standoff(moved, options)
        seen = moved[:, :2] / depth
        low, high = seen.argmin(0), seen.argmax(0)
        shift[:2] += (seen.min(0) + seen.max(0)) / (1 / depth[low, 0] + 1 / depth[high, 0])
    return shift


def standoff(points: Array, options: RenderOptions) -> float:
    """How far back from the origin the eye must stand to see all of `points`, which are in the camera's axes."""
    radius = _radius(points)
    if options.ortho:
        return 2 * radius
    clearance = np.maximum((abs(points[:, :2]) / _slopes(options)).max(1), _NEAREST * radius)
    return max(float((clearance - points[:, 2]).max()), _NEAREST * radius)


def _radius(points: Array) -> float:
    return float(np.linalg.norm(points, axis=1).max()) or 1.0


def camera_at(eye: Array, rotation: Array, points: Array, options: RenderOptions) -> Camera:
    width, height = options.resolution
    if options.ortho == "auto":
        span = 2 * float((abs(points[:, :2]) / (width / height, 1)).max()) / _FILL or _radius(points)
    else:
        span = float(options.ortho or 2 * math.tan(math.radians(options.fov) / 2))
    focal = options.zoom * height / span
    world_to_camera = np.eye(4)
    world_to_camera[:3, :3], world_to_camera[:3, 3] = rotation, -rotation @ eye
    intrinsics = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    return Camera(intrinsics, world_to_camera, options.resolution, "orthographic" if options.ortho else "perspective")
