"""From a ray's hit to an interaction: the point, its normals and its material."""

from typing import NamedTuple

from kdrender.integrator.state import PathState, RayQueues, missed
from kdrender.lanes import (
    TINY,
    Float,
    Mask,
    QueueCount,
    Table,
    Vec3,
    any_lane,
    append,
    dot,
    face_forward,
    inline,
    interpolate,
    load,
    maximum,
    minimum,
    normalize,
    queueing_stage,
    reserve,
    select,
    stage,
    store,
)
from kdrender.optics.bsdfs.interface import TRANSMITS, MaterialPoint, has
from kdrender.optics.lights.interface import LightSampleContext
from kdrender.scene.attributes import Geometry, material_at, normal_codes
from kdrender.scene.regions import FLAT
from kdrender.scene.surfaces import AnySurfaces, Patch
from kdrender.shapes.ray import MISS
from kdrender.shapes.triangle import corners

# A point's own rounding and the triangle test's come to under 16 roundings of its largest coordinate.
RAY_OFFSET = 2.0**-19


class MaterialData(NamedTuple):
    """A row of the material table."""

    point: MaterialPoint  # before its textures, as seen from outside
    smooth: Float  # 0 to ignore shading normals
    normal_scale: Float
    opacity: Float
    cutoff: Float  # the least opacity that is solid; negative for a blend


@inline
def ray_offset(patch: Patch) -> Float:
    """How far off a surface a ray must start, never to hit it again."""
    return maximum(patch.reach * RAY_OFFSET, TINY)


@inline
def bend_to_viewer(shading: Vec3, geometric: Vec3, outgoing: Vec3) -> Vec3:
    """Tip a shading normal just far enough that the viewer is above it. Otherwise the point would be black."""
    lack = maximum(minimum(dot(geometric, outgoing), 0.02) - dot(shading, outgoing), 0)
    tipped = normalize(shading + outgoing * lack)
    return select(dot(tipped, tipped) > 0.5, tipped, geometric)


@inline
def _rise(point: Vec3, corner: Vec3, corner_normal: Vec3) -> Vec3:
    """The way from a point up to a corner's tangent plane, if it lies below."""
    return corner_normal * maximum(dot(corner - point, corner_normal), 0)


@queueing_stage
def gather_hits(at: int, active: Mask, interactions: QueueCount, state: PathState, queues: RayQueues) -> None:
    """Start an interaction for each ray that hit."""
    hit, path, out = load(queues.hits, at), load(state.path, at), state.interaction
    keep = active & (hit.face != MISS)
    if any_lane(keep):
        slot = reserve(interactions, keep)
        append(out.receiver.sample, slot, path.sample, keep)
        append(out.receiver.sampler, slot, path.sampler, keep)
        append(out.throughput, slot, path.throughput, keep)
        append(out.material.outgoing, slot, -load(queues.rays.direction, at), keep)
        append(out.point.primitive, slot, hit.primitive, keep)
        append(out.point.barycentrics, slot, hit.barycentrics, keep)
        append(out.distance, slot, hit.distance, keep)
        append(out.pdf, slot, path.pdf, keep)


@stage
def mark_coverage(at: int, active: Mask, state: PathState, queues: RayQueues) -> None:
    """For camera rays, which lie in the order of their samples."""
    store(state.channels.coverage, at, Float(~missed(queues, at)))


@stage
def compute_interaction(
    at: int, active: Mask, state: PathState, geometry: Geometry, surfaces: AnySurfaces, materials: Table[MaterialData]
) -> None:
    out = state.interaction
    primitive, barycentrics, _ = load(out.point, at)
    outgoing = load(out.material.outgoing, at)
    patch, place = surfaces.patch(geometry, primitive, barycentrics), surfaces.locate(geometry, primitive)
    material_number = material_at(geometry, place)
    data = materials[0] if len(materials) == 1 else materials[material_number]

    point, face_normal = patch.point, patch.normal
    side = select(dot(face_normal, outgoing) < 0, Float(-1), 1)
    geometric = select(dot(face_normal, face_normal) > 0, face_normal * side, outgoing)
    gap = geometric * ray_offset(patch)
    shading, origin = geometric, point + gap

    smooth = active & (place.region.normals != 0) & (data.smooth != 0)
    if any_lane(smooth):
        codes, (a, b, c) = normal_codes(geometry, place), corners(patch.triangle)
        at_a, at_b, at_c = surfaces.corner_normals(geometry, primitive, codes)
        at_a = select(codes.a == FLAT, geometric, face_forward(at_a, geometric))
        at_b = select(codes.b == FLAT, geometric, face_forward(at_b, geometric))
        at_c = select(codes.c == FLAT, geometric, face_forward(at_c, geometric))
        interpolated = normalize(interpolate(at_a, at_b, at_c, barycentrics))
        shading = select(smooth, bend_to_viewer(interpolated, geometric, outgoing), geometric)
        # Rays leave from the curved surface that the normals suggest, or its facets would shadow it in a saw
        # tooth: Hanika, "Hacking the Shadow Terminator" (2021). That could lift them out of a thin wall of glass.
        lift = interpolate(_rise(point, a, at_a), _rise(point, b, at_b), _rise(point, c, at_c), barycentrics)
        origin = select(smooth & ~has(data.point, TRANSMITS), origin + lift, origin)

    store(out.material, at, data.point)
    store(out.material.eta, at, select(side > 0, data.point.eta, 1 / data.point.eta))
    store(out.material.normal, at, shading)
    store(out.material.outgoing, at, outgoing)
    store(out.receiver.context, at, LightSampleContext(origin, shading))
    store(out.origin_below, at, point - gap)
    store(out.point.material, at, material_number)
    store(out.geometric_normal, at, geometric)
    store(out.side, at, side)
