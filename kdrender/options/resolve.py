"""Gives every option its value, and records where that value came from.

Each source of values has an `Origin`, and the stronger origin wins. Between equals, the later value wins. `resolve`
weighs all that is known before the model is read, and `for_scene` then adds what the scene says. No other code chooses
between two sources of an option.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import Any, NamedTuple, Self

from kdrender.checks import OWN_COLORS
from kdrender.description.axes import ALWAYS, AUTO, FOR_PICTURES
from kdrender.description.color_scale import ColorScale
from kdrender.description.scene import SceneDescription
from kdrender.optics.camera import Camera
from kdrender.options import STANDARD_VIEWS, BuildOptions, RenderOptions, checks_in, stored_options
from kdrender.options.values import MOST_SAMPLES

_UNLIT_SAMPLES = 16


class Origin(IntEnum):
    """Where an option's value came from, from the weakest source to the strongest."""

    DEFAULT = auto()
    SUGGESTED = auto()  # by another option, as an orthophoto suggests the box filter
    SCENE = auto()  # a scene file, or the `.kdt` that was built from one
    IMPLIED = auto()  # by an option of the user's, as a height for the ground implies a ground
    CHECKPOINT = auto()  # the user gave it when the render was begun
    USER = auto()


class Remembered(NamedTuple):
    """The options that a checkpoint was rendered with."""

    given: Mapping[str, Any] = {}
    defaults: Mapping[str, Any] = {}  # as they were then, for the options that were not given
    camera: Camera | None = None  # if the user gave one
    chosen_up: str | None = None  # the up axis, if the user named none


@dataclass(frozen=True, eq=False, repr=False)
class ResolvedOptions(RenderOptions):
    """A render's options, each with its origin."""

    up: str = SceneDescription.up
    is_dataset: bool = False  # it renders a dataset or an orthophoto, which are for measuring and not for show
    is_camera_given: bool = False  # as a pose, or as one of a dataset's. It must not turn with a guess
    chosen_up: str | None = None  # the axis that a resumed render was begun with, if the user named none
    origins: Mapping[str, Origin] = field(default_factory=dict)

    def origin(self, name: str) -> Origin:
        return self.origins.get(name, Origin.DEFAULT)

    def is_given(self, name: str) -> bool:
        """Tell whether the user named this option, now or when the render was begun."""
        return self.origin(name) >= Origin.CHECKPOINT

    def is_stated(self, name: str) -> bool:
        """Tell whether the user or the scene set or implied this option, so that the studio may not choose it."""
        return self.origin(name) >= Origin.SCENE

    def with_values(self, values: Mapping[str, Any], origin: Origin) -> Self:
        """Return the options with these values, except where a stronger origin has set one."""
        taken = {name: value for name, value in values.items() if origin >= self.origin(name)}
        return replace(self, **taken, origins={**self.origins, **dict.fromkeys(taken, origin)})

    def without(self, name: str) -> Self:
        """Return the options as if nobody had set this one."""
        default = {name: getattr(RenderOptions, name)}
        return replace(self, **default, origins={**self.origins, name: Origin.DEFAULT})

    @property
    def named_up(self) -> str | None:
        """Return the up axis that the user named. To name the one that a checkpoint chose changes nothing."""
        return self.up if self.is_given("up") and self.up not in (AUTO, self.chosen_up) else None

    @property
    def building(self) -> BuildOptions:
        """Return the options for reading and building the model. It keeps its file's up axis unless one was named."""
        return replace(super().building, up=self.named_up)

    @property
    def is_orthophoto(self) -> bool:
        return self.pixel_size is not None

    @property
    def needs_uniform_spp(self) -> bool:
        """Tell whether every pixel needs the same count of samples, which rules out `auto`."""
        return bool(self.checkpoint or self.time_limit)

    def is_in_studio(self, scene: SceneDescription) -> bool:
        """Tell whether the studio lights the scene: because `lighting` asks for that, or since nothing else would."""
        if self.hdri:
            return False
        if self.lighting:
            return True
        has_own_lights = scene.lights or (self.file_lights and scene.file_lights)
        return not has_own_lights and not scene.environment


def resolve(
    given: Mapping[str, Any], remembered: Remembered, has_camera_list: bool, has_any_camera: bool = False
) -> ResolvedOptions:
    """Return the options as they stand before the model is read.

    `given` are the user's checked values. `has_camera_list` says that the user gave a list or a file of cameras.
    `has_any_camera` says that they gave any camera at all.
    """
    given_before = dict(remembered.given)
    if "time_limit" in given:
        given_before.pop("spp", None)  # the time now says when to stop

    options = ResolvedOptions(chosen_up=remembered.chosen_up).with_values(remembered.defaults, Origin.DEFAULT)
    options = options.with_values(given_before, Origin.CHECKPOINT)
    options = options.with_values(given, Origin.USER)
    if has_camera_list or options.views or options.random_views or options.is_orthophoto:
        options = replace(options, is_dataset=True)
    is_posed = has_any_camera or options.eye or options.file_camera is not None
    if is_posed or (options.is_dataset and not options.is_orthophoto):
        options = replace(options, is_camera_given=True)
    if options.ground_height is not None:
        options = options.with_values({"ground": True}, Origin.IMPLIED)
    if options.view:
        azimuth, elevation = STANDARD_VIEWS[options.view]
        options = options.with_values({"azimuth": azimuth, "elevation": elevation}, Origin.IMPLIED)
        if not options.is_given("fov"):
            options = options.with_values({"ortho": "auto"}, Origin.IMPLIED)
    return options.with_values(_suggestions(options), Origin.SUGGESTED)


def _suggestions(options: ResolvedOptions) -> dict[str, Any]:
    """Return the values that suit the user's other options better than the defaults do."""
    suggested: dict[str, Any] = {}
    if options.material == "unlit":
        suggested |= {"ground": False, "tonemap": "none"}
    if options.material == "unlit" and options.is_dataset:
        suggested["spp"] = _UNLIT_SAMPLES
    if options.is_dataset:
        suggested["ground"] = False
    if options.is_orthophoto:
        suggested["filter"] = "box"  # a wider one would reach past the bounds, and fade the border
    if options.clip:
        suggested["backfaces"] = "keep"  # a cut shows the inside of what it opens
    if options.time_limit:
        suggested["spp"] = MOST_SAMPLES
    return suggested


def for_scene(options: ResolvedOptions, scene: SceneDescription, is_only_displayed: bool) -> ResolvedOptions:
    """Return the options with the scene's own added.

    `is_only_displayed` says that nobody will get the linear values. Only then may the default `spp` be `auto`, whose
    smoothing biases those values.
    """
    stated = stored_options(scene)
    for name in _overruled(options, stated):
        stated.pop(name, None)
    options = options.with_values(stated, Origin.SCENE)
    options = for_color_scales(options, scene.color_scales)
    if not options.named_up:
        options = replace(options, up=_up_of(scene, options), origins={**options.origins, "up": Origin.SCENE})

    if is_only_displayed and not options.is_dataset and not options.needs_uniform_spp:
        options = options.with_values({"spp": "auto"}, Origin.DEFAULT)
    return options


def for_color_scales(options: ResolvedOptions, scales: list[ColorScale] | None) -> ResolvedOptions:
    """Return the options with what suits a scene that is coloured by a value, if it is."""
    if not scales:
        return options
    suggested: dict[str, Any] = {"caps": False}  # a cap's colour would stand for a value that nobody has given
    if options.material:
        suggested["color"] = OWN_COLORS
    return options.with_values(suggested, Origin.SUGGESTED)


def for_splats(options: ResolvedOptions, has_surfaces: bool) -> ResolvedOptions:
    """Return the options with what suits a scene that has splats. With nothing to trace, one pass paints it all."""
    options = options.with_values({"ground": False}, Origin.SUGGESTED)
    if has_surfaces or options.background == "sky":
        return options
    one_pass = {"spp": 0 if options.spp == 0 else 1, "time_limit": None, "denoise": False, "edges": False}
    return options.with_values(one_pass, Origin.USER)


def _up_of(scene: SceneDescription, options: ResolvedOptions) -> str:
    """Return the up axis of a render that names none: its checkpoint's, or the scene's guess, or the scene's own."""
    if options.chosen_up:
        return options.chosen_up
    guess = scene.up_guess
    if guess is None:
        return scene.up
    is_asked_for = options.up == AUTO or guess.scope == ALWAYS
    is_default = guess.scope == FOR_PICTURES and not options.is_camera_given
    return guess.axis if is_asked_for or is_default else scene.up


def _overruled(options: ResolvedOptions, stated: Mapping[str, Any]) -> list[str]:
    """Return the names of the scene's options that would work against those of the user."""
    names = []
    if options.is_given("eye"):
        names += ["azimuth", "elevation"]
    if options.is_given("fov"):
        names += ["ortho"]
    if options.is_orthophoto:
        names += checks_in("camera").keys()
    if options.needs_uniform_spp and stated.get("spp") == "auto":
        names += ["spp"]
    return names
