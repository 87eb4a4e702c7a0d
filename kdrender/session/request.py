"""What a render was asked for, checked before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kdrender.checks import checked, checks_of
from kdrender.description.scene import SceneDescription
from kdrender.errors import UsageError, require, warn
from kdrender.optics.camera import Camera, resized
from kdrender.options import MOST_SAMPLES, RenderOptions, RequestOptions, check_camera, checks_in, stored_options

_AIMING = ("eye", "target", "azimuth", "elevation")
_COUNTED = ("checkpoint", "time_limit")  # they go by a count of samples that all pixels have
_LENS = ("fov", "zoom", "ortho")
# The ways to place cameras, each with the options that it rules out.
_WAYS = {
    "camera": _AIMING + _LENS,
    "cameras": _AIMING + _LENS,
    "file_camera": _AIMING,
    "turntable": (),
    "views": ("elevation",),
}


@dataclass(frozen=True)
class Request:
    given: dict[str, Any]  # the options that the user named
    cameras: tuple[Camera, ...] = ()
    cluster: Any = None
    is_dataset: bool = False
    # The command line has two defaults of its own for a studio picture.
    chooses_view: bool = False
    only_displayed: bool = False  # so that `auto` is the default

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Request":
        given = checked(options, checks_of(RenderOptions) | checks_of(RequestOptions))
        _merge_samples(given)
        _check_together(given)
        is_dataset = "cameras" in given or "views" in given
        cameras = (given.pop("camera"),) if "camera" in given else given.pop("cameras", ())
        if isinstance(cameras, str):
            from kdrender.load.camera_file import read_cameras

            cameras, normalized = read_cameras(Path(cameras), given.get("resolution"))
            if normalized:
                given.setdefault("normalize", True)
        if "resolution" in given:
            cameras = tuple(resized(camera, given["resolution"]) for camera in cameras)
        request = cls(given, cameras, given.pop("cluster", None), is_dataset)
        if "checkpoint" in given and (request.frames > 1 or given.get("spp") == 0):
            raise UsageError("a checkpoint holds the samples of one image; resume numbered frames with --skip-existing")
        return request

    @property
    def frames(self) -> int:
        return len(self.cameras) or self.given.get("turntable") or self.given.get("views") or 1

    def leaves_camera_open(self, description: SceneDescription) -> bool:
        named = {name for name, value in (stored_options(description) | self.given).items() if value is not False}
        return not self.cameras and not named & {*checks_in("camera"), *_WAYS, "normalize"}

    def aims(self, options: RenderOptions) -> bool:
        """Whether the framing is the user's doing."""
        placed = options.eye or options.target or options.file_camera is not None or self.cameras
        return bool(placed or options.zoom != 1 or isinstance(options.ortho, float))

    def options(self, description: SceneDescription | None = None) -> RenderOptions:
        """A flag beats the scene file, which beats the default."""
        given = self.given
        stored = stored_options(description) if description else {}
        if "eye" in given:
            stored = {name: value for name, value in stored.items() if name not in ("azimuth", "elevation")}
        if "fov" in given:
            stored.pop("ortho", None)
        if self.is_dataset:
            stored.setdefault("ground", False)
        if stored.pop("adaptive", False) and not given.keys() & _COUNTED:
            stored["spp"] = "auto"
        studio_picture = self.only_displayed and not self.is_dataset and description and in_studio(description, given)
        if studio_picture and not given.keys() & _COUNTED:
            stored.setdefault("spp", "auto")
        if "ground_height" in given:
            stored["ground"] = True
        if "time_limit" in given:
            stored.setdefault("spp", MOST_SAMPLES)
        return RenderOptions(**stored | given)


def in_studio(description: SceneDescription, options: Mapping[str, Any]) -> bool:
    """Whether nothing else lights the scene."""
    own_lights = description.lights or (options.get("file_lights") and description.file_lights)
    return not (own_lights or description.environment or options.get("hdri"))


def _merge_samples(given: dict[str, Any]) -> None:
    """Of `spp` and its other name, the later one counts."""
    if counts := [given.pop(name) for name in list(given) if name in ("spp", "samples")]:
        given["spp"] = counts[-1]
        if counts[0] != counts[-1]:
            warn(f"spp and samples are one option, and were given as {counts[0]} and {counts[1]}; taking {counts[1]}")


def _check_together(given: dict[str, Any]) -> None:
    check_camera(given)
    ways = [name for name in _WAYS if name in given]
    if clash := ways[1:] + [name for way in ways for name in _WAYS[way] if name in given]:
        raise UsageError(f"{ways[0]} and {clash[0]} both say where the camera is; leave out one of them")
    if given.get("spp") == 0 and not given.get("aov"):
        raise UsageError("spp 0 renders only AOVs; name some with aov, or take more samples")
    if given.get("spp") == "auto" and (counted := given.keys() & _COUNTED):
        raise UsageError(f"{min(counted)} needs the same count of samples in every pixel; give spp a number, not auto")
    if given.get("denoise"):
        require("mitsuba_oidn", "denoise", "denoising")
    if "cluster" in given:
        require("distributed", "cluster", "a cluster")
