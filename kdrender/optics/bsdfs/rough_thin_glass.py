"""A rough sheet with no inside: what a facet does not reflect goes on through, unbent.

Directions come and go in world space, and the lobes are worked out in a local basis whose z is the shading normal.
The value includes the cosine, and the density is per solid angle.

The lobe that passes through is the reflection's, mirrored in the surface. As in `rough_glass.py`, a ray that would
leave on the wrong side is folded back, so the value is the density times the tint. Where a map makes it
smooth, it is `thin_glass.py`.
"""

from dataclasses import replace

from kdrender.lanes import Float, Vec2, Vec3, dot, inline, normalize, select, splat3
from kdrender.optics.bsdfs import thin_glass
from kdrender.optics.bsdfs.interface import SMOOTH, BsdfEval, BsdfSample, MaterialPoint, NoLobes, is_clear
from kdrender.optics.bsdfs.microfacet import fresnel, ggx_alpha, on_side, reflect, reflection_pdf, sample_vndf
from kdrender.optics.bsdfs.rough_glass import has_roughness, tinted
from kdrender.shapes.basis import basis_around, to_local, to_world


@inline
def _pdf(outgoing: Vec3, incoming: Vec3, alpha: Float, eta: Float) -> Float:
    """Return the density of `incoming`, which is its own plus that of the mirror image that is folded onto it."""
    reflects = incoming.z > 0
    pdf = Float(0)
    for _ in range(2):  # a loop, so that its body is compiled once
        facet = normalize(outgoing + incoming)
        reflectance = fresnel(dot(outgoing, facet), eta)
        pdf += reflection_pdf(outgoing, incoming, alpha) * select(reflects, reflectance, 1 - reflectance)
        incoming = Vec3(incoming.x, incoming.y, -incoming.z)
    return pdf


@inline
def evaluate(material: MaterialPoint, lobes: NoLobes, incoming: Vec3) -> BsdfEval:
    basis = basis_around(material.normal)
    outgoing = to_local(basis, material.outgoing)
    incoming = to_local(basis, incoming)
    pdf = _pdf(outgoing, incoming, ggx_alpha(material.roughness), thin_glass.index_from_air(material))
    return tinted(material, incoming, pdf, material.color)


@inline
def sample(material: MaterialPoint, lobes: NoLobes, random: Vec2, choice: Float) -> BsdfSample:
    """Reflect in a visible facet, and then choose the side of the sheet by Fresnel's shares."""
    basis = basis_around(material.normal)
    alpha = ggx_alpha(material.roughness)
    eta = thin_glass.index_from_air(material)
    outgoing = to_local(basis, material.outgoing)
    facet = sample_vndf(outgoing, alpha, random)
    reflects = choice < fresnel(dot(outgoing, facet), eta)
    incoming = on_side(reflect(outgoing, facet), reflects)
    weight = select(reflects, splat3(1), material.color)
    rough = BsdfSample(to_world(basis, incoming), weight, _pdf(outgoing, incoming, alpha, eta))
    return select(is_clear(material, SMOOTH), thin_glass.sample(material, lobes, random, choice), rough)


BSDF = replace(thin_glass.BSDF, name="rough_thin_glass", suits=has_roughness, sample=sample, evaluate=evaluate)
