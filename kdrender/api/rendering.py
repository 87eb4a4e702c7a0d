"""`kdrender.render`."""

import os
from pathlib import Path
from typing import Any

from kdrender.api.building import baked, loaded
from kdrender.api.frame import Frame
from kdrender.api.scene import Scene
from kdrender.api.staging import finish_for, setting_for
from kdrender.errors import warn
from kdrender.image.film import CHANNELS
from kdrender.integrator.setting import View
from kdrender.pool.processes import running, worker_count
from kdrender.progress import phase
from kdrender.scene.mapped import MappedScene
from kdrender.schedule.job import RenderJob
from kdrender.schedule.tiles import expose
from kdrender.settings import BuildOptions, RenderOptions, checked, checks_of
from kdrender.studio.framing import frame

_SMALL = 1 << 22  # samples that render in about the time that workers take to start


def render(source: Any, **options: Any) -> Frame:
    """Path-trace a `Scene`, a `.kdt`, or anything that `build` takes. The options are listed in `docs/python.md`."""
    chosen = RenderOptions(**checked(options, checks_of(RenderOptions)))
    scene = _scene_for(source, chosen)
    setting = setting_for(scene.look, chosen)
    camera, _ = frame(scene.hull, setting.up, chosen)
    samples = camera.resolution[0] * camera.resolution[1] * chosen.spp
    workers = worker_count(chosen.workers, small=samples < _SMALL)
    with (
        running(RenderJob(scene.name, setting, CHANNELS), workers, scene.file) as executor,
        phase("rendering", samples, "samples") as advance,
    ):
        film = expose(executor, View(camera), chosen.spp, workers, advance)
    if not film.sees_model:
        warn(f"{scene.name}: no pixel sees the model; check the camera, or leave its options out to frame the model")
    return Frame(*film.develop(setting.shows_sky), camera, finish_for(chosen))


def _scene_for(source: Any, options: RenderOptions) -> MappedScene:
    building = BuildOptions(workers=options.workers)
    if isinstance(source, Scene):
        scene = source._mapped
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".kdt":
        scene = MappedScene.open(Path(source))
    else:
        model = loaded(source, building)
        return baked(model if options.shading == "auto" else model.shaded(options.shading), None, building)
    if options.shading != "smooth":
        return scene
    from kdrender.load.kdt import model_of  # the file keeps its creases, so smoothing across them takes a new tree

    return baked(model_of(scene).shaded("smooth"), None, building)
