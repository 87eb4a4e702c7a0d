"""The last stages: samples onto the film."""

import numpy as np

from kdrender.integrator.stages.camera import SampleBatch
from kdrender.integrator.state import PathState
from kdrender.lanes import each, each_one, entry, largest_component, load, minimum, store
from kdrender.lanes.layout import DoubleRows, FloatRows, Longs


@entry
def clamp_samples(state: PathState, count: int, limit: float) -> None:
    """Dim each sample to at most `limit`, keeping its hue."""
    for at in each(count):
        light = load(state.sample.light, at)
        store(state.sample.light, at, light * minimum(limit / largest_component(light), 1))


@entry
def accumulate(samples: FloatRows, count: int, channels: Longs, run: SampleBatch, sums: DoubleRows) -> None:
    """For `count` pixels. One sample follows another, so that a sum does not depend on how they were grouped."""
    for channel in range(len(sums)):
        values = samples[channels[channel]]
        for pixel in each_one(count):
            total, first = sums[channel, run.first_pixel + pixel], np.uint64(pixel * run.samples)
            for sample in range(first, first + np.uint64(run.samples)):
                total += values[sample]
            sums[channel, run.first_pixel + pixel] = total
