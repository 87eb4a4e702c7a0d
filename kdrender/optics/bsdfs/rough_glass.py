"""Rough glass, after Walter and others, "Microfacet Models for Refraction through Rough Surfaces" (2007).

That model loses the light that would meet a second facet. Here none is masked on its way out, and a ray that
leaves a facet on the wrong side of the surface is folded back. So the value is the density, and nothing is lost.
"""

from kdrender.lanes import Float, Mask, Vec2, Vec3, dot, inline, maximum, normalize, select, splat3
from kdrender.optics.bsdfs.glass import transmittance
from kdrender.optics.bsdfs.interface import BsdfEval, BsdfSample, MaterialPoint
from kdrender.optics.bsdfs.microfacet import (
    fresnel,
    ggx_alpha,
    ggx_d,
    on_side,
    reflect,
    refract,
    sample_vndf,
    smith_g1_over_cos,
)
from kdrender.optics.warps import basis_around, to_local, to_world


@inline
def _unfolded_pdf(outgoing: Vec3, incoming: Vec3, reflects: Mask, alpha: Float, eta: Float) -> Float:
    bent = outgoing + incoming * select(reflects, Float(1), eta)
    facet = normalize(select(bent.z < 0, -bent, bent))
    cosine, far = dot(outgoing, facet), dot(incoming, facet)
    visible, reflected = ggx_d(facet, alpha) * smith_g1_over_cos(outgoing.z, alpha), fresnel(cosine, eta)
    passing = (1 - reflected) * cosine * maximum(-far, 0) * eta * eta / maximum(dot(bent, bent), 1e-12)
    return select(cosine > 0, visible * select(reflects, reflected / 4, passing), 0)


@inline
def _pdf(outgoing: Vec3, incoming: Vec3, alpha: Float, eta: Float) -> Float:
    reflects, pdf = incoming.z > 0, Float(0)
    for _ in range(2):
        pdf += _unfolded_pdf(outgoing, incoming, reflects, alpha, eta)
        incoming = Vec3(incoming.x, incoming.y, -incoming.z)
    return pdf


@inline
def evaluate(surface: MaterialPoint, incoming: Vec3) -> BsdfEval:
    basis = basis_around(surface.normal)
    incoming = to_local(basis, incoming)
    pdf = _pdf(to_local(basis, surface.outgoing), incoming, ggx_alpha(surface.roughness), surface.eta)
    return BsdfEval(select(incoming.z > 0, splat3(1), transmittance(surface)) * pdf, pdf)


@inline
def sample(surface: MaterialPoint, random: Vec2, choice: Float) -> BsdfSample:
    basis, alpha = basis_around(surface.normal), ggx_alpha(surface.roughness)
    outgoing = to_local(basis, surface.outgoing)
    facet = sample_vndf(outgoing, alpha, random)
    reflects = choice < fresnel(dot(outgoing, facet), surface.eta)
    incoming = on_side(select(reflects, reflect(outgoing, facet), refract(outgoing, facet, surface.eta)), reflects)
    weight = select(reflects, splat3(1), transmittance(surface))
    return BsdfSample(to_world(basis, incoming), weight, _pdf(outgoing, incoming, alpha, surface.eta))
