"""The samples' channels, from zero to their place on the film. `samples` has a row for each of their columns."""

import numpy as np

from kdrender.integrator.stages.camera import SampleBatch
from kdrender.integrator.state import PathState
from kdrender.lanes import Float, Mask, each_one, entry, largest_component, load, minimum, stage, store
from kdrender.lanes.layout import DoubleRows, FloatRows, Longs
from kdrender.lanes.memory import address_of, poke


@stage
def clear_samples(at: int, active: Mask, samples: FloatRows, channels: Longs) -> None:
    for channel in range(len(channels)):
        poke(address_of(samples[channels[channel]]) + 4 * at, Float(0))


@stage
def clamp_samples(at: int, active: Mask, state: PathState, limit: float) -> None:
    """Dim each sample to at most `limit`, keeping its hue."""
    radiance = load(state.channels.radiance, at)
    store(state.channels.radiance, at, radiance * minimum(limit / largest_component(radiance), 1))


@entry
def add_to_film(count: int, samples: FloatRows, channels: Longs, batch: SampleBatch, sums: DoubleRows) -> None:
    """For `count` pixels. One sample follows another, so that a sum does not depend on how they were grouped."""
    for channel in range(len(sums)):
        values = samples[channels[channel]]
        for pixel in each_one(count):
            total, first = sums[channel, batch.first_pixel + pixel], np.uint64(pixel * batch.samples)
            for sample in range(first, first + np.uint64(batch.samples)):
                total += values[sample]
            sums[channel, batch.first_pixel + pixel] = total
