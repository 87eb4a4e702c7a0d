"""The way from a triangle's position in the file to its attributes, for a triangle in each lane."""

from typing import NamedTuple

from kdrender.lanes import Int, Long, Mask, Table, Vec2, any_lane, inline, select
from kdrender.lanes.bisection import bisect
from kdrender.lanes.memory import Memory, fetch
from kdrender.scene.regions import RANK_BYTES, RANKED, RegionRow
from kdrender.tree.leaf import fetch_vertex_positions, record_number


class Geometry(NamedTuple):
    """What shading needs in order to read a file's primitives."""

    file: Memory
    regions: Table[RegionRow]
    instances: int  # the position of the first instance, or 0


class Place(NamedTuple):
    """Where a triangle's attributes lie, and how its instance changes them."""

    region: RegionRow
    position: Long  # of the triangle
    first_material: Int  # of its instance
    mirrored: Mask  # by its instance, which swaps its last two corners


class CornerWords(NamedTuple):
    """A packed colour or direction for each corner."""

    a: Int
    b: Int
    c: Int


class CornerUvs(NamedTuple):
    a: Vec2
    b: Vec2
    c: Vec2


class _Rank(NamedTuple):
    """Which of some records are of one kind, and how many of that kind come before them all."""

    bits: Int
    before: Int


class _Ranks(NamedTuple):
    """A row of a region's ranks, for `RANKED` records."""

    vertices: _Rank
    pairs: _Rank


class _TwoUvs(NamedTuple):
    """A vertex's UV, and the next. Four words are fetched sooner than two."""

    own: Vec2
    unused: Vec2


@inline
def locate(geometry: Geometry, triangle: Long) -> Place:
    """Return the place of the triangle at a position, as if no instance placed it."""
    regions = geometry.regions
    region = regions[0] if len(regions) == 1 else regions[bisect(regions, _start_of, triangle)]
    return Place(region, triangle, Int(0), Mask(False))


@inline
def _start_of(region: RegionRow) -> Long:
    return region.start


@inline
def _bit_count(bits: Int) -> Int:
    """Return how many bits are set in each lane, by adding up ever wider fields."""
    bits -= (bits >> 1) & 0x55555555
    bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333)
    return (((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


@inline
def _counts_before(geometry: Geometry, region: RegionRow, position: Long) -> tuple[Int, Int]:
    """Return how many vertices and how many pairs a region has before the record at a position."""
    record = record_number(region.start, position)
    vertices, pairs = fetch(_Ranks, geometry.file, region.start + Long(region.ranks + record / RANKED * RANK_BYTES))
    earlier = (Int(1) << (record & (RANKED - 1))) - 1
    return vertices.before + _bit_count(vertices.bits & earlier), pairs.before + _bit_count(pairs.bits & earlier)


@inline
def _swapped_if(mirrored: Mask, corners: CornerWords) -> CornerWords:
    return select(mirrored, CornerWords(corners.a, corners.c, corners.b), corners)


@inline
def _vertex_numbers(geometry: Geometry, place: Place) -> CornerWords:
    """Return the entry that each corner has in its region's arrays. A point or a line has no ranks."""
    region = place.region
    a, b, c = fetch_vertex_positions(geometry.file, place.position)
    numbers = CornerWords(
        _counts_before(geometry, region, a)[0],
        _counts_before(geometry, region, b)[0],
        _counts_before(geometry, region, c)[0],
    )
    return select(region.ranks != 0, _swapped_if(place.mirrored, numbers), CornerWords(Int(0), Int(1), Int(2)))


@inline
def material_at(geometry: Geometry, place: Place) -> Int:
    """Return the number of a triangle's material."""
    region = place.region
    material = region.material
    if any_lane(region.materials != 0):
        _, pairs_before = _counts_before(geometry, region, place.position)
        entry = region.materials + 4 * select(region.ranks != 0, pairs_before, 0)
        material = select(region.materials != 0, fetch(Int, geometry.file, region.start + Long(entry)), material)
    return material + place.first_material


@inline
def _corner_words(geometry: Geometry, place: Place, array: Int, otherwise: Int) -> CornerWords:
    """Return each corner's word in an array, or `otherwise` where the region has no such array."""
    a, b, c = _vertex_numbers(geometry, place)
    start = place.region.start + Long(array)
    stored = CornerWords(
        fetch(Int, geometry.file, start + Long(4 * a)),
        fetch(Int, geometry.file, start + Long(4 * b)),
        fetch(Int, geometry.file, start + Long(4 * c)),
    )
    return select(array != 0, stored, CornerWords(otherwise, otherwise, otherwise))


@inline
def normal_codes(place: Place, stored: CornerWords) -> CornerWords:
    """Return the octahedral code of each corner's normal, or `FLAT`, from those that its `Patch` came with."""
    return _swapped_if(place.mirrored, stored)


@inline
def tangent_codes(geometry: Geometry, place: Place) -> CornerWords:
    """Return the code of each corner's tangent. It is odd if the bitangent is turned round, and 0 if there is none."""
    return _corner_words(geometry, place, place.region.tangents, Int(0))


@inline
def corner_uvs(geometry: Geometry, place: Place, second_set: Mask) -> CornerUvs:
    """Return each corner's texture coordinates from the first or the second set, or zeros if there are none."""
    a, b, c = _vertex_numbers(geometry, place)
    array = select(second_set, place.region.second_uvs, place.region.uvs)
    start = place.region.start + Long(array)
    stored = CornerUvs(
        fetch(_TwoUvs, geometry.file, start + Long(8 * a)).own,
        fetch(_TwoUvs, geometry.file, start + Long(8 * b)).own,
        fetch(_TwoUvs, geometry.file, start + Long(8 * c)).own,
    )
    return select(array != 0, stored, 0)


@inline
def corner_colors(geometry: Geometry, place: Place) -> CornerWords:
    """Return each corner's colour as RGBA bytes."""
    return _corner_words(geometry, place, place.region.colors, place.region.color)
