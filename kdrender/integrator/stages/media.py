"""Beer's law inside solids. A path knows which it is in, so what lies inside one is tinted too."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdrender.checks import LARGEST
from kdrender.description.material import Material
from kdrender.integrator.state import PathState, SurfaceInteraction
from kdrender.lanes import (
    INFINITY,
    TINY,
    Float,
    Int,
    Mask,
    Queue,
    Table,
    Vec3,
    dot,
    gather,
    inline,
    load,
    scatter,
    select,
    stage,
    store,
)
from kdrender.lanes.device import Device
from kdrender.lanes.elementary import exp

_AIR = -1


class Medium(NamedTuple):
    """A row for each material."""

    absorption: Vec3  # for each unit of length
    is_solid: Int


class Nesting(NamedTuple):
    """The materials of the two innermost solids around a point."""

    inner: Int
    outer: Int


class MediumRecord(NamedTuple):
    of_sample: Nesting
    of_interaction: Nesting  # on the side that its ray came from


@inline
def _transmittance(media: Table[Medium], material: Int, distance: Float) -> Vec3:
    """A ray that leaves the scene has found a gap in the solid, and is let go."""
    x, y, z = media[material].absorption * -distance
    return select((material != _AIR) & (distance < INFINITY), Vec3(exp(x), exp(y), exp(z)), 1)


@inline
def _towards(direction: Vec3, hit: SurfaceInteraction, before: Nesting, media: Table[Medium]) -> Nesting:
    """Where a ray goes that leaves in this direction."""
    material = hit.point.material
    crosses = (media[material].is_solid != 0) & (dot(direction, hit.material.normal) < 0)
    left = Nesting(select(before.inner == material, before.outer, before.inner), Int(_AIR))
    return select(crosses, select(hit.side > 0, Nesting(material, before.inner), left), before)


@stage
def start_in_air(at: int, active: Mask, records: Queue[MediumRecord]) -> None:
    store(records.of_sample, at, Nesting(Int(_AIR), Int(_AIR)))


@stage
def absorb_along_paths(
    at: int, active: Mask, state: PathState, records: Queue[MediumRecord], media: Table[Medium]
) -> None:
    hit = load(state.interaction, at)
    inner, outer = gather(records.of_sample, hit.receiver.sample, active)
    was_inside = (inner == _AIR) & (hit.side < 0) & (media[hit.point.material].is_solid != 0)  # as a camera may be
    inner = select(was_inside, hit.point.material, inner)
    store(records.of_interaction, at, Nesting(inner, outer))
    store(state.interaction.throughput, at, hit.throughput * _transmittance(media, inner, hit.distance))


@stage
def absorb_light_samples(
    at: int, active: Mask, state: PathState, records: Queue[MediumRecord], media: Table[Medium]
) -> None:
    """A shadow ray that gets through has crossed no surface."""
    light = load(state.light_sample, at)
    inner, _ = _towards(light.direction, load(state.interaction, at), load(records.of_interaction, at), media)
    store(state.light_sample.weight, at, light.weight * _transmittance(media, inner, light.distance))


@stage
def cross_surfaces(at: int, active: Mask, state: PathState, records: Queue[MediumRecord], media: Table[Medium]) -> None:
    hit = load(state.interaction, at)
    after = _towards(load(state.bsdf_sample.direction, at), hit, load(records.of_interaction, at), media)
    scatter(records.of_sample, hit.receiver.sample, after, active)


class Media:
    def __init__(self, device: Device, state: PathState, materials: Sequence[Material], scale: float) -> None:
        def absorption(material: Material) -> object:
            with np.errstate(all="ignore"):
                depth = -np.log(np.clip(material.attenuation_color, TINY, 1))
                return np.nan_to_num(depth / (material.attenuation_distance * scale)).clip(0, LARGEST)

        media = Table.of(Medium, ({"absorption": absorption(m), "is_solid": m.is_solid} for m in materials))
        self._records = device.queue(Queue[MediumRecord], "media")
        self._arguments = state, self._records, media

    def start(self, samples: int) -> None:
        start_in_air(samples, self._records)

    def absorb_along_paths(self, hits: int) -> None:
        absorb_along_paths(hits, *self._arguments)

    def absorb_light_samples(self, hits: int) -> None:
        absorb_light_samples(hits, *self._arguments)

    def cross_surfaces(self, hits: int) -> None:
        cross_surfaces(hits, *self._arguments)
