"""A render's materials and lights, as the tables that the stages read.

A row is a dict by field name, and keys that the record lacks are ignored. So a field that has the name of one of
`Material`'s is filled from there.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST
from kdrender.description.axes import upright_axes
from kdrender.description.light import Environment, Light
from kdrender.description.material import WRAPS, Bitmap, Material, TextureRef
from kdrender.integrator.config import Plane, RenderConfig
from kdrender.integrator.emitter_leaves import EmitterLeaves, emitter_leaves
from kdrender.integrator.emitter_texels import weighed_by_texels
from kdrender.integrator.light_tree import NO_LIGHTS, LightBounds, build_light_tree, lamp_bounds
from kdrender.integrator.stages.clipping import MARGIN, ClipPlane
from kdrender.integrator.stages.emitters import LocalLights
from kdrender.integrator.stages.shadow_catcher import ShadowCatcher
from kdrender.integrator.stages.surface import RAY_OFFSET, MaterialData
from kdrender.integrator.stages.texture_sites import NO_UVS
from kdrender.lanes import Int, Table
from kdrender.lanes.layout import dtype_of
from kdrender.optics.bsdfs import BSDFS, bsdf_of
from kdrender.optics.bsdfs.layer_weights import COAT_F0
from kdrender.optics.lights import LIGHTS
from kdrender.optics.lights.area import Emission, EmitterLeaf, EmitterRow
from kdrender.optics.lights.interface import Lighting, LightKind, PreparedLights
from kdrender.optics.lights.point import PointLight
from kdrender.optics.texture import BLENDS, CUTS, UNUSED, WEIGHS_COLORS, Texture
from kdrender.scene.mapped import MappedScene

_NO_TEXTURE = TextureRef(Bitmap(0, 0))
_BEYOND_THE_MODEL = 2  # a distance from the origin. No coordinate of a tree passes 1


def material_table(config: RenderConfig) -> Table[MaterialData]:
    """Return a row for each material, with its values before any texture."""
    smooth = config.options.shading != "flat"
    return Table.of(MaterialData, (_material_row(material, smooth) for material in config.materials))


def _material_row(material: Material, smooth: bool) -> dict[str, Any]:
    bsdf = bsdf_of(material)
    point = vars(material) | {
        "bsdf": BSDFS.index(bsdf),
        "flags": bsdf.flags_of(material),
        "eta": material.ior,
        "normal": 0,  # each interaction has its own
        "outgoing": 0,
    }
    cutoffs = {"opaque": 0, "mask": material.cutoff, "blend": -1}
    return vars(material) | {"point": point, "smooth": smooth, "cutoff": cutoffs[material.alpha]}


def wireframe_table(scene: MappedScene, config: RenderConfig) -> Table[Int] | None:
    """Return whether each of the scene's own materials has a wireframe, or None if none has."""
    is_wired = [config.options.wireframe or material.wireframe for material in scene.description.materials]
    return Table(Int, np.array(is_wired, np.int32)) if any(is_wired) else None


def texture_table(config: RenderConfig, slot: str) -> Table[Texture]:
    """Return each material's texture in one slot."""
    return Table.of(Texture, (_texture_row(material, slot) for material in config.materials))


def _texture_row(material: Material, slot: str) -> dict[str, Any]:
    texture = material.maps.get(slot, _NO_TEXTURE)
    as_opacity = CUTS if material.alpha == "mask" else BLENDS
    coverage_use = as_opacity if slot == "opacity" else WEIGHS_COLORS
    black, white = texture.levels
    return {
        "start": texture.bitmap.offset,
        "mipmaps": texture.bitmap.mipmaps,
        "coverage_use": coverage_use if texture.bitmap.has_coverage else UNUSED,
        "is_palette": texture.bitmap.is_palette,
        "width": texture.bitmap.width,
        "height": texture.bitmap.height,
        "wrap_x": WRAPS.index(texture.wrap[0]),
        "wrap_y": WRAPS.index(texture.wrap[1]),
        "nearest": texture.nearest,
        "channel": texture.channel,
        "uv_set": texture.uv_set,
        "to_x": texture.transform[:3],
        "to_y": texture.transform[3:],
        "black": black,
        "span": white - black,
    }


def uv_set_tables(config: RenderConfig, slots: list[str]) -> dict[str, Table[Int]]:
    """Return each material's UV set in each slot. Slots that agree share a table, and so their lookups share UVs."""
    table_of = cache(lambda uv_sets: Table(Int, np.array(uv_sets, np.int32)))
    return {slot: table_of(tuple(_uv_set(material, slot) for material in config.materials)) for slot in slots}


def _uv_set(material: Material, slot: str) -> int:
    """Return a slot's UV set. An empty slot takes another's, so that more tables agree, unless it is read alone."""
    if slot in material.maps:
        return material.maps[slot].uv_set
    if slot == "opacity" or not material.maps:
        return NO_UVS
    return next(iter(material.maps.values())).uv_set


def emission_table(config: RenderConfig) -> Table[Emission]:
    """Return how each material emits."""
    return Table.of(Emission, map(_emission_row, config.materials))


def _emission_row(material: Material) -> dict[str, Any]:
    # A clearcoat dims the emission below it, here by as much at all angles as it does head on.
    through_coat = 1 - material.clearcoat * COAT_F0
    return {"radiance": np.multiply(material.emission, through_coat), "both_sides": material.both_sides}


def ground_table(scene: MappedScene, config: RenderConfig) -> Table[ShadowCatcher]:
    """Return the ground. It lies a rounding below its height, so that a face at that height still shadows it."""
    up = upright_axes(config.up)[1]
    if config.ground_height is None:
        height = (scene.cell @ up).min() - RAY_OFFSET
    else:
        height = np.clip((config.ground_height - scene.origin @ up) * scene.scale, -LARGEST, LARGEST)
        height -= abs(height) * RAY_OFFSET
    return Table.of(ShadowCatcher, [{"up": up, "height": height}])


def clip_tables(scene: MappedScene, planes: Iterable[Plane]) -> list[Table[ClipPlane]]:
    """Return a table for each plane, in the tree's coordinates."""
    tables = []
    for normal, offset in planes:
        local_offset = np.clip((offset - scene.origin @ normal) * scene.scale, -_BEYOND_THE_MODEL, _BEYOND_THE_MODEL)
        tables.append(Table.of(ClipPlane, [{"normal": normal, "offset": local_offset + MARGIN}]))
    return tables


def lighting_of(
    scene: MappedScene, config: RenderConfig, lights: tuple[Light, ...], environment: Environment
) -> Lighting:
    """Return the lights that are not dark, and the environment with its pixels at hand."""
    if environment.hdri:
        environment = replace(environment, hdri=Bitmap.of(scene.hdri_pixels(environment.hdri)))
    shining = tuple(light for light in lights if any(light.power))
    return Lighting(shining, environment, config.up, scene.origin, scene.scale, config.ground)


def light_tables(lighting: Lighting) -> dict[LightKind, PreparedLights]:
    """Return the tables of each kind of distant light that the scene has."""
    prepared = {kind: kind.prepare(lighting) for kind in LIGHTS}
    return {kind: lights for kind, lights in prepared.items() if lights is not None}


def emitters_of(scene: MappedScene, config: RenderConfig) -> EmitterLeaves | None:
    """Return the emitters that the file lists, or None if it lists none or the render has other materials."""
    emitting = [material for material in config.materials if material.power]
    if not (scene.emitted and config.own_materials and emitting):
        return None
    emitters = emitter_leaves(scene, two_sided=any(material.both_sides for material in emitting))
    if any("emission" in material.maps for material in emitting):
        return weighed_by_texels(scene, emitters, texture_table(config, "emission"), emission_table(config))
    return emitters


def local_lights(lamps: NDArray[Any], emitters: EmitterLeaves | None) -> LocalLights:
    """Build the light tree over some emitters and rows of `PointLight`, and return it with their tables.

    This writes each emitter's node into `emitters.leaves`.
    """
    leaves = np.empty(0, dtype_of(EmitterLeaf))
    rows = np.empty(0)
    bounds = []
    if emitters:
        leaves = emitters.leaves
        rows = emitters.rows
        bounds.append(emitters.bounds)
    if len(lamps):
        bounds.append(lamp_bounds(lamps))

    if bounds:
        tree, nodes = build_light_tree(LightBounds.joined(bounds))
        leaves["node"] = nodes[: len(leaves)]
    else:
        tree = NO_LIGHTS
    return LocalLights(tree, Table(EmitterLeaf, leaves), Table(EmitterRow, rows), Table(PointLight, lamps))
