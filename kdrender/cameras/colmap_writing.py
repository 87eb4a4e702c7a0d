"""The writer of a COLMAP model, as text. It has cameras and images, and no points."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdrender.cameras.models import MODELS, model_of, terms_of
from kdrender.cameras.writing import ExportedFrame
from kdrender.errors import KdrenderError
from kdrender.marks import Mark, replacing_with_mark
from kdrender.optics.camera import Camera


def check_colmap(path: Path, cameras: Sequence[Camera], pictures: Sequence[str]) -> None:
    """Refuse cameras that COLMAP does not have, and names of pictures that it would misread."""
    if any(camera.projection == "orthographic" for camera in cameras):
        raise KdrenderError(f"{path}: COLMAP has no orthographic cameras; export them as a transforms.json")
    for name in _names_of(pictures):
        if re.search(r"\s", name, re.ASCII):
            cause = f'COLMAP would read the name "{name}" only up to its space'
            raise KdrenderError(f"{path}: {cause}; name the pictures by {{frame}} alone, or export a transforms.json")


def _names_of(pictures: Sequence[str]) -> list[str]:
    """Return the pictures' paths from the folder that they share."""
    folder = posixpath.commonpath([posixpath.dirname(picture) for picture in pictures])
    return [picture.removeprefix(folder).lstrip("/") for picture in pictures]


def write_colmap(path: Path, frames: Sequence[ExportedFrame], mark: Mark) -> None:
    """Write the one of a model's three files that has this path's name."""
    lenses = [_lens_line(frame.camera) for frame in frames]
    numbers = {lens: number for number, lens in enumerate(dict.fromkeys(lenses), 1)}
    lines = [f"# {mark.text()}"]
    if path.name == "cameras.txt":
        lines += (f"{number} {lens}" for lens, number in numbers.items())
    elif path.name == "images.txt":
        lines += _image_lines(frames, [numbers[lens] for lens in lenses])
    with replacing_with_mark(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def _lens_line(camera: Camera) -> str:
    """Return a camera's line of `cameras.txt`, without its number."""
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsics.tolist()
    model = model_of(camera)
    values = {"fx": fx, "fy": fy, "cx": cx, "cy": cy} | terms_of(camera)
    parameters = (values.get(name, 0) for name in MODELS[model].parameters.split())
    return " ".join(map(str, (model, *camera.resolution, *parameters)))


def _image_lines(frames: Sequence[ExportedFrame], lenses: list[int]) -> Iterator[str]:
    """Yield the lines of `images.txt`."""
    names = _names_of([frame.picture for frame in frames])
    for number, (frame, lens, name) in enumerate(zip(frames, lenses, names, strict=True), 1):
        pose = frame.camera.world_to_camera
        yield " ".join(map(str, (number, *_quaternion(pose[:3, :3]).tolist(), *pose[:3, 3].tolist(), lens, name)))
        yield ""  # it has no points


def _quaternion(rotation: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a rotation's unit quaternion, with its real part first."""
    # This is four times the quaternion's outer product with itself. Its largest row is the least rounded.
    trace = np.trace(rotation)
    products = np.empty((4, 4))
    products[0, 0] = 1 + trace
    products[0, 1:] = products[1:, 0] = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)]
    products[1:, 1:] = rotation + rotation.T + (1 - trace) * np.eye(3)
    row = products[products.diagonal().argmax()]
    return np.asarray(row / np.linalg.norm(row))
