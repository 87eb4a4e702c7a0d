"""The options that a checkpoint remembers, so that its render can be resumed without giving them again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kdrender.checks import check_one, checked, checks_of, path_text
from kdrender.description.axes import up_axis
from kdrender.errors import UsageError
from kdrender.optics.camera import Camera
from kdrender.options import ARRANGING, COLORING, RenderOptions, options_of
from kdrender.options.request import Request
from kdrender.options.resolve import Origin, Remembered, ResolvedOptions
from kdrender.session.checkpoint import Checkpoint, Saved

CHANGING_FILM = [name for name, option in options_of(RenderOptions).items() if option.changes_film]
READING = ("instancing", "point_radius", "line_radius", "variant", "plate", "tolerance", "classes", "crs", *ARRANGING)
_POSING = ("animation", "time")
# A checkpoint is data. It never says which file is read, so it does not remember the HDRI's name.
_REMEMBERED = {*CHANGING_FILM, *READING, *_POSING, *COLORING, "spp", "exposure", "tonemap", "colorbar"} - {"hdri"}

# Checkpoints of releases 0.1.0 and 0.2.0 list no options, only the settings that their film depends on. These were the
# defaults of those releases, and this table never follows a later change of a default.
_EARLY_DEFAULTS = {
    "spp": 64,
    "bounces": 12,
    "seed": 0,
    "filter": "gaussian",
    "fov": 30.0,
    "zoom": 1.0,
    "aperture": 0.0,
    "framing": "whole",
    "file_lights": False,
    "shading": "auto",
    "backfaces": "keep",
    "wireframe": False,
    "edges": False,
    "caps": False,
    "denoise": False,
    "normalize": False,
    "point_radius": "alone",
    "line_radius": "alone",
    "exposure": 0.0,
    "tonemap": "neutral",
}


def request_of(keywords: Mapping[str, Any], from_python: bool) -> Request:
    """Return the request that the keywords make, with the options of the checkpoint that they resume, if any."""
    path = check_one("checkpoint", keywords.get("checkpoint"), path_text)
    if path is None or not os.path.isfile(path):
        return Request.of(keywords)
    checkpoint = Checkpoint(Path(path))
    return Request.of(keywords, remembered_by(checkpoint, checkpoint.read(), from_python))


def to_remember(options: ResolvedOptions) -> dict[str, dict[str, Any]]:
    """Return what a checkpoint stores of its options, by where they came from.

    The scene's own serve only to show the picture. A render that resumes takes them from the scene, so that an edit to
    the scene is noticed.
    """
    stored: dict[str, dict[str, Any]] = {"given": {}, "scene": {}, "defaults": {}}
    for name in sorted(_REMEMBERED):
        if options.is_given(name):
            source = "given"
        elif options.origin(name) is Origin.SCENE:
            source = "scene"
        else:
            source = "defaults"
        stored[source][name] = getattr(options, name)
    if options.time_limit:
        stored["defaults"].pop("spp", None)  # which is endless
    return stored


def remembered_by(checkpoint: Checkpoint, saved: Saved, from_python: bool) -> Remembered:
    """Return what a render takes from a checkpoint of any release, where the user gives nothing else."""
    with checkpoint.distrusted():
        if saved.options:
            given = saved.options["given"]
            defaults = saved.options["defaults"]
        else:
            given, defaults = _from_settings(saved.settings, from_python)
        has_camera = saved.settings.get("camera") is not None and not saved.settings.get("random_views")
        camera = camera_of(saved) if has_camera else None
        chosen_up = None if "up" in given else up_axis(all_settings(saved)["up"])
        return Remembered(_checked(given), _checked(defaults), camera, chosen_up)


def remembered_with_scene(checkpoint: Checkpoint, saved: Saved) -> Remembered:
    """Return a checkpoint's options together with those of its scene, for use without the scene."""
    remembered = remembered_by(checkpoint, saved, from_python=False)
    with checkpoint.distrusted():
        return remembered._replace(given={**_checked(saved.options.get("scene", {})), **remembered.given})


def camera_of(saved: Saved) -> Camera:
    """Return a checkpoint's camera. An early one stored neither its projection nor its distortion."""
    choices = saved.choices
    is_orthographic = saved.settings.get("ortho") or saved.settings.get("pixel_size")
    projection = choices.get("projection", "orthographic" if is_orthographic else "perspective")
    distortion = choices.get("distortion", Camera.distortion)
    return Camera(choices["intrinsics"], choices["world_to_camera"], saved.resolution, projection, distortion)


def _checked(values: Mapping[str, Any]) -> dict[str, Any]:
    known = {name: value for name, value in values.items() if name in _REMEMBERED}
    if known.get("spp") == "auto":
        raise UsageError("its spp is auto")
    return checked(known, checks_of(RenderOptions))


def _from_settings(settings: Mapping[str, Any], from_python: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the given options and the defaults of an early checkpoint.

    It does not say where its settings came from, so all count as given, but for those that would then mean more.
    """
    given = dict(settings)
    defaults = dict(_EARLY_DEFAULTS)
    if given.get("background") == "plain":  # the colour was not stored
        del given["background"]
    if given.get("normalize") and "aperture" in given:  # a given one has other units than a scene's
        defaults["aperture"] = given.pop("aperture")
    if given.get("file_camera") is not None and given.get("fov") == defaults["fov"]:
        del given["fov"]  # a given one would replace the camera's own lens
    if not settings.get("instances"):
        defaults["instancing"] = "off"
    is_of_first_release = "instances" not in settings
    if is_of_first_release or from_python:
        defaults["plate"] = "all"
    return given, defaults


def all_settings(saved: Saved) -> dict[str, Any]:
    """Return a checkpoint's settings, with those that its release did not know of as that release rendered."""
    unlisted = {name: value for name, value in _EARLY_DEFAULTS.items() if name in CHANGING_FILM}
    unlisted |= {"up": "+Y", "background": "plain", "ground": True, "instances": False}
    return unlisted | saved.settings
