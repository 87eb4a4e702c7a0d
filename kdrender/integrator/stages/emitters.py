"""Lamps and emitters as stages: choosing one from the light tree, sampling it, and hitting emitters with rays."""

from typing import NamedTuple

from kdrender.integrator.stages.alpha import alpha_of
from kdrender.integrator.stages.surface import MaterialData, ray_offset
from kdrender.integrator.state import PathState, Receiver, SurfacePoint, add_radiance, power_heuristic
from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Long,
    Mask,
    Queue,
    Table,
    Vec2,
    any_lane,
    dot,
    gather,
    inline,
    lane_numbers,
    largest_component,
    load,
    scatter,
    select,
    splat3,
    stage,
    store,
    store_where,
)
from kdrender.lanes.memory import fetch
from kdrender.optics import warps
from kdrender.optics.bsdfs.interface import EMITS_COLOR, TRANSMITS, has
from kdrender.optics.lights import area, point
from kdrender.optics.lights.area import EmitterLeaf, EmitterRow
from kdrender.optics.lights.interface import LightSample, LightSampleContext
from kdrender.optics.lights.point import PointLight
from kdrender.optics.lights.tree import LightTree, choose_light, pmf_of
from kdrender.optics.sampler import sample_2d
from kdrender.scene.attributes import Geometry, material_at
from kdrender.scene.surfaces import GENERAL, PLAIN, Surfaces, instance_at
from kdrender.shapes import capsule, triangle
from kdrender.shapes.instance import area_stretch
from kdrender.shapes.primitive import INSTANCE_SHIFT, TRIANGLE, instance_of, kind_of, position_of


class LocalLights(NamedTuple):
    """The tree's lights are the emitters' leaves, and then the lamps."""

    tree: LightTree
    leaves: Table[EmitterLeaf]
    rows: Table[EmitterRow]
    lamps: Table[PointLight]


@stage
def choose_lights(
    at: int,
    active: Mask,
    state: PathState,
    receivers: Queue[Receiver],
    on_model: bool,
    dimension: int,
    lights: LocalLights,
) -> None:
    sample, sampler, (origin, normal) = load(receivers, at)
    if on_model:
        normal = select(has(load(state.interaction.material, at), TRANSMITS), splat3(0), normal)
    context, random = LightSampleContext(origin, normal), sample_2d(sampler, dimension)
    store(state.light_choice, at, choose_light(lights.tree, context, random.x))
    store(state.second_random, at, random.y)
    if len(lights.leaves):
        store(state.chosen_at, at, context)
        scatter(state.last_choice, sample, lane_numbers() + at, active)


@stage
def sample_lamps(at: int, active: Mask, state: PathState, receivers: Queue[Receiver], lights: LocalLights) -> None:
    choice = load(state.light_choice, at)
    direction, distance, weight, pdf = point.towards(
        lights.lamps[choice.light - len(lights.leaves)], load(receivers.context.origin, at)
    )
    light = LightSample(direction, distance, select(choice.pmf > 0, weight / choice.pmf, 0), pdf)
    store_where(state.light_sample, at, light, choice.light >= len(lights.leaves))


@inline
def _chosen_emitter(state: PathState, at: int, lights: LocalLights) -> tuple[Long, Vec2, Float]:
    """Its primitive, two numbers for a point on it, and their density by area."""
    choice = load(state.light_choice, at)
    leaf = lights.leaves[choice.light]
    row, y = area.choose(lights.rows, leaf.first_row, leaf.rows, load(state.second_random, at))
    return row.primitive | instance_of(leaf.key) << INSTANCE_SHIFT, Vec2(choice.random, y), choice.pmf * leaf.density


@inline
def _aim_at(
    state: PathState,
    at: int,
    surfaces: Surfaces,
    geometry: Geometry,
    emissions: Table[area.Emission],
    primitive: Long,
    coordinates: Vec2,
    density: Float,
) -> None:
    patch = surfaces.patch(geometry, primitive, coordinates)
    material = material_at(geometry, surfaces.locate(geometry, primitive))
    origin = load(state.interaction.receiver.context.origin, at)
    light = area.towards_point(emissions[material], density, patch.point, patch.normal, ray_offset(patch), origin)
    store(state.light_sample, at, light)
    store(state.point, at, SurfacePoint(primitive, coordinates, material))


@stage
def sample_triangles(
    at: int, active: Mask, state: PathState, lights: LocalLights, geometry: Geometry, emissions: Table[area.Emission]
) -> None:
    primitive, random, density = _chosen_emitter(state, at, lights)
    _aim_at(state, at, PLAIN, geometry, emissions, primitive, warps.triangle(random), density)


@stage
def sample_any_emitters(
    at: int, active: Mask, state: PathState, lights: LocalLights, geometry: Geometry, emissions: Table[area.Emission]
) -> None:
    """Densities go by a triangle's area in its prototype, so its weight makes up for how its instance stretches it."""
    primitive, random, density = _chosen_emitter(state, at, lights)
    is_triangle = kind_of(primitive) == TRIANGLE
    on_capsule = capsule.sample_surface(capsule.fetch_capsule(geometry.file, primitive), random)
    _aim_at(
        state,
        at,
        GENERAL,
        geometry,
        emissions,
        primitive,
        select(is_triangle, warps.triangle(random), on_capsule),
        density,
    )
    if geometry.instances:
        stored = fetch(triangle.Triangle, geometry.file, position_of(primitive))
        stretch = area_stretch(instance_at(geometry, primitive), triangle.normal(stored))
        store_where(state.light_sample.weight, at, load(state.light_sample.weight, at) * stretch, is_triangle)


@stage
def start_opacity(at: int, active: Mask, state: PathState, materials: Table[MaterialData]) -> None:
    store(state.opacity, at, materials[load(state.point.material, at)].opacity)


@stage
def apply_emitter_alpha(at: int, active: Mask, state: PathState, materials: Table[MaterialData]) -> None:
    """Only the solid share of a surface emits."""
    alpha = alpha_of(load(state.opacity, at), materials[load(state.point.material, at)].cutoff)
    store(state.light_sample.weight, at, load(state.light_sample.weight, at) * alpha)


@inline
def _density_at(state: PathState, at: int, lights: LocalLights, geometry: Geometry, wanted: Mask) -> Float:
    """By area, with which the path's last interaction would have sampled the emitter that it has hit."""
    primitive = load(state.interaction.point.primitive, at)
    offset = select(kind_of(primitive) == TRIANGLE, Long(triangle.FACE_OFFSET), capsule.FACE_OFFSET)
    face = Long(fetch(Int, geometry.file, position_of(primitive) + offset))
    leaf = area.leaf_of(
        lights.leaves, instance_of(primitive) << INSTANCE_SHIFT | kind_of(primitive) << area.KIND_SHIFT | face
    )
    context = gather(
        state.chosen_at, gather(state.last_choice, load(state.interaction.receiver.sample, at), wanted), wanted
    )
    return pmf_of(lights.tree, context, leaf.node, wanted) * leaf.density


@stage
def add_emission(
    at: int,
    active: Mask,
    state: PathState,
    lights: LocalLights,
    geometry: Geometry,
    emissions: Table[area.Emission],
    textured: bool,
) -> None:
    hit = load(state.interaction, at)
    emission, density = emissions[hit.point.material], Float(0)
    was_sampled = active & (largest_component(emission.radiance) > 0) & (hit.pdf < INFINITY)
    if len(lights.leaves) and any_lane(was_sampled):
        density = _density_at(state, at, lights, geometry, was_sampled)
    cosine = dot(hit.geometric_normal, hit.material.outgoing) * hit.side
    radiance, pdf = area.evaluate(emission, density, cosine, hit.distance)
    radiance = radiance * power_heuristic(hit.pdf, pdf) * (load(state.texel, at) if textured else splat3(1))
    radiance += select(has(hit.material, EMITS_COLOR), hit.material.color, 0)
    add_radiance(state.channels.radiance, hit.receiver.sample, hit.throughput * radiance, active)
