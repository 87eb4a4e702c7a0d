"""Surfaces that give light, as stages: sampling them from sites, and meeting them with rays."""

from typing import NamedTuple

from kdrender.integrator.stages.alpha import alpha_of
from kdrender.integrator.stages.surface import MaterialData, clearance
from kdrender.integrator.state import LightSampleContext, PathState, SurfacePoint, deposit, pour, power_heuristic
from kdrender.lanes import (
    Queue,
    Table,
    active_lanes,
    dot,
    each,
    entry,
    first_slot,
    interpolate,
    load,
    select,
    splat3,
    store,
)
from kdrender.lanes.memory import fetch
from kdrender.optics.bsdfs.interface import UNLIT
from kdrender.optics.lights import area
from kdrender.optics.sampler import sample_2d
from kdrender.scene.attributes import Geometry, locate, material_at
from kdrender.shapes.triangle import Triangle, corners, normal


class Emitters(NamedTuple):
    geometry: Geometry
    triangles: Table[area.Emitter]
    emissions: Table[area.Emission]  # by material


@entry
def sample_emitters(
    state: PathState, sites: Queue[LightSampleContext], count: int, dimension: int, emitters: Emitters
) -> None:
    geometry = emitters.geometry
    for at in each(count):
        site = load(sites, at)
        position, barycentrics = area.choose(emitters.triangles, sample_2d(site.sampler, dimension))
        triangle, material = fetch(Triangle, geometry.file, position), material_at(geometry, locate(geometry, position))
        a, b, c = corners(triangle)
        point, emission = interpolate(a, b, c, barycentrics), emitters.emissions[material]
        store(
            state.incident, at, area.towards_point(emission, point, normal(triangle), clearance(triangle), site.origin)
        )
        store(state.spot, at, SurfacePoint(position, barycentrics, material))


@entry
def start_opacity(state: PathState, count: int, coatings: Table[MaterialData]) -> None:
    for at in each(count):
        store(state.opacity, at, coatings[load(state.spot.material, at)].opacity)


@entry
def fade_emitters(state: PathState, count: int, coatings: Table[MaterialData]) -> None:
    """Only the solid share of a surface emits."""
    for at in each(count):
        share = alpha_of(load(state.opacity, at), coatings[load(state.spot.material, at)].cutoff)
        store(state.incident.weight, at, load(state.incident.weight, at) * share)


@entry
def meet_emitters(state: PathState, count: int, emissions: Table[area.Emission], textured: bool) -> None:
    """An unlit surface gives its own colour to whatever ray finds it."""
    deposits = first_slot()
    for at in each(count):
        vertex = load(state.vertex, at)
        cosine = dot(vertex.facing, vertex.surface.outgoing) * vertex.front
        radiance, pdf = area.evaluate(emissions[vertex.spot.material], cosine, vertex.distance)
        light = radiance * power_heuristic(vertex.pdf, pdf) * (load(state.texel, at) if textured else splat3(1))
        light += select(vertex.surface.kind == UNLIT, vertex.surface.color, 0)
        deposits = deposit(state, deposits, vertex.site.sample, vertex.throughput * light, active_lanes(at, count))
    pour(state, deposits, state.sample.light)
