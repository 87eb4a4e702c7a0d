"""glTF's metallic-roughness model: a GGX lobe with Schlick's Fresnel, over a Lambert lobe for what is not metal.

The specification's own mix gains energy at grazing angles, so here the Lambert lobe gets what the other leaves.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from kdrender.lanes import (
    LANES,
    Float,
    Int,
    Table,
    Vec2,
    Vec3,
    clamp,
    dot,
    entry,
    floor,
    inline,
    lane_numbers,
    largest_component,
    lerp,
    maximum,
    normalize,
    reduce_sum,
    select,
    splat3,
    sqrt,
)
from kdrender.lanes.layout import FloatRows
from kdrender.optics.bsdfs.interface import Bsdf, BsdfEval, BsdfSample, Lobes, MaterialPoint
from kdrender.optics.bsdfs.microfacet import ggx_alpha, reflect, reflection_pdf, sample_vndf, smith_g1_over_cos
from kdrender.optics.warps import ALMOST_ONE, INV_PI, cosine_hemisphere
from kdrender.shapes.basis import basis_around, to_local, to_world

GRID = 32


class Albedo(NamedTuple):
    """The specular lobe reflects f0 * scale + bias."""

    scale: Float
    bias: Float


class AlbedoCell(NamedTuple):
    """The corners of one cell in the grid of albedos, which runs over the cosine's root and then the roughness."""

    a: Albedo
    b: Albedo
    c: Albedo
    d: Albedo


@inline
def _schlick(cosine: Float) -> Float:
    rest = maximum(1 - cosine, 0)
    return rest * (rest * rest) * (rest * rest)


@entry
def integrate_albedos(out: FloatRows) -> None:
    for cell in range(len(out)):
        cosine, alpha = Float(max(cell % (GRID + 1) / GRID, 0.01) ** 2), ggx_alpha(Float(cell // (GRID + 1) / GRID))
        outgoing, scale, bias = Vec3(sqrt(1 - cosine * cosine), Float(0), cosine), Float(0), Float(0)
        for row in range(64):
            random = Vec2((Float(lane_numbers()) + row * 0.618034 % 1) / LANES, Float((row + 0.5) / 64))
            facet = sample_vndf(outgoing, alpha, random)
            rise, grazing = maximum(reflect(outgoing, facet).z, 0), _schlick(dot(outgoing, facet))
            weight = smith_g1_over_cos(rise, alpha) * rise / (64 * LANES)
            scale, bias = scale + weight * (1 - grazing), bias + weight * grazing
        out[cell, 0], out[cell, 1] = reduce_sum(scale), reduce_sum(bias)


@cache
def albedo_table() -> Table[AlbedoCell]:
    grid = np.empty((GRID + 1, GRID + 1, 2), np.float32)
    integrate_albedos(grid.reshape(-1, 2))
    return Table(AlbedoCell, np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]], axis=2))


@inline
def prepare(material: MaterialPoint, albedos: Table[AlbedoCell]) -> Lobes:
    x = clamp(sqrt(dot(material.normal, material.outgoing)), 0, ALMOST_ONE) * GRID
    y = clamp(material.roughness, 0, ALMOST_ONE) * GRID
    a, b, c, d = albedos[Int(y) * GRID + Int(x)]
    x, y = x - floor(x), y - floor(y)
    scale = lerp(lerp(a.scale, b.scale, x), lerp(c.scale, d.scale, x), y)
    bias = lerp(lerp(a.bias, b.bias, x), lerp(c.bias, d.bias, x), y)

    dielectric = (material.eta - 1) / (material.eta + 1)
    dielectric *= dielectric
    f0 = lerp(splat3(dielectric), material.color, material.metallic)
    diffuse = material.color * ((1 - material.metallic) * maximum(1 - dielectric * scale - bias, 0))
    specular, rest = largest_component(f0) * scale + bias, largest_component(diffuse)
    # A dim highlight is still a sharp one, so it gets more samples than its energy alone would earn.
    return Lobes(f0, diffuse, select(rest > 0, clamp(specular / (specular + rest), 0.15, 0.9), 1))


@inline
def _evaluate_local(lobes: Lobes, alpha: Float, outgoing: Vec3, incoming: Vec3) -> BsdfEval:
    cosine, mirrored = maximum(incoming.z, 0), reflection_pdf(outgoing, incoming, alpha)
    reflected = lerp(lobes.f0, splat3(1), _schlick(dot(outgoing, normalize(outgoing + incoming))))
    value = (reflected * (mirrored * smith_g1_over_cos(cosine, alpha)) + lobes.diffuse * INV_PI) * cosine
    return BsdfEval(value, select(cosine > 0, lerp(cosine * INV_PI, mirrored, lobes.specular_chance), 0))


@inline
def evaluate(material: MaterialPoint, incoming: Vec3) -> BsdfEval:
    basis = basis_around(material.normal)
    outgoing, incoming = to_local(basis, material.outgoing), to_local(basis, incoming)
    return _evaluate_local(material.lobes, ggx_alpha(material.roughness), outgoing, incoming)


@inline
def sample(material: MaterialPoint, random: Vec2, choice: Float) -> BsdfSample:
    basis, alpha = basis_around(material.normal), ggx_alpha(material.roughness)
    outgoing = to_local(basis, material.outgoing)
    mirrored = reflect(outgoing, sample_vndf(outgoing, alpha, random))
    incoming = select(choice < material.lobes.specular_chance, mirrored, cosine_hemisphere(random))
    value, pdf = _evaluate_local(material.lobes, alpha, outgoing, incoming)
    return BsdfSample(to_world(basis, incoming), value / pdf, pdf)


BSDF = Bsdf(
    name="pbr",
    type="pbr",
    parameters=("metallic", "roughness", "ior"),
    sample=sample,
    evaluate=evaluate,
    prepare=prepare,
    data=Table[AlbedoCell],
    make_data=albedo_table,
)
