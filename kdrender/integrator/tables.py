"""A setting's materials and lights, as the tables that the stages read."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST, Triple
from kdrender.description.axes import upright_axes
from kdrender.description.light import Light
from kdrender.description.material import MAPS, WRAPS, Bitmap, Map, Material
from kdrender.integrator.config import Setting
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
from kdrender.integrator.stages.shadow_catcher import Ground
from kdrender.integrator.stages.surface import CLEARANCE, Coating
from kdrender.lanes import Table
from kdrender.optics.bsdfs.interface import KINDS, ROUGH_GLASS
from kdrender.optics.lights import area, distant, environment_map, point, uniform_environment
from kdrender.optics.texture import Texture
from kdrender.scene.attributes import Geometry
from kdrender.scene.mapped import MappedScene

_NO_MAP = Map(Bitmap(0, 0))


def kind_of(material: Material) -> int:
    """Glass with an index of 1 bends nothing, however rough it is."""
    if (
        material.type == "glass"
        and (material.roughness > 0.03 or "roughness" in material.maps)
        and abs(material.ior - 1) > 0.01
    ):
        return ROUGH_GLASS
    return KINDS.index(material.type)


def coatings_of(setting: Setting) -> Table[Coating]:
    def row(material: Material) -> dict[str, Any]:
        cutoff = {"opaque": 0, "mask": material.cutoff, "blend": -1}[material.alpha]
        return vars(material) | {"kind": kind_of(material), "smooth": setting.smooth, "cutoff": cutoff}

    return Table.of(Coating, map(row, setting.materials))


def textures_of(setting: Setting) -> Table[Texture]:
    def row(use: Map) -> dict[str, Any]:
        wrap_x, wrap_y = map(WRAPS.index, use.wrap)
        place = {"start": use.bitmap.offset, "to_x": use.transform[:3], "to_y": use.transform[3:]}
        return vars(use) | vars(use.bitmap) | place | {"wrap_x": wrap_x, "wrap_y": wrap_y}

    mapped = any(material.maps for material in setting.materials)
    return Table.of(Texture, (row(m.maps.get(name, _NO_MAP)) for m in setting.materials if mapped for name in MAPS))


def glows_of(scene: MappedScene, setting: Setting) -> Table[area.Glow]:
    total = scene.emitted or math.inf
    rows = ({"radiance": m.emission, "both_sides": m.both_sides, "density": m.power / total} for m in setting.materials)
    return Table.of(area.Glow, rows)


def ground_of(scene: MappedScene, setting: Setting) -> Table[Ground]:
    up = upright_axes(setting.up)[1]
    return Table.of(Ground, [{"up": up, "height": (scene.cell @ up).min() - CLEARANCE}])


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


def lightings_of(scene: MappedScene, setting: Setting, geometry: Geometry, glows: Table[area.Glow]) -> list[Lighting]:
    kinds, environment, lights = [], setting.environment, [light for light in setting.lights if any(light.power)]
    if environment.hdri:
        pixels = scene.pixels(environment.hdri, "hdri")
        panorama = environment_map.prepare(pixels, upright_axes(setting.up), environment.rotation, environment.strength)
        kinds.append(Lighting(panorama, sample_hdri, escape_to_hdri))
    elif any(environment.color):
        skies = Table.of(uniform_environment.Sky, [{"radiance": environment.color}])
        kinds.append(Lighting(skies, sample_sky, escape_to_sky, worth_aiming_at=False))
    if suns := [light for light in lights if light.type == "sun"]:
        table = distant.table([-_unit(s.direction) for s in suns], [s.power for s in suns], [s.angle for s in suns])
        kinds.append(Lighting(table, sample_suns, escape_to_suns if any(s.angle for s in suns) else None))
    if lamps := [_lamp(scene, light) for light in lights if light.type != "sun"]:
        kinds.append(Lighting(Table.of(point.Lamp, lamps), sample_lamps))
    if scene.emitted and setting.own_materials:
        triangles = Table(area.Emitter, scene.emitters())
        kinds.append(Lighting(Emitters(geometry, triangles, glows), sample_emitters, on_the_model=True))
    return kinds
