"""A smooth boundary between two dielectrics. Its colour tints each passage."""

from kdrender.lanes import INFINITY, Float, Vec3, dot, inline, select, splat3
from kdrender.optics.bsdfs.interface import BsdfSample, MaterialPoint
from kdrender.optics.bsdfs.microfacet import fresnel, reflect, refract


@inline
def transmittance(surface: MaterialPoint) -> Vec3:
    """Radiance is squeezed or spread by the square of the ratio of the indices."""
    return surface.color / (surface.eta * surface.eta)


@inline
def sample(surface: MaterialPoint, choice: Float) -> BsdfSample:
    outgoing, normal = surface.outgoing, surface.normal
    reflects = choice < fresnel(dot(outgoing, normal), surface.eta)
    direction = select(reflects, reflect(outgoing, normal), refract(outgoing, normal, surface.eta))
    return BsdfSample(direction, select(reflects, splat3(1), transmittance(surface)), Float(INFINITY))
