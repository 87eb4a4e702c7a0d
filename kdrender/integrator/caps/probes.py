"""Probes, which find the solid that holds a point of the plane.

A probe runs from the point out of the model, and counts the faces of each shell: 1 for a back and -1 for a front. A
shell holds the point unless its count ends at 0. So it does not matter which way a shell is wound, nor in which order
the faces of touching parts come. A part's shells are summed, so that a hollow cancels the solid around it. Where parts
overlap, the smallest wins, as a bolt does in a hole that is too narrow for it.
"""

from typing import NamedTuple

from kdrender.lanes import (
    Int,
    Long,
    Mask,
    Queue,
    QueueCount,
    Table,
    any_lane,
    dot,
    gather,
    inline,
    load,
    minimum,
    queueing_stage,
    scatter,
    select,
)
from kdrender.lanes.bisection import bisect
from kdrender.scene.attributes import Geometry
from kdrender.scene.surfaces import AnySurfaces
from kdrender.shapes.ray import MISS
from kdrender.tree.tracing.hit_lists import hits_at
from kdrender.tree.tracing.onward import RayGroup, send_on

NO_SOLID = 1 << 30  # it follows every solid's number


class Solid(NamedTuple):
    """A placed shell that the plane cuts. Its table is ordered by volume."""

    face: Long  # these three are of the triangle that its cap's hits name
    primitive: Long
    material: Int
    part: Int  # its object
    winding_bits: Int  # those of a count that matter: all, or only the lowest if its faces are flipped at random
    unused: Int


class FaceRun(NamedTuple):
    """The faces of one solid, or of none, up to the first of the next run."""

    first_face: Long
    solid: Int
    unused: Int


class SolidTables(NamedTuple):
    """The solids, and the way to them from a face."""

    solids: Table[Solid]
    runs: Table[FaceRun]


class Tally(NamedTuple):
    """One solid's count so far. At 0, the tally is free for another."""

    solid: Int
    winding: Int


class Tallies(NamedTuple):
    """A probe's tallies. It needs one for each solid that is around its start or around its latest hit."""

    a: Tally
    b: Tally
    c: Tally
    d: Tally
    e: Tally
    f: Tally
    g: Tally
    h: Tally


_TALLIES = len(Tallies._fields)


@inline
def no_tallies() -> Tallies:
    """Return the tallies of a probe that has met no face."""
    free = Tally(Int(NO_SOLID), Int(0))
    return Tallies(free, free, free, free, free, free, free, free)


@inline
def _turned(tallies: Tallies, first: Tally) -> Tallies:
    """Return the tallies with the first one replaced and moved to the end.

    That is how a loop comes to each in turn. To index them would take a jump for every one.
    """
    _, b, c, d, e, f, g, h = tallies
    return Tallies(b, c, d, e, f, g, h, first)


@inline
def _first_face_of(run: FaceRun) -> Long:
    return run.first_face


@inline
def _counted(tallies: Tallies, solid: Int, sense: Int, bits: Int, counts: Mask) -> Tallies:
    """Return the tallies with a face added to that of its solid, or else to a free one."""
    is_tallied = Mask(False)
    for _ in range(_TALLIES):
        is_tallied |= (tallies.a.solid == solid) & (tallies.a.winding != 0)
        tallies = _turned(tallies, tallies.a)
    for _ in range(_TALLIES):
        first = tallies.a
        is_free = first.winding == 0
        takes = counts & ((~is_free & (first.solid == solid)) | (is_free & ~is_tallied))
        tallies = _turned(tallies, select(takes, Tally(solid, (first.winding + sense) & bits), first))
        counts &= ~takes
    return tallies


@inline
def _is_in_part(tallies: Tallies, solids: Table[Solid], part: Int) -> Mask:
    """Return whether the shells of one part leave a probe's start inside it, given its last tallies."""
    winding = Int(0)
    bits = Int(-1)
    for _ in range(_TALLIES):
        tally = tallies.a
        if any_lane(tally.winding != 0):
            solid = solids[tally.solid]
            is_of_part = (tally.winding != 0) & (solid.part == part)
            winding += select(is_of_part, tally.winding, 0)
            bits &= select(is_of_part, solid.winding_bits, -1)
        tallies = _turned(tallies, tally)
    return (winding & bits) != 0


@inline
def _smallest_around(tallies: Tallies, solids: Table[Solid]) -> Int:
    """Return the smallest solid that holds a probe's start, given its last tallies, or `NO_SOLID`."""
    smallest = Int(NO_SOLID)
    for _ in range(_TALLIES):
        tally = tallies.a
        if any_lane(tally.winding != 0):
            holds = (tally.winding != 0) & _is_in_part(tallies, solids, solids[tally.solid].part)
            smallest = select(holds, minimum(tally.solid, smallest), smallest)
        tallies = _turned(tallies, tally)
    return smallest


@queueing_stage
def count_faces(
    at: int,
    active: Mask,
    sent: QueueCount,
    group: RayGroup,
    geometry: Geometry,
    surfaces: AnySurfaces,
    tables: SolidTables,
    kept: Queue[Tallies],
    found: Queue[Int],
) -> None:
    """Count the faces in each probe's list. One that ends writes its solid to its owner's place in `found`."""
    direction = load(group.rays.direction, at)
    owners = load(group.owners, at)
    tallies = select(active, gather(kept, owners, active), no_tallies())
    for place in range(group.lists.length):
        hit = hits_at(group.lists, at, place)
        is_hit = active & (hit.face != MISS)
        if not any_lane(is_hit):
            break
        solid = tables.runs[bisect(tables.runs, _first_face_of, hit.face)].solid
        counts = is_hit & (solid != NO_SOLID)
        if any_lane(counts):
            front = surfaces.patch(geometry, hit.primitive, hit.barycentrics).normal
            sense = select(dot(front, direction) > 0, Int(1), -1)
            tallies = _counted(tallies, solid, sense, tables.solids[solid].winding_bits, counts)
    goes_on = send_on(group, at, sent, active)
    scatter(kept, owners, tallies, goes_on)
    scatter(found, owners, _smallest_around(tallies, tables.solids), active & ~goes_on)
