"""A sheet with no inside, as in glTF's transmission: what a facet does not reflect goes on through, unbent.

Like rough glass, it folds back the rays that would be lost.
"""

from kdrender.lanes import Float, Vec2, Vec3, dot, grey, kernel, maximum, normalize, select
from kdrender.optics.bsdfs.interface import Response, Scatter, Surface
from kdrender.optics.bsdfs.microfacet import fresnel, on_side, reflect, reflection_pdf, visible_facet, width
from kdrender.optics.warps import basis_around, to_local, to_world


@kernel
def _index(surface: Surface) -> Float:
    """Both sides face the air."""
    return maximum(surface.eta, 1 / surface.eta)


@kernel
def _pdf(outgoing: Vec3, incoming: Vec3, alpha: Float, eta: Float) -> Float:
    reflects, pdf = incoming.z > 0, Float(0)
    for _ in range(2):
        reflected = fresnel(dot(outgoing, normalize(outgoing + incoming)), eta)
        pdf += reflection_pdf(outgoing, incoming, alpha) * select(reflects, reflected, 1 - reflected)
        incoming = Vec3(incoming.x, incoming.y, -incoming.z)
    return pdf


@kernel
def evaluate(surface: Surface, incoming: Vec3) -> Response:
    basis = basis_around(surface.normal)
    incoming = to_local(basis, incoming)
    pdf = _pdf(to_local(basis, surface.outgoing), incoming, width(surface.roughness), _index(surface))
    return Response(select(incoming.z > 0, grey(1), surface.color) * pdf, pdf)


@kernel
def sample(surface: Surface, random: Vec2, choice: Float) -> Scatter:
    basis, alpha = basis_around(surface.normal), width(surface.roughness)
    outgoing = to_local(basis, surface.outgoing)
    facet = visible_facet(outgoing, alpha, random)
    reflects = choice < fresnel(dot(outgoing, facet), _index(surface))
    incoming = on_side(reflect(outgoing, facet), reflects)
    weight = select(reflects, grey(1), surface.color)
    return Scatter(to_world(basis, incoming), weight, _pdf(outgoing, incoming, alpha, _index(surface)))
