"""What a render was asked for, checked before any work starts."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kdrender.cameras.applied import AppliedTransform
from kdrender.cameras.photos import Photos
from kdrender.checks import Check, check_one, checked, checks_of
from kdrender.errors import UsageError, require, warn
from kdrender.inputs import recording
from kdrender.optics.camera import Camera, resized
from kdrender.options import ALIASES, MOST_FRAMES, RenderOptions, RequestOptions, check_camera, checks_in
from kdrender.options.resolve import Origin, Remembered, ResolvedOptions, resolve
from kdrender.options.timeline import Timeline

Range = tuple[float, float]

_AIMING = ("view", "eye", "target", "azimuth", "elevation", "distance")
_LENS = ("fov", "zoom", "ortho")
_RANGED = ("azimuth", "elevation", "fov", "distance")
# The ways to place cameras, each with the options that it rules out.
_PLACINGS = {
    "camera": _AIMING + _LENS,
    "cameras": _AIMING + _LENS,
    "file_camera": _AIMING,
    "turntable": (),
    "views": ("view", "elevation"),
    "random_views": ("view", "eye"),
    "pixel_size": (*_AIMING, *_LENS, "normalize", "aperture"),
}


@dataclass(frozen=True)
class Request:
    """The options of a render, with the cameras and the cluster that came with them."""

    options: ResolvedOptions  # without the scene's own, since no model has been read yet
    cameras: tuple[Camera, ...] = ()
    cluster: Any = None
    ranges: dict[str, Range] = field(default_factory=dict)  # that random views draw from
    names: tuple[str, ...] = ()  # of the cameras' photos, for the outputs
    camera_files: tuple[Path, ...] = ()  # that the cameras were read from, and all that those name
    photos: Photos | None = None
    applied: AppliedTransform | None = None  # a move of the cameras, which the model must tell whether to undo
    model: str | None = None  # its name in a batch
    is_in_batch: bool = False  # the options are for other models too
    is_only_displayed: bool = False  # the picture goes to a file that holds no linear values

    @classmethod
    def of(cls, keywords: Mapping[str, Any], remembered: Remembered = Remembered()) -> "Request":  # noqa: B008
        """Check the user's keywords, read any camera file, and return the request that they make."""
        given, ranges = _checked(keywords)
        cluster = given.pop("cluster", None)
        apply_transform = given.pop("apply_transform", None)
        has_camera_list = "cameras" in given
        cameras = (given.pop("camera"),) if "camera" in given else given.pop("cameras", ())
        resolution = given.get("resolution", remembered.given.get("resolution"))

        of_camera_file: dict[str, Any] = {}
        if isinstance(cameras, str):
            from kdrender.cameras.reading import read_cameras

            with recording() as inputs:
                found = read_cameras(Path(cameras), resolution, apply_transform)
            cameras = found.cameras
            given = {**found.implied, **given}
            files = (*inputs.files, *found.files)
            of_camera_file = {
                "names": found.names,
                "camera_files": files,
                "photos": found.photos,
                "applied": found.applied,
            }
        if remembered.camera and not cameras:
            cameras = (remembered.camera,)
        if resolution:
            cameras = tuple(resized(camera, resolution) for camera in cameras)

        options = resolve(given, remembered, has_camera_list, has_any_camera=bool(cameras))
        request = cls(options, cameras, cluster, ranges, **of_camera_file)
        if options.checkpoint and (request.has_several or options.animate or options.spp == 0):
            raise UsageError("a checkpoint holds the samples of one image; resume numbered frames with --skip-existing")
        if request.timeline.frames > MOST_FRAMES:
            raise UsageError(f"these cameras and moments make more than {MOST_FRAMES:,} frames; ask for fewer")
        return request

    def with_values(self, values: Mapping[str, Any], origin: Origin) -> "Request":
        """Return the request with these options, except where a stronger origin has set one."""
        return replace(self, options=self.options.with_values(values, origin))

    def overridden(self, **values: Any) -> "Request":
        """Return the request as if the user had given these options instead."""
        return self.with_values(values, Origin.USER)

    @property
    def timeline(self) -> Timeline:
        """Return the frames. Tiles, and the moments of `auto`, count as one, since the model decides their number."""
        animate = self.options.animate
        return self.timeline_for(animate if isinstance(animate, int) else 1)

    def timeline_for(self, moments: int) -> Timeline:
        """Return the frames for a clip of so many moments."""
        options = self.options
        cameras = len(self.cameras) or options.turntable or options.views or options.random_views or 1
        return Timeline(cameras, moments, bool(options.animate) and options.is_dataset, bool(options.turntable))

    @property
    def has_several(self) -> bool:
        return self.timeline.frames > 1 or self.options.tile is not None or self.options.animate == "auto"

    def leaves_camera_open(self, options: ResolvedOptions) -> bool:
        """Tell whether neither the user nor the scene says anything of the camera."""
        names = (*checks_in("camera"), *_PLACINGS, "distance")
        return not self.cameras and not options.normalize and not any(map(options.is_stated, names))

    def aims(self, options: RenderOptions) -> bool:
        """Tell whether the framing is the user's doing."""
        is_placed = options.eye or options.target or options.distance or options.file_camera is not None
        return bool(self.cameras or is_placed or options.zoom != 1 or isinstance(options.ortho, float))


def _checked(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Range]]:
    """Return the options that were given, and the ranges among them. A range's option has its lower end."""
    checks = checks_of(RenderOptions) | checks_of(RequestOptions)
    values = {}
    for name, value in keywords.items():
        if value is not None or name not in checks.keys() | ALIASES.keys():
            values[ALIASES.get(name, name)] = value
    ranges = {}
    for name in _RANGED:
        if ends := _range_of(name, values.get(name), checks[name]):
            ranges[name] = ends
            values[name] = ends[0]

    given = checked(values, checks)
    if ranges and "random_views" not in given:
        raise UsageError(f"{min(ranges)} takes a range only with random_views; give that too, or one number")
    _check_cameras_agree(given)
    _check_lights_agree(given)
    _check_sampling_agrees(given)
    _check_moments_agree(given)
    if given.get("denoise"):
        require("mitsuba_oidn", "denoise", "denoising")
    if "cluster" in given:
        require("distributed", "cluster", "a cluster")
    return given, ranges


def _range_of(name: str, value: Any, check: Check) -> Range | None:
    """Return the ends of a pair or of LOW:HIGH, or None for any other value."""
    if isinstance(value, str) and ":" in value:
        with suppress(ValueError):
            value = [float(end) for end in value.split(":")]
    if isinstance(value, str) and re.fullmatch(r"-?[\d.]+(-|\.\.|:).+", value):
        raise UsageError(f"{name} must be one number, or a range such as 20:60, not {value[:60]}")
    if not isinstance(value, list | tuple | np.ndarray) or getattr(value, "shape", None) == ():
        return None
    ends = [check_one(name, end, check) for end in value]
    if len(ends) != 2 or None in ends or ends[0] > ends[1]:
        raise UsageError(f"{name} must be one number, or a range with its lower end first, such as 20:60")
    return ends[0], ends[1]


def _check_cameras_agree(given: Mapping[str, Any]) -> None:
    check_camera(given)
    placings = [name for name in _PLACINGS if name in given]
    if placings:
        first, *others = placings
        for rival in (*others, *_PLACINGS[first]):
            if given.get(rival, False) is not False:
                raise UsageError(f"{first} and {rival} both say where the camera is; leave out one of them")
    if "eye" in given and "view" in given:
        raise UsageError("eye already fixes the direction; leave out either it or view")
    if "eye" in given and "distance" in given:
        raise UsageError("eye already fixes the distance; leave out one of them")
    if "pixel_size" in given and "resolution" in given:
        raise UsageError("pixel_size and resolution both set the picture's size; leave out one of them")
    if "tile" in given and "pixel_size" not in given:
        raise UsageError("tile cuts up an orthophoto; give pixel_size too")
    if "apply_transform" in given and not isinstance(given.get("cameras"), str):
        raise UsageError("apply_transform is for a camera file; give one with cameras")


def _check_lights_agree(given: Mapping[str, Any]) -> None:
    if "lighting" not in given:
        return
    lighting = given["lighting"]
    for rival in ("file_lights", "hdri_rotation" if lighting == "random" else "hdri"):
        if given.get(rival):
            raise UsageError(f"lighting {lighting} and {rival} both say how it is lit; leave out one of them")


def _check_moments_agree(given: Mapping[str, Any]) -> None:
    if "animate" not in given:
        return
    if "time" in given:
        raise UsageError("animate and time both say which moment is shown; leave out one of them")
    if "pixel_size" in given:
        raise UsageError("an orthophoto is a still picture; give time in place of animate")


def _check_sampling_agrees(given: Mapping[str, Any]) -> None:
    is_adaptive = given.get("spp") == "auto"
    if "tile" in given and "time_limit" in given:
        warn("each tile takes the samples that its time allows, so faint seams may show; give spp a number instead")
    if given.get("spp") == 0 and not given.get("aov"):
        raise UsageError("spp 0 renders only AOVs; name some with aov, or take more samples")
    for name in ("checkpoint", "time_limit"):
        if is_adaptive and name in given:
            raise UsageError(f"{name} needs the same count of samples in every pixel; give spp a number, not auto")
