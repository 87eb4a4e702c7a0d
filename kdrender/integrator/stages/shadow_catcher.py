"""A ground that only catches shadows. Camera rays alone find it, and it neither hides nor lights the model.

It measures the light that falls on it and the part of that which is blocked. Their ratio is the shadow, and is
exactly 0 where the model is out of sight, so the backdrop has no noise.
"""

from typing import NamedTuple

import numpy as np

from kdrender.integrator.state import Contribution, LightSampleContext, PathState, RayQueues, is_light
from kdrender.lanes import (
    Float,
    Table,
    Vec2,
    Vec3,
    active_lanes,
    any_lane,
    append,
    dot,
    each,
    each_one,
    entry,
    largest_component,
    load,
    maximum,
    reserve,
)
from kdrender.shapes.ray import MISS, Ray

_EXTENT = 1000  # in sizes of the model


class ShadowCatcher(NamedTuple):
    up: Vec3
    height: Float


@entry
def find_ground(state: PathState, queues: RayQueues, count: int, grounds: Table[ShadowCatcher]) -> int:
    """Queue a site for each camera ray that missed the model and falls on the ground. Returns how many do."""
    ground, sites = grounds[0], 0
    for at in each(count):
        ray, path = load(queues.rays, at), load(state.path, at)
        above, descent = dot(ray.origin, ground.up) - ground.height, -dot(ray.direction, ground.up)
        point = ray.origin + ray.direction * (above / descent)
        point -= ground.up * (dot(point, ground.up) - ground.height)
        lands = (above > 0) & (descent > 0) & (largest_component(abs(point)) < _EXTENT)
        keep = active_lanes(at, count) & (load(queues.hits.face, at) == MISS) & lands
        if any_lane(keep):
            slot, sites = reserve(sites, keep)
            append(state.ground, slot, LightSampleContext(path.sample, path.sampler, point, ground.up), keep)
    return sites


@entry
def connect_ground(state: PathState, queues: RayQueues, count: int) -> int:
    shadows = 0
    for at in each(count):
        site, incident = load(state.ground, at), load(state.incident, at)
        light = incident.weight * maximum(dot(site.normal, incident.direction), 0)
        keep = active_lanes(at, count) & is_light(light)
        slot, shadows = reserve(shadows, keep)
        append(state.deposit, slot, Contribution(site.sample, light), keep)
        append(queues.rays, slot, Ray(site.origin, incident.direction, Float(0), incident.distance), keep)
    return shadows


@entry
def receive_ground(state: PathState, queues: RayQueues, count: int) -> None:
    for k in each_one(count):
        sample, light = state.deposit[k]
        falling, total = light.x + light.y + light.z, state.sample.ground[sample]
        state.sample.ground[sample] = Vec2(
            total.x + falling, total.y + falling * np.float32(queues.hits.face[k] != MISS)
        )
