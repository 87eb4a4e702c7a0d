"""One scene, set up for a request, and its frames one after another."""

import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby, islice, repeat, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from kdrender.checks import Triple
from kdrender.errors import KdrenderError, require
from kdrender.film.film import Film
from kdrender.image.aovs import Ranges, traced
from kdrender.image.place import Place
from kdrender.inputs import recording
from kdrender.integrator.config import Shot, View
from kdrender.integrator.stats import summary
from kdrender.lanes.device import CPU, open_device
from kdrender.options.request import Request
from kdrender.pool.processes import running
from kdrender.scene.device import file_of
from kdrender.scene.mapped import MappedScene
from kdrender.session.frames import render_frames
from kdrender.session.images import RenderedImage, pictures_of
from kdrender.session.job import RenderJob
from kdrender.session.mosaic import Mosaic
from kdrender.session.opening import open_scene
from kdrender.session.pilot import scheduler_for
from kdrender.session.progress import showing_progress
from kdrender.session.ranges import ranges_of
from kdrender.session.scheduler import FrameScheduler, SamplingPlan
from kdrender.session.sharing import cost_of_pixel, share_of_work
from kdrender.studio.coverage import refuse_if_blank, warn_if_empty
from kdrender.studio.orthophoto import place_of
from kdrender.studio.setup import Setup, set_up

if TYPE_CHECKING:
    from kdrender.session.resume import Resumption


class Session:
    """Making one opens or builds the scene and sets it up. `images` then renders its frames."""

    def __init__(self, source: Any, request: Request) -> None:
        self.request = request
        # With a cluster the GPUs are the workers', and this process needs none.
        own_device = request.options.device if request.cluster is None else "cpu"
        self._device = open_device(own_device)
        with recording() as self.inputs:
            self.scene, self.options, self._moments = open_scene(source, request, own_device)
        if self.options.denoise:
            require("mitsuba_oidn", "denoise", f"{self.scene.name}: denoising")
        motion = self._moments.motion if self._moments else None
        self.setup = set_up(self.scene, request, self.options, self._device, motion)
        self.coverage: float | None = None  # the share of the rendered pixels that show the model
        self.failures: list[KdrenderError] = []  # that did not cost the picture
        self._finishing_threads = 1
        self._unreported = Counter[str]()  # the statistics of the work since the last tile that was cut from blocks
        self._rendering: deque[FrameScheduler] = deque()

    @property
    def views(self) -> list[View]:
        return self.setup.views

    @cached_property
    def ranges(self) -> Ranges:
        """Return the ranges of depths, heights and positions that the AOVs of all frames share."""
        return ranges_of(self.scene, self.setup, self._surroundings())

    def scene_at(self, moment: int) -> MappedScene:
        """Return the scene of a moment, which takes the place of the last. No frame may be in progress."""
        if self._moments:
            self.scene = self._moments.scene_at(moment)
        return self.scene

    def time_of(self, number: int) -> float | None:
        """Return the time of a frame's pose in seconds, or None if the model is not posed by an animation."""
        if motion := self.setup.motion:
            return motion.times[self.setup.timeline.moment_of(number)]
        pose = self.scene.description.pose
        return pose.time if pose else None

    def place_of(self, view: View) -> Place | None:
        """Return where a view lies on the map, if it is an orthophoto's."""
        pixel = self.options.pixel_size
        return place_of(view.camera, pixel, self.setup.system) if pixel else None

    def _surroundings(self) -> tuple[Triple, Triple] | None:
        cameras = (view.camera for view in self.views)
        return self.setup.bulk.surroundings(cameras, self.request.aims(self.options), self.options.target)

    def images(self, numbers: Iterable[int] | None = None) -> Generator[RenderedImage, None, None]:
        """Render the frames with these numbers, or all of them, and yield each as it is finished."""
        numbers = list(range(len(self.views)) if numbers is None else numbers)
        return self._cut_from_blocks(numbers) if self._cuts_tiles else self._rendered(numbers)

    @property
    def _cuts_tiles(self) -> bool:
        """Tell whether the frames are cut from an orthophoto's blocks. A time limit is for each tile by itself."""
        return bool(self.options.tile and self.setup.config.is_smoothed and not self.options.time_limit)

    def _cut_from_blocks(self, numbers: list[int]) -> Generator[RenderedImage, None, None]:
        tiles = [self.views[number] for number in numbers]
        mosaic = Mosaic(tiles, self.options.tmp_dir)
        windows = mosaic.windows()
        with closing(self._rendered(list(range(len(windows))), mosaic.views(), windows)) as blocks:
            start = time.monotonic()
            for view, cut in zip(tiles, mosaic.cuts(blocks, self.options.aov), strict=True):
                has_stats = self.options.stats and self._unreported
                stats = summary(self._unreported, time.monotonic() - start) if has_stats else None
                self._unreported.clear()
                place = self.place_of(view)
                camera = view.camera_in_world
                yield RenderedImage(*cut.pictures, cut.aovs, camera, cut.spp, stats, place, self.time_of(0))
                start = time.monotonic()
            next(blocks, None)  # which concludes the render

    def _rendered(
        self, numbers: list[int], views: list[View] | None = None, windows: Iterable[tuple[slice, slice]] = ()
    ) -> Generator[RenderedImage, None, None]:
        """Yield the images of the views with these numbers, which are the frames' unless others are given.

        Where views overlap, `windows` are the parts of them that count for the coverage.
        """
        counted = chain(windows, repeat(np.s_[:, :]))
        coverages = []
        pixels = []
        with ExitStack() as stack:
            resumption = None
            if self.options.checkpoint:
                from kdrender.session.resume import resuming

                resumption = stack.enter_context(resuming(self.scene, self.setup, self.request, self.failures))
                self.setup = resumption.setup
            schedulers = self._finished_schedulers(replace(self.setup, views=views or self.views), numbers, resumption)
            stack.callback(schedulers.close)
            waiting = deque(numbers)
            for scheduler in schedulers:
                covered, all_pixels = scheduler.coverage(next(counted))
                if not self._moments or self.scene.report["area"]:  # a clip may hide all of its model for a while
                    coverages.append(covered / all_pixels)
                    pixels.append(all_pixels)
                self._unreported += scheduler.counts
                refuse_if_blank(self.scene, self.setup.config, self.setup.bulk, self.request, covered / all_pixels)
                image = self._completed(self._image_of(scheduler, self.options.denoise), waiting.popleft())
                self._rendering.popleft()
                del scheduler  # its film is larger than the image
                yield image
        self.coverage = float(np.average(coverages, weights=pixels)) if coverages else None
        warn_if_empty(self.scene, self.setup.config, self.setup.bulk, self.request, coverages)

    def _completed(self, image: RenderedImage, number: int) -> RenderedImage:
        """Return a frame's image with its time, and with its flow in place of the AOVs that were traced for that."""
        aovs = image.aovs
        if "flow" in self.options.aov:
            from kdrender.session.flow import flow_of

            step = self._moments.step_after(self.setup.timeline, number) if self._moments else None
            aovs = aovs | {"flow": flow_of(aovs, self.views[0], image.camera, self.setup.camera_after(number), step)}
        return image._replace(aovs={name: aovs[name] for name in self.options.aov}, time=self.time_of(number))

    def unfinished(self) -> RenderedImage | None:
        """Return the frame that was next when the render was interrupted, if it has any samples."""
        if self._rendering and self._rendering[0].samples and not self._cuts_tiles:
            return self._image_of(self._rendering[0], denoise=False)
        return None

    def _finished_schedulers(
        self, setup: Setup, numbers: list[int], resumption: "Resumption | None"
    ) -> Generator[FrameScheduler, None, None]:
        """Share the frames out among the workers, and yield each frame's scheduler once its film is full."""
        config = replace(setup.config, within=self._surroundings())
        setup = replace(setup, config=config)
        options = config.options
        spp = 1 if config.adaptive else int(options.spp)
        pixels = sum(math.prod(setup.views[number].camera.resolution) for number in numbers)
        samples = pixels * cost_of_pixel(options, self.scene.description)
        seconds = (options.time_limit or math.inf) * len(numbers)
        poses = len(set(map(setup.timeline.moment_of, numbers))) or 1
        share = share_of_work(options, pixels, samples, seconds, self._device is CPU, poses)
        processes = 1 if share.in_threads else share.workers
        plan = SamplingPlan(spp, traced(options.aov), options.time_limit, share.task_samples)
        self._finishing_threads = share.finishing_threads

        resumed = resumption.film if resumption else None
        with showing_progress(plan, pixels, len(numbers), resumed, config.adaptive) as show_progress:

            def advance(samples: int) -> None:
                show_progress(samples)
                if resumption:
                    resumption.save_if_due()

            groups = [list(alike) for _, alike in groupby(numbers, lambda number: _needing_a_job(setup.shot(number)))]
            for group, next_group in zip_longest(groups, groups[1:]):
                scene = self.scene_at(setup.timeline.moment_of(group[0]))
                with self._device.held():
                    file_of(scene, self._device)  # so that the job's copy lives for as long as the user's scene
                posed = setup.for_pose(scene)
                lighting = posed.shot(group[0]).lighting
                environment = posed.lighting.environment_of(lighting)
                job = RenderJob(scene.container.name, posed.config, lighting.lights, environment, samples, processes)
                schedulers = (self._scheduler(posed, number, resumed, plan) for number in group)
                cluster = self.request.cluster
                with running(job, share.workers, scene.file, cluster, in_threads=share.in_threads) as executor:
                    finished = render_frames(executor, schedulers, advance)
                    if self._moments and next_group and share.workers > 1:
                        # The workers are idle once the last film is full, so the next build overlaps with its picture.
                        yield from islice(finished, len(group) - 1)
                        last = next(finished)
                        self._moments.prepare(setup.timeline.moment_of(next_group[0]))
                        yield last
                        del last
                    yield from finished

    def _scheduler(self, setup: Setup, number: int, resumed: Film | None, plan: SamplingPlan) -> FrameScheduler:
        config = setup.config
        film = resumed or setup.blank_film(number)
        in_studio = config.options.is_in_studio(self.scene.description)
        scheduler = scheduler_for(setup.shot(number), film, plan, config, in_studio)
        self._rendering.append(scheduler)
        return scheduler

    def _image_of(self, scheduler: FrameScheduler, denoise: bool) -> RenderedImage:
        options = self.options
        film = scheduler.film
        view = scheduler.shot.view
        stats = summary(scheduler.counts, time.monotonic() - scheduler.started) if options.stats else None
        denoise = denoise and options.spp != 0
        pictures = pictures_of(film, self.scene.name, options, denoise, self._finishing_threads, self.failures)
        place = self.place_of(view)
        return RenderedImage(*pictures, scheduler.aovs, view.camera_in_world, film.least_samples, stats, place)


def _needing_a_job(shot: Shot) -> object:
    """Return the part of a shot that is costly to change. Neighbouring shots that agree in it share one job."""
    return shot.time, shot.lighting.hdri, shot.lighting.hdri_rotation
