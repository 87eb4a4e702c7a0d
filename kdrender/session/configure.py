"""From a scene and the options to what the integrator needs. A flag beats the scene, which beats the studio."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kdrender.checks import Triple, color, triple
from kdrender.description.axes import UP_AXES, upright_axes
from kdrender.description.light import Environment
from kdrender.description.material import ALPHA_MODES, TEXTURE_SLOTS, WRAPS, Bitmap, Material
from kdrender.description.presets import MATERIAL_PRESETS
from kdrender.description.scene import FileCamera, SceneDescription
from kdrender.errors import KdrenderError, UsageError, warn
from kdrender.image.tonemap import Finish
from kdrender.integrator.config import RenderConfig, View
from kdrender.optics.bsdfs import MATERIAL_TYPES
from kdrender.optics.lights import LIGHT_TYPES, STUDIO_LIGHT_TYPES
from kdrender.options import BACKDROP, DARKER_BACKDROP, RenderOptions, stored_options
from kdrender.scene.mapped import MappedScene
from kdrender.session.bulk import Bulk
from kdrender.session.request import Request, in_studio
from kdrender.studio import framing
from kdrender.studio.lights import studio_lights


def _environment(scene: MappedScene, options: RenderOptions) -> Environment | None:
    environment = scene.description.environment
    if options.hdri:
        from kdrender.image.read import read_hdri

        environment = Environment(hdri=Bitmap.of(read_hdri(Path(options.hdri))))
    changes = {
        name: value for name in ("rotation", "strength") if (value := getattr(options, f"hdri_{name}")) is not None
    }
    if changes and not (environment and environment.hdri):
        raise UsageError(f"{scene.name}: it has no HDRI for hdri_{min(changes)} to act on; give one with hdri")
    return environment and replace(environment, **changes)


def _materials(description: SceneDescription, options: RenderOptions) -> tuple[Material, ...]:
    materials = [MATERIAL_PRESETS[options.material]] if options.material else description.materials
    if options.color is None:
        return tuple(materials)
    return tuple(
        replace(m, color=options.color, maps={name: use for name, use in m.maps.items() if name != "color"})
        for m in materials
    )


def unknown_names(description: SceneDescription) -> Iterator[str]:
    """What a later release may have written, and this one would draw wrongly."""
    named: list[tuple[str, str, Collection[str]]] = [("up axis", description.up, UP_AXES)]
    light_types = [*LIGHT_TYPES, *STUDIO_LIGHT_TYPES]
    named += [("light type", light.type, light_types) for light in (*description.lights, *description.file_lights)]
    for material in description.materials:
        named += [("material type", material.type, MATERIAL_TYPES), ("alpha mode", material.alpha, ALPHA_MODES)]
        named += [("map", name, TEXTURE_SLOTS) for name in material.maps]
        named += [("wrap mode", wrap, WRAPS) for use in material.maps.values() for wrap in use.wrap]
    return (f'{kind} "{name[:60]}"' for kind, name, known in named if name not in known)


def config_for(scene: MappedScene, options: RenderOptions) -> RenderConfig:
    for unknown in unknown_names(scene.description):
        raise KdrenderError(f"{scene.name}: it has the {unknown}, which this kdrender does not know; upgrade kdrender")
    description, environment = scene.description, _environment(scene, options)
    up, lights = (
        options.up or description.up,
        (*description.lights, *(description.file_lights if options.file_lights else ())),
    )
    if options.file_lights and not description.file_lights:
        warn(f"{scene.name}: it has no lights of its own, so file_lights changes nothing")
    studio = in_studio(description, vars(options))
    return RenderConfig(
        options=options,
        up=up,
        materials=_materials(description, options),
        environment=environment or Environment(),
        lights=studio_lights(up) if studio else lights,
        shows_environment=options.background == "sky" if options.background else environment is not None,
    )


def ground_height_for(scene: MappedScene, options: RenderOptions, bulk: Bulk) -> float | None:
    up = upright_axes(options.up or scene.description.up)[1]
    if options.ground_height is not None:
        centre, unit = space_for(scene, options)
        return options.ground_height * unit + float(up @ centre)
    return float((bulk.hull @ up).min()) if bulk.left_out else None


def finish_for(options: RenderOptions, pale: bool) -> Finish:
    background = options.background or color(DARKER_BACKDROP if pale else BACKDROP)
    backdrop = None if background == "transparent" else (0.0, 0.0, 0.0) if isinstance(background, str) else background
    return Finish(options.exposure, options.tonemap, backdrop)


def space_for(scene: MappedScene, options: RenderOptions) -> tuple[Triple, float]:
    """The centre and the unit of the space that cameras and depths are in."""
    low, high = scene.bounds
    return (triple((low + high) / 2), float((high - low).max()) or 1.0) if options.normalize else ((0.0, 0.0, 0.0), 1.0)


def views_for(scene: MappedScene, request: Request, options: RenderOptions, bulk: Bulk) -> Iterator[View]:
    (centre, unit), up = space_for(scene, options), options.up or scene.description.up
    hull = (bulk.hull - centre) / unit
    if options.normalize:
        options = _normalized(options, request, centre, unit)
    framed: Iterable[framing.FramedCamera]
    near = 0.0
    if request.cameras:
        framed = (framing.through(camera, hull) for camera in request.cameras)
    elif options.file_camera is not None:
        own = _file_camera(scene, options.file_camera)
        near = own.near / unit
        if not request.given.keys() & {"fov", "ortho"}:
            options = replace(options, fov=own.fov or options.fov, ortho=own.ortho and own.ortho / unit)
        if own.aspect and "resolution" not in stored_options(scene.description) | request.given:
            height = options.resolution[1]
            options = replace(options, resolution=(round(height * min(max(own.aspect, 0.1), 10)), height))
        framed = [framing.from_file(replace(own, eye=triple(np.subtract(own.eye, centre) / unit)), hull, options)]
    elif options.views:
        unit_cube = np.array([[-0.5] * 3, [0.5] * 3])  # every normalised model gets the same cameras
        framed = framing.all_around(unit_cube if options.normalize else hull, up, options, options.views)
    else:
        framed = framing.turntable(hull, up, options, options.turntable or 1)
    return (
        View(camera, options.aperture, options.focus or distance, centre, unit, near) for camera, distance in framed
    )


def _normalized(options: RenderOptions, request: Request, centre: Triple, unit: float) -> RenderOptions:
    """A flag is given in the normalised space, but a scene file's camera is in the file's own."""
    stored = {name: value for name, value in vars(options).items() if name not in request.given and value is not None}
    changes: dict[str, Any] = {
        name: triple(np.subtract(stored[name], centre) / unit) for name in stored.keys() & {"eye", "target"}
    }
    changes |= {
        name: stored[name] / unit for name in stored.keys() & {"ortho", "aperture", "focus"} if stored[name] != "auto"
    }
    return replace(options, **changes)


def _file_camera(scene: MappedScene, wanted: str | int) -> FileCamera:
    cameras = scene.description.file_cameras
    known = {str(index): camera for index, camera in enumerate(cameras)} | {
        camera.name: camera for camera in reversed(cameras) if camera.name
    }
    if isinstance(wanted, int) and wanted < len(cameras):
        return cameras[wanted]
    if str(wanted) not in known:
        listed = ", ".join(f"{index} ({camera.name or 'no name'})" for index, camera in enumerate(cameras[:8]))
        raise KdrenderError(
            f"{scene.name}: it has no camera {wanted}; "
            + (f"choose one of {listed}" if cameras else "leave out file_camera")
        )
    return known[str(wanted)]
