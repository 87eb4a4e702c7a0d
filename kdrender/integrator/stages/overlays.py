"""Stages that look only at what the camera sees first: the wireframe, and the denoiser's guides."""

from kdrender.integrator.state import Traffic, Wave
from kdrender.lanes import (
    INFINITY,
    Float,
    Table,
    each,
    each_one,
    entry,
    grey,
    load,
    minimum,
    select,
    store,
)
from kdrender.lanes.memory import Memory, fetch
from kdrender.optics.lens import Lens, pixels_from_line
from kdrender.shapes.ray import MISS
from kdrender.shapes.triangle import Triangle, corners

_INK = 0.03  # dark grey


@entry
def draw_edges(wave: Wave, traffic: Traffic, count: int, file: Memory, lenses: Table[Lens], half_width: float) -> None:
    """A sample that falls on a line takes the ink's colour, and its path gathers nothing more."""
    lens = lenses[0]
    for at in each(count):
        (origin, direction, _, _), hit = load(traffic.rays, at), load(traffic.hits, at)
        (a, b, c), nearest = corners(fetch(Triangle, file, hit.triangle)), Float(INFINITY)
        for _edge in range(3):
            nearest = minimum(pixels_from_line(lens, origin, direction, a, b), nearest)
            a, b, c = b, c, a
        inked = (hit.face != MISS) & (nearest < half_width)
        store(wave.sample.light, at, select(inked, grey(_INK), 0))
        store(wave.path.throughput, at, select(inked, grey(0), 1))


@entry
def clear_guides(wave: Wave, count: int) -> None:
    for at in each(count):
        store(wave.sample.albedo, at, grey(0))
        store(wave.sample.normal, at, grey(0))


@entry
def note_guides(wave: Wave, count: int) -> None:
    for k in each_one(count):
        vertex = wave.vertex[k]
        wave.sample.albedo[vertex.site.sample] = vertex.surface.color * vertex.throughput
        wave.sample.normal[vertex.site.sample] = vertex.surface.normal
