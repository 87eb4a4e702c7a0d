"""The lights as stages: sampling them from sites, and meeting them with rays that left the scene."""

from typing import Any, NamedTuple

from kdrender.integrator.state import LightSampleContext, PathRay, PathState, RayQueues, deposit, pour, power_heuristic
from kdrender.lanes import (
    Entry,
    Mask,
    Queue,
    Table,
    Vec3,
    active_lanes,
    any_lane,
    each,
    entry,
    first_slot,
    inline,
    load,
    splat3,
    store,
)
from kdrender.optics.lights import distant, environment_map, point, uniform_environment
from kdrender.optics.lights.interface import LightEval
from kdrender.optics.sampler import sample_2d
from kdrender.shapes.ray import MISS


class Lighting(NamedTuple):
    """All the lights of one kind. Each vertex takes one sample of every kind that the scene has."""

    data: Any
    sample: Entry[[PathState, Queue[LightSampleContext], int, int, Any], None]
    escape: Entry[[PathState, RayQueues, int, Queue[Vec3], Any], None] | None = None
    on_the_model: bool = False  # such lights take its textures, and have no part in the ground's shadow
    worth_aiming_at: bool = True  # from the model's surfaces


@inline
def _escaped(queues: RayQueues, at: int, count: int) -> Mask:
    missed: Mask = load(queues.hits.face, at) == MISS
    return active_lanes(at, count) & missed


@inline
def weighted(path: PathRay, seen: LightEval) -> Vec3:
    return path.throughput * seen.radiance * power_heuristic(path.pdf, seen.pdf)


@entry
def sample_sky(
    state: PathState,
    sites: Queue[LightSampleContext],
    count: int,
    dimension: int,
    skies: Table[uniform_environment.UniformEnvironment],
) -> None:
    for at in each(count):
        site = load(sites, at)
        store(state.incident, at, uniform_environment.sample(skies[0], site.normal, sample_2d(site.sampler, dimension)))


@entry
def escape_to_sky(
    state: PathState,
    queues: RayQueues,
    count: int,
    channel: Queue[Vec3],
    skies: Table[uniform_environment.UniformEnvironment],
) -> None:
    deposits = first_slot()
    for at in each(count):
        path, escaped = load(state.path, at), _escaped(queues, at, count)
        deposits = deposit(state, deposits, path.sample, path.throughput * skies[0].radiance, escaped)
    pour(state, deposits, channel)


@entry
def sample_suns(
    state: PathState, sites: Queue[LightSampleContext], count: int, dimension: int, suns: Table[distant.DistantLight]
) -> None:
    for at in each(count):
        store(state.incident, at, distant.sample(suns, sample_2d(load(sites.sampler, at), dimension)))


@entry
def escape_to_suns(
    state: PathState, queues: RayQueues, count: int, channel: Queue[Vec3], suns: Table[distant.DistantLight]
) -> None:
    deposits = first_slot()
    for at in each(count):
        path, light = load(state.path, at), splat3(0)
        for k in range(len(suns)):
            light += weighted(path, distant.evaluate(suns[k], load(queues.rays.direction, at)))
        deposits = deposit(state, deposits, path.sample, light, _escaped(queues, at, count))
    pour(state, deposits, channel)


@entry
def sample_lamps(
    state: PathState, sites: Queue[LightSampleContext], count: int, dimension: int, lamps: Table[point.PointLight]
) -> None:
    for at in each(count):
        site = load(sites, at)
        store(state.incident, at, point.sample(lamps, site.origin, sample_2d(site.sampler, dimension).x))


@entry
def sample_hdri(
    state: PathState,
    sites: Queue[LightSampleContext],
    count: int,
    dimension: int,
    panorama: environment_map.EnvironmentMap,
) -> None:
    for at in each(count):
        store(state.incident, at, environment_map.sample(panorama, sample_2d(load(sites.sampler, at), dimension)))


@entry
def escape_to_hdri(
    state: PathState, queues: RayQueues, count: int, channel: Queue[Vec3], panorama: environment_map.EnvironmentMap
) -> None:
    deposits = first_slot()
    for at in each(count):
        path, escaped = load(state.path, at), _escaped(queues, at, count)
        if any_lane(escaped):
            seen = environment_map.evaluate(panorama, load(queues.rays.direction, at))
            deposits = deposit(state, deposits, path.sample, weighted(path, seen), escaped)
    pour(state, deposits, channel)
