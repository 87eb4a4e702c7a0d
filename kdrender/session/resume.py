"""Resumes a render from its checkpoint, if the new samples would belong to the same picture as the old ones."""

import json
import logging
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from kdrender.description.light import Environment, Light
from kdrender.errors import KdrenderError
from kdrender.film.film import Film
from kdrender.integrator.config import RenderConfig
from kdrender.integrator.glass import glazing
from kdrender.optics.bsdfs import bsdf_of
from kdrender.optics.bsdfs.interface import NON_DELTA, TRANSMITS
from kdrender.optics.camera import Camera
from kdrender.optics.lights import STUDIO_LIGHT_TYPES
from kdrender.options.request import Request
from kdrender.options.resolve import Origin
from kdrender.scene.mapped import MappedScene
from kdrender.session.checkpoint import Checkpoint, Saved
from kdrender.session.choices import choices_of, display_choices, restored
from kdrender.session.remembered import CHANGING_FILM, all_settings, to_remember
from kdrender.studio.enclosures import possible_toon_shells
from kdrender.studio.setup import Setup

# What differs, for each setting that is a checksum and so cannot be shown.
_DIGESTED = {
    "hdri": "another hdri, or none",
    "camera": "another camera",
    "random_lights": "other random lights",
    "single_sided": "other faces hidden from behind",
}
# What another release did otherwise, for each setting that no option can change.
_RELIT = {
    "light_passage": "let other light past hidden faces",
    "glass": "let other light through glass",
    "from_below": "lit a view from below otherwise",
    "lines": "drew other edges",
}
_MANY_BOUNCES = 8  # after which so little light is left that it does not matter whether glass has used some up
_FILTERED = "filtered"  # the setting `textures`. A film that lacks it goes on with the finest level


class Resumption:
    """A render's hold on its checkpoint: the film to add to, and the setup that the film was begun with."""

    def __init__(self, checkpoint: Checkpoint, scene: MappedScene, setup: Setup, request: Request) -> None:
        """Begin a film, or read the one in the checkpoint."""
        self._checkpoint = checkpoint
        self._scene = scene
        self.setup = setup
        options = to_remember(setup.config.options)
        # A camera that the user has asked for must be the checkpoint's. One that was chosen for them yields to it.
        asked_for = setup.views[0].camera if request.cameras or request.ranges else None
        if not checkpoint.path.exists():
            self._saved = Saved(setup.blank_film(0), settings_of(scene, setup, asked_for), choices_of(setup), options)
            return

        saved = checkpoint.read()
        self._resume(saved, asked_for)
        options["given"] = saved.options.get("given", {}) | options["given"]  # a time limit sets `spp` aside only once
        self._saved = saved._replace(choices=saved.choices | display_choices(self.setup), options=options)

    @property
    def film(self) -> Film:
        return self._saved.film

    def save_if_due(self) -> None:
        self._checkpoint.save_if_due(self._saved)

    def save(self) -> None:
        self._checkpoint.save(self._saved)

    def _resume(self, saved: Saved, asked_for: Camera | None) -> None:
        self._check_scene(saved)
        with self._checkpoint.distrusted():
            self.setup = restored(self.setup, saved.choices)
        config = replace(self.setup.config, may_filter=saved.settings.get("textures") == _FILTERED)
        self.setup = replace(self.setup, config=config)
        self._check_settings(all_settings(saved), settings_of(self._scene, self.setup, asked_for))
        with self._checkpoint.distrusted():
            resolution = self.setup.views[0].camera.resolution
            if saved.film.channels != self.setup.film_columns or saved.resolution != resolution:
                raise ValueError("its film does not suit its settings")
        self._check_samples(int(saved.film.samples.max()))

    def _check_scene(self, saved: Saved) -> None:
        """Refuse another scene. A correction to a reader makes one too, since the digest is of what was read."""
        if saved.settings.get("scene") == self._scene.digest:
            return
        cause = "this checkpoint was made with another scene"
        if not saved.is_of_this_release:
            cause += f", or by a release that read {self._scene.name} otherwise"
        raise self._finished_by(cause)

    def _finished_by(self, cause: str) -> KdrenderError:
        """Return the refusal of a checkpoint that no choice of options can carry on."""
        command = f"kdrender render {self._checkpoint.path} -o out.png"
        remedy = f"name another file to start afresh, or get its picture with `{command}`"
        return self._checkpoint.refusal(f"{cause}, so it takes no more samples", remedy)

    def _check_settings(self, made: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
        wanted = json.loads(json.dumps(wanted))
        # What an option has changed comes first, since it may be all that has changed the lighting.
        for name in sorted({**wanted, **made}, key=_RELIT.__contains__):
            if made.get(name) == wanted.get(name):
                continue
            if name in _RELIT:
                raise self._finished_by(f"this checkpoint was made by a release that {_RELIT[name]}")
            difference = _DIGESTED.get(name) or f"{name} {_shown(made.get(name))}, not {_shown(wanted.get(name))}"
            cause = f"this checkpoint was made with {difference}"
            raise self._checkpoint.refusal(cause, "render as it was begun, or name another file to start afresh")

    def _check_samples(self, most: int) -> None:
        """Refuse to stop short of the samples that are there. Where no count was asked for, stop at them."""
        options = self.setup.config.options
        if most <= int(options.spp):
            return
        if options.origin("spp") is Origin.USER:
            cause = f"this checkpoint has more samples than spp {options.spp}"
            raise self._checkpoint.refusal(cause, f"ask for {most} or more")
        config = replace(self.setup.config, options=options.with_values({"spp": most}, Origin.CHECKPOINT))
        self.setup = replace(self.setup, config=config)


@contextmanager
def resuming(scene: MappedScene, setup: Setup, request: Request, failures: list[KdrenderError]) -> Iterator[Resumption]:
    """Hold the render's checkpoint, and save it however the block ends. A failure to save is added to `failures`."""
    checkpoint = Checkpoint(Path(str(setup.config.options.checkpoint)))
    with checkpoint.held():
        resumption = Resumption(checkpoint, scene, setup, request)
        samples = resumption.film.samples
        before = samples.sum()
        if before:
            logging.getLogger("kdrender").info(f"resuming from {samples.min()} samples a pixel")
        try:
            yield resumption
        finally:
            if samples.sum() > before:
                resumption.save()
            if checkpoint.failure:
                failures.append(checkpoint.failure)


def settings_of(scene: MappedScene, setup: Setup, camera: Camera | None) -> dict[str, Any]:
    """Return all that the film's sums depend on. `camera` is the one that the user asked for, if any.

    Some options count by what they come to, and not as they were given. A fix to how a scene is lit must add a
    setting here, which is None for the scenes that the fix leaves alone, so that their older checkpoints still resume.
    """
    config = setup.config
    options = config.options
    shot = setup.shot(0)
    environment = setup.lighting.environment_of(shot.lighting)
    settings: dict[str, Any] = {"scene": scene.digest, "instances": scene.has_instances}
    settings |= {name: getattr(options, name) for name in CHANGING_FILM}
    settings |= dict.fromkeys(_DIGESTED)
    settings |= {
        "resolution": shot.view.camera.resolution,
        "background": "sky" if config.shows_environment else "plain",  # a colour comes after the film
        "ground": config.ground,
        "caps": config.section is not None,
    }
    if options.hdri and environment.hdri:
        settings["hdri"] = environment.hdri.checksum()
    if camera or options.random_views:
        settings["camera"] = _checksum_of(camera or shot.view.camera)
    if options.lighting == "random":
        settings["random_lights"] = zlib.crc32(repr((shot.lighting.lights, environment.rotation)).encode())
    if options.backfaces == "file":
        settings["single_sided"] = zlib.crc32(bytes(material.single_sided for material in scene.description.materials))
    settings["light_passage"] = _passage_setting(scene, config)
    settings["glass"] = "straight" if _is_relit_by_glass(config, shot.lighting.lights, environment) else None
    settings["from_below"] = setup.lighting.is_from_below or None
    settings["lines"] = "inked" if options.edges else None
    settings["textures"] = _FILTERED if config.filters_textures else None
    return settings


def _passage_setting(scene: MappedScene, config: RenderConfig) -> tuple[bool, tuple[int, ...]] | None:
    """Return how light passes hidden faces, or None if the materials' colours alone would say the same."""
    passage = config.passage
    is_by_color = passage.toon_shells == possible_toon_shells(scene, config)
    if is_by_color and not passage.through_hidden_backs:
        return None
    return passage.through_hidden_backs, passage.toon_shells


def _is_relit_by_glass(config: RenderConfig, lights: tuple[Light, ...], environment: Environment) -> bool:
    """Tell whether release 0.2.0, in which glass stopped every shadow ray, would converge to another picture."""
    materials = config.materials
    flags = [bsdf_of(material).flags_of(material) for material in materials]
    has_emitters = any(material.power for material in materials)
    if has_emitters and any(each & TRANSMITS and each & NON_DELTA for each in flags):
        return True  # a shadow ray from the far side of such a surface could be stopped by its own emitter

    passed = glazing.passed_in(config, lights)
    if not any(passed):
        return False
    if passed.frost or config.ground or any(light.is_delta for light in lights):
        return True
    if not ((lights or environment.hdri or has_emitters) and any(each & NON_DELTA for each in flags)):
        return False  # there are no shadow rays
    # Paths found the same light through a smooth sheet, but for the studio's backdrop, which goes by their density.
    is_in_studio = any(light.type in STUDIO_LIGHT_TYPES for light in lights)
    return passed.walls or is_in_studio or config.options.bounces < _MANY_BOUNCES


def _checksum_of(camera: Camera) -> int:
    data = camera.intrinsics.tobytes() + camera.world_to_camera.tobytes() + camera.projection.encode()
    if any(camera.distortion):
        data += repr(camera.distortion).encode()
    return zlib.crc32(data)


def _shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value)
