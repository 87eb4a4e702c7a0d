"""Creases and outlines, after Choudhury and Parker, "Ray Tracing NPR-Style Feature Lines" (2009).

A sample lies on a line if one of four rays beside it finds another surface. Of two surfaces, only one has the line.
"""

from typing import NamedTuple

from kdrender.integrator.context import RenderContext
from kdrender.integrator.stages.camera import SampleBatch, Sampling, generate_rays
from kdrender.integrator.stages.overlays import LINE_COLOR
from kdrender.integrator.stages.surface import compute_interaction, gather_hits
from kdrender.integrator.state import FEATURE_RAYS, PathState
from kdrender.lanes import (
    INFINITY,
    Float,
    Mask,
    Queue,
    Table,
    Vec3,
    broadcast,
    dot,
    load,
    minimum,
    scatter,
    splat3,
    sqrt,
    stage,
    store,
    store_where,
)
from kdrender.optics.lens import CameraData

_SHIFTS = ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0))
_WIDTH = 1.4  # over the wireframe's
_CREASE = 0.87  # the cosine of 30 degrees
_STEP = 1.5  # between two surfaces, in widths of the line
_TIE_BREAK = (0.01, 0.02, 0.03)


class Surface(NamedTuple):
    normal: Vec3
    facing: Float  # the cosine between the ray and the geometric normal
    distance: Float  # infinite for a miss


class EdgeTest(NamedTuple):
    own: Surface
    beside: Surface
    on_line: Float


@stage
def fill_numbers(at: int, active: Mask, numbers: Queue[Float], value: float) -> None:
    store(numbers, at, Float(value))


@stage
def note_surfaces(at: int, active: Mask, state: PathState, surfaces: Queue[Surface]) -> None:
    hit = load(state.interaction, at)
    surface = Surface(hit.material.normal, dot(hit.geometric_normal, hit.material.outgoing), hit.distance)
    scatter(surfaces, hit.receiver.sample, surface, active)


@stage
def compare_surfaces(at: int, active: Mask, tests: Queue[EdgeTest], cameras: Table[CameraData], width: float) -> None:
    (own, beside, _), camera = load(tests, at), cameras[0]
    pixel = camera.origin.along_x + camera.direction.along_x * own.distance
    step = sqrt(dot(pixel, pixel)) * (width * _STEP)
    # On one surface, one of the two hits lies within a line's width of the other's tangent plane.
    behind = (beside.distance - own.distance) * minimum(own.facing, beside.facing)
    turns_away = dot(own.normal - beside.normal, camera.ahead + broadcast(_TIE_BREAK)) > 0
    creased = (dot(own.normal, beside.normal) < _CREASE) & turns_away & (behind > -step)
    on_line = (own.distance < INFINITY) & ((beside.distance == INFINITY) | (behind > step) | creased)
    store_where(tests.on_line, at, Float(1), on_line)


@stage
def draw_edges(at: int, active: Mask, state: PathState, tests: Queue[EdgeTest]) -> None:
    """A sample that falls on a line takes its colour, and its path gathers nothing more."""
    on_line = load(tests.on_line, at) > 0
    store_where(state.channels.radiance, at, splat3(LINE_COLOR), on_line)
    store_where(state.path.throughput, at, splat3(0), on_line)


class Edges:
    def __init__(self, context: RenderContext) -> None:
        self._context, self._tests = context, context.device.queue(Queue[EdgeTest], "edge tests")

    def find(self, batch: SampleBatch, cameras: Table[CameraData], sampling: Sampling, line_width: float) -> None:
        tests, rays, width = self._tests, batch.pixels * batch.samples, line_width * _WIDTH
        fill_numbers(rays, tests.on_line, 0.0)
        self._find_surfaces(batch, cameras, sampling, tests.own)
        for x, y in _SHIFTS:
            self._find_surfaces(batch, cameras, sampling._replace(shift=(x * width, y * width)), tests.beside)
            compare_surfaces(rays, tests, cameras, width)

    def draw(self, rays: int) -> None:
        draw_edges(rays, self._context.state, self._tests)

    def _find_surfaces(
        self, batch: SampleBatch, cameras: Table[CameraData], sampling: Sampling, surfaces: Queue[Surface]
    ) -> None:
        context, rays = self._context, batch.pixels * batch.samples
        generate_rays(rays, context.state, context.queues, batch, cameras, sampling)
        context.trace(rays, FEATURE_RAYS)  # or a blend would be all edges
        hits = gather_hits(rays, context.state, context.queues)
        compute_interaction(hits, context.state, context.geometry, context.surfaces, context.materials)
        fill_numbers(rays, surfaces.distance, INFINITY)
        note_surfaces(hits, context.state, surfaces)
