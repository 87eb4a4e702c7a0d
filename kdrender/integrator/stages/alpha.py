"""The alpha test. Traversal knows no materials, so a ray that passes through a hit is traced again from there."""

import itertools
import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kdrender.integrator.stages.backfaces import Culling, cull_faces
from kdrender.integrator.stages.surface import MaterialData
from kdrender.integrator.stages.textures import Texturing
from kdrender.integrator.state import PathState, RayKind, RayQueues, SurfacePoint
from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Long,
    Mask,
    Queue,
    QueueCount,
    Table,
    any_lane,
    append,
    as_int,
    inline,
    lane_numbers,
    load,
    queueing_stage,
    reserve,
    scatter,
    select,
    stage,
    store,
    store_where,
)
from kdrender.lanes.device import Device
from kdrender.optics.sampler import mix, unit_interval
from kdrender.scene.attributes import Geometry, material_at
from kdrender.scene.surfaces import AnySurfaces
from kdrender.shapes.ray import MISS, Hit, HitKey, Ray
from kdrender.shapes.triangle import before_setback
from kdrender.tree.tracing import listing
from kdrender.tree.tracing.hierarchies import Hierarchies
from kdrender.tree.tracing.tracers import AnyTracer, tracer_on

_LAYERS_TRACED = 16  # one by one, before the rest of a ray is dealt with at once


@stage
def locate_hits(
    at: int,
    active: Mask,
    state: PathState,
    queues: RayQueues,
    geometry: Geometry,
    surfaces: AnySurfaces,
    materials: Table[MaterialData],
) -> None:
    hit = load(queues.hits, at)
    if any_lane(active & (hit.face != MISS)):
        material = material_at(geometry, surfaces.locate(geometry, hit.primitive))
        store(state.point, at, SurfacePoint(hit.primitive, hit.barycentrics, material))
        store(state.opacity, at, materials[material].opacity)


@inline
def alpha_of(opacity: Float, cutoff: Float) -> Float:
    """The chance that a ray stops."""
    return select(cutoff < 0, opacity, Float(opacity >= cutoff))


@inline
def _passes(state: PathState, queues: RayQueues, at: int, materials: Table[MaterialData], by_chance: bool) -> Mask:
    """It goes by the ray and the face alone, so no order of asking changes it. Without chance, a half is solid."""
    (origin, direction, _, _), face = load(queues.rays, at), load(queues.hits.face, at)
    if not any_lane(face != MISS):
        return Mask(False)
    key = mix(mix(mix(Int(face) + as_int(origin.x)) + as_int(origin.y)) + as_int(origin.z))
    key = mix(mix(mix(key + as_int(direction.x)) + as_int(direction.y)) + as_int(direction.z))
    alpha = alpha_of(load(state.opacity, at), materials[load(state.point.material, at)].cutoff)
    passes: Mask = (face != MISS) & (alpha <= (unit_interval(key) if by_chance else Float(0.499)))
    return passes


@stage
def drop_passed(
    at: int, active: Mask, state: PathState, queues: RayQueues, materials: Table[MaterialData], by_chance: bool
) -> None:
    store_where(queues.hits.face, at, Long(MISS), _passes(state, queues, at, materials, by_chance))


class Retraced(NamedTuple):
    """Rays that go on from a hit."""

    rays: Queue[Ray]
    after: Queue[HitKey]
    owners: Queue[Int]  # each one's place among the rays that were first traced


@queueing_stage
def pass_through(
    at: int,
    active: Mask,
    passing: QueueCount,
    state: PathState,
    queues: RayQueues,
    materials: Table[MaterialData],
    by_chance: bool,
    afresh: bool,
    owners: Queue[Int],
    onward: Retraced,
) -> None:
    """A ray goes on from its hit. It starts `afresh` if that was just any hit, since others may lie before it."""
    ray, hit = load(queues.rays, at), load(queues.hits, at)
    passed, t_min = (Float(-INFINITY), ray.t_min) if afresh else (hit.distance, before_setback(hit.distance))
    keep = active & _passes(state, queues, at, materials, by_chance)
    if any_lane(keep):
        slot = reserve(passing, keep)
        append(onward.owners, slot, load(owners, at), keep)
        append(onward.after, slot, HitKey(passed, hit.face), keep)
        append(onward.rays, slot, Ray(ray.origin, ray.direction, t_min, ray.t_max), keep)


@stage
def report_hits(at: int, active: Mask, hits: Queue[Hit], owners: Queue[Int], out: Queue[Hit]) -> None:
    scatter(out, load(owners, at), load(hits, at), active)


@stage
def number_rays(at: int, active: Mask, owners: Queue[Int]) -> None:
    store(owners, at, lane_numbers() + at)


class AlphaTest:
    """Two tracers take turns, since a GPU's threads cannot thin a queue in place."""

    def __init__(
        self,
        device: Device,
        hierarchies: Hierarchies,
        name: str,
        texturing: Texturing,
        has_alpha: bool,
        culling: NDArray[Any],
    ) -> None:
        self._has_alpha, self._culling = has_alpha, Table(Culling, culling)
        self._culls = {True: culling["hides_back"].any(), False: culling["is_outline"].any()}  # by `from_camera`
        self._device, self._tree, self._texturing = device, hierarchies.tree, texturing
        self._layers_traced = math.inf if hierarchies.bvhs else _LAYERS_TRACED  # only a k-d tree can be listed
        self._state, self._materials = texturing.state, texturing.materials
        self.tracers = [tracer_on(device, hierarchies, name, f"retraced rays {turn}") for turn in range(2)]
        self._owners = [device.queue(Queue[Int], f"owners {turn}") for turn in range(2)]
        self._slots = device.queue(Queue[listing.ListSlot], "listed triangles")

    def skip_transparent(self, count: int, queues: RayQueues, kind: RayKind) -> None:
        """Replace the hits that are not solid with the nearest that are."""
        if not (self._has_alpha or self._culls[kind.from_camera]):
            return
        tracer, idle = self.tracers
        owners, next_owners = self._owners
        latest = queues
        number_rays(count, owners)
        for layer in itertools.count():
            self._find_opacity(count, latest, kind)
            afresh = kind.any_hit and layer == 0
            onward = Retraced(tracer.rays, tracer.after, next_owners)
            count = self._device.exact(
                pass_through(count, self._state, latest, self._materials, kind.by_chance, afresh, owners, onward)
            )
            if count == 0:
                return
            if layer < self._layers_traced:
                tracer.trace(count)
            else:
                self._find_solid(count, tracer, RayQueues(idle.rays, idle.hits), kind)
            report_hits(count, tracer.hits, next_owners, queues.hits)
            if layer == self._layers_traced:
                return
            latest = RayQueues(tracer.rays, tracer.hits)
            tracer, idle = idle, tracer
            owners, next_owners = next_owners, owners

    def _find_opacity(self, count: int, queues: RayQueues, kind: RayKind) -> None:
        scene = self._texturing.geometry, self._texturing.surfaces
        locate_hits(count, self._state, queues, *scene, self._materials)
        if self._has_alpha:
            self._texturing.apply_alpha(count)
        if self._culls[kind.from_camera]:
            cull_faces(count, self._state, queues, *scene, self._culling, kind.from_camera)

    def _find_solid(self, count: int, onward: AnyTracer, listed: RayQueues, kind: RayKind) -> None:
        """In one walk, by asking of every triangle on the way. It finds what tracing on would."""
        slots, tree, together = self._slots, self._tree, self._device.capacity // listing.SLOTS
        for first in range(0, count, together):
            rays = min(together, count - first)
            listing.start_lists(slots, rays, first, tree, onward.rays, onward.hits)
            while self._device.exact(listing.list_triangles(slots, rays, first, tree, onward.rays, onward.hits)):
                filled = rays * listing.SLOTS
                listing.intersect_listed(filled, slots, first, tree, onward.rays, onward.after, *listed)
                self._find_opacity(filled, listed, kind)
                drop_passed(filled, self._state, listed, self._materials, kind.by_chance)
                listing.keep_nearest(listed.hits, rays, first, onward.hits)
