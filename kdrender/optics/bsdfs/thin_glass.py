"""A sheet with no inside, as in glTF's transmission: what a facet does not reflect goes on through, unbent.

Like rough glass, it folds back the rays that would be lost.
"""

from dataclasses import replace

from kdrender.lanes import Float, Vec2, Vec3, dot, inline, maximum, normalize, select, splat3
from kdrender.optics.bsdfs import glass
from kdrender.optics.bsdfs.interface import BsdfEval, BsdfSample, MaterialPoint, NoLobes
from kdrender.optics.bsdfs.microfacet import fresnel, ggx_alpha, on_side, reflect, reflection_pdf, sample_vndf
from kdrender.shapes.basis import basis_around, to_local, to_world


@inline
def _index(material: MaterialPoint) -> Float:
    """Both sides face the air."""
    return maximum(material.eta, 1 / material.eta)


@inline
def _pdf(outgoing: Vec3, incoming: Vec3, alpha: Float, eta: Float) -> Float:
    reflects, pdf = incoming.z > 0, Float(0)
    for _ in range(2):
        reflected = fresnel(dot(outgoing, normalize(outgoing + incoming)), eta)
        pdf += reflection_pdf(outgoing, incoming, alpha) * select(reflects, reflected, 1 - reflected)
        incoming = Vec3(incoming.x, incoming.y, -incoming.z)
    return pdf


@inline
def evaluate(material: MaterialPoint, lobes: NoLobes, incoming: Vec3) -> BsdfEval:
    basis = basis_around(material.normal)
    incoming = to_local(basis, incoming)
    pdf = _pdf(to_local(basis, material.outgoing), incoming, ggx_alpha(material.roughness), _index(material))
    return BsdfEval(select(incoming.z > 0, splat3(1), material.color) * pdf, pdf)


@inline
def sample(material: MaterialPoint, lobes: NoLobes, random: Vec2, choice: Float) -> BsdfSample:
    basis, alpha = basis_around(material.normal), ggx_alpha(material.roughness)
    outgoing = to_local(basis, material.outgoing)
    facet = sample_vndf(outgoing, alpha, random)
    reflects = choice < fresnel(dot(outgoing, facet), _index(material))
    incoming = on_side(reflect(outgoing, facet), reflects)
    weight = select(reflects, splat3(1), material.color)
    return BsdfSample(to_world(basis, incoming), weight, _pdf(outgoing, incoming, alpha, _index(material)))


BSDF = replace(
    glass.BSDF, name="thin_glass", type="thin_glass", parameters=("roughness", "ior"), sample=sample, evaluate=evaluate
)
