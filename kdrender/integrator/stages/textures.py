"""Textures and vertex colours as stages. A lookup leaves its values in `wave.texel`, and another stage applies them."""

from typing import Any

from kdrender.description.material import RGB, TEXTURE_SLOTS
from kdrender.integrator.stages.surface import MaterialData, facing_viewer
from kdrender.integrator.state import PathState, SurfacePoint
from kdrender.lanes import (
    Float,
    Int,
    Queue,
    Table,
    Vec2,
    Vec3,
    active_lanes,
    any_lane,
    cross,
    dot,
    each,
    entry,
    interpolate,
    largest_component,
    load,
    maximum,
    normalize,
    select,
    splat3,
    store,
)
from kdrender.lanes.memory import fetch
from kdrender.optics.texture import Texture, look_up, placed, unpack
from kdrender.scene.attributes import Geometry, corner_colors, corner_uvs, locate
from kdrender.shapes.triangle import Triangle, corners

COLOR_MAP, OPACITY_MAP, METALLIC_MAP, ROUGHNESS_MAP, EMISSION_MAP, NORMAL_MAP = range(len(TEXTURE_SLOTS))


@entry
def look_up_map(
    state: PathState, spots: Queue[SurfacePoint], count: int, geometry: Geometry, textures: Table[Texture], which: int
) -> None:
    """A material without that map gives 1."""
    for at in each(count):
        spot, value = load(spots, at), splat3(1)
        texture = textures[spot.material * len(TEXTURE_SLOTS) + which]
        mapped = active_lanes(at, count) & (texture.width > 0)
        if any_lane(mapped):
            a, b, c = corner_uvs(geometry, locate(geometry, spot.triangle), texture.uv_set != 0)
            uv = Vec2(interpolate(a.x, b.x, c.x, spot.barycentrics), interpolate(a.y, b.y, c.y, spot.barycentrics))
            value = select(mapped, look_up(geometry.file, texture, uv, which in (COLOR_MAP, EMISSION_MAP)), value)
        store(state.texel, at, value)


@entry
def look_up_colors(state: PathState, spots: Queue[SurfacePoint], count: int, geometry: Geometry, channel: int) -> None:
    for at in each(count):
        spot, which, is_color = load(spots, at), Int(channel), channel < 0
        a, b, c = corner_colors(geometry, locate(geometry, spot.triangle))
        value = interpolate(
            unpack(a, which, is_color), unpack(b, which, is_color), unpack(c, which, is_color), spot.barycentrics
        )
        store(state.texel, at, maximum(value, 0))


@entry
def tint(state: PathState, count: int, colors: Queue[Vec3]) -> None:
    for at in each(count):
        store(colors, at, load(colors, at) * load(state.texel, at))


@entry
def weaken(state: PathState, count: int, numbers: Queue[Float]) -> None:
    for at in each(count):
        store(numbers, at, load(numbers, at) * load(state.texel.x, at))


@entry
def apply_normal_map(
    state: PathState, count: int, geometry: Geometry, coatings: Table[MaterialData], textures: Table[Texture]
) -> None:
    """A normal map's x runs with the image's columns and its y against the rows. Both are found from the triangle."""
    for at in each(count):
        vertex = load(state.vertex, at)
        texture, normal = textures[vertex.spot.material * len(TEXTURE_SLOTS) + NORMAL_MAP], vertex.surface.normal
        a, b, c = corners(fetch(Triangle, geometry.file, vertex.spot.triangle))
        uvs = corner_uvs(geometry, locate(geometry, vertex.spot.triangle), texture.uv_set != 0)
        p, q, r = placed(texture, uvs.a), placed(texture, uvs.b), placed(texture, uvs.c)
        mirrored = (q.x - p.x) * (r.y - p.y) < (r.x - p.x) * (q.y - p.y)
        along = ((b - a) * (r.y - p.y) - (c - a) * (q.y - p.y)) * select(mirrored, Float(-1), 1)
        along = along / largest_component(abs(along))
        right = normalize(along - normal * dot(along, normal))
        upward = cross(normal, right) * select(mirrored, vertex.front, -vertex.front)

        x, y, z = load(state.texel, at) * 2 - 1
        lean = (right * x + upward * y) * (coatings[vertex.spot.material].normal_scale * vertex.front)
        bent = normalize(lean + normal * maximum(z, 1e-3))
        bent = select((texture.width > 0) & (dot(bent, bent) > 0.5), bent, normal)
        bent = facing_viewer(bent, vertex.facing, vertex.surface.outgoing)
        store(state.vertex.surface.normal, at, bent)
        store(state.vertex.site.normal, at, bent)


class Texturing:
    """Runs the lookups that a scene has something for."""

    def __init__(
        self,
        state: PathState,
        geometry: Geometry,
        coatings: Table[MaterialData],
        textures: Table[Texture],
        maps: set[int],
        colored: bool,
    ) -> None:
        self.state, self.geometry, self.coatings = state, geometry, coatings
        self._textures, self.maps, self._colored = textures, maps, colored

    def stages(self) -> list[Any]:
        needed: list[Any] = [tint, weaken] if self.maps or self._colored else []
        return (
            needed
            + [look_up_map] * bool(self.maps)
            + [look_up_colors] * self._colored
            + [apply_normal_map] * (NORMAL_MAP in self.maps)
        )

    def look_up(self, which: int, spots: Queue[SurfacePoint], count: int) -> bool:
        if which in self.maps:
            look_up_map(self.state, spots, count, self.geometry, self._textures, which)
        return which in self.maps

    def color(self, count: int) -> None:
        state, vertex = self.state, self.state.vertex
        if self.look_up(COLOR_MAP, vertex.spot, count):
            tint(state, count, vertex.surface.color)
        if self._colored:
            look_up_colors(state, vertex.spot, count, self.geometry, RGB)
            tint(state, count, vertex.surface.color)

    def finish(self, count: int) -> None:
        state, vertex = self.state, self.state.vertex
        for which, numbers in ((METALLIC_MAP, vertex.surface.metallic), (ROUGHNESS_MAP, vertex.surface.roughness)):
            if self.look_up(which, vertex.spot, count):
                weaken(state, count, numbers)
        if self.look_up(NORMAL_MAP, vertex.spot, count):
            apply_normal_map(state, count, self.geometry, self.coatings, self._textures)

    def fade(self, count: int) -> None:
        """Multiply `wave.opacity` by the alpha at `wave.spot`."""
        state = self.state
        if self.look_up(OPACITY_MAP, state.spot, count):
            weaken(state, count, state.opacity)
        if self._colored:
            look_up_colors(state, state.spot, count, self.geometry, 3)
            weaken(state, count, state.opacity)
