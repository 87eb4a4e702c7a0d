"""Rough glass, after Walter and others, "Microfacet Models for Refraction through Rough Surfaces" (2007).

That model loses the light that would meet a second facet. Here none is masked on its way out, and a ray that
leaves a facet on the wrong side of the surface is folded back. So the value is the density, and nothing is lost.
"""

from kdrender.lanes import Float, Mask, Vec2, Vec3, dot, grey, kernel, maximum, normalize, select
from kdrender.optics.bsdfs.glass import passage
from kdrender.optics.bsdfs.interface import Response, Scatter, Surface
from kdrender.optics.bsdfs.microfacet import (
    distribution,
    fresnel,
    masking_over_cosine,
    on_side,
    reflect,
    refract,
    visible_facet,
    width,
)
from kdrender.optics.warps import basis_around, to_local, to_world


@kernel
def _unfolded_pdf(outgoing: Vec3, incoming: Vec3, reflects: Mask, alpha: Float, eta: Float) -> Float:
    bent = outgoing + incoming * select(reflects, Float(1), eta)
    facet = normalize(select(bent.z < 0, -bent, bent))
    cosine, far = dot(outgoing, facet), dot(incoming, facet)
    visible, reflected = distribution(facet, alpha) * masking_over_cosine(outgoing.z, alpha), fresnel(cosine, eta)
    passing = (1 - reflected) * cosine * maximum(-far, 0) * eta * eta / maximum(dot(bent, bent), 1e-12)
    return select(cosine > 0, visible * select(reflects, reflected / 4, passing), 0)


@kernel
def _pdf(outgoing: Vec3, incoming: Vec3, alpha: Float, eta: Float) -> Float:
    reflects, pdf = incoming.z > 0, Float(0)
    for _ in range(2):
        pdf += _unfolded_pdf(outgoing, incoming, reflects, alpha, eta)
        incoming = Vec3(incoming.x, incoming.y, -incoming.z)
    return pdf


@kernel
def evaluate(surface: Surface, incoming: Vec3) -> Response:
    basis = basis_around(surface.normal)
    incoming = to_local(basis, incoming)
    pdf = _pdf(to_local(basis, surface.outgoing), incoming, width(surface.roughness), surface.eta)
    return Response(select(incoming.z > 0, grey(1), passage(surface)) * pdf, pdf)


@kernel
def sample(surface: Surface, random: Vec2, choice: Float) -> Scatter:
    basis, alpha = basis_around(surface.normal), width(surface.roughness)
    outgoing = to_local(basis, surface.outgoing)
    facet = visible_facet(outgoing, alpha, random)
    reflects = choice < fresnel(dot(outgoing, facet), surface.eta)
    incoming = on_side(select(reflects, reflect(outgoing, facet), refract(outgoing, facet, surface.eta)), reflects)
    weight = select(reflects, grey(1), passage(surface))
    return Scatter(to_world(basis, incoming), weight, _pdf(outgoing, incoming, alpha, surface.eta))
