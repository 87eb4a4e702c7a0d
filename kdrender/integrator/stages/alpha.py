"""Alpha. Traversal knows no materials, so a ray that passes through a hit is traced again from there."""

from kdrender.integrator.stages.surface import MaterialData
from kdrender.integrator.stages.textures import Texturing
from kdrender.integrator.state import PathState, RayQueues, SurfacePoint
from kdrender.lanes import (
    Float,
    Int,
    Mask,
    Queue,
    Table,
    active_lanes,
    append,
    as_int,
    each,
    each_one,
    entries_in,
    entry,
    inline,
    lane_numbers,
    load,
    reserve,
    select,
    store,
)
from kdrender.lanes.device import Device
from kdrender.optics.sampler import mix, unit_interval
from kdrender.scene.attributes import Geometry, locate, material_at
from kdrender.shapes.ray import MISS, Hit, HitKey, Ray
from kdrender.shapes.triangle import before_setback
from kdrender.tree.node import Tree
from kdrender.tree.tracing import listing
from kdrender.tree.tracing.tracers import AnyTracer, tracer_on

_LAYERS_TRACED = 16  # one by one, before the rest of a ray is dealt with at once


@entry
def spot_hits(
    state: PathState, queues: RayQueues, count: int, geometry: Geometry, coatings: Table[MaterialData]
) -> None:
    for at in each(count):
        hit = load(queues.hits, at)
        material = material_at(geometry, locate(geometry, hit.triangle))
        store(state.spot, at, SurfacePoint(hit.triangle, hit.barycentrics, material))
        store(state.opacity, at, coatings[material].opacity)


@inline
def alpha_of(opacity: Float, cutoff: Float) -> Float:
    """The chance that a ray stops."""
    return select(cutoff < 0, opacity, Float(opacity >= cutoff))


@inline
def _passes(state: PathState, queues: RayQueues, at: int, coatings: Table[MaterialData], by_chance: bool) -> Mask:
    """It goes by the ray and the face alone, so no order of asking changes it. Without chance, a half is solid."""
    (origin, direction, _, _), face = load(queues.rays, at), load(queues.hits.face, at)
    key = mix(mix(mix(face + as_int(origin.x)) + as_int(origin.y)) + as_int(origin.z))
    key = mix(mix(mix(key + as_int(direction.x)) + as_int(direction.y)) + as_int(direction.z))
    chance = alpha_of(load(state.opacity, at), coatings[load(state.spot.material, at)].cutoff)
    passes: Mask = (face != MISS) & (chance <= (unit_interval(key) if by_chance else Float(0.499)))
    return passes


@entry
def drop_passed(
    state: PathState, queues: RayQueues, count: int, coatings: Table[MaterialData], by_chance: bool
) -> None:
    for at in each(count):
        passes = _passes(state, queues, at, coatings, by_chance)
        store(queues.hits.face, at, select(passes, Int(MISS), load(queues.hits.face, at)))


@entry
def pass_through(
    state: PathState,
    queues: RayQueues,
    count: int,
    coatings: Table[MaterialData],
    by_chance: bool,
    owners: Queue[Int],
    onward: Queue[Ray],
    onward_owners: Queue[Int],
    after: Queue[HitKey],
) -> int:
    """Queue the rays that go on, with their owners."""
    passing = 0
    for at in each(count):
        (origin, direction, _, t_max), hit = load(queues.rays, at), load(queues.hits, at)
        keep = active_lanes(at, count) & _passes(state, queues, at, coatings, by_chance)
        slot, passing = reserve(passing, keep)
        append(onward_owners, slot, load(owners, at), keep)
        append(after, slot, HitKey(hit.distance, hit.face), keep)
        # A back face that comes later may lie a little nearer.
        append(onward, slot, Ray(origin, direction, before_setback(hit.distance), t_max), keep)
    return passing


@entry
def report_hits(hits: Queue[Hit], count: int, owners: Queue[Int], out: Queue[Hit]) -> None:
    for k in each_one(count):
        out[owners[k]] = hits[k]


@entry
def number_rays(owners: Queue[Int], count: int) -> None:
    for at in each(count):
        store(owners, at, lane_numbers() + at)


class AlphaTest:
    """Two tracers take turns, since a GPU's threads cannot thin a queue in place."""

    entries = (number_rays, spot_hits, pass_through, report_hits, drop_passed, *entries_in(listing))

    def __init__(self, device: Device, tree: Tree, name: str, texturing: Texturing) -> None:
        self._device, self._tree, self._texturing = device, tree, texturing
        self.tracers = [tracer_on(device, tree, name, f"veiled rays {turn}") for turn in range(2)]
        self._owners = [device.queue(Queue[Int], f"owners {turn}") for turn in range(2)]
        self._slots = device.queue(Queue[listing.ListSlot], "listed triangles")

    def skip_transparent(self, queues: RayQueues, count: int, by_chance: bool) -> None:
        """Replace the nearest hits with the nearest solid ones."""
        texturing, latest = self._texturing, queues
        (onward, idle), (owners, earlier) = self.tracers, self._owners
        number_rays(earlier, count)
        for layers in range(_LAYERS_TRACED, -1, -1):
            self._find_opacity(latest, count)
            count = pass_through(
                texturing.state,
                latest,
                count,
                texturing.coatings,
                by_chance,
                earlier,
                onward.rays,
                owners,
                onward.after,
            )
            if not (count := self._device.exact(count)):
                return
            if layers:
                onward.trace(count)
            else:
                self._find_solid(onward, count, RayQueues(idle.rays, idle.hits), by_chance)
            report_hits(onward.hits, count, owners, queues.hits)
            latest, onward, idle, owners, earlier = RayQueues(onward.rays, onward.hits), idle, onward, earlier, owners

    def _find_opacity(self, queues: RayQueues, count: int) -> None:
        texturing = self._texturing
        spot_hits(texturing.state, queues, count, texturing.geometry, texturing.coatings)
        texturing.fade(count)

    def _find_solid(self, onward: AnyTracer, count: int, listed: RayQueues, by_chance: bool) -> None:
        """In one walk, by asking of every triangle on the way. It finds what tracing on would."""
        slots, tree, together = self._slots, self._tree, self._device.capacity // listing.SLOTS
        for first in range(0, count, together):
            rays = min(together, count - first)
            listing.start_lists(slots, rays, first, tree, onward.rays, onward.hits)
            while self._device.exact(listing.list_triangles(slots, rays, first, tree, onward.rays, onward.hits)):
                filled = rays * listing.SLOTS
                listing.intersect_listed(slots, filled, first, tree, onward.rays, onward.after, *listed)
                self._find_opacity(listed, filled)
                drop_passed(self._texturing.state, listed, filled, self._texturing.coatings, by_chance)
                listing.keep_nearest(listed.hits, rays, first, onward.hits)
