"""The extremes and quantiles of arrays of points, which several of the studio's choices go by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.shapes.hull import directions_for


def even_directions() -> NDArray[np.float32]:
    """Return the directions in which to find the hull of something whose proportions are not yet known."""
    return directions_for(np.array([[0, 0, 0], [1, 1, 1]], np.float32))


def quantile(values: NDArray[Any], share: float) -> Any:
    """Return the value, for each column, that about this share of the rows lie below."""
    return np.sort(values, axis=0)[min(int(share * len(values)), len(values) - 1)]
