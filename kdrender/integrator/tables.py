"""A render's materials and lights, as the tables that the stages read."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kdrender.checks import LARGEST
from kdrender.description.axes import upright_axes
from kdrender.description.material import TEXTURE_SLOTS, WRAPS, Bitmap, Material, TextureRef
from kdrender.integrator.config import RenderConfig
from kdrender.integrator.stages.emitters import Emitters
from kdrender.integrator.stages.shadow_catcher import ShadowCatcher
from kdrender.integrator.stages.surface import RAY_OFFSET, MaterialData
from kdrender.lanes import Table
from kdrender.optics.bsdfs import BSDFS, bsdf_of
from kdrender.optics.lights import LIGHTS
from kdrender.optics.lights.area import Emission, EmitterGroup, EmitterRow
from kdrender.optics.lights.interface import Lighting, LightKind, PreparedLights
from kdrender.optics.texture import Texture
from kdrender.scene.attributes import Geometry
from kdrender.scene.mapped import MappedScene

_NO_TEXTURE = TextureRef(Bitmap(0, 0))


def material_table(config: RenderConfig) -> Table[MaterialData]:
    def row(material: Material) -> dict[str, Any]:
        bsdf = bsdf_of(material)
        own = {"bsdf": BSDFS.index(bsdf), "flags": bsdf.flags, "eta": material.ior}
        point = dict.fromkeys(("normal", "outgoing", "lobes"), 0) | vars(material) | own
        cutoff = {"opaque": 0, "mask": material.cutoff, "blend": -1}[material.alpha]
        return vars(material) | {"point": point, "smooth": config.options.shading != "flat", "cutoff": cutoff}

    return Table.of(MaterialData, map(row, config.materials))


def texture_table(config: RenderConfig) -> Table[Texture]:
    """A row for each slot of each material, or none at all."""

    def row(use: TextureRef) -> dict[str, Any]:
        wrap_x, wrap_y = map(WRAPS.index, use.wrap)
        place = {"start": use.bitmap.offset, "to_x": use.transform[:3], "to_y": use.transform[3:]}
        return vars(use) | vars(use.bitmap) | place | {"wrap_x": wrap_x, "wrap_y": wrap_y}

    materials = config.materials if any(material.maps for material in config.materials) else ()
    return Table.of(Texture, (row(m.maps.get(slot, _NO_TEXTURE)) for m in materials for slot in TEXTURE_SLOTS))


def emission_table(scene: MappedScene, config: RenderConfig) -> Table[Emission]:
    total = scene.emitted or math.inf
    rows = ({"radiance": m.emission, "both_sides": m.both_sides, "density": m.power / total} for m in config.materials)
    return Table.of(Emission, rows)


def ground_table(scene: MappedScene, config: RenderConfig) -> Table[ShadowCatcher]:
    up = upright_axes(config.up)[1]
    if config.ground_height is None:
        height = (scene.cell @ up).min() - RAY_OFFSET
    else:
        height = np.clip((config.ground_height - scene.origin @ up) * scene.scale, -LARGEST, LARGEST)
        height -= abs(height) * RAY_OFFSET
    return Table.of(ShadowCatcher, [{"up": up, "height": height}])


def light_tables(scene: MappedScene, config: RenderConfig) -> dict[LightKind, PreparedLights]:
    """For each kind that the scene has."""
    environment = config.environment
    if environment.hdri:
        environment = replace(environment, hdri=Bitmap.of(scene.pixels(environment.hdri, "hdri")))
    lights = tuple(light for light in config.lights if any(light.power))
    lighting = Lighting(lights, environment, config.up, scene.origin, scene.scale)
    return {kind: prepared for kind in LIGHTS if (prepared := kind.prepare(lighting))}


def emitter_tables(scene: MappedScene, config: RenderConfig, geometry: Geometry) -> Emitters | None:
    if not (scene.emitted and config.own_materials):
        return None
    rows, groups = scene.emitters()
    return Emitters(geometry, Table(EmitterRow, rows), Table(EmitterGroup, groups), emission_table(scene, config))
