"""The AOV `flow`: where the point that each pixel shows is shown in the next frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.image.aovs import blank_aovs
from kdrender.integrator.config import View
from kdrender.load.model import Model
from kdrender.load.placed import as_triangles, placed_chunks
from kdrender.optics.camera import Camera
from kdrender.optics.projection import pixels_of

Array = NDArray[np.float64]
Step = tuple[Model, Model]  # a model's pose in one frame, and in the next

_RIDGE = 1e-9  # of a face's squared size. It makes the weights of a sliver, a line or a point well defined


def flow_of(
    aovs: dict[str, NDArray[Any]], space: View, camera: Camera, next_camera: Camera | None, step: Step | None
) -> NDArray[np.float32]:
    """Return a frame's flow from its `position` and its `face`. These and the cameras are in the world of `space`.

    Without a `next_camera` the camera stands still, and without a `step` the model does.
    """
    is_hit = aovs["face"] >= 0
    points = aovs["position"][is_hit]
    next_points = points
    if step:
        to_world = space.to_world[:3, :3]
        in_model = points @ to_world * space.unit + space.centre
        moves = _moves(in_model, aovs["face"][is_hit], step)
        next_points = points + moves @ to_world.T / space.unit

    # The point is projected in this frame too, so that rounding cancels and whatever stands still has exactly no flow.
    flow = blank_aovs(["flow"], *is_hit.shape)["flow"]
    flow[is_hit] = pixels_of(next_camera or camera, next_points) - pixels_of(camera, points)
    return flow


def _moves(points: Array, faces: NDArray[np.int64], step: Step) -> Array:
    """Return how far each point of these faces moves, or NaN for one whose face is gone."""
    seen, places = np.unique(faces, return_inverse=True)
    corners, next_corners = (_corners_of(pose, seen) for pose in step)
    corner_moves = next_corners - corners
    weights = _weights(points, corners[places])
    return np.asarray(np.einsum("pc,pca->pa", weights, corner_moves[places]))


def _corners_of(pose: Model, faces: NDArray[np.int64]) -> Array:
    """Return three corners for each of some faces, whose numbers are in order. They are NaN if the pose lacks it."""
    corners = np.full((len(faces), 3, 3), np.nan)
    for chunk in placed_chunks(pose.parts, pose.counts):
        is_wanted = np.isin(chunk.faces, faces)
        if is_wanted.any():
            wanted = chunk.only(is_wanted)
            corners[np.searchsorted(faces, wanted.faces)] = as_triangles(wanted.corners())
    return corners


def _weights(points: Array, triangles: Array) -> Array:
    """Return each point's barycentric weights in its triangle, by least squares."""
    a, b, c = triangles.swapaxes(0, 1)
    to_b = b - a
    to_c = c - a
    bb = _dots(to_b, to_b)
    bc = _dots(to_b, to_c)
    cc = _dots(to_c, to_c)
    pb = _dots(points - a, to_b)
    pc = _dots(points - a, to_c)
    ridge = _RIDGE * (bb + cc)
    bb += ridge
    cc += ridge
    determinant = bb * cc - bc * bc
    determinant[determinant == 0] = 1  # a point's, which follows its one corner
    of_b = (pb * cc - pc * bc) / determinant
    of_c = (pc * bb - pb * bc) / determinant
    weights = np.maximum(np.column_stack([1 - of_b - of_c, of_b, of_c]), 0)  # a cap, or a line's end, lies beyond
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _dots(one: Array, other: Array) -> Array:
    return np.asarray(np.einsum("pa,pa->p", one, other))
