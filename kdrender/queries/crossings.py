"""All the places where rays cross the surface, and from those, whether points lie inside it."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import triple
from kdrender.lanes import (
    Double,
    Float,
    Int,
    Mask,
    Queue,
    QueueCount,
    Vec2,
    any_lane,
    append,
    dot,
    gather,
    lane_numbers,
    load,
    queueing_stage,
    reserve,
    scatter,
    select,
    stage,
    store,
)
from kdrender.lanes.device import Device
from kdrender.queries.arrays import QueryPoints, Rays, hits_in, new_hit_arrays, ray_arrays
from kdrender.queries.containment import are_inside
from kdrender.queries.windings import Windings, windings_of
from kdrender.scene.attributes import Geometry
from kdrender.scene.device import geometry_of, hierarchies_of, surfaces_of
from kdrender.scene.mapped import MappedScene
from kdrender.scene.surfaces import AnySurfaces
from kdrender.shapes.crossing import crossing_of
from kdrender.shapes.ray import MISS, Hit, shear_ray
from kdrender.shapes.triangle import permuted_triangle
from kdrender.tree.tracing.arrays import read_rays
from kdrender.tree.tracing.hit_lists import LIST_ROOM, hits_at, list_room
from kdrender.tree.tracing.onward import OnwardRays, RayGroup, doubling_lengths, send_on
from kdrender.tree.tracing.tracers import tracer_on

# A first list holds all the hits of most rays. It measured quicker with 7 places than with 8.
_FIRST_LENGTH = 7
_ONE_PLACE = 2.0**-20  # in the tree's coordinates. Faces that are nearer along a ray are taken to coincide
_FEWEST_AT_ONCE = 1 << 17  # points of `contains`. The more are put in order together, the closer their rays run


class RayNotes(NamedTuple):
    """What is kept of a ray from one list of its hits to the next."""

    factor: Double  # that turns its distances into the user's
    nudge: Vec2  # see `shapes/crossing.py`


class Crossing(NamedTuple):
    """A hit at which a ray passes through the surface."""

    ray: Int  # its number in the batch
    sense: Float  # 1 where it leaves, and -1 where it enters
    hit: Hit  # at the user's distance


Crossings = Annotated[Queue[Crossing], LIST_ROOM]


@stage
def start_rays(at: int, active: Mask, owners: Queue[Int], notes: Queue[RayNotes]) -> None:
    """Number a batch's rays, and give them no nudge yet."""
    store(owners, at, lane_numbers() + at)
    store(notes.nudge, at, Vec2(Float(0), Float(0)))


@queueing_stage
def note_crossings(
    at: int,
    active: Mask,
    noted: QueueCount,
    group: RayGroup,
    notes: Queue[RayNotes],
    geometry: Geometry,
    surfaces: AnySurfaces,
    out: Crossings,
    nudges: Queue[Vec2],
) -> None:
    """Queue the hits in a group's lists that count as crossings, and leave each ray's latest nudge in `nudges`."""
    ray = load(group.rays, at)
    sheared, axes = shear_ray(ray)
    owner = load(group.owners, at)
    factor, nudge = gather(notes, owner, active)
    for place in range(group.lists.length):
        hit = hits_at(group.lists, at, place)
        is_hit = active & (hit.face != MISS)
        if not any_lane(is_hit):
            break
        patch = surfaces.patch(geometry, hit.primitive, hit.barycentrics)
        sense, new_nudge = crossing_of(permuted_triangle(patch.triangle, axes), sheared, nudge)
        nudge = select(is_hit & patch.is_triangle, new_nudge, nudge)
        round_sense = select(dot(patch.normal, ray.direction) > 0, Float(1), -1)
        sense = select(patch.is_triangle, sense, round_sense)
        reported = Hit(Float(Double(hit.distance) * factor), hit.face, hit.primitive, hit.barycentrics)
        crosses = is_hit & (sense != 0)
        append(out, reserve(noted, crosses), Crossing(owner, sense, reported), crosses)
    store(nudges, at, nudge)


@queueing_stage
def go_on(
    at: int, active: Mask, sent: QueueCount, group: RayGroup, nudges: Queue[Vec2], notes: Queue[RayNotes]
) -> None:
    """Send on every ray whose list was full, and keep its nudge for its next list."""
    goes_on = send_on(group, at, sent, active)
    scatter(notes.nudge, load(group.owners, at), load(nudges, at), goes_on)


Collector = Callable[[NDArray[np.int64], Queue[Crossing]], None]


class CrossingQueries:
    """`intersect_all` and `contains` on either device."""

    def __init__(self, scene: MappedScene, device: Device) -> None:
        self._device = device
        self._centre = triple(scene.origin)
        self._scale = scene.scale
        self._bounds = scene.cell / scene.scale + scene.origin
        self._geometry = geometry_of(scene, device)
        self._surfaces = surfaces_of(scene)
        tracer = tracer_on(device, hierarchies_of(scene, device), scene.name, "crossing rays")
        self._onward = OnwardRays(tracer, "crossing rays")
        self._notes = device.queue(Queue[RayNotes], "notes of crossing rays")
        self._nudges = device.queue(Queue[Vec2], "nudges")
        self._found = device.queue(Crossings, "crossings")

    def _find_crossings(self, rays: Rays, collect: Collector) -> None:
        """Give `collect` some crossings at a time, with their rays' numbers. Each ray's crossings come in order."""
        device = self._device
        waiting = self._onward.waiting
        for first in range(0, len(rays.origins), device.capacity):
            part = rays.part(first, device.capacity)
            count = len(part.origins)
            given = ray_arrays(part, self._centre, self._scale, device)
            read_rays(waiting.ray, waiting.after, count, given, 0, self._notes.factor)
            start_rays(count, waiting.owner, self._notes)
            consume = partial(self._consume, collect, first)
            self._onward.follow(count, doubling_lengths(_FIRST_LENGTH), list_room(device), consume)
            self._onward.tracer.finish()

    def _consume(self, collect: Collector, first_ray: int, count: int, group: RayGroup) -> int:
        """Hand the crossings in a group's lists to `collect`, and return how many of its rays go on."""
        noted = note_crossings(count, group, self._notes, self._geometry, self._surfaces, self._found, self._nudges)
        noted = self._device.exact(noted)
        if noted:
            collect(self._found.ray.to_numpy(noted) + np.int64(first_ray), self._found)
        return go_on(count, group, self._nudges, self._notes)

    def intersect_all(self, rays: Rays) -> tuple[NDArray[Any], ...]:
        """Return each ray's count of hits, and then the columns of `HitArrays`, ordered by ray and by distance."""
        parts: list[tuple[NDArray[Any], ...]] = [(np.empty(0, np.int64), *new_hit_arrays(0))]

        def collect(numbers: NDArray[np.int64], found: Queue[Crossing]) -> None:
            hits = hits_in(found.hit, len(numbers))
            parts.append((numbers, *map(np.array, hits)))  # copies, since the queue is used again

        self._find_crossings(rays, collect)
        numbers, *columns = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(numbers, kind="stable")
        return np.bincount(numbers, minlength=len(rays.origins)), *(column.take(order) for column in columns)

    def contains(self, given: QueryPoints) -> tuple[NDArray[np.bool_]]:
        """Return whether each point lies inside the surface."""
        points = given.points
        low, high = self._bounds
        in_box = np.flatnonzero(((points >= low) & (points <= high)).all(1))
        inside = np.zeros(len(points), bool)
        batch = self._device.capacity
        at_once = max(batch, _FEWEST_AT_ONCE)
        for first in range(0, len(in_box), at_once):
            rows = in_box[first : first + at_once]
            inside[rows] = are_inside(points.take(rows, axis=0), self._windings, batch)
        return (inside,)

    def _windings(self, points: NDArray[Any], direction: NDArray[np.float32]) -> Windings:
        """Return the windings along a line through each point. It is traced once, and serves as two rays."""
        parts = [(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.float32))]

        def collect(numbers: NDArray[np.int64], found: Queue[Crossing]) -> None:
            columns = (found.hit.distance, found.sense)
            distances, senses = (np.array(column.to_numpy(len(numbers))) for column in columns)
            parts.append((numbers, distances, senses))

        directions = np.broadcast_to(direction, points.shape)
        self._find_crossings(Rays(points, directions, np.full(1, -np.inf), np.full(1, np.inf)), collect)
        lines, distances, senses = map(np.concatenate, zip(*parts, strict=True))
        return windings_of(len(points), lines, distances, senses, _ONE_PLACE / self._scale)
