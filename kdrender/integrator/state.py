"""The queues that stages hand to each other, and how light gets from them to its sample."""

from typing import NamedTuple

from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Long,
    Mask,
    Queue,
    Vec2,
    Vec3,
    append,
    first_slot,
    inline,
    select,
    smallest_component,
)
from kdrender.optics.bsdfs.interface import BsdfEval, BsdfSample, MaterialPoint
from kdrender.optics.bsdfs.pbr import Lobes
from kdrender.optics.lights.interface import LightSample
from kdrender.optics.sampler import Sampler
from kdrender.shapes.ray import Hit, Ray


class PathRay(NamedTuple):
    """What goes with a ray in flight."""

    sample: Int  # its place in the wave's samples
    sampler: Sampler
    throughput: Vec3
    pdf: Float  # of its direction; infinite if light sampling could not have found it


class LightSampleContext(NamedTuple):
    """A point that gathers light."""

    sample: Int
    sampler: Sampler
    origin: Vec3  # of rays that leave on the near side
    normal: Vec3


class SurfacePoint(NamedTuple):
    """A point of the model."""

    triangle: Long
    barycentrics: Vec2
    material: Int


class SurfaceInteraction(NamedTuple):
    site: LightSampleContext
    surface: MaterialPoint
    throughput: Vec3
    beneath: Vec3  # the origin of rays that pass through
    spot: SurfacePoint
    facing: Vec3  # the geometric normal, on the ray's side
    front: Float  # 1 if that is the counter-clockwise side, else -1
    distance: Float  # along the ray that found it
    pdf: Float  # of that ray


class Contribution(NamedTuple):
    sample: Int
    light: Vec3


class Sample(NamedTuple):
    """The film's channels, in the film's order."""

    light: Vec3
    covered: Float
    sky: Vec3  # seen directly
    ground: Vec2  # the light that falls on the ground, and the part of it that the model blocks
    albedo: Vec3  # the denoiser's guides
    normal: Vec3


class PathRecord(NamedTuple):
    """One column of each queue. Each fills from the start, and has a count of its own."""

    path: PathRay
    vertex: SurfaceInteraction
    lobes: Lobes
    ground: LightSampleContext
    spot: SurfacePoint  # on an emitter, or where a ray may pass through
    texel: Vec3
    opacity: Float
    incident: LightSample
    response: BsdfEval
    scatter: BsdfSample
    deposit: Contribution
    sample: Sample


PathState = Queue[PathRecord]


class RayQueues(NamedTuple):
    """The tracer's queues, which serve paths and shadow rays in turn."""

    rays: Queue[Ray]
    hits: Queue[Hit]


@inline
def power_heuristic(pdf: Float, rival: Float) -> Float:
    """Veach's weight for the technique with density `pdf`, written so that either may be infinite."""
    ratio = rival / pdf
    return select(pdf < INFINITY, 1 / (1 + ratio * ratio), 1)


@inline
def is_light(light: Vec3) -> Mask:
    """Some light, and nothing that would spoil the film: no NaN and no infinity."""
    total = light.x + light.y + light.z
    return (total > 0) & (total < INFINITY) & (smallest_component(light) >= 0)


@inline
def deposit(state: PathState, end: int, sample: Int, light: Vec3, keep: Mask) -> int:
    """The caller's deposits lie from its `first_slot` to `end`. Returns the new end."""
    return append(state.deposit, end, Contribution(sample, light), keep & is_light(light))


@inline
def pour(state: PathState, end: int, channel: Queue[Vec3]) -> None:
    """Add the deposits to their samples. No two paths of a wave have the same one."""
    for k in range(first_slot(), end):
        sample, light = state.deposit[k]
        channel[sample] += light
