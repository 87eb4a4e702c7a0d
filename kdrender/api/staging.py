"""From a scene and the options to what the integrator needs. A flag beats the scene, which beats the studio."""

from dataclasses import replace

from kdrender import settings
from kdrender.image.tonemap import Finish
from kdrender.integrator.setting import Setting
from kdrender.scene.look import Look
from kdrender.settings import RenderOptions
from kdrender.studio.lights import SKY, soft_lights


def setting_for(look: Look, options: RenderOptions) -> Setting:
    up, materials = options.up or look.up, look.materials
    if options.color is not None:
        materials = [replace(material, color=options.color) for material in materials]
    return Setting(
        up=up,
        materials=tuple(materials),
        environment=SKY,
        lights=soft_lights(up),
        shows_sky=options.background == "sky",
        ground=options.ground is not False,
        smooth=options.shading != "flat",
        bounces=options.bounces,
        seed=options.seed,
        filter=options.filter,
        clamp=options.clamp,
    )


def finish_for(options: RenderOptions) -> Finish:
    background = options.background or settings.color(settings.BACKDROP)
    backdrop = None if background == "transparent" else (0.0, 0.0, 0.0) if isinstance(background, str) else background
    return Finish(options.exposure, options.tonemap, backdrop)
