"""What `--stats` counts. Switched off, it costs a render a few idle calls a wave."""

from collections import Counter
from typing import Any

from kdrender.lanes.device import Device
from kdrender.tree.tracing.tracers import AnyTracer


class Stats:
    """It never makes a GPU wait before the end of a task."""

    def __init__(self, device: Device, running: bool) -> None:
        self._device, self._running = device, running
        self._stages: list[str | None] = []
        self._timestamps: list[int] = []
        self.totals = Counter[str]()  # counts, and nanoseconds under names that start with "time "

    def start(self) -> None:
        self.totals = Counter(launches=-self._device.launches, waits=-self._device.waits)
        self._stages, self._timestamps = [], []
        self.lap(None)

    def lap(self, stage: str | None) -> None:
        """Charge the time since the last lap to a stage, or to none."""
        if self._running:
            self._stages.append(stage)
            self._timestamps.append(self._device.timestamp())

    def count_rays(self, tracer: AnyTracer, count: int, any_hit: bool) -> None:
        if self._running and count:
            self.lap("shading")
            tracer.count_costs(count, any_hit)
            self.lap(None)

    def stop(self) -> Counter[str]:
        for stage, nanoseconds in zip(self._stages[1:], self._device.intervals(self._timestamps), strict=True):
            if stage:
                self.totals[f"time {stage}"] += nanoseconds
        self._stages, self._timestamps = [], []
        self.totals.update(launches=self._device.launches, waits=self._device.waits)
        return self.totals


def summary(totals: Counter[str], seconds: float) -> dict[str, Any]:
    """The stages' seconds are summed over the workers."""
    rays = max(totals["rays"], 1)
    return {
        "rays": totals["rays"],
        "seconds": seconds,
        "rays_per_second": totals["rays"] / seconds,
        "nodes_per_ray": totals["nodes"] / rays,
        "triangles_per_ray": totals["triangles"] / rays,
        "launches": totals["launches"],
        "waits": totals["waits"],
        "stages": {
            name.removeprefix("time "): time / 1e9 for name, time in totals.most_common() if name.startswith("time ")
        },
    }
