"""Cameras written as a `transforms.json`, which `load/camera_file.py` reads."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.batch.paths import FrameFiles
from kdrender.files import real, replacing
from kdrender.image.aovs import AOVS
from kdrender.integrator.config import View
from kdrender.load.camera_file import OPENGL, ORTHOGRAPHIC
from kdrender.optics.camera import Camera


def write_transforms(
    path: Path, frames: list[tuple[View, FrameFiles]], bounds: NDArray[np.float64], normalized: bool, depth_scale: float
) -> None:
    """Nerfstudio prefers a lens at the top to a frame's own, so only what all frames share goes there."""
    (first, files), lenses = frames[0], [_lens(view.camera) for view, _ in frames]
    top = {name: value for name, value in lenses[0].items() if all(lens.get(name) == value for lens in lenses)}
    top["aabb"] = ((bounds - first.centre) / first.unit).tolist()
    if normalized:
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([np.eye(3), np.negative(first.centre)]) / first.unit
        top["normalization"] = {"center": first.centre, "scale": 1 / first.unit, "matrix": matrix.tolist()}
    if any(path.suffix == ".png" and AOVS[name].is_length for name, path in files.aovs.items()):
        top["integer_depth_scale"] = depth_scale
    top["frames"] = [
        _paths(files, path.parent) | lens | _matrices(view.camera)
        for (view, files), lens in zip(frames, lenses, strict=True)
    ]
    with replacing(path) as file:
        file.write(json.dumps(top, indent=2).encode() + b"\n")


def _lens(camera: Camera) -> dict[str, Any]:
    ((fl_x, _, cx), (_, fl_y, cy), _), (w, h) = camera.intrinsics.tolist(), camera.resolution
    lens = {"camera_model": ORTHOGRAPHIC, "w": w, "h": h, "fl_x": fl_x, "fl_y": fl_y, "cx": cx, "cy": cy}
    angles = {"camera_angle_x": 2 * math.atan(w / 2 / fl_x), "camera_angle_y": 2 * math.atan(h / 2 / fl_y)}
    return lens if camera.projection == "orthographic" else lens | {"camera_model": "OPENCV"} | angles


def _matrices(camera: Camera) -> dict[str, Any]:
    return {
        "transform_matrix": (np.linalg.inv(camera.world_to_camera) @ OPENGL + 0.0).tolist(),
        "K": camera.intrinsics.tolist(),
        "world_to_camera": camera.world_to_camera.tolist(),
    }


def _paths(files: FrameFiles, folder: Path) -> dict[str, Any]:
    def relative(path: Path) -> str:
        return Path(os.path.relpath(real(path), real(folder))).as_posix()

    aovs = {name: relative(path) for name, path in files.aovs.items()}
    paths: dict[str, Any] = {"file_path": relative(files.image)} | ({"aovs": aovs} if aovs else {})
    if aovs.get("depth", "").endswith((".png", ".npy")):
        paths["depth_file_path"] = aovs["depth"]  # Nerfstudio's name
    if aovs.get("depth", "").endswith(".png"):
        paths["depth_path"] = aovs["depth"]  # Instant-NGP's
    return paths
