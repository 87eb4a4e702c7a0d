"""From other colour spaces to linear sRGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The x and y of red, green, blue and white.
SRGB = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
_BRADFORD = np.array([(0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296)])


def _to_xyz(chromaticities: Any) -> NDArray[np.float64]:
    x, y = np.reshape(chromaticities, (4, 2)).T
    columns = np.array([x, y, 1 - x - y])
    return np.asarray(columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3] / y[3]))


XYZ_TO_SRGB = np.linalg.inv(_to_xyz(SRGB))


def in_srgb(pixels: NDArray[np.float32], chromaticities: Any) -> NDArray[np.float32]:
    """White stays white, by Bradford's transform. Some programs write zeros, which say nothing."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    spans_colors = np.isfinite(x + y).all() and abs(np.linalg.det([x[:3], y[:3], np.ones(3)])) > 1e-3 and y[3] > 1e-3
    if not spans_colors or np.allclose(chromaticities, SRGB, atol=1e-3):
        return pixels
    to_cones = _BRADFORD @ _to_xyz(chromaticities)
    gains = (_BRADFORD @ _to_xyz(SRGB)).sum(1) / to_cones.sum(1)
    with np.errstate(all="ignore"):
        return np.asarray(
            pixels @ (XYZ_TO_SRGB @ np.linalg.inv(_BRADFORD) @ (gains[:, None] * to_cones)).T.astype(np.float32)
        )
