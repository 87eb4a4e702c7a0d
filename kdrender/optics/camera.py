"""The camera, as users give and get it."""

from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import checked, number, one_of, resolution
from kdrender.errors import UsageError

DISTORTION = ("k1", "k2", "p1", "p2", "k3")


@dataclass(frozen=True, eq=False)
class Camera:
    """A camera in OpenCV's axes: x right, y down, z ahead. A pixel's centre is at +0.5.

    `intrinsics` (3 x 3) maps (x / z, y / z, 1) to pixels, or (x, y, 1) if `projection` is "orthographic".
    `world_to_camera` (4 x 4) is a rotation and a translation. `resolution` is width, then height.
    `distortion` is OpenCV's k1, k2, p1, p2 and k3, which act on (x / z, y / z) before `intrinsics` does.
    """

    intrinsics: NDArray[np.float64]
    world_to_camera: NDArray[np.float64]
    resolution: tuple[int, int]
    projection: str = "perspective"
    distortion: tuple[float, ...] = (0.0,) * 5

    def __post_init__(self) -> None:
        checks = {
            "intrinsics": checked_intrinsics,
            "world_to_camera": checked_pose,
            "resolution": resolution,
            "projection": one_of("perspective", "orthographic"),
            "distortion": _distortion,
        }
        values = {"distortion": Camera.distortion} | checked(vars(self), checks, "a camera's ")
        if missing := checks.keys() - values:
            raise UsageError(f"a camera needs its {min(missing)}")
        vars(self).update(values)
        if any(self.distortion) and self.projection == "orthographic":
            raise UsageError("an orthographic camera has no distortion; leave that out")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and all(map(np.array_equal, astuple(self), astuple(other)))


def _distortion(value: Any) -> tuple[float, ...]:
    if len(terms := tuple(map(number(-1e6, 1e6), np.ravel(value).tolist()))) not in (4, 5):
        raise ValueError("must be k1, k2, p1, p2 and k3")
    return (*terms, 0.0)[:5]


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


def in_space(camera: Camera, to_own: NDArray[np.float64]) -> Camera:
    """The same camera, for coordinates which that 4 x 4 rigid motion takes to its own."""
    return replace(camera, world_to_camera=camera.world_to_camera @ to_own + 0.0)


def folds_over(camera: Camera) -> bool:
    """Whether its radial distortion turns back short of the picture's corners, which then have no rays."""
    (k1, k2, _, _, k3), (width, height) = camera.distortion, camera.resolution
    corners = (
        np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]]) @ np.linalg.inv(camera.intrinsics).T
    )
    turns = [root.real for root in np.roots([7 * k3, 5 * k2, 3 * k1, 1]) if root.real > 0 and not root.imag]
    reach = min(turns) ** 0.5 * np.polyval([k3, k2, k1, 1], min(turns)) if turns else np.inf
    return bool(reach < np.hypot(corners[:, 0], corners[:, 1]).max())
