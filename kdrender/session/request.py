"""What a render was asked for, checked before any work starts."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kdrender.checks import checked, path_text
from kdrender.description.scene import SceneDescription
from kdrender.errors import UsageError, require, warn
from kdrender.optics.camera import Camera, resized
from kdrender.options import MOST_SAMPLES, RenderOptions, checks_of

_AIMING = ("eye", "target", "azimuth", "elevation")
_LENS = ("fov", "zoom", "ortho")
_WAYS = ("camera", "cameras", "file_camera", "turntable", "views")


def _camera(value: Any) -> Camera:
    if not isinstance(value, Camera):
        raise ValueError("must be a kdrender.Camera")
    return value


def _cameras(value: Any) -> tuple[Camera, ...] | str:
    if isinstance(value, str | os.PathLike):
        return path_text(value)
    if not isinstance(value, Iterable) or not (cameras := tuple(map(_camera, value))):
        raise ValueError("must be a camera file, or one or more kdrender.Camera")
    return cameras


def _cluster(value: Any) -> Any:
    if not (value and isinstance(value, str)) and not hasattr(value, "scheduler_info"):
        raise ValueError("must be a scheduler's address, or a distributed.Client")
    return value


@dataclass(frozen=True)
class Request:
    given: dict[str, Any]  # the options that the user named
    cameras: tuple[Camera, ...] = ()
    cluster: Any = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Request":
        counts = [value for name, value in options.items() if name in ("spp", "samples") and value is not None]
        options = {name: value for name, value in options.items() if name != "samples"} | {"spp": [None, *counts][-1]}
        given = checked(
            options,
            checks_of(RenderOptions) | {"camera": _camera, "cameras": _cameras, "cluster": _cluster, "samples": int},
        )
        if counts and counts[0] != given["spp"]:
            warn(f"spp and samples are one option, and were given as {counts[0]} and {counts[1]}; taking {counts[1]}")
        ways = [name for name in _WAYS if name in given]
        ruled_out = {
            "camera": _AIMING + _LENS,
            "cameras": _AIMING + _LENS,
            "file_camera": _AIMING,
            "views": ("elevation",),
        }
        if clash := ways[1:] + [name for way in ways for name in ruled_out.get(way, ()) if name in given]:
            raise UsageError(f"{ways[0]} and {clash[0]} both say where the camera is; leave out one of them")
        if given.get("spp") == 0 and not given.get("aov"):
            raise UsageError("spp 0 renders only AOVs; name some with aov, or take more samples")
        if given.get("denoise"):
            require("mitsuba_oidn", "denoise", "denoising")
        if "cluster" in given:
            require("distributed", "cluster", "a cluster")

        cameras = (given.pop("camera"),) if "camera" in given else given.pop("cameras", ())
        if "cameras" in ways or "views" in ways:
            given.setdefault("ground", None)
        if isinstance(cameras, str):
            from kdrender.load.camera_file import read_cameras

            cameras, normalized = read_cameras(Path(cameras), given.get("resolution"))
            if normalized:
                given.setdefault("normalize", True)
        if "resolution" in given:
            cameras = tuple(resized(camera, given["resolution"]) for camera in cameras)
        request = cls(
            {name: value for name, value in given.items() if name != "cluster"}, cameras, given.get("cluster")
        )
        if "checkpoint" in given and (request.frames > 1 or given.get("spp") == 0):
            raise UsageError("a checkpoint holds the samples of one image; resume numbered frames with --skip-existing")
        return request

    @property
    def frames(self) -> int:
        return len(self.cameras) or self.given.get("turntable") or self.given.get("views") or 1

    def options(self, description: SceneDescription | None = None) -> RenderOptions:
        """A flag beats the scene file, which beats the default."""
        stored, given = description.stored_options() if description else {}, dict(self.given)
        if "eye" in given:
            stored = {name: value for name, value in stored.items() if name not in ("azimuth", "elevation")}
        if "fov" in given:
            stored.pop("ortho", None)
        if given.get("ground", False) is None:  # for datasets it is off, unless the scene file asks
            given["ground"] = stored.get("ground", False)
        if "time_limit" in given:
            stored.setdefault("spp", MOST_SAMPLES)
        return RenderOptions(**stored | given)
