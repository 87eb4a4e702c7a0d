"""A ground that only catches shadows. Camera rays alone find it, and it neither hides nor lights the model.

It measures the light that falls on it and the part of that which is blocked. Their ratio is the shadow, and is
exactly 0 where the model is out of sight, so the backdrop has no noise.
"""

from typing import NamedTuple

from kdrender.integrator.state import Contribution, PathState, RayQueues, Receiver, is_light, missed
from kdrender.lanes import (
    Float,
    Mask,
    QueueCount,
    Table,
    Vec3,
    any_lane,
    append,
    dot,
    largest_component,
    load,
    maximum,
    queueing_stage,
    reserve,
    scatter_add,
    stage,
)
from kdrender.optics.lights.interface import LightSampleContext
from kdrender.shapes.ray import Ray

_EXTENT = 1000  # in sizes of the model


class ShadowCatcher(NamedTuple):
    up: Vec3
    height: Float


@queueing_stage
def find_ground(
    at: int, active: Mask, receivers: QueueCount, state: PathState, queues: RayQueues, grounds: Table[ShadowCatcher]
) -> None:
    """Queue a receiver for each camera ray that missed the model and falls on the ground."""
    ground, ray, path = grounds[0], load(queues.rays, at), load(state.path, at)
    above, descent = dot(ray.origin, ground.up) - ground.height, -dot(ray.direction, ground.up)
    point = ray.origin + ray.direction * (above / descent)
    point -= ground.up * (dot(point, ground.up) - ground.height)
    keep = active & missed(queues, at) & (above > 0) & (descent > 0) & (largest_component(abs(point)) < _EXTENT)
    if any_lane(keep):
        receiver = Receiver(path.sample, path.sampler, LightSampleContext(point, ground.up))
        append(state.ground, reserve(receivers, keep), receiver, keep)


@queueing_stage
def queue_ground_rays(at: int, active: Mask, shadow_rays: QueueCount, state: PathState, queues: RayQueues) -> None:
    (sample, _, context), light = load(state.ground, at), load(state.light_sample, at)
    radiance = light.weight * maximum(dot(context.normal, light.direction), 0)
    keep = active & is_light(radiance)
    slot = reserve(shadow_rays, keep)
    append(state.contribution, slot, Contribution(sample, radiance), keep)
    append(queues.rays, slot, Ray(context.origin, light.direction, Float(0), light.distance), keep)


@stage
def add_ground_light(at: int, active: Mask, state: PathState, queues: RayQueues) -> None:
    sample, radiance = load(state.contribution, at)
    total = radiance.x + radiance.y + radiance.z
    scatter_add(state.channels.unshadowed, sample, total, active)
    scatter_add(state.channels.shadowed, sample, total, active & ~missed(queues, at))
