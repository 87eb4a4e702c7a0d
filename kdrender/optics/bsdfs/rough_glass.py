"""Rough glass, after Walter and others, "Microfacet Models for Refraction through Rough Surfaces" (2007).

That model loses the light that would meet a second facet. Here none is masked on its way out, and a ray that
leaves a facet on the wrong side of the surface is folded back. So the value is the density, and nothing is lost.
"""

from dataclasses import replace

from kdrender.description.material import Material
from kdrender.lanes import Float, Mask, Vec2, Vec3, dot, inline, maximum, normalize, select, splat3
from kdrender.optics.bsdfs import glass
from kdrender.optics.bsdfs.glass import transmittance
from kdrender.optics.bsdfs.interface import BsdfEval, BsdfSample, MaterialPoint, NoLobes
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
from kdrender.shapes.basis import basis_around, to_local, to_world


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
def evaluate(material: MaterialPoint, lobes: NoLobes, incoming: Vec3) -> BsdfEval:
    basis = basis_around(material.normal)
    incoming = to_local(basis, incoming)
    pdf = _pdf(to_local(basis, material.outgoing), incoming, ggx_alpha(material.roughness), material.eta)
    return BsdfEval(select(incoming.z > 0, splat3(1), transmittance(material)) * pdf, pdf)


@inline
def sample(material: MaterialPoint, lobes: NoLobes, random: Vec2, choice: Float) -> BsdfSample:
    basis, alpha = basis_around(material.normal), ggx_alpha(material.roughness)
    outgoing = to_local(basis, material.outgoing)
    facet = sample_vndf(outgoing, alpha, random)
    reflects = choice < fresnel(dot(outgoing, facet), material.eta)
    incoming = on_side(select(reflects, reflect(outgoing, facet), refract(outgoing, facet, material.eta)), reflects)
    weight = select(reflects, splat3(1), transmittance(material))
    return BsdfSample(to_world(basis, incoming), weight, _pdf(outgoing, incoming, alpha, material.eta))


def _is_rough(material: Material) -> bool:
    """Glass with an index of 1 bends nothing, however rough it is."""
    return (material.roughness > 0.03 or "roughness" in material.maps) and abs(material.ior - 1) > 0.01


BSDF = replace(glass.BSDF, name="rough_glass", suits=_is_rough, sample=sample, evaluate=evaluate)
