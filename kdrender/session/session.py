"""One scene, set up for a request, and its frames one after another."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.files import build_scene
from kdrender.errors import KdrenderError, UsageError, require, warn
from kdrender.image.film import Film, Layers
from kdrender.image.resolve import resolved
from kdrender.image.tonemap import Finish
from kdrender.integrator.config import View, tile_side
from kdrender.integrator.stats import summary
from kdrender.lanes.device import CPU, open_device
from kdrender.optics.camera import Camera
from kdrender.options import RenderOptions
from kdrender.pool.processes import running, worker_count
from kdrender.progress import Advance, phase
from kdrender.scene.device import file_of
from kdrender.scene.mapped import MappedScene
from kdrender.session.bulk import Bulk, bulk_of
from kdrender.session.checkpoint import Checkpoint, Saved
from kdrender.session.configure import config_for, finish_for, ground_height_for, views_for
from kdrender.session.coverage import warn_if_empty
from kdrender.session.frames import render_frames
from kdrender.session.job import RenderJob
from kdrender.session.preview import preview
from kdrender.session.request import Request, in_studio
from kdrender.session.resume import choices_of, default_settings, restored, settings_of
from kdrender.session.scheduler import GPU_TASK, FrameScheduler, SamplingPlan
from kdrender.studio.choices import all_sides, chosen_view, is_pale, pale_colors

_SMALL, _SHORT = 1 << 19, 1 << 23  # samples that are not worth a second thread, and not worth starting processes
_MOST_THREADS = 4  # more would wait for the interpreter
_ADAPTIVE_COST = 16  # about as many plain samples a pixel
_ADAPTIVE_PIXELS, _ADAPTIVE_GPU_PIXELS = 1 << 15, 1 << 19  # of a task


class RenderedImage(NamedTuple):
    linear: Layers
    displayed: Layers
    aovs: dict[str, NDArray[Any]]
    camera: Camera
    spp: int
    stats: dict[str, Any] | None


def scene_for(source: Any, options: RenderOptions) -> MappedScene:
    if isinstance(source, MappedScene):
        scene = source
        scene.integrity.check_unchanged()
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".kdt":
        scene = MappedScene.open(Path(source))
    else:
        return build_scene(source, None, options.building, options.shading)
    # A file keeps its creases, so smoothing across them takes a new tree.
    return build_scene(scene, None, options.building, "smooth") if options.shading == "smooth" else scene


class Session:
    def __init__(self, source: Any, request: Request) -> None:
        # With a cluster the GPUs are the workers', and this process needs none.
        here = request.options().device if request.cluster is None else "cpu"
        self._device = open_device(here)
        self.request, self.scene = request, scene_for(source, replace(request.options(), device=here))
        self.options = options = request.options(self.scene.description)
        if options.denoise:
            require("mitsuba_oidn", "denoise", f"{self.scene.name}: denoising")
        self._config = config_for(self.scene, options)
        self._bulk = self._find_bulk()
        self._config = replace(self._config, ground_height=ground_height_for(self.scene, options, self._bulk))
        spp = 1 if isinstance(options.spp, str) else options.spp
        self._plan = SamplingPlan(spp, options.aov, options.time_limit, self._config.adaptive)
        try:
            self.views, self.finish = self._views_and_finish()
        except ValueError as error:
            raise KdrenderError(f"{self.scene.name}: {error}") from None
        self._threads = 1  # for what follows the sampling
        self.coverage: float | None = None  # the mean over the frames that were rendered
        self._rendering: deque[FrameScheduler] = deque()
        self.failures: list[KdrenderError] = []  # failures that did not cost the picture

    def _find_bulk(self) -> Bulk:
        scene, options = self.scene, self.options
        frames = not (self.request.cameras or options.file_camera is not None or (options.eye and options.target))
        grounds = self._config.ground and options.ground_height is None and options.spp != 0
        bulk = bulk_of(scene) if (frames or grounds) and not options.normalize else Bulk(scene.hull)
        if bulk.left_out:
            strays = f"{bulk.left_out:,} stray triangles" if bulk.left_out > 1 else "1 stray triangle"
            cause = f"the framing and the ground leave out {strays}, far from the rest"
            warn(f"{scene.name}: {cause}; delete what does not belong, or give a camera that shows it")
        return bulk

    def _views_and_finish(self) -> tuple[list[View], Finish]:
        scene, options, request, config, hull = self.scene, self.options, self.request, self._config, self._bulk.hull
        studio = in_studio(scene.description, vars(options))
        turns = studio and request.chooses_view and request.leaves_camera_open(scene.description)
        pale, may_be_pale = False, studio and options.spp != 0 and not options.background and self._may_be_pale()
        if turns or may_be_pale:
            with self._device.held():
                job = RenderJob(
                    scene.name,
                    replace(config, within=self._bulk.surroundings()),
                    self._plan.spp,
                    ("normal",),
                    options.device,
                )
                context, _ = job.prepare(scene, self._device)  # all the render's kernels, since together is quicker
                look = partial(preview, context)
                if turns:
                    azimuth, elevation = chosen_view(look, hull, config.up, np.divide(*options.resolution))
                    options = replace(options, azimuth=azimuth, elevation=elevation)
                pale = may_be_pale and is_pale(look, all_sides(hull, config.up), options.exposure)
                context.finish()
        return list(views_for(scene, request, options, self._bulk)), finish_for(options, pale)

    def _may_be_pale(self) -> bool:
        """Textures and vertex colours only darken a material."""
        colors = np.array([material.color for material in self._config.materials])
        return bool(pale_colors(colors, self.options.exposure).any())

    @cached_property
    def farthest(self) -> float:
        """A bound on the depths and distances of all views."""
        corners = np.array([(*corner, 1) for corner in product(*self.scene.bounds.T)])
        corners[:, :3] = (corners[:, :3] - self.views[0].centre) / self.views[0].unit
        reaches = (np.linalg.norm(corners @ view.camera.world_to_camera[:3].T, axis=1).max() for view in self.views)
        return max(float(reach) + self.options.aperture for reach in reaches) or 1.0

    def images(self, numbers: Iterable[int] | None = None) -> Generator[RenderedImage, None, None]:
        coverages = []
        with self._checkpointed() as (film, save_if_due):
            views = self.views if numbers is None else [self.views[number] for number in numbers]
            pixels, plan = sum(math.prod(view.camera.resolution) for view in views), self._plan
            samples = pixels * (_ADAPTIVE_COST if plan.adaptive else plan.spp)
            config = replace(self._config, within=self._bulk.surroundings(view.camera for view in self.views))
            job = RenderJob(self.scene.name, config, samples, plan.aovs, self.options.device)
            short = samples + pixels < _SHORT or (plan.time_limit or math.inf) * len(views) < 2
            in_threads = short and self.options.workers is None
            workers = worker_count(self.options.workers, samples < _SMALL) if self._device is CPU else 1
            workers = min(workers, _MOST_THREADS) if in_threads else workers
            self._threads = min(worker_count(self.options.workers, pixels < 1 << 16), _MOST_THREADS)
            self._plan = replace(plan, task_samples=self._task_samples(pixels, workers))
            with self._device.held():
                file_of(self.scene, self._device)  # so that the job's copy lives for as long as the user's scene
            with (
                running(job, workers, self.scene.file, self.request.cluster, in_threads=in_threads) as executor,
                _progress(plan, pixels, len(views), film) as advance,
            ):
                schedulers = (self._scheduler(view, film) for view in views)
                for scheduler in render_frames(executor, schedulers, lambda samples: (advance(samples), save_if_due())):
                    coverages.append(scheduler.coverage)
                    frame = self._resolved(scheduler, self.options.denoise)
                    self._rendering.popleft()
                    del scheduler  # its film is larger than the frame
                    yield frame
        self.coverage = float(np.mean(coverages)) if coverages else None
        warn_if_empty(self.scene, self._config, self._bulk, self.request, coverages)

    def _task_samples(self, pixels: int, workers: int) -> int:
        """An adaptive render has few samples in a tile, and several rounds. So it takes many tiles at once."""
        if not self._plan.adaptive:
            return 0 if self.options.device == "cpu" else GPU_TASK
        if self.options.device != "cpu":
            return _ADAPTIVE_GPU_PIXELS
        return min(_ADAPTIVE_PIXELS, pixels if workers == 1 else pixels // (8 * workers))

    def unfinished(self) -> RenderedImage | None:
        """The frame that was next when the render was interrupted, if it has any samples."""
        if self._rendering and self._rendering[0].samples:
            return self._resolved(self._rendering[0], denoise=False)
        return None

    @contextmanager
    def _checkpointed(self) -> Iterator[tuple[Film | None, Callable[[], None]]]:
        """The film to carry on with, which is saved however the block ends."""
        if not self.options.checkpoint:
            yield None, lambda: None
            return
        checkpoint, (view,) = Checkpoint(Path(self.options.checkpoint)), self.views
        with checkpoint.held():
            settings = settings_of(self.scene, self.request, self._config, view)
            saved = checkpoint.load(settings, default_settings())
            saved = saved or Saved(self._blank(view), settings, choices_of(self._config, view))
            if (most := saved.film.samples.max()) > self._plan.spp:
                cause = f"this checkpoint has more samples than spp {self._plan.spp}"
                raise checkpoint.refusal(cause, f"ask for {most} or more")
            try:
                self._config, self.views[0] = restored(self._config, view, saved.choices)
                if (saved.film.channels, saved.film.sums.shape[:0:-1]) != (
                    self._config.channels,
                    view.camera.resolution,
                ):
                    raise ValueError("its film does not suit its settings")
            except (ValueError, TypeError, KeyError, AttributeError, UsageError) as error:
                raise checkpoint.refusal(f"this checkpoint cannot be carried on ({error})") from None
            if before := saved.film.samples.sum():
                logging.getLogger("kdrender").info(f"resuming from {saved.film.samples.min()} samples a pixel")
            try:
                yield saved.film, partial(checkpoint.save_if_due, saved)
            finally:
                if saved.film.samples.sum() > before:
                    checkpoint.save(saved)
                if checkpoint.failure:
                    self.failures.append(checkpoint.failure)

    def _blank(self, view: View) -> Film:
        return Film.blank(self._config.channels, view.camera.resolution, tile_side(view.camera.resolution))

    def _scheduler(self, view: View, film: Film | None) -> FrameScheduler:
        self._rendering.append(FrameScheduler(view, film or self._blank(view), self._plan))
        return self._rendering[-1]

    def _denoised(self, film: Film) -> tuple[Layers, Layers] | None:
        try:
            return resolved(film, self.options.exposure, True, self._threads)
        except Exception as error:
            cause = f"denoising failed ({str(error)[:120] or type(error).__name__}), so the picture has its noise"
            self.failures.append(KdrenderError(f"{self.scene.name}: {cause}; free some memory, or take more samples"))
            return None

    def _resolved(self, scheduler: FrameScheduler, denoise: bool) -> RenderedImage:
        film = scheduler.film
        stats = summary(scheduler.counts, time.monotonic() - scheduler.started) if self.options.stats else None
        if spoilt := film.pixels_without_a_number():
            warn(f"{self.scene.name}: {spoilt:,} pixels are not numbers, and show as black; render them afresh")
        layers = (denoise and self._plan.spp and self._denoised(film)) or resolved(
            film, self.options.exposure, False, self._threads
        )
        return RenderedImage(*layers, scheduler.aovs, scheduler.view.camera, film.least_samples, stats)


@contextmanager
def _progress(plan: SamplingPlan, pixels: int, views: int, resumed: Film | None) -> Iterator[Advance]:
    """It is told of samples. Under a time limit it shows seconds."""
    if not plan.time_limit:
        left = plan.spp - (resumed.samples.mean() if resumed else 0)
        with phase("rendering", round(pixels * left), "pixels" if plan.adaptive else "samples") as advance:
            yield advance
        return
    start, shown, total = time.monotonic(), 0, math.ceil(plan.time_limit * views)
    with phase("rendering", total, "seconds") as advance:

        def tick(_: int) -> None:
            nonlocal shown
            advance(passed := min(int(time.monotonic() - start), total) - shown)
            shown += passed

        yield tick
