"""Surfaces that give light, as stages: sampling them from sites, and meeting them with rays."""

from typing import NamedTuple

from kdrender.integrator.stages.alpha import solidity
from kdrender.integrator.stages.surface import Coating, clearance
from kdrender.integrator.state import Site, Spot, Wave, deposit, pour, power_heuristic
from kdrender.lanes import (
    Queue,
    Table,
    blend,
    dot,
    each,
    entry,
    first_slot,
    grey,
    in_use,
    load,
    select,
    store,
)
from kdrender.lanes.memory import fetch
from kdrender.optics.bsdfs.interface import UNLIT
from kdrender.optics.lights import area
from kdrender.optics.sampler import draw
from kdrender.scene.attributes import Geometry, locate, material_at
from kdrender.shapes.triangle import Triangle, corners, normal


class Emitters(NamedTuple):
    geometry: Geometry
    triangles: Table[area.Emitter]
    glows: Table[area.Glow]  # by material


@entry
def sample_emitters(wave: Wave, sites: Queue[Site], count: int, dimension: int, emitters: Emitters) -> None:
    geometry = emitters.geometry
    for at in each(count):
        site = load(sites, at)
        position, weights = area.choose(emitters.triangles, draw(site.sampler, dimension))
        triangle, material = fetch(Triangle, geometry.file, position), material_at(geometry, locate(geometry, position))
        a, b, c = corners(triangle)
        point, glow = blend(a, b, c, weights), emitters.glows[material]
        store(wave.incident, at, area.towards_point(glow, point, normal(triangle), clearance(triangle), site.origin))
        store(wave.spot, at, Spot(position, weights, material))


@entry
def start_opacity(wave: Wave, count: int, coatings: Table[Coating]) -> None:
    for at in each(count):
        store(wave.opacity, at, coatings[load(wave.spot.material, at)].opacity)


@entry
def fade_emitters(wave: Wave, count: int, coatings: Table[Coating]) -> None:
    """Only the solid share of a surface emits."""
    for at in each(count):
        share = solidity(load(wave.opacity, at), coatings[load(wave.spot.material, at)].cutoff)
        store(wave.incident.weight, at, load(wave.incident.weight, at) * share)


@entry
def meet_emitters(wave: Wave, count: int, glows: Table[area.Glow], textured: bool) -> None:
    """An unlit surface gives its own colour to whatever ray finds it."""
    deposits = first_slot()
    for at in each(count):
        vertex = load(wave.vertex, at)
        cosine = dot(vertex.facing, vertex.surface.outgoing) * vertex.front
        radiance, pdf = area.seen(glows[vertex.spot.material], cosine, vertex.distance)
        light = radiance * power_heuristic(vertex.pdf, pdf) * (load(wave.texel, at) if textured else grey(1))
        light += select(vertex.surface.kind == UNLIT, vertex.surface.color, 0)
        deposits = deposit(wave, deposits, vertex.site.sample, vertex.throughput * light, in_use(at, count))
    pour(wave, deposits, wave.sample.light)
