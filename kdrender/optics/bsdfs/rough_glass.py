"""Rough glass, after Walter and others, "Microfacet Models for Refraction through Rough Surfaces" (2007).

Directions come and go in world space, and the lobes are worked out in a local basis whose z is the shading normal.
The value includes the cosine, and the density is per solid angle.

The paper's model loses the light that would meet a second facet. Here none is masked on its way out, and a ray that
leaves a facet on the wrong side of the surface is folded back: mirrored in the surface. So the value is the density
times the tint, and nothing is lost. Where a map makes it smooth, it is `glass.py`.
"""

from dataclasses import replace

from kdrender.description.material import Material
from kdrender.lanes import Float, Mask, Vec2, Vec3, dot, inline, maximum, normalize, select, splat3
from kdrender.optics.bsdfs import glass
from kdrender.optics.bsdfs.glass import transmittance
from kdrender.optics.bsdfs.interface import (
    LEAST_BENDING,
    SMOOTH,
    BsdfEval,
    BsdfSample,
    MaterialPoint,
    NoLobes,
    is_clear,
)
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
    """Return the density with which a visible facet reflects, or else refracts, `outgoing` into `incoming`."""
    half = outgoing + incoming * select(reflects, Float(1), eta)
    facet = normalize(select(half.z < 0, -half, half))
    cosine = dot(outgoing, facet)
    far_cosine = maximum(-dot(incoming, facet), 0)
    visible = ggx_d(facet, alpha) * smith_g1_over_cos(outgoing.z, alpha)

    # Each way has its share by Fresnel, and its Jacobian from the facet to the direction.
    reflectance = fresnel(cosine, eta)
    by_reflection = reflectance / 4
    by_refraction = (1 - reflectance) * cosine * far_cosine * eta * eta / maximum(dot(half, half), 1e-12)
    return select(cosine > 0, visible * select(reflects, by_reflection, by_refraction), 0)


@inline
def _pdf(outgoing: Vec3, incoming: Vec3, alpha: Float, eta: Float) -> Float:
    """Return the density of `incoming`, which is its own plus that of the mirror image that is folded onto it."""
    reflects = incoming.z > 0
    pdf = Float(0)
    for _ in range(2):  # a loop, so that its body is compiled once
        pdf += _unfolded_pdf(outgoing, incoming, reflects, alpha, eta)
        incoming = Vec3(incoming.x, incoming.y, -incoming.z)
    return pdf


@inline
def tinted(material: MaterialPoint, incoming: Vec3, pdf: Float, transmitted: Vec3) -> BsdfEval:
    """Return the value for a local direction of this density. Glass that is smooth at the point has none."""
    tint = select(incoming.z > 0, splat3(1), transmitted)
    pdf = select(is_clear(material, SMOOTH), Float(0), pdf)
    return BsdfEval(tint * pdf, pdf)


@inline
def evaluate(material: MaterialPoint, lobes: NoLobes, incoming: Vec3) -> BsdfEval:
    basis = basis_around(material.normal)
    outgoing = to_local(basis, material.outgoing)
    incoming = to_local(basis, incoming)
    pdf = _pdf(outgoing, incoming, ggx_alpha(material.roughness), material.eta)
    return tinted(material, incoming, pdf, transmittance(material))


@inline
def sample(material: MaterialPoint, lobes: NoLobes, random: Vec2, choice: Float) -> BsdfSample:
    """Pick a visible facet, and treat it as smooth glass."""
    basis = basis_around(material.normal)
    alpha = ggx_alpha(material.roughness)
    outgoing = to_local(basis, material.outgoing)
    facet = sample_vndf(outgoing, alpha, random)
    reflects = choice < fresnel(dot(outgoing, facet), material.eta)
    unfolded = select(reflects, reflect(outgoing, facet), refract(outgoing, facet, material.eta))
    incoming = on_side(unfolded, reflects)
    weight = select(reflects, splat3(1), transmittance(material))
    rough = BsdfSample(to_world(basis, incoming), weight, _pdf(outgoing, incoming, alpha, material.eta))
    return select(is_clear(material, SMOOTH), glass.sample(material, lobes, random, choice), rough)


def has_roughness(material: Material) -> bool:
    """Return whether glass may be anything but smooth."""
    return material.roughness > SMOOTH or "roughness" in material.maps


def _is_rough(material: Material) -> bool:
    """Return whether glass needs this BSDF. With an index of 1 it bends nothing, however rough it is."""
    return has_roughness(material) and abs(material.ior - 1) > LEAST_BENDING


BSDF = replace(glass.BSDF, name="rough_glass", suits=_is_rough, sample=sample, evaluate=evaluate)
