"""The picture that a checkpoint holds, made without its model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kdrender.checks import color, positive
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError, require
from kdrender.film.channels import numbers_of
from kdrender.film.film import Film
from kdrender.film.splats import layer_columns, layers_of
from kdrender.image.tonemap import Finish
from kdrender.inputs import note_input
from kdrender.options import RenderOptions, options_of
from kdrender.options.common import FOR_THE_MACHINE
from kdrender.options.request import Request
from kdrender.options.resolve import Origin, ResolvedOptions, for_color_scales, resolve
from kdrender.session.checkpoint import Checkpoint, Saved
from kdrender.session.images import RenderedImage, pictures_of
from kdrender.session.remembered import all_settings, camera_of, remembered_with_scene
from kdrender.studio.colorbar import bars_for
from kdrender.studio.configure import finish_for
from kdrender.studio.orthophoto import place_of

# These options act on a finished film, or on no picture at all.
_WITHOUT_MODEL = {"exposure", "tonemap", "background", "denoise", "colorbar", *FOR_THE_MACHINE}
# A film has the first of these groups of channels, and each of the others whole or not at all.
_CHANNEL_GROUPS = (
    ("radiance", "coverage"),
    ("environment",),
    ("unshadowed", "shadowed"),
    ("albedo", "normal"),
    ("ink",),
)


class HeldPicture(NamedTuple):
    """A checkpoint's picture, and how it is to be displayed."""

    image: RenderedImage
    finish: Finish
    failures: list[KdrenderError]  # that did not cost the picture


def held_picture(path: Path, request: Request) -> HeldPicture:
    """Return a checkpoint's picture as it stands. An option that would need the model is refused."""
    checkpoint = Checkpoint(note_input(path))
    saved = checkpoint.read()
    film = saved.film
    names = [name for name in options_of(RenderOptions) if request.options.origin(name) is Origin.USER]
    given = {name: getattr(request.options, name) for name in names}
    options = resolve(given, remembered_with_scene(checkpoint, saved), has_camera_list=False)
    with checkpoint.distrusted():
        _check_channels(film)
        camera = camera_of(saved)
        finish = _finish_of(saved, options)
        place = place_of(camera, options.pixel_size, _stored(saved, "map").system) if options.pixel_size else None
        scales = _stored(saved, "legend").color_scales
    options = for_color_scales(options, scales)
    finish = replace(finish, bars=bars_for(str(path), scales, options))

    if unmet := _unmet(request, given, saved):
        cause = f"a checkpoint holds a picture and no model, so {unmet[0]} cannot change it"
        raise checkpoint.refusal(cause, "leave that out, or render the model, with this file as its checkpoint")
    if options.denoise:
        require("mitsuba_oidn", "denoise", f"{path}: denoising")

    failures = list[KdrenderError]()
    linear, displayed = pictures_of(film, str(path), options, options.denoise, 1, failures)
    return HeldPicture(RenderedImage(linear, displayed, {}, camera, film.least_samples, None, place), finish, failures)


def _unmet(request: Request, given: dict[str, Any], saved: Saved) -> list[str]:
    """Return the names of the user's options that the film cannot satisfy."""
    settings = all_settings(saved)
    unmet = ["cameras"] if request.cameras else []
    for name, value in given.items():
        if name not in _WITHOUT_MODEL and json.loads(json.dumps(value)) != settings.get(name):
            unmet.append(name)
    if "background" in given and (given["background"] == "sky") != saved.film.has("environment"):
        unmet.append("background")
    if given.get("denoise") and not saved.film.has("albedo"):
        unmet.append("denoise")
    return unmet


def _check_channels(film: Film) -> None:
    first, *others = _CHANNEL_GROUPS
    names = [*first, *(name for group in others if film.has(group[0]) for name in group)]
    layers = layer_columns(min(len(layers_of(film)), 2))
    if film.channels != numbers_of(names) + layers or film.samples.min() < 0:
        raise ValueError("its film makes no picture")


def _stored(saved: Saved, choice: str) -> SceneDescription:
    """Return the part of the scene's description that one of a checkpoint's choices holds."""
    return SceneDescription.from_json(json.dumps(saved.choices.get(choice) or {}).encode())


def _finish_of(saved: Saved, options: ResolvedOptions) -> Finish:
    """Return the finish, with the studio's choices of backdrop and brightness where the options leave those open."""
    finish = replace(finish_for(options, pale=False), has_splats=len(layers_of(saved.film)) > 0)
    if not options.is_given("exposure"):
        finish = replace(finish, brightening=positive(saved.choices.get("brightening", 1)))
    chosen = saved.choices.get("backdrop")
    if options.background or chosen is None:
        return finish
    return replace(finish, backdrop=color(chosen))
