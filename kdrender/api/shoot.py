"""One scene, set up for a request, and its frames one after another."""

import math
import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

from kdrender.api.building import baked
from kdrender.api.frame import Frame
from kdrender.api.request import Request
from kdrender.api.scene import Scene
from kdrender.api.staging import finish_for, setting_for, views_for
from kdrender.errors import KdrenderError, warn
from kdrender.image.film import Film
from kdrender.integrator.meter import summary
from kdrender.integrator.setting import View
from kdrender.pool.processes import running, worker_count
from kdrender.progress import phase
from kdrender.scene.mapped import MappedScene
from kdrender.schedule.exposure import Exposure, Plan, tile_side
from kdrender.schedule.job import RenderJob
from kdrender.schedule.tiles import expose
from kdrender.settings import RenderOptions

_SMALL = 1 << 22  # samples that render in about the time that workers take to start


def scene_for(source: Any, options: RenderOptions) -> MappedScene:
    if isinstance(source, Scene):
        scene = source._mapped
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".kdt":
        scene = MappedScene.open(Path(source))
    else:
        return baked(source, None, options.building, options.shading)
    # A file keeps its creases, so smoothing across them takes a new tree.
    return baked(scene, None, options.building, "smooth") if options.shading == "smooth" else scene


class Shoot:
    def __init__(self, source: Any, request: Request) -> None:
        self.request, self.scene = request, scene_for(source, request.options())
        self.options = options = request.options(self.scene.look)
        self._setting, self.finish = setting_for(self.scene, options), finish_for(options)
        try:
            self.views = list(views_for(self.scene, request, options))
        except ValueError as error:
            raise KdrenderError(f"{self.scene.name}: {error}") from None
        self._plan = Plan(options.spp, options.aov, options.time_limit)

    def frames(self) -> Generator[Frame, None, None]:
        scene, plan, unseen = self.scene, self._plan, 0
        samples = sum(math.prod(view.camera.resolution) for view in self.views) * plan.spp
        small = samples + sum(math.prod(view.camera.resolution) for view in self.views) < _SMALL
        job, workers = (
            RenderJob(scene.name, self._setting, plan.spp > 0, plan.aovs),
            worker_count(self.options.workers, small),
        )
        with running(job, workers, scene.file) as executor, phase("rendering", samples, "samples") as advance:
            for exposure in expose(executor, map(self._exposure, self.views), advance):
                unseen += not exposure.sees_model
                yield self._developed(exposure)
        if unseen:
            where = f" in {unseen} of {len(self.views)} views" if len(self.views) > 1 else ""
            warn(f"{scene.name}: no pixel sees the model{where}; check the camera, or leave its options out")

    def _exposure(self, view: View) -> Exposure:
        resolution = view.camera.resolution
        return Exposure(view, Film.blank(self._setting.channels, resolution, tile_side(resolution)), self._plan)

    def _developed(self, exposure: Exposure) -> Frame:
        film = exposure.film
        stats = summary(exposure.counts, time.monotonic() - exposure.started) if self.options.stats else None
        return Frame(*film.develop(), exposure.aovs, exposure.view.camera, int(film.samples.min()), stats, self.finish)
