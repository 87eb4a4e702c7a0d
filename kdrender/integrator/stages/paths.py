"""The two stages that follow the BSDFs: shadow rays, and the paths' next rays."""

import numpy as np

from kdrender.integrator.state import Deposit, Path, Traffic, Wave, is_light, power_heuristic
from kdrender.lanes import (
    INFINITY,
    Float,
    Vec3,
    any_lane,
    append,
    dot,
    each,
    each_one,
    entry,
    in_use,
    kernel,
    largest_component,
    load,
    minimum,
    reserve,
    select,
)
from kdrender.optics.bsdfs.interface import GLASS, UNLIT
from kdrender.optics.sampler import draw
from kdrender.shapes.ray import MISS, Ray


@kernel
def _origin(wave: Wave, at: int, direction: Vec3) -> Vec3:
    """The side goes by the shading normal, as the BSDF's does. A reflection that dips under the true surface hits
    it again from above, so it neither leaks through nor loses its light."""
    vertex = load(wave.vertex, at)
    passes = (vertex.surface.kind >= GLASS) & (dot(direction, vertex.surface.normal) < 0)
    origin: Vec3 = select(passes, vertex.beneath, vertex.site.origin)
    return origin


@entry
def connect(wave: Wave, traffic: Traffic, count: int, favour: float) -> int:
    """Queue a shadow ray, and the light that it would bring, for each light sample that matters. Returns how many."""
    shadows = 0
    for at in each(count):
        vertex, incident, response = load(wave.vertex, at), load(wave.incident, at), load(wave.response, at)
        weight = power_heuristic(incident.pdf, response.pdf * favour)
        light = vertex.throughput * response.value * incident.weight * weight
        kind = vertex.surface.kind
        keep = in_use(at, count) & (kind != GLASS) & (kind != UNLIT) & is_light(light)
        slot, shadows = reserve(shadows, keep)
        append(wave.deposit, slot, Deposit(vertex.site.sample, light), keep)
        ray = Ray(_origin(wave, at, incident.direction), incident.direction, Float(0), incident.distance)
        append(traffic.rays, slot, ray, keep)
    return shadows


@entry
def receive(wave: Wave, traffic: Traffic, count: int) -> None:
    """Add the light of the shadow rays that got through."""
    for k in each_one(count):
        sample, light = wave.deposit[k]
        wave.sample.light[sample] += light * np.float32(traffic.hits.face[k] == MISS)


@entry
def advance(wave: Wave, traffic: Traffic, count: int, dimension: int, roulette: float, favour: float) -> int:
    """Queue the next ray of each path that goes on. Returns how many do.

    A path with a throughput under `roulette` survives in proportion to it, and is brightened to match.
    """
    paths = 0
    for at in each(count):
        vertex, scatter = load(wave.vertex, at), load(wave.scatter, at)
        throughput, site = vertex.throughput * scatter.weight, vertex.site
        keep = in_use(at, count) & (vertex.surface.kind != UNLIT) & is_light(throughput) & (scatter.pdf > 0)
        # Inside glass the throughput is low only until the path comes out again.
        chance = select(vertex.surface.kind >= GLASS, Float(1), minimum(largest_component(throughput) / roulette, 1))
        if any_lane(chance < 1):
            keep &= draw(site.sampler, dimension).x < chance
            throughput /= chance
        slot, paths = reserve(paths, keep)
        append(wave.path, slot, Path(site.sample, site.sampler, throughput, scatter.pdf * favour), keep)
        ray = Ray(_origin(wave, at, scatter.direction), scatter.direction, Float(0), Float(INFINITY))
        append(traffic.rays, slot, ray, keep)
    return paths
