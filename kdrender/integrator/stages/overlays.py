"""Stages that look only at what the camera sees first: the wireframe, and the denoiser's features."""

from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import INFINITY, Float, Mask, Table, load, minimum, scatter, select, splat3, stage, store
from kdrender.lanes.memory import Memory, fetch
from kdrender.optics.lens import CameraData, pixels_from_line
from kdrender.shapes.ray import MISS
from kdrender.shapes.triangle import Triangle, corners

_LINE_COLOR = 0.03  # dark grey


@stage
def draw_edges(
    at: int,
    active: Mask,
    state: PathState,
    queues: RayQueues,
    file: Memory,
    cameras: Table[CameraData],
    half_width: float,
) -> None:
    """A sample that falls on a line takes its colour, and its path gathers nothing more."""
    ray, hit = load(queues.rays, at), load(queues.hits, at)
    a, b, c = corners(fetch(Triangle, file, hit.triangle))
    nearest = Float(INFINITY)
    for _edge in range(3):
        nearest = minimum(pixels_from_line(cameras[0], ray.origin, ray.direction, a, b), nearest)
        a, b, c = b, c, a
    on_line = (hit.face != MISS) & (nearest < half_width)
    store(state.channels.radiance, at, select(on_line, splat3(_LINE_COLOR), 0))
    store(state.path.throughput, at, select(on_line, splat3(0), 1))


@stage
def add_features(at: int, active: Mask, state: PathState) -> None:
    hit = load(state.interaction, at)
    scatter(state.channels.albedo, hit.receiver.sample, hit.material.color * hit.throughput, active)
    scatter(state.channels.normal, hit.receiver.sample, hit.material.normal, active)
