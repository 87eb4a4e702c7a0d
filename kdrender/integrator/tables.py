"""A setting's materials and lights, as the tables that the stages read."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST, Triple
from kdrender.description.axes import upright_axes
from kdrender.description.light import Light
from kdrender.description.material import TEXTURE_SLOTS, WRAPS, Bitmap, Material, TextureRef
from kdrender.integrator.config import RenderConfig
from kdrender.integrator.stages.emitters import Emitters, sample_emitters
from kdrender.integrator.stages.lights import (
    Lighting,
    escape_to_hdri,
    escape_to_sky,
    escape_to_suns,
    sample_hdri,
    sample_lamps,
    sample_sky,
    sample_suns,
)
from kdrender.integrator.stages.shadow_catcher import ShadowCatcher
from kdrender.integrator.stages.surface import CLEARANCE, MaterialData
from kdrender.lanes import Table
from kdrender.optics.bsdfs.interface import KINDS, ROUGH_GLASS
from kdrender.optics.lights import area, distant, environment_map, point, uniform_environment
from kdrender.optics.texture import Texture
from kdrender.scene.attributes import Geometry
from kdrender.scene.mapped import MappedScene

_NO_MAP = TextureRef(Bitmap(0, 0))


def kind_of(material: Material) -> int:
    """Glass with an index of 1 bends nothing, however rough it is."""
    if (
        material.type == "glass"
        and (material.roughness > 0.03 or "roughness" in material.maps)
        and abs(material.ior - 1) > 0.01
    ):
        return ROUGH_GLASS
    return KINDS.index(material.type)


def material_table(config: RenderConfig) -> Table[MaterialData]:
    def row(material: Material) -> dict[str, Any]:
        cutoff = {"opaque": 0, "mask": material.cutoff, "blend": -1}[material.alpha]
        return vars(material) | {"kind": kind_of(material), "smooth": config.smooth, "cutoff": cutoff}

    return Table.of(MaterialData, map(row, config.materials))


def textures_of(config: RenderConfig) -> Table[Texture]:
    def row(use: TextureRef) -> dict[str, Any]:
        wrap_x, wrap_y = map(WRAPS.index, use.wrap)
        place = {"start": use.bitmap.offset, "to_x": use.transform[:3], "to_y": use.transform[3:]}
        return vars(use) | vars(use.bitmap) | place | {"wrap_x": wrap_x, "wrap_y": wrap_y}

    mapped = any(material.maps for material in config.materials)
    return Table.of(
        Texture, (row(m.maps.get(name, _NO_MAP)) for m in config.materials if mapped for name in TEXTURE_SLOTS)
    )


def emission_table(scene: MappedScene, config: RenderConfig) -> Table[area.Emission]:
    total = scene.emitted or math.inf
    rows = ({"radiance": m.emission, "both_sides": m.both_sides, "density": m.power / total} for m in config.materials)
    return Table.of(area.Emission, rows)


def ground_of(scene: MappedScene, config: RenderConfig) -> Table[ShadowCatcher]:
    up = upright_axes(config.up)[1]
    return Table.of(ShadowCatcher, [{"up": up, "height": (scene.cell @ up).min() - CLEARANCE}])


def _unit(vector: Triple) -> NDArray[np.float64]:
    return np.divide(vector, math.hypot(*vector) or 1)


def _lamp(scene: MappedScene, light: Light) -> dict[str, Any]:
    """Intensity goes with the square of the unit of length."""
    angle = light.angle if light.type == "spot" else 180
    cone = point.cone(angle, angle if light.inner_angle is None else light.inner_angle)
    row = {
        "position": scene.to_local(light.position),
        "intensity": np.multiply(light.power, scene.scale**2),
        "axis": _unit(light.direction),
    }
    return {name: np.clip(value, -LARGEST, LARGEST) for name, value in row.items()} | cone


def lightings_of(
    scene: MappedScene, config: RenderConfig, geometry: Geometry, emissions: Table[area.Emission]
) -> list[Lighting]:
    kinds, environment, lights = [], config.environment, [light for light in config.lights if any(light.power)]
    if environment.hdri:
        pixels = scene.pixels(environment.hdri, "hdri")
        panorama = environment_map.prepare(pixels, upright_axes(config.up), environment.rotation, environment.strength)
        kinds.append(Lighting(panorama, sample_hdri, escape_to_hdri))
    elif any(environment.color):
        skies = Table.of(uniform_environment.UniformEnvironment, [{"radiance": environment.color}])
        kinds.append(Lighting(skies, sample_sky, escape_to_sky, worth_aiming_at=False))
    if suns := [light for light in lights if light.type == "sun"]:
        table = distant.table([-_unit(s.direction) for s in suns], [s.power for s in suns], [s.angle for s in suns])
        kinds.append(Lighting(table, sample_suns, escape_to_suns if any(s.angle for s in suns) else None))
    if lamps := [_lamp(scene, light) for light in lights if light.type != "sun"]:
        kinds.append(Lighting(Table.of(point.PointLight, lamps), sample_lamps))
    if scene.emitted and config.own_materials:
        triangles = Table(area.Emitter, scene.emitters())
        kinds.append(Lighting(Emitters(geometry, triangles, emissions), sample_emitters, on_the_model=True))
    return kinds
