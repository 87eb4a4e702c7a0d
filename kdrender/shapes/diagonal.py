"""The size of a set of points, by which both the readers and the studio judge what is near and what is small."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def diagonal_of(*points: NDArray[Any]) -> float:
    """Return the length of the diagonal of the box around all these rows of points."""
    return float(np.linalg.norm(np.ptp(np.concatenate(points), axis=0)))
