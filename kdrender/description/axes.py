"""Which way is up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import one_of

UP_AXES = ("+X", "-X", "+Y", "-Y", "+Z", "-Z")


def up_axis(value: Any) -> str:
    return one_of(*UP_AXES)(value.upper().rjust(2, "+") if isinstance(value, str) else value)


def upright_axes(up: str) -> NDArray[np.float64]:
    """Rows for right, up and front: the rotation from the model's axes to ones in which +Y is up."""
    x, y, z = np.eye(3)
    upward, front = {"+X": (x, z), "-X": (-x, z), "+Y": (y, z), "-Y": (-y, -z), "+Z": (z, -y), "-Z": (-z, y)}[up]
    return np.array([np.cross(upward, front), upward, front])
