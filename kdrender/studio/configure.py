"""From a scene and its options to what the integrator needs: the materials, the cut and the ground."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Triple, color
from kdrender.description.axes import UP_AXES, upright_axes
from kdrender.description.material import ALPHA_MODES, BLACK, TEXTURE_SLOTS, WRAPS, Material
from kdrender.description.presets import MATERIAL_PRESETS, in_paint
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.film.splats import SPLAT_AOVS
from kdrender.image.tonemap import Finish
from kdrender.integrator.config import Plane, RenderConfig
from kdrender.integrator.glass.survey import has_glass_walls
from kdrender.optics.bsdfs import MATERIAL_TYPES
from kdrender.optics.lights import LIGHT_TYPES, STUDIO_LIGHT_TYPES
from kdrender.options import BACKDROP, DARKER_BACKDROP, RenderOptions
from kdrender.options.resolve import ResolvedOptions
from kdrender.scene.mapped import MappedScene
from kdrender.studio.bulk import Bulk
from kdrender.studio.lighting import has_own_environment
from kdrender.studio.views import space_for


def config_for(scene: MappedScene, options: ResolvedOptions, cut: Plane | None) -> RenderConfig:
    """Return the integrator's configuration, with the ground still under all of the model."""
    if unknown := next(unknown_names(scene.description), None):
        raise KdrenderError(f"{scene.name}: it has the {unknown}, which this kdrender does not know; upgrade kdrender")
    if scene.splats and (lacking := [name for name in options.aov if name not in SPLAT_AOVS]):
        raise KdrenderError(f"{scene.name}: splats have no AOV {lacking[0]}; choose among {', '.join(SPLAT_AOVS)}")
    has_sky = scene.has_surfaces and has_own_environment(scene, options)
    shows_environment = options.background == "sky" if options.background else has_sky
    materials = _materials(scene.description, options)
    is_traced = options.spp != 0 and scene.has_surfaces
    has_walls = is_traced and has_glass_walls(scene, materials, smooth=options.shading != "flat")
    config = RenderConfig(options, materials, shows_environment, cuts=(cut,) if cut else (), has_glass_walls=has_walls)
    if cut and options.caps and scene.has_surfaces:
        from kdrender.integrator.caps.solids import section_of
        from kdrender.memory import Budget

        return replace(config, section=section_of(scene, cut, Budget(options.max_memory, scene.name)))
    return config


def unknown_names(description: SceneDescription) -> Iterator[str]:
    """Yield a phrase for each thing that a later release may have written, and that this one would draw wrongly."""
    named: list[tuple[str, str, Collection[str]]] = [("up axis", description.up, UP_AXES)]
    light_types = [*LIGHT_TYPES, *STUDIO_LIGHT_TYPES]
    named += [("light type", light.type, light_types) for light in (*description.lights, *description.file_lights)]
    for material in description.materials:
        named += [("material type", material.type, MATERIAL_TYPES), ("alpha mode", material.alpha, ALPHA_MODES)]
        named += [("map", name, TEXTURE_SLOTS) for name in material.maps]
        named += [("wrap mode", wrap, WRAPS) for use in material.maps.values() for wrap in use.wrap]
    for kind, name, known in named:
        if name not in known:
            yield f'{kind} "{name[:60]}"'


def _materials(description: SceneDescription, options: RenderOptions) -> tuple[Material, ...]:
    """Return the scene's materials as `material` and `color` change them. A part's own paint stays."""
    own = description.materials
    painted = set(description.painted or ())
    materials = list(own)
    if options.material:
        preset = MATERIAL_PRESETS[options.material]
        if options.keeps_colors:
            materials = list(map(preset.in_colors_of, own))
        else:
            materials = [preset] * len(own) if painted else [preset]
    if isinstance(options.color, tuple):
        materials = [in_paint(material, options.color) for material in materials]
    for number in painted.intersection(range(len(own))):
        materials[number] = in_paint(materials[number], own[number].color)
    return tuple(materials)


def ground_height_for(scene: MappedScene, options: ResolvedOptions, bulk: Bulk, cut: Plane | None) -> float | None:
    """Return the ground's height along the up axis, or None where it lies under all of the model."""
    up = upright_axes(options.up)[1]
    if options.ground_height is not None:
        centre, unit = space_for(scene, options)
        return options.ground_height * unit + float(up @ centre)
    lowest = float((bulk.hull @ up).min())
    if cut:
        lowest_kept = float((_kept_by_cut(bulk.hull, *cut) @ up).min())
        if lowest_kept > lowest:
            return lowest_kept
    return lowest if bulk.left_out or scene.splats or options.animate else None


def _kept_by_cut(hull: NDArray[np.float64], normal: Triple, offset: float) -> NDArray[np.float64]:
    """Return the points on the plane's near side, and where the lines from those to the others meet the plane."""
    heights = hull @ normal - offset
    beyond = heights > 0
    if beyond.all():
        return hull
    shares = heights[~beyond, None] / (heights[~beyond, None] - heights[beyond])
    meetings = hull[~beyond, None] + shares[..., None] * (hull[beyond] - hull[~beyond, None])
    return np.vstack([hull[~beyond], meetings.reshape(-1, 3)])


def finish_for(options: RenderOptions, pale: bool) -> Finish:
    """Return how the picture is displayed. A `pale` model gets the darker backdrop, unless a background is stated."""
    background = options.background or color(DARKER_BACKDROP if pale else BACKDROP)
    if isinstance(background, str):
        return Finish(options.exposure, options.tonemap, None if background == "transparent" else BLACK)
    return Finish(options.exposure, options.tonemap, background, is_backdrop_stated=bool(options.background))
