"""Tangent space, and the normal maps that are given in it."""

from kdrender.integrator.stages.surface import MaterialData, bend_to_viewer
from kdrender.integrator.state import PathState, SurfaceInteraction
from kdrender.lanes import (
    Float,
    Mask,
    Table,
    Vec3,
    any_lane,
    cross,
    dot,
    inline,
    interpolate,
    largest_component,
    load,
    maximum,
    normalize,
    select,
    stage,
    store,
)
from kdrender.optics.texture import Texture, placed
from kdrender.scene.attributes import Geometry, corner_uvs, tangent_codes
from kdrender.scene.surfaces import AnySurfaces, Surfaces
from kdrender.shapes.basis import Basis
from kdrender.shapes.triangle import corners


@inline
def tangent_space(hit: SurfaceInteraction, geometry: Geometry, surfaces: Surfaces, texture: Texture) -> Basis:
    """Its z is the shading normal on the ray's side, and its x and y are the same from both sides.

    Without tangents in the file, x runs with the texture's columns and y against its rows.
    """
    (primitive, barycentrics, _), normal = hit.point, hit.material.normal
    a, b, c = corners(surfaces.patch(geometry, primitive, barycentrics).triangle)
    place = surfaces.locate(geometry, primitive)
    uvs = corner_uvs(geometry, place, texture.uv_set != 0)
    p, q, r = placed(texture, uvs.a), placed(texture, uvs.b), placed(texture, uvs.c)
    handedness = select((q.x - p.x) * (r.y - p.y) < (r.x - p.x) * (q.y - p.y), Float(1), -1)
    along = ((b - a) * (r.y - p.y) - (c - a) * (q.y - p.y)) * -handedness
    along = along / largest_component(abs(along))
    if any_lane(place.region.tangents != 0):
        codes = tangent_codes(geometry, place)
        given = (codes.a != 0) & (codes.b != 0) & (codes.c != 0)
        a, b, c = surfaces.corner_tangents(geometry, primitive, codes)
        along = select(given, interpolate(a, b, c, barycentrics), along)
        handedness = select(given, select((codes.a & 1 != 0) ^ place.mirrored, Float(-1), 1), handedness)
    tangent = normalize(along - normal * dot(along, normal))
    return Basis(tangent, cross(normal, tangent) * (handedness * hit.side), normal)


@inline
def mapped_normal(hit: SurfaceInteraction, space: Basis, texel: Vec3, scale: Float, is_mapped: Mask) -> Vec3:
    x, y, z = texel * 2 - 1
    bent = normalize((space.x * x + space.y * y) * (scale * hit.side) + space.z * maximum(z, 1e-3))
    bent = select(is_mapped & (dot(bent, bent) > 0.5), bent, space.z)
    return bend_to_viewer(bent, hit.geometric_normal, hit.material.outgoing)


@stage
def apply_normal_map(
    at: int,
    active: Mask,
    state: PathState,
    geometry: Geometry,
    surfaces: AnySurfaces,
    materials: Table[MaterialData],
    textures: Table[Texture],
) -> None:
    hit = load(state.interaction, at)
    texture, scale = textures[hit.point.material], materials[hit.point.material].normal_scale
    space = tangent_space(hit, geometry, surfaces, texture)
    bent = mapped_normal(hit, space, load(state.texel, at), scale, texture.width > 0)
    store(state.interaction.material.normal, at, bent)
    store(state.interaction.receiver.context.normal, at, bent)
