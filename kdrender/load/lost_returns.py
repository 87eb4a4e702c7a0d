"""Leaves out a scan's lost returns. A scanner writes 0, 0, 0 for a pulse that never came back, in any format."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kdrender.load.extent import bulk_box, placed_sample
from kdrender.load.model import Mesh, Model, Prototype
from kdrender.shapes.diagonal import diagonal_of
from kdrender.shapes.primitive import POINT

_ROUNDING = 1e-13  # of the largest coordinate. It is what a LAS's scale and offset may leave of a zero
# The origin is no part of a cloud that lies farther from it than both of these.
_FAR_IN_DIAGONALS = 5
_FAR = 100
_REPEATS = 2  # nor of one that has it more than so many times as often as any other point


def without_lost_returns(model: Model) -> Model:
    """Return a lone cloud without its points at the origin, if they are not its own. The others keep their numbers."""
    if len(model.parts) != 1:
        return model
    (part,) = model.parts
    points = part.prototype
    if points.kind != POINT or not np.array_equal(part.transforms, np.eye(4)[None]):
        return model
    sample = placed_sample([part])
    if not len(sample):
        return model
    reaches = abs(sample).max(1)
    tolerance = _ROUNDING * float(np.sort(reaches)[len(sample) * 9 // 10])  # a few strays do not widen it
    returned = sample[reaches > tolerance]
    if not len(returned):
        return model

    counts = [np.count_nonzero(_at_origin(chunk, tolerance)) for chunk in points.chunks()]
    lost = int(sum(counts))
    if not lost or not (_lie_far_away(returned) or lost > _REPEATS * _most_copies(points, tolerance)):
        return model

    def meshes() -> Iterator[Mesh]:
        for chunk, count in zip(points.chunks(), counts, strict=True):
            yield chunk.only(~_at_origin(chunk, tolerance)) if count else chunk

    return replace(model, parts=[replace(part, prototype=Prototype(meshes, points.count - lost, POINT))])


def _at_origin(chunk: Mesh, tolerance: float) -> NDArray[np.bool_]:
    x, y, z = chunk.corners()[:, 0].T
    is_at_origin = abs(x) <= tolerance
    if is_at_origin.any():
        is_at_origin &= (abs(y) <= tolerance) & (abs(z) <= tolerance)
    return np.asarray(is_at_origin)


def _lie_far_away(sample: NDArray[np.float64]) -> bool:
    box = bulk_box(sample)
    nearest = np.clip(0, box[0], box[1])
    return bool(np.linalg.norm(nearest) > max(_FAR_IN_DIAGONALS * diagonal_of(box), _FAR))


def _most_copies(points: Prototype, tolerance: float) -> int:
    """Return how often any point but the origin is repeated, in the first chunk that has such points."""
    for chunk in points.chunks():
        others = chunk.corners()[~_at_origin(chunk, tolerance), 0]
        if len(others):
            return int(np.unique(others, axis=0, return_counts=True)[1].max())
    return 0
