"""The writer of a `transforms.json`, for Nerfstudio, Instant-NGP and our own reader."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kdrender.cameras.frames import OPENGL
from kdrender.cameras.models import FISHEYE624, ORTHOGRAPHIC, model_of, terms_of
from kdrender.errors import KdrenderError
from kdrender.marks import KEY, Mark, replacing_with_mark
from kdrender.optics.camera import Camera

# Nerfstudio takes every frame for the model at the top, and for a pinhole if there is none. It refuses this one.
_MIXED = "MIXED"
_HARMLESS_SKEW = 0.05  # pixels, by which it moves any point of the picture. Calibrations leave such a rounding error


class ExportedFrame(NamedTuple):
    """One entry of the file's `frames`. Its paths start from the file's folder."""

    camera: Camera
    picture: str
    aovs: dict[str, str]  # the paths, by the AOVs' names
    details: dict[str, Any]  # further fields, which are written as they are


def check_unskewed(path: Path, camera: Camera) -> None:
    """Refuse a camera with a skew that shows, since other programs read none from either kind of file."""
    (_, skew, _), (_, fy, cy), _ = camera.intrinsics.tolist()
    _, height = camera.resolution
    if abs(skew) * max(cy, height - cy) / fy > _HARMLESS_SKEW:
        cause = "a camera has a skew, which other programs would not read"
        raise KdrenderError(f"{path}: {cause}; take it out of the camera's K, or leave out --export-cameras")


def write_transforms(path: Path, frames: Sequence[ExportedFrame], details: Mapping[str, Any], mark: Mark) -> None:
    """Write a camera file with these frames. `details` are further fields for its top."""
    cameras = [frame.camera for frame in frames]
    has_distortion = any(any(camera.distortion) for camera in cameras)
    lenses = [_lens_fields(camera) for camera in cameras]
    distortions = [_distortion_fields(camera, has_distortion) for camera in cameras]
    entries = [
        _path_fields(frame) | lens | distortion | _matrix_fields(frame.camera) | frame.details
        for frame, lens, distortion in zip(frames, lenses, distortions, strict=True)
    ]

    # Nerfstudio prefers a lens at the top to a frame's own, so only what all frames share goes there. One term there
    # makes it pass over all the terms of all frames.
    shared = {name: value for name, value in lenses[0].items() if all(lens.get(name) == value for lens in lenses)}
    if all(distortion == distortions[0] for distortion in distortions):
        shared |= distortions[0]
    top = {KEY: mark.text(), "camera_model": _MIXED, **shared, **details, "frames": entries}
    with replacing_with_mark(path) as file:
        file.write(json.dumps(top, indent=2).encode() + b"\n")


def _path_fields(frame: ExportedFrame) -> dict[str, Any]:
    """Return the paths of a frame's files. Other programs are given only PNG depths, in which a miss is 0."""
    fields: dict[str, Any] = {"file_path": frame.picture}
    if frame.aovs:
        fields["aovs"] = frame.aovs
    pngs = {name: path for name, path in frame.aovs.items() if path.endswith(".png")}
    for_nerfstudio = "distance" if frame.camera.projection == "fisheye" else "depth"  # it measures along those rays
    if for_nerfstudio in pngs:
        fields["depth_file_path"] = pngs[for_nerfstudio]
    if "depth" in pngs:
        fields["depth_path"] = pngs["depth"]  # Instant-NGP's name
    return fields


def _model_name(camera: Camera) -> str:
    """Return a camera's `camera_model`. That is Nerfstudio's name if it knows the lens, and otherwise COLMAP's."""
    if camera.projection == "perspective" and "k4" not in terms_of(camera):
        return "OPENCV"  # Nerfstudio's has k3, which COLMAP's lacks
    return {"orthographic": ORTHOGRAPHIC, "fisheye624": FISHEYE624}.get(camera.projection) or model_of(camera)


def _lens_fields(camera: Camera) -> dict[str, Any]:
    """Return a camera's model and intrinsics as other programs read them."""
    (fl_x, _, cx), (_, fl_y, cy), _ = camera.intrinsics.tolist()
    width, height = camera.resolution
    model = _model_name(camera)
    fields = {"camera_model": model, "w": width, "h": height, "fl_x": fl_x, "fl_y": fl_y, "cx": cx, "cy": cy}
    if camera.projection == "perspective":
        fields["camera_angle_x"] = 2 * math.atan(width / 2 / fl_x)
        fields["camera_angle_y"] = 2 * math.atan(height / 2 / fl_y)
    if camera.projection == "fisheye":
        fields["is_fisheye"] = True  # for Instant-NGP
    return fields


def _distortion_fields(camera: Camera, has_distortion: bool) -> dict[str, Any]:
    """Return a camera's distortion. If any frame has some, all state theirs."""
    if camera.projection == "fisheye624":
        return {"distortion_params": camera.distortion}
    return terms_of(camera) if has_distortion else {}


def _matrix_fields(camera: Camera) -> dict[str, Any]:
    """Return the pose as other programs read it, and our own exact matrices."""
    camera_to_world = np.linalg.inv(camera.world_to_camera) @ OPENGL + 0.0  # adding 0 turns -0 into 0
    return {
        "transform_matrix": camera_to_world.tolist(),
        "K": camera.intrinsics.tolist(),
        "world_to_camera": camera.world_to_camera.tolist(),
    }
