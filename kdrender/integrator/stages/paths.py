"""The two stages that follow the BSDFs: shadow rays, and the paths' next rays."""

import numpy as np

from kdrender.integrator.state import Contribution, PathRay, PathState, RayQueues, is_light, power_heuristic
from kdrender.lanes import (
    INFINITY,
    Float,
    Vec3,
    active_lanes,
    any_lane,
    append,
    dot,
    each,
    each_one,
    entry,
    inline,
    largest_component,
    load,
    minimum,
    reserve,
    select,
)
from kdrender.optics.bsdfs.interface import GLASS, UNLIT
from kdrender.optics.sampler import sample_2d
from kdrender.shapes.ray import MISS, Ray


@inline
def _origin(state: PathState, at: int, direction: Vec3) -> Vec3:
    """The side goes by the shading normal, as the BSDF's does. A reflection that dips under the true surface hits
    it again from above, so it neither leaks through nor loses its light."""
    vertex = load(state.vertex, at)
    passes = (vertex.surface.kind >= GLASS) & (dot(direction, vertex.surface.normal) < 0)
    origin: Vec3 = select(passes, vertex.beneath, vertex.site.origin)
    return origin


@entry
def connect(state: PathState, queues: RayQueues, count: int, favour: float) -> int:
    """Queue a shadow ray, and the light that it would bring, for each light sample that matters. Returns how many."""
    shadows = 0
    for at in each(count):
        vertex, incident, response = load(state.vertex, at), load(state.incident, at), load(state.response, at)
        weight = power_heuristic(incident.pdf, response.pdf * favour)
        light = vertex.throughput * response.value * incident.weight * weight
        kind = vertex.surface.kind
        keep = active_lanes(at, count) & (kind != GLASS) & (kind != UNLIT) & is_light(light)
        slot, shadows = reserve(shadows, keep)
        append(state.deposit, slot, Contribution(vertex.site.sample, light), keep)
        ray = Ray(_origin(state, at, incident.direction), incident.direction, Float(0), incident.distance)
        append(queues.rays, slot, ray, keep)
    return shadows


@entry
def receive(state: PathState, queues: RayQueues, count: int) -> None:
    """Add the light of the shadow rays that got through."""
    for k in each_one(count):
        sample, light = state.deposit[k]
        state.sample.light[sample] += light * np.float32(queues.hits.face[k] == MISS)


@entry
def advance(state: PathState, queues: RayQueues, count: int, dimension: int, roulette: float, favour: float) -> int:
    """Queue the next ray of each path that goes on. Returns how many do.

    A path with a throughput under `roulette` survives in proportion to it, and is brightened to match.
    """
    paths = 0
    for at in each(count):
        vertex, scatter = load(state.vertex, at), load(state.scatter, at)
        throughput, site = vertex.throughput * scatter.weight, vertex.site
        keep = active_lanes(at, count) & (vertex.surface.kind != UNLIT) & is_light(throughput) & (scatter.pdf > 0)
        # Inside glass the throughput is low only until the path comes out again.
        chance = select(vertex.surface.kind >= GLASS, Float(1), minimum(largest_component(throughput) / roulette, 1))
        if any_lane(chance < 1):
            keep &= sample_2d(site.sampler, dimension).x < chance
            throughput /= chance
        slot, paths = reserve(paths, keep)
        append(state.path, slot, PathRay(site.sample, site.sampler, throughput, scatter.pdf * favour), keep)
        ray = Ray(_origin(state, at, scatter.direction), scatter.direction, Float(0), Float(INFINITY))
        append(queues.rays, slot, ray, keep)
    return paths
