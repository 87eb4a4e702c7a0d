"""Surfaces that give light, as stages: sampling them, and hitting them with rays."""

from typing import NamedTuple

from kdrender.integrator.stages.alpha import alpha_of
from kdrender.integrator.stages.surface import MaterialData, ray_offset
from kdrender.integrator.state import PathState, SurfacePoint, add_radiance, power_heuristic
from kdrender.lanes import Mask, Table, dot, interpolate, load, select, splat3, stage, store
from kdrender.lanes.memory import fetch
from kdrender.optics.bsdfs.interface import EMITS_COLOR, has
from kdrender.optics.lights import area
from kdrender.optics.lights.area import EmitterRow
from kdrender.optics.sampler import sample_2d
from kdrender.scene.attributes import Geometry, locate, material_at
from kdrender.shapes.triangle import Triangle, corners, normal


class Emitters(NamedTuple):
    geometry: Geometry
    triangles: Table[EmitterRow]
    emissions: Table[area.Emission]  # by material


@stage
def sample_emitters(at: int, active: Mask, state: PathState, dimension: int, emitters: Emitters) -> None:
    geometry, receiver = emitters.geometry, load(state.interaction.receiver, at)
    position, barycentrics = area.choose(emitters.triangles, sample_2d(receiver.sampler, dimension))
    triangle, material = fetch(Triangle, geometry.file, position), material_at(geometry, locate(geometry, position))
    a, b, c = corners(triangle)
    point, emission = interpolate(a, b, c, barycentrics), emitters.emissions[material]
    light = area.towards_point(emission, point, normal(triangle), ray_offset(triangle), receiver.context.origin)
    store(state.light_sample, at, light)
    store(state.point, at, SurfacePoint(position, barycentrics, material))


@stage
def start_opacity(at: int, active: Mask, state: PathState, materials: Table[MaterialData]) -> None:
    store(state.opacity, at, materials[load(state.point.material, at)].opacity)


@stage
def apply_emitter_alpha(at: int, active: Mask, state: PathState, materials: Table[MaterialData]) -> None:
    """Only the solid share of a surface emits."""
    alpha = alpha_of(load(state.opacity, at), materials[load(state.point.material, at)].cutoff)
    store(state.light_sample.weight, at, load(state.light_sample.weight, at) * alpha)


@stage
def add_emission(at: int, active: Mask, state: PathState, emissions: Table[area.Emission], textured: bool) -> None:
    hit = load(state.interaction, at)
    cosine = dot(hit.geometric_normal, hit.material.outgoing) * hit.side
    radiance, pdf = area.evaluate(emissions[hit.point.material], cosine, hit.distance)
    radiance = radiance * power_heuristic(hit.pdf, pdf) * (load(state.texel, at) if textured else splat3(1))
    radiance += select(has(hit.material, EMITS_COLOR), hit.material.color, 0)
    add_radiance(state.channels.radiance, hit.receiver.sample, hit.throughput * radiance, active)
