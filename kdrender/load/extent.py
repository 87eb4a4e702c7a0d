"""A few of a model's primitives where they are placed, by which its size is judged."""

import numpy as np
from numpy.typing import NDArray

from kdrender.load.model import Part, Prototype, transformed

SAMPLE = 2048  # primitives
FARTHEST = 1e100  # what lies beyond this will be refused
_STRAY = 5  # a sample has strays if they make it so many times as large as the rest


def placed_count(parts: list[Part]) -> int:
    """Return how many primitives the parts have in all their placements."""
    return sum(part.prototype.count * len(part.transforms) for part in parts)


def placed_sample(parts: list[Part]) -> NDArray[np.float64]:
    """Return the finite corners of some random primitives. No prototype is read once for each of its placements."""
    sizes = np.array([placed_count([part]) for part in parts], np.int64)
    starts = np.cumsum(sizes) - sizes
    total = int(sizes.sum())
    wanted = np.sort(np.random.default_rng(0).choice(total, min(SAMPLE, total), replace=False))
    owners = np.searchsorted(starts, wanted, "right") - 1

    pieces = [np.empty((0, 3))]
    for owner in np.unique(owners).tolist():
        part = parts[owner]
        rows, placements = np.divmod(wanted[owners == owner] - starts[owner], len(part.transforms))
        transforms = part.transforms[placements]
        with np.errstate(invalid="ignore", over="ignore"):
            corners = transformed(_corners_at(part.prototype, rows), transforms) + transforms[:, None, :3, 3]
        pieces.append(corners.reshape(-1, 3))
    sample = np.concatenate(pieces)
    return sample[(abs(sample) < FARTHEST).all(1)]


def _corners_at(prototype: Prototype, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the corners of the primitives in these rows, which must be in order."""
    corners = []
    first = 0
    for mesh in prototype.meshes():
        own_rows = rows[(first <= rows) & (rows < first + len(mesh))]
        corners.append(mesh.only(own_rows - first).corners())
        first += len(mesh)
    return np.concatenate(corners)


def bulk_box(sample: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the low and the high corner of a box around a sample, less its strays."""
    ordered = np.sort(sample, axis=0)
    margin = len(sample) // 20
    whole = ordered[[0, -1]]
    bulk = ordered[[margin, -1 - margin]]
    has_strays = 0 < _STRAY * np.ptp(bulk, axis=0).max() < np.ptp(whole, axis=0).max()
    return bulk if has_strays else whole
