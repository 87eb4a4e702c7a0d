"""Where the camera stands. Whatever the options leave open is chosen so that the model fills the frame."""

import math

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import UsageError
from kdrender.optics.camera import Camera
from kdrender.scene.look import upright_axes
from kdrender.settings import AZIMUTH, ELEVATION, RenderOptions

Array = NDArray[np.float64]

_FILL = 0.86  # of the frame, along the side that the model fills first
_NEAREST = 0.2  # from the eye to the model, in its radii


def orbit(up: str, azimuth: float, elevation: float) -> Array:
    """The rotation to a camera's axes (right, down, ahead) that looks in from this direction."""
    turn, tilt = math.radians(azimuth), math.radians(elevation)
    right = np.array([math.cos(turn), 0, -math.sin(turn)])
    ahead = -np.array([math.sin(turn) * math.cos(tilt), math.sin(tilt), math.cos(turn) * math.cos(tilt)])
    return np.array([right, np.cross(ahead, right), ahead]) @ upright_axes(up)


def angles_of(up: str, outward: Array) -> tuple[float, float]:
    """The azimuth and elevation of a direction."""
    x, y, z = upright_axes(up) @ outward
    return math.degrees(math.atan2(x + 0.0, z + 0.0)), math.degrees(math.atan2(y, math.hypot(x, z)))


def frame(hull: Array, up: str, options: RenderOptions) -> tuple[Camera, float]:
    """A camera for the model's extreme points, and the distance of what it looks at."""
    centre = (hull.min(0) + hull.max(0)) / 2
    target = centre if options.target is None else np.array(options.target)
    if options.eye is None:
        azimuth = AZIMUTH if options.azimuth is None else options.azimuth
        rotation = orbit(up, azimuth, ELEVATION if options.elevation is None else options.elevation)
    elif np.array_equal(options.eye, target):
        raise UsageError("eye lies on its target, the model's centre; move it, or give a target")
    else:
        rotation = orbit(up, *angles_of(up, options.eye - target))

    points = (hull - target) @ rotation.T
    if options.target is None and options.eye is None:
        shift = _centring(points, options)
        points, target = points - shift, target + shift @ rotation
    distance = standoff(points, options) if options.eye is None else float(np.linalg.norm(options.eye - target))
    eye = target - rotation[2] * distance if options.eye is None else np.array(options.eye)
    return camera_at(eye, rotation, points, options), distance


def _slopes(options: RenderOptions) -> Array:
    """Of the sides of the pyramid that the model should fill."""
    width, height = options.resolution
    return np.array([width / height, 1]) * math.tan(math.radians(options.fov) / 2) * _FILL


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
