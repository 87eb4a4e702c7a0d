"""Textures and vertex colours as stages. A lookup leaves its values in `wave.texel`, and another stage applies them."""

from typing import Any

from kdrender.description.material import MAPS, RGB
from kdrender.integrator.stages.surface import Coating, facing_viewer
from kdrender.integrator.state import Spot, Wave
from kdrender.lanes import (
    Float,
    Int,
    Queue,
    Table,
    Vec2,
    Vec3,
    any_lane,
    blend,
    cross,
    dot,
    each,
    entry,
    grey,
    in_use,
    largest_component,
    load,
    maximum,
    normalize,
    select,
    store,
)
from kdrender.lanes.memory import fetch
from kdrender.optics.texture import Texture, look_up, placed, unpack
from kdrender.scene.attributes import Geometry, corner_colors, corner_uvs, locate
from kdrender.shapes.triangle import Triangle, corners

COLOR_MAP, OPACITY_MAP, METALLIC_MAP, ROUGHNESS_MAP, EMISSION_MAP, NORMAL_MAP = range(len(MAPS))


@entry
def look_up_map(
    wave: Wave, spots: Queue[Spot], count: int, geometry: Geometry, textures: Table[Texture], which: int
) -> None:
    """A material without that map gives 1."""
    for at in each(count):
        spot, value = load(spots, at), grey(1)
        texture = textures[spot.material * len(MAPS) + which]
        mapped = in_use(at, count) & (texture.width > 0)
        if any_lane(mapped):
            a, b, c = corner_uvs(geometry, locate(geometry, spot.triangle), texture.uv_set != 0)
            uv = Vec2(blend(a.x, b.x, c.x, spot.weights), blend(a.y, b.y, c.y, spot.weights))
            value = select(mapped, look_up(geometry.file, texture, uv, which in (COLOR_MAP, EMISSION_MAP)), value)
        store(wave.texel, at, value)


@entry
def look_up_colors(wave: Wave, spots: Queue[Spot], count: int, geometry: Geometry, channel: int) -> None:
    for at in each(count):
        spot, which, is_color = load(spots, at), Int(channel), channel < 0
        a, b, c = corner_colors(geometry, locate(geometry, spot.triangle))
        value = blend(unpack(a, which, is_color), unpack(b, which, is_color), unpack(c, which, is_color), spot.weights)
        store(wave.texel, at, maximum(value, 0))


@entry
def tint(wave: Wave, count: int, colors: Queue[Vec3]) -> None:
    for at in each(count):
        store(colors, at, load(colors, at) * load(wave.texel, at))


@entry
def weaken(wave: Wave, count: int, numbers: Queue[Float]) -> None:
    for at in each(count):
        store(numbers, at, load(numbers, at) * load(wave.texel.x, at))


@entry
def bend_normals(
    wave: Wave, count: int, geometry: Geometry, coatings: Table[Coating], textures: Table[Texture]
) -> None:
    """A normal map's x runs with the image's columns and its y against the rows. Both are found from the triangle."""
    for at in each(count):
        vertex = load(wave.vertex, at)
        texture, normal = textures[vertex.spot.material * len(MAPS) + NORMAL_MAP], vertex.surface.normal
        a, b, c = corners(fetch(Triangle, geometry.file, vertex.spot.triangle))
        uvs = corner_uvs(geometry, locate(geometry, vertex.spot.triangle), texture.uv_set != 0)
        p, q, r = placed(texture, uvs.a), placed(texture, uvs.b), placed(texture, uvs.c)
        mirrored = (q.x - p.x) * (r.y - p.y) < (r.x - p.x) * (q.y - p.y)
        along = ((b - a) * (r.y - p.y) - (c - a) * (q.y - p.y)) * select(mirrored, Float(-1), 1)
        along = along / largest_component(abs(along))
        right = normalize(along - normal * dot(along, normal))
        upward = cross(normal, right) * select(mirrored, vertex.front, -vertex.front)

        x, y, z = load(wave.texel, at) * 2 - 1
        lean = (right * x + upward * y) * (coatings[vertex.spot.material].normal_scale * vertex.front)
        bent = normalize(lean + normal * maximum(z, 1e-3))
        bent = select((texture.width > 0) & (dot(bent, bent) > 0.5), bent, normal)
        bent = facing_viewer(bent, vertex.facing, vertex.surface.outgoing)
        store(wave.vertex.surface.normal, at, bent)
        store(wave.vertex.site.normal, at, bent)


class Painter:
    """Runs the lookups that a scene has something for."""

    def __init__(
        self,
        wave: Wave,
        geometry: Geometry,
        coatings: Table[Coating],
        textures: Table[Texture],
        maps: set[int],
        colored: bool,
    ) -> None:
        self.wave, self.geometry, self.coatings = wave, geometry, coatings
        self._textures, self.maps, self._colored = textures, maps, colored

    def stages(self) -> list[Any]:
        needed: list[Any] = [tint, weaken] if self.maps or self._colored else []
        return (
            needed
            + [look_up_map] * bool(self.maps)
            + [look_up_colors] * self._colored
            + [bend_normals] * (NORMAL_MAP in self.maps)
        )

    def look_up(self, which: int, spots: Queue[Spot], count: int) -> bool:
        if which in self.maps:
            look_up_map(self.wave, spots, count, self.geometry, self._textures, which)
        return which in self.maps

    def color(self, count: int) -> None:
        wave, vertex = self.wave, self.wave.vertex
        if self.look_up(COLOR_MAP, vertex.spot, count):
            tint(wave, count, vertex.surface.color)
        if self._colored:
            look_up_colors(wave, vertex.spot, count, self.geometry, RGB)
            tint(wave, count, vertex.surface.color)

    def finish(self, count: int) -> None:
        wave, vertex = self.wave, self.wave.vertex
        for which, numbers in ((METALLIC_MAP, vertex.surface.metallic), (ROUGHNESS_MAP, vertex.surface.roughness)):
            if self.look_up(which, vertex.spot, count):
                weaken(wave, count, numbers)
        if self.look_up(NORMAL_MAP, vertex.spot, count):
            bend_normals(wave, count, self.geometry, self.coatings, self._textures)

    def fade(self, count: int) -> None:
        """Multiply `wave.opacity` by the alpha at `wave.spot`."""
        wave = self.wave
        if self.look_up(OPACITY_MAP, wave.spot, count):
            weaken(wave, count, wave.opacity)
        if self._colored:
            look_up_colors(wave, wave.spot, count, self.geometry, 3)
            weaken(wave, count, wave.opacity)
