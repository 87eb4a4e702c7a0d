"""Textures and vertex colours as stages. A lookup fills `state.texel`, and another stage applies that."""

from dataclasses import dataclass
from typing import Any

from kdrender.description.material import RGB, TEXTURE_SLOTS
from kdrender.integrator.stages.surface import MaterialData, bend_to_viewer
from kdrender.integrator.state import PathState, SurfacePoint
from kdrender.lanes import (
    Float,
    Int,
    Mask,
    Queue,
    Table,
    Vec2,
    Vec3,
    any_lane,
    cross,
    dot,
    interpolate,
    largest_component,
    load,
    maximum,
    normalize,
    select,
    splat3,
    stage,
    store,
)
from kdrender.optics.texture import Texture, look_up, placed, unpack
from kdrender.scene.attributes import Geometry, corner_colors, corner_uvs
from kdrender.scene.surfaces import AnySurfaces, Surfaces
from kdrender.shapes.triangle import corners

_SLOTS = len(TEXTURE_SLOTS)
_NUMBERS = {name: number for number, name in enumerate(TEXTURE_SLOTS)}
_NORMAL_SLOT = _NUMBERS["normal"]
_ALPHA = 3  # of a vertex colour's channels


@stage
def look_up_texture(
    at: int,
    active: Mask,
    state: PathState,
    points: Queue[SurfacePoint],
    geometry: Geometry,
    surfaces: AnySurfaces,
    textures: Table[Texture],
    slot: int,
    is_color: bool,
) -> None:
    """A material with nothing in that slot gives 1."""
    point, value = load(points, at), splat3(1)
    texture = textures[point.material * _SLOTS + slot]
    mapped = active & (texture.width > 0)
    if any_lane(mapped):
        a, b, c = corner_uvs(geometry, surfaces.locate(geometry, point.primitive), texture.uv_set != 0)
        uv = Vec2(interpolate(a.x, b.x, c.x, point.barycentrics), interpolate(a.y, b.y, c.y, point.barycentrics))
        value = select(mapped, look_up(geometry.file, texture, uv, is_color), value)
    store(state.texel, at, value)


@stage
def look_up_colors(
    at: int,
    active: Mask,
    state: PathState,
    points: Queue[SurfacePoint],
    geometry: Geometry,
    surfaces: AnySurfaces,
    channel: int,
) -> None:
    point, which, is_color = load(points, at), Int(channel), channel == RGB
    codes = corner_colors(geometry, surfaces.locate(geometry, point.primitive))
    a, b, c = unpack(codes.a, which, is_color), unpack(codes.b, which, is_color), unpack(codes.c, which, is_color)
    store(state.texel, at, maximum(interpolate(a, b, c, surfaces.weights(point.primitive, point.barycentrics)), 0))


@stage
def multiply_colors(at: int, active: Mask, state: PathState, colors: Queue[Vec3]) -> None:
    store(colors, at, load(colors, at) * load(state.texel, at))


@stage
def multiply_numbers(at: int, active: Mask, state: PathState, numbers: Queue[Float]) -> None:
    store(numbers, at, load(numbers, at) * load(state.texel.x, at))


@stage
def apply_normal_map(
    at: int,
    active: Mask,
    state: PathState,
    geometry: Geometry,
    surfaces: AnySurfaces,
    materials: Table[MaterialData],
    textures: Table[Texture],
) -> None:
    """A normal map's x runs with the image's columns and its y against the rows. Both are found from the triangle."""
    hit = load(state.interaction, at)
    texture, normal = textures[hit.point.material * _SLOTS + _NORMAL_SLOT], hit.material.normal
    a, b, c = corners(surfaces.patch(geometry, hit.point.primitive, hit.point.barycentrics).triangle)
    uvs = corner_uvs(geometry, surfaces.locate(geometry, hit.point.primitive), texture.uv_set != 0)
    p, q, r = placed(texture, uvs.a), placed(texture, uvs.b), placed(texture, uvs.c)
    mirrored = (q.x - p.x) * (r.y - p.y) < (r.x - p.x) * (q.y - p.y)
    dpdu = ((b - a) * (r.y - p.y) - (c - a) * (q.y - p.y)) * select(mirrored, Float(-1), 1)
    dpdu = dpdu / largest_component(abs(dpdu))
    tangent = normalize(dpdu - normal * dot(dpdu, normal))
    bitangent = cross(normal, tangent) * select(mirrored, hit.side, -hit.side)

    x, y, z = load(state.texel, at) * 2 - 1
    lean = (tangent * x + bitangent * y) * (materials[hit.point.material].normal_scale * hit.side)
    bent = normalize(lean + normal * maximum(z, 1e-3))
    bent = select((texture.width > 0) & (dot(bent, bent) > 0.5), bent, normal)
    bent = bend_to_viewer(bent, hit.geometric_normal, hit.material.outgoing)
    store(state.interaction.material.normal, at, bent)
    store(state.interaction.receiver.context.normal, at, bent)


@dataclass(frozen=True)
class Texturing:
    """Runs the lookups that a scene has something for."""

    state: PathState
    geometry: Geometry
    surfaces: Surfaces
    materials: Table[MaterialData]
    textures: Table[Texture]
    slots: set[str]  # that some material fills
    vertex_colors: bool

    def look_up(self, count: int, slot: str, points: Queue[SurfacePoint]) -> bool:
        if slot not in self.slots:
            return False
        is_color = TEXTURE_SLOTS[slot].is_color
        look_up_texture(
            count, self.state, points, self.geometry, self.surfaces, self.textures, _NUMBERS[slot], is_color
        )
        return True

    def multiply(self, count: int, slot: str, points: Queue[SurfacePoint], values: Queue[Any]) -> None:
        if self.look_up(count, slot, points):
            (multiply_colors if TEXTURE_SLOTS[slot].is_color else multiply_numbers)(count, self.state, values)

    def apply_parameters(self, count: int) -> None:
        """Multiply each parameter of the interactions' materials by its texture."""
        hits = self.state.interaction
        for name, slot in TEXTURE_SLOTS.items():
            if slot.is_parameter and name in self.slots:
                self.multiply(count, name, hits.point, getattr(hits.material, name))
        if self.vertex_colors:
            look_up_colors(count, self.state, hits.point, self.geometry, self.surfaces, RGB)
            multiply_colors(count, self.state, hits.material.color)

    def apply_normal_maps(self, count: int) -> None:
        if self.look_up(count, "normal", self.state.interaction.point):
            apply_normal_map(count, self.state, self.geometry, self.surfaces, self.materials, self.textures)

    def apply_alpha(self, count: int) -> None:
        """Multiply `state.opacity` by the alpha at `state.point`."""
        state = self.state
        self.multiply(count, "opacity", state.point, state.opacity)
        if self.vertex_colors:
            look_up_colors(count, state, state.point, self.geometry, self.surfaces, _ALPHA)
            multiply_numbers(count, state, state.opacity)
