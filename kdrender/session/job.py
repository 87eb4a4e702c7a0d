"""A worker's share of a render: more samples for a tile or a rectangle of tiles, or their AOVs."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.image.aovs import AOVS
from kdrender.integrator.aovs import CentreRays, render_aovs
from kdrender.integrator.config import RenderConfig, Tile, View
from kdrender.integrator.context import RenderContext
from kdrender.integrator.pathtracer import PathTracer, batches
from kdrender.lanes import Kernel, dry_run
from kdrender.lanes.device import open_device
from kdrender.optics.camera import Camera
from kdrender.pool.executor import Work
from kdrender.scene.mapped import MappedScene


class Task(NamedTuple):
    """The sums go out and come back, so a pixel's samples are added in one order however the work is cut."""

    view: View
    tile: Tile
    samples: range
    sums: NDArray[np.float64] | None  # None before the first sample
    aovs: tuple[str, ...]


class Result(NamedTuple):
    sums: NDArray[np.float64] | None
    aovs: dict[str, NDArray[Any]]
    seconds: float
    counts: Counter[str]


@dataclass(frozen=True)
class RenderJob:
    name: str
    config: RenderConfig
    samples: float  # in all
    aovs: tuple[str, ...]
    device: str

    def start(self, file: BinaryIO | None) -> Work:
        assert file is not None
        device, scene = open_device(self.device), MappedScene(file, self.name)
        with device.held():
            context = RenderContext(scene, self.config, device)
            scene.expect(self.samples)
            tracer = PathTracer(context) if self.samples else None
            device.compile(self._kernels(context, tracer))

        def work(task: Task) -> Result:
            tile, sums = task.tile, None
            with device.held():
                context.stats.start()
                aovs = render_aovs(context, task.view, tile, task.aovs) if task.aovs else {}
                start = time.perf_counter()
                if tracer and task.samples:
                    shape = len(self.config.channels), tile.height, tile.width
                    sums = np.zeros(shape) if task.sums is None else task.sums.copy()
                    tracer.add_samples(task.view, tile, task.samples, sums.reshape(len(sums), -1))
                return Result(sums, aovs, time.perf_counter() - start, context.finish())

        return work

    def _kernels(self, context: RenderContext, tracer: PathTracer | None) -> Collection[Kernel]:
        """Those that the tasks will call, by going through the motions of one sample."""
        view, tile = View(Camera(np.eye(3), np.eye(4), (1, 1))), Tile(0, 0, 1, 1)
        with dry_run() as kernels:
            context.stats.start()
            if tracer:
                tracer.add_samples(view, tile, range(1), np.zeros((len(self.config.channels), 1)))
            if self.aovs:
                CentreRays(context, view, next(batches(tile, range(1), 1)), [AOVS[name] for name in self.aovs])
            context.finish()
        return kernels
