"""What the studio chose for a render, as its checkpoint stores that and gives it back."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kdrender.checks import number, triple
from kdrender.description.scene import SceneDescription
from kdrender.integrator.config import Plane
from kdrender.studio.configure import unknown_names
from kdrender.studio.setup import Setup


def choices_of(setup: Setup) -> dict[str, Any]:
    """Return what was chosen for the user, which another release or another CPU might choose otherwise."""
    (view,) = setup.views
    lighting = setup.lighting
    sky = None if lighting.has_hdri else lighting.environment
    return {
        "intrinsics": view.camera.intrinsics.tolist(),
        "world_to_camera": view.camera.world_to_camera.tolist(),
        "projection": view.camera.projection,
        "distortion": view.camera.distortion,
        "focus": view.focus,
        "near": view.near,
        "ground_height": setup.config.ground_height,
        "cuts": setup.config.cuts,
        "roof": setup.config.passage.roof,
        "lighting": json.loads(SceneDescription(environment=sky, lights=list(lighting.lights)).to_json()),
        **display_choices(setup),
    }


def display_choices(setup: Setup) -> dict[str, Any]:
    """Return the choices that act on the finished film, and so may change as a render is resumed."""
    choices: dict[str, Any] = {"backdrop": setup.finish.backdrop, "brightening": setup.finish.brightening}
    if setup.system:
        choices["map"] = json.loads(SceneDescription(system=setup.system).to_json())
    if setup.color_scales:
        choices["legend"] = json.loads(SceneDescription(color_scales=setup.color_scales).to_json())
    return choices


def restored(setup: Setup, choices: Mapping[str, Any]) -> Setup:
    """Return the setup with the choices that a checkpoint was begun with."""
    stored = SceneDescription.from_json(json.dumps(choices["lighting"]).encode())
    if unknown := next(unknown_names(stored), None):
        raise ValueError(f"it has the {unknown}")
    environment = stored.environment or setup.lighting.environment
    lighting = replace(setup.lighting, lights=tuple(stored.lights), environment=environment)

    (view,) = setup.views
    parts = ("intrinsics", "world_to_camera", "projection", "distortion")
    camera = replace(view.camera, **{name: choices[name] for name in parts if name in choices})
    view = replace(view, camera=camera, focus=number()(choices["focus"]), near=number(0)(choices.get("near", 0)))

    height = choices.get("ground_height")
    roof = choices.get("roof")
    config = replace(
        setup.config,
        ground_height=None if height is None else number()(height),
        cuts=tuple(map(_plane_of, choices.get("cuts", setup.config.cuts))),
        passage=replace(setup.config.passage, roof=roof and _plane_of(roof)),
    )
    finish = setup.finish if "brightening" in choices else replace(setup.finish, brightening=1.0)
    return replace(setup, config=config, lighting=lighting, views=[view], finish=finish)


def _plane_of(stored: Any) -> Plane:
    normal, offset = stored
    return Plane(triple(normal), number()(offset))
