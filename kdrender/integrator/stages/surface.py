"""From a ray's hit to a vertex: the point, its normals and its material."""

from typing import NamedTuple

from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import (
    TINY,
    Float,
    Int,
    Table,
    Vec3,
    active_lanes,
    any_lane,
    append,
    dot,
    each,
    each_one,
    entry,
    face_forward,
    inline,
    interpolate,
    load,
    maximum,
    minimum,
    normalize,
    reserve,
    select,
    store,
)
from kdrender.lanes.memory import fetch
from kdrender.optics.bsdfs.interface import GLASS, MaterialPoint
from kdrender.scene.attributes import Geometry, corner_normal, locate, material_at, normal_codes
from kdrender.shapes.ray import MISS
from kdrender.shapes.triangle import Triangle, corners, normal, reach_of

# A point's own rounding and the triangle test's come to under 16 roundings of its largest coordinate.
CLEARANCE = 2.0**-19


class MaterialData(NamedTuple):
    """A row of the material table."""

    kind: Int
    color: Vec3
    metallic: Float
    roughness: Float
    ior: Float
    smooth: Float  # 0 to ignore shading normals
    normal_scale: Float
    opacity: Float
    cutoff: Float  # the least opacity that is solid; negative for a blend


@inline
def clearance(triangle: Triangle) -> Float:
    """How far off a triangle a ray must start, never to hit it again."""
    reach: Float = reach_of(triangle)
    return maximum(reach * CLEARANCE, TINY)


@inline
def facing_viewer(shading: Vec3, facing: Vec3, outgoing: Vec3) -> Vec3:
    """Tip a shading normal just far enough that the viewer is above it. Otherwise the point would be black."""
    lack = maximum(minimum(dot(facing, outgoing), 0.02) - dot(shading, outgoing), 0)
    tipped = normalize(shading + outgoing * lack)
    return select(dot(tipped, tipped) > 0.5, tipped, facing)


@inline
def _rise(point: Vec3, corner: Vec3, corner_normal: Vec3) -> Vec3:
    """The way from a point up to a corner's tangent plane, if it lies below."""
    return corner_normal * maximum(dot(corner - point, corner_normal), 0)


@entry
def gather_hits(state: PathState, queues: RayQueues, count: int) -> int:
    """Start a vertex for each ray that hit. Returns how many did."""
    vertices = 0
    for at in each(count):
        hit, path, vertex = load(queues.hits, at), load(state.path, at), state.vertex
        keep = active_lanes(at, count) & (hit.face != MISS)
        if any_lane(keep):
            slot, vertices = reserve(vertices, keep)
            append(vertex.site.sample, slot, path.sample, keep)
            append(vertex.site.sampler, slot, path.sampler, keep)
            append(vertex.throughput, slot, path.throughput, keep)
            append(vertex.surface.outgoing, slot, -load(queues.rays.direction, at), keep)
            append(vertex.spot.triangle, slot, hit.triangle, keep)
            append(vertex.spot.barycentrics, slot, hit.barycentrics, keep)
            append(vertex.distance, slot, hit.distance, keep)
            append(vertex.pdf, slot, path.pdf, keep)
    return vertices


@entry
def mark_covered(state: PathState, count: int) -> None:
    for k in each_one(count):
        state.sample.covered[state.vertex.site.sample[k]] = 1


@entry
def meet(state: PathState, count: int, geometry: Geometry, coatings: Table[MaterialData]) -> None:
    for at in each(count):
        vertex = load(state.vertex, at)
        position, barycentrics, outgoing = vertex.spot.triangle, vertex.spot.barycentrics, vertex.surface.outgoing
        triangle, place = fetch(Triangle, geometry.file, position), locate(geometry, position)
        material = material_at(geometry, place)
        coating = coatings[0] if len(coatings) == 1 else coatings[material]

        a, b, c = corners(triangle)
        point, across = interpolate(a, b, c, barycentrics), normal(triangle)
        front = select(dot(across, outgoing) < 0, Float(-1), 1)
        facing = select(dot(across, across) > 0, across * front, outgoing)
        shading, gap = facing, facing * clearance(triangle)
        origin = point + gap

        smooth = active_lanes(at, count) & (place.region.normals != 0) & (coating.smooth != 0)
        if any_lane(smooth):
            codes = normal_codes(geometry, place)
            at_a = face_forward(corner_normal(codes.a, facing), facing)
            at_b = face_forward(corner_normal(codes.b, facing), facing)
            at_c = face_forward(corner_normal(codes.c, facing), facing)
            blended = normalize(interpolate(at_a, at_b, at_c, barycentrics))
            shading = select(smooth, facing_viewer(blended, facing, outgoing), facing)
            # Rays leave from the curved surface that the normals suggest, or its facets would shadow it in a saw
            # tooth: Hanika, "Hacking the Shadow Terminator" (2021).
            lift = interpolate(_rise(point, a, at_a), _rise(point, b, at_b), _rise(point, c, at_c), barycentrics)
            origin = select(smooth & (coating.kind < GLASS), origin + lift, origin)  # but never out of thin walls

        eta = select(front > 0, coating.ior, 1 / coating.ior)
        surface = MaterialPoint(
            coating.kind, shading, outgoing, coating.color, coating.metallic, coating.roughness, eta
        )
        store(state.vertex.site.origin, at, origin)
        store(state.vertex.site.normal, at, shading)
        store(state.vertex.surface, at, surface)
        store(state.vertex.beneath, at, point - gap)
        store(state.vertex.spot.material, at, material)
        store(state.vertex.facing, at, facing)
        store(state.vertex.front, at, front)
