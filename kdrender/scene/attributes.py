"""From a triangle's position in the file to its attributes, a lane each."""

from typing import NamedTuple

from kdrender.lanes import Int, Long, Mask, Table, Vec2, Vec3, any_lane, inline, select
from kdrender.lanes.memory import Memory, fetch
from kdrender.scene.octahedron import decode
from kdrender.scene.regions import FLAT, RegionRow
from kdrender.shapes.triangle import triangles_in


class Geometry(NamedTuple):
    file: Memory
    regions: Table[RegionRow]


class Place(NamedTuple):
    region: RegionRow
    number: Int  # of the triangle within it


class CornerWords(NamedTuple):
    a: Int
    b: Int
    c: Int


class CornerUvs(NamedTuple):
    a: Vec2
    b: Vec2
    c: Vec2


@inline
def locate(geometry: Geometry, triangle: Long) -> Place:
    """A binary search, unless there is one region."""
    regions = geometry.regions
    region = regions[0] if len(regions) == 1 else regions[_search(regions, triangle)]
    return Place(region, triangles_in(Int(triangle - region.start)))


@inline
def _search(regions: Table[RegionRow], triangle: Long) -> Int:
    first, count = Int(0), len(regions)
    while count > 1:
        half = count >> 1
        first, count = select(regions[first + half].start <= triangle, first + half, first), count - half
    return first


@inline
def position_of(place: Place, array: Int, words: int) -> Long:
    return place.region.start + Long(array + place.number * (4 * words))


@inline
def material_at(geometry: Geometry, place: Place) -> Int:
    region = place.region
    if not any_lane(region.materials != 0):
        return region.material
    return select(
        region.materials != 0, fetch(Int, geometry.file, position_of(place, region.materials, 1)), region.material
    )


@inline
def normal_codes(geometry: Geometry, place: Place) -> CornerWords:
    codes = fetch(CornerWords, geometry.file, position_of(place, place.region.normals, 3))
    return select(place.region.normals != 0, codes, FLAT)


@inline
def corner_normal(code: Int, face_normal: Vec3) -> Vec3:
    return select(code == FLAT, face_normal, decode(code))


@inline
def corner_uvs(geometry: Geometry, place: Place, second_set: Mask) -> CornerUvs:
    array = select(second_set, place.region.second_uvs, place.region.uvs)
    return select(array != 0, fetch(CornerUvs, geometry.file, position_of(place, array, 6)), 0)


@inline
def corner_colors(geometry: Geometry, place: Place) -> CornerWords:
    colors = fetch(CornerWords, geometry.file, position_of(place, place.region.colors, 3))
    return select(place.region.colors != 0, colors, place.region.color)  # type: ignore[return-value]
