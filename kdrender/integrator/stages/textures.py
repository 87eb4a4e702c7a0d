"""Textures and vertex colours as stages. A lookup fills `state.texel`, and another stage applies that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kdrender.description.material import RGB, TEXTURE_SLOTS
from kdrender.integrator.stages.surface import MaterialData
from kdrender.integrator.stages.tangents import apply_normal_map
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
    interpolate,
    load,
    maximum,
    select,
    splat3,
    stage,
    store,
)
from kdrender.optics.texture import Texture, look_up, unpack
from kdrender.scene.attributes import Geometry, corner_colors, corner_uvs
from kdrender.scene.surfaces import AnySurfaces, Surfaces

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
    is_color: bool,
) -> None:
    """A material with no texture in the table gives 1."""
    point, value = load(points, at), splat3(1)
    texture = textures[point.material]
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


@dataclass(frozen=True)
class Texturing:
    """Runs the lookups that a scene has something for."""

    state: PathState
    geometry: Geometry
    surfaces: Surfaces
    materials: Table[MaterialData]
    slots: list[str]  # that some material fills
    table: Callable[[str], Table[Texture]]  # of a slot
    vertex_colors: bool

    def look_up(self, count: int, slot: str, points: Queue[SurfacePoint]) -> bool:
        if slot not in self.slots:
            return False
        is_color = TEXTURE_SLOTS[slot].is_color
        look_up_texture(count, self.state, points, self.geometry, self.surfaces, self.table(slot), is_color)
        return True

    def multiply(self, count: int, slot: str, points: Queue[SurfacePoint], values: Queue[Any]) -> None:
        if self.look_up(count, slot, points):
            (multiply_colors if TEXTURE_SLOTS[slot].is_color else multiply_numbers)(count, self.state, values)

    def apply_parameters(self, count: int) -> None:
        """Multiply each parameter of the interactions' materials by its texture."""
        hits = self.state.interaction
        for name in self.slots:
            if TEXTURE_SLOTS[name].is_parameter:
                self.multiply(count, name, hits.point, getattr(hits.material, name))
        if self.vertex_colors:
            look_up_colors(count, self.state, hits.point, self.geometry, self.surfaces, RGB)
            multiply_colors(count, self.state, hits.material.color)

    def apply_normal_maps(self, count: int) -> None:
        if self.look_up(count, "normal", self.state.interaction.point):
            apply_normal_map(count, self.state, self.geometry, self.surfaces, self.materials, self.table("normal"))

    def apply_alpha(self, count: int) -> None:
        """Multiply `state.opacity` by the alpha at `state.point`."""
        state = self.state
        self.multiply(count, "opacity", state.point, state.opacity)
        if self.vertex_colors:
            look_up_colors(count, state, state.point, self.geometry, self.surfaces, _ALPHA)
            multiply_numbers(count, state, state.opacity)
