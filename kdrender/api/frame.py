"""A rendered image."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdrender.image.tonemap import Finish
from kdrender.image.write import write_image
from kdrender.optics.camera import Camera


class Frame:
    """What `kdrender.render` returns. Row 0 is the top."""

    color: NDArray[np.float32]
    """(height, width, 3): linear and premultiplied, before exposure, tone mapping and a background colour."""
    alpha: NDArray[np.float32]
    """(height, width): the model's coverage, and the ground's shadow."""
    camera: Camera

    def __init__(self, color: NDArray[np.float32], alpha: NDArray[np.float32], camera: Camera, finish: Finish) -> None:
        self.color, self.alpha, self.camera, self._finish = color, alpha, camera, finish

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG, JPEG, WebP or EXR, as the name's ending says."""
        write_image(Path(path), self.color, self.alpha, self._finish)
