"""What `--stats` counts. Switched off, it costs a render a few idle calls a wave."""

import time
from collections import Counter
from typing import Any

import numpy as np

from kdrender.tree.tracer import Tracer

_PROBED = 8  # rays of each batch, whose walks are counted


class Meter:
    def __init__(self, running: bool) -> None:
        self._running, self._last = running, 0.0
        self._totals: Counter[str] = Counter()

    def start(self) -> None:
        self._totals, self._last = Counter(), time.perf_counter_ns()

    @property
    def totals(self) -> Counter[str]:
        """Counts, and nanoseconds under names that start with "time "."""
        return self._totals

    def lap(self, stage: str) -> None:
        """Charge the time since the last lap to a stage."""
        if self._running:
            now = time.perf_counter_ns()
            self._totals[f"time {stage}"] += int(now - self._last)
            self._last = now

    def count_rays(self, tracer: Tracer, count: int, any_hit: bool) -> None:
        if self._running and count:
            self.lap("shading")
            probed = np.linspace(0, count - 1, _PROBED).astype(np.int64)
            nodes, triangles = tracer.efforts(probed, any_hit).mean(1) * count
            self._totals.update(rays=count, nodes=int(nodes), triangles=int(triangles))
            self._last = time.perf_counter_ns()


def summary(totals: Counter[str], seconds: float) -> dict[str, Any]:
    """The stages' seconds are summed over the workers."""
    rays = max(totals["rays"], 1)
    return {
        "rays": totals["rays"],
        "seconds": seconds,
        "rays_per_second": totals["rays"] / seconds,
        "nodes_per_ray": totals["nodes"] / rays,
        "triangles_per_ray": totals["triangles"] / rays,
        "stages": {
            name.removeprefix("time "): time / 1e9 for name, time in totals.most_common() if name.startswith("time ")
        },
    }
