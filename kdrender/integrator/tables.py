"""A setting's materials and lights, as the tables that the stages read."""

import numpy as np

from kdrender.integrator import lighting
from kdrender.integrator.ground import Ground
from kdrender.integrator.lighting import Lighting
from kdrender.integrator.setting import Setting
from kdrender.integrator.surfaces import CLEARANCE, Coating
from kdrender.lanes import Table
from kdrender.optics.bsdfs import KINDS
from kdrender.optics.lights import sky, sun
from kdrender.scene.look import Material, upright_axes
from kdrender.scene.mapped import MappedScene


def kind_of(material: Material) -> int:
    return KINDS.index(material.type)


def coatings_of(setting: Setting) -> Table[Coating]:
    rows = [
        {"kind": kind_of(m), "color": m.color, "metallic": 0, "roughness": 1, "ior": 1.5, "smooth": setting.smooth}
        for m in setting.materials
    ]
    return Table.of(Coating, rows)


def ground_of(scene: MappedScene, setting: Setting) -> Table[Ground]:
    up = upright_axes(setting.up)[1]
    return Table.of(Ground, [{"up": up, "height": (scene.cell @ up).min() - CLEARANCE}])


def lightings_of(scene: MappedScene, setting: Setting) -> list[Lighting]:
    kinds = []
    if any(setting.environment.color):
        skies = Table.of(sky.Sky, [{"radiance": setting.environment.color}])
        kinds.append(Lighting(skies, lighting.sample_sky, lighting.escape_to_sky))
    if suns := [light for light in setting.lights if light.type == "sun" and any(light.power)]:
        towards = [-np.divide(light.direction, np.linalg.norm(light.direction)) for light in suns]
        table = sun.table(towards, [light.power for light in suns], [light.angle for light in suns])
        kinds.append(
            Lighting(
                table, lighting.sample_suns, lighting.escape_to_suns if any(light.angle for light in suns) else None
            )
        )
    return kinds
