"""Stages that look only at what the camera sees first: the wireframe, and the denoiser's guides."""

from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import (
    INFINITY,
    Float,
    Table,
    each,
    each_one,
    entry,
    load,
    minimum,
    select,
    splat3,
    store,
)
from kdrender.lanes.memory import Memory, fetch
from kdrender.optics.lens import CameraData, pixels_from_line
from kdrender.shapes.ray import MISS
from kdrender.shapes.triangle import Triangle, corners

_INK = 0.03  # dark grey


@entry
def draw_edges(
    state: PathState, queues: RayQueues, count: int, file: Memory, lenses: Table[CameraData], half_width: float
) -> None:
    """A sample that falls on a line takes the ink's colour, and its path gathers nothing more."""
    lens = lenses[0]
    for at in each(count):
        (origin, direction, _, _), hit = load(queues.rays, at), load(queues.hits, at)
        (a, b, c), nearest = corners(fetch(Triangle, file, hit.triangle)), Float(INFINITY)
        for _edge in range(3):
            nearest = minimum(pixels_from_line(lens, origin, direction, a, b), nearest)
            a, b, c = b, c, a
        inked = (hit.face != MISS) & (nearest < half_width)
        store(state.sample.light, at, select(inked, splat3(_INK), 0))
        store(state.path.throughput, at, select(inked, splat3(0), 1))


@entry
def clear_features(state: PathState, count: int) -> None:
    for at in each(count):
        store(state.sample.albedo, at, splat3(0))
        store(state.sample.normal, at, splat3(0))


@entry
def add_features(state: PathState, count: int) -> None:
    for k in each_one(count):
        vertex = state.vertex[k]
        state.sample.albedo[vertex.site.sample] = vertex.surface.color * vertex.throughput
        state.sample.normal[vertex.site.sample] = vertex.surface.normal
