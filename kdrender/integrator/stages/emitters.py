"""Surfaces that give light, as stages: sampling them, and hitting them with rays."""

from typing import NamedTuple

from kdrender.integrator.stages.alpha import alpha_of
from kdrender.integrator.stages.surface import MaterialData, ray_offset
from kdrender.integrator.state import PathState, SurfacePoint, add_radiance, power_heuristic
from kdrender.lanes import (
    Int,
    Long,
    Mask,
    Table,
    Vec2,
    dot,
    inline,
    load,
    select,
    splat3,
    stage,
    store,
    store_where,
)
from kdrender.lanes.memory import fetch
from kdrender.optics import warps
from kdrender.optics.bsdfs.interface import EMITS_COLOR, has
from kdrender.optics.lights import area
from kdrender.optics.lights.area import EmitterGroup, EmitterRow
from kdrender.optics.sampler import sample_2d
from kdrender.scene.attributes import Geometry, material_at
from kdrender.scene.surfaces import GENERAL, PLAIN, Surfaces, instance_at
from kdrender.shapes.capsule import fetch_capsule, sample_surface
from kdrender.shapes.instance import area_stretch
from kdrender.shapes.primitive import INSTANCE_SHIFT, TRIANGLE, kind_of
from kdrender.shapes.triangle import Triangle, normal


class Emitters(NamedTuple):
    geometry: Geometry
    rows: Table[EmitterRow]
    groups: Table[EmitterGroup]  # none in a scene of plain triangles
    emissions: Table[area.Emission]  # by material


@inline
def _aim_at(
    state: PathState, at: int, emitters: Emitters, surfaces: Surfaces, primitive: Long, coordinates: Vec2
) -> None:
    geometry, origin = emitters.geometry, load(state.interaction.receiver.context.origin, at)
    patch, material = (
        surfaces.patch(geometry, primitive, coordinates),
        material_at(geometry, surfaces.locate(geometry, primitive)),
    )
    light = area.towards_point(emitters.emissions[material], patch.point, patch.normal, ray_offset(patch), origin)
    store(state.light_sample, at, light)
    store(state.point, at, SurfacePoint(primitive, coordinates, material))


@stage
def sample_emitters(at: int, active: Mask, state: PathState, dimension: int, emitters: Emitters) -> None:
    random = sample_2d(load(state.interaction.receiver.sampler, at), dimension)
    row, fresh = area.choose(emitters.rows, Int(0), Int(len(emitters.rows)), random.x)
    _aim_at(state, at, emitters, PLAIN, row.primitive, warps.triangle(Vec2(fresh, random.y)))


@stage
def sample_emitter_groups(at: int, active: Mask, state: PathState, dimension: int, emitters: Emitters) -> None:
    """A triangle is chosen by its power in its prototype, so its weight makes up for how its instance stretches it."""
    geometry, random = emitters.geometry, sample_2d(load(state.interaction.receiver.sampler, at), dimension)
    group, x = area.choose(emitters.groups, Int(0), Int(len(emitters.groups)), random.x)
    row, y = area.choose(emitters.rows, group.first_row, group.rows, random.y)
    primitive, is_triangle = row.primitive | Long(group.instance) << INSTANCE_SHIFT, kind_of(row.primitive) == TRIANGLE
    on_capsule = sample_surface(fetch_capsule(geometry.file, primitive), Vec2(x, y))
    _aim_at(state, at, emitters, GENERAL, primitive, select(is_triangle, warps.triangle(Vec2(x, y)), on_capsule))
    if geometry.instances:
        stretch = area_stretch(instance_at(geometry, primitive), normal(fetch(Triangle, geometry.file, row.primitive)))
        store_where(state.light_sample.weight, at, load(state.light_sample.weight, at) * stretch, is_triangle)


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
