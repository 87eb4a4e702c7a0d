"""The lights as stages: sampling them from sites, and meeting them with rays that left the scene."""

from typing import Any, NamedTuple

from kdrender.integrator.state import Path, Site, Traffic, Wave, deposit, pour, power_heuristic
from kdrender.lanes import (
    Entry,
    Mask,
    Queue,
    Table,
    Vec3,
    any_lane,
    each,
    entry,
    first_slot,
    grey,
    in_use,
    kernel,
    load,
    store,
)
from kdrender.optics.lights import distant, environment_map, point, uniform_environment
from kdrender.optics.lights.interface import Seen
from kdrender.optics.sampler import draw
from kdrender.shapes.ray import MISS


class Lighting(NamedTuple):
    """All the lights of one kind. Each vertex takes one sample of every kind that the scene has."""

    data: Any
    sample: Entry[[Wave, Queue[Site], int, int, Any], None]
    escape: Entry[[Wave, Traffic, int, Queue[Vec3], Any], None] | None = None
    on_the_model: bool = False  # such lights take its textures, and have no part in the ground's shadow
    worth_aiming_at: bool = True  # from the model's surfaces


@kernel
def _escaped(traffic: Traffic, at: int, count: int) -> Mask:
    missed: Mask = load(traffic.hits.face, at) == MISS
    return in_use(at, count) & missed


@kernel
def weighted(path: Path, seen: Seen) -> Vec3:
    return path.throughput * seen.radiance * power_heuristic(path.pdf, seen.pdf)


@entry
def sample_sky(
    wave: Wave, sites: Queue[Site], count: int, dimension: int, skies: Table[uniform_environment.Sky]
) -> None:
    for at in each(count):
        site = load(sites, at)
        store(wave.incident, at, uniform_environment.sample(skies[0], site.normal, draw(site.sampler, dimension)))


@entry
def escape_to_sky(
    wave: Wave, traffic: Traffic, count: int, channel: Queue[Vec3], skies: Table[uniform_environment.Sky]
) -> None:
    deposits = first_slot()
    for at in each(count):
        path, escaped = load(wave.path, at), _escaped(traffic, at, count)
        deposits = deposit(wave, deposits, path.sample, path.throughput * skies[0].radiance, escaped)
    pour(wave, deposits, channel)


@entry
def sample_suns(wave: Wave, sites: Queue[Site], count: int, dimension: int, suns: Table[distant.Sun]) -> None:
    for at in each(count):
        store(wave.incident, at, distant.sample(suns, draw(load(sites.sampler, at), dimension)))


@entry
def escape_to_suns(wave: Wave, traffic: Traffic, count: int, channel: Queue[Vec3], suns: Table[distant.Sun]) -> None:
    deposits = first_slot()
    for at in each(count):
        path, light = load(wave.path, at), grey(0)
        for k in range(len(suns)):
            light += weighted(path, distant.seen(suns[k], load(traffic.rays.direction, at)))
        deposits = deposit(wave, deposits, path.sample, light, _escaped(traffic, at, count))
    pour(wave, deposits, channel)


@entry
def sample_lamps(wave: Wave, sites: Queue[Site], count: int, dimension: int, lamps: Table[point.Lamp]) -> None:
    for at in each(count):
        site = load(sites, at)
        store(wave.incident, at, point.sample(lamps, site.origin, draw(site.sampler, dimension).x))


@entry
def sample_hdri(wave: Wave, sites: Queue[Site], count: int, dimension: int, panorama: environment_map.Hdri) -> None:
    for at in each(count):
        store(wave.incident, at, environment_map.sample(panorama, draw(load(sites.sampler, at), dimension)))


@entry
def escape_to_hdri(
    wave: Wave, traffic: Traffic, count: int, channel: Queue[Vec3], panorama: environment_map.Hdri
) -> None:
    deposits = first_slot()
    for at in each(count):
        path, escaped = load(wave.path, at), _escaped(traffic, at, count)
        if any_lane(escaped):
            seen = environment_map.seen(panorama, load(traffic.rays.direction, at))
            deposits = deposit(wave, deposits, path.sample, weighted(path, seen), escaped)
    pour(wave, deposits, channel)
