"""What every light takes and gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import Float, Vec3


class LightSample(NamedTuple):
    direction: Vec3
    distance: Float
    weight: Vec3  # radiance / pdf
    pdf: Float  # infinite for a light that no ray can hit


class LightEval(NamedTuple):
    radiance: Vec3
    pdf: Float  # with which `sample` picks the direction


def power(colors: Any) -> NDArray[np.float64]:
    """How much a colour counts when lights are chosen."""
    return np.asarray(np.mean(colors, axis=-1), float)
