"""The camera, as users give and get it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import checked, one_of, resolution
from kdrender.errors import UsageError


@dataclass(frozen=True, eq=False)
class Camera:
    """A camera in OpenCV's axes: x right, y down, z ahead. A pixel's centre is at +0.5.

    `intrinsics` (3 x 3) maps (x / z, y / z, 1) to pixels, or (x, y, 1) if `projection` is "orthographic".
    `world_to_camera` (4 x 4) is a rotation and a translation. `resolution` is width, then height.
    """

    intrinsics: NDArray[np.float64]
    world_to_camera: NDArray[np.float64]
    resolution: tuple[int, int]
    projection: str = "perspective"

    def __post_init__(self) -> None:
        checks = {
            "intrinsics": checked_intrinsics,
            "world_to_camera": checked_pose,
            "resolution": resolution,
            "projection": one_of("perspective", "orthographic"),
        }
        values = checked(vars(self), checks, "a camera's ")
        if missing := checks.keys() - values:
            raise UsageError(f"a camera needs its {min(missing)}")
        vars(self).update(values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and all(map(np.array_equal, vars(self).values(), vars(other).values()))


def _matrix(value: Any, size: int) -> NDArray[np.float64]:
    try:
        matrix = np.array(value, float)
    except (ValueError, TypeError):
        matrix = np.empty(0)
    if (
        matrix.shape != (size, size)
        or not np.isfinite(matrix).all()
        or not np.allclose(matrix[-1], np.eye(size)[-1], atol=1e-6)
    ):
        raise ValueError(f"must be {size} x {size} finite numbers, with a last row of {'0, ' * (size - 1)}1")
    return matrix


def checked_intrinsics(value: Any) -> NDArray[np.float64]:
    matrix = _matrix(value, 3)
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or matrix[1, 0] != 0:
        raise ValueError("must be upper triangular, with focal lengths above 0")
    return matrix


def checked_pose(value: Any) -> NDArray[np.float64]:
    matrix = _matrix(value, 4)
    rotation = matrix[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) or np.linalg.det(rotation) < 0:
        raise ValueError("must be a rotation and a translation, with no scale or mirror")
    return matrix


def resized(camera: Camera, resolution: tuple[int, int]) -> Camera:
    """The same view in other pixels. Another shape of picture keeps the height, and sees more or less at the sides."""
    scale = resolution[1] / camera.resolution[1]
    change = np.array([[scale, 0, (resolution[0] - scale * camera.resolution[0]) / 2], [0, scale, 0], [0, 0, 1]])
    return replace(camera, intrinsics=change @ camera.intrinsics, resolution=resolution)
