"""A smooth boundary between two dielectrics. Its colour tints each passage."""

from kdrender.lanes import INFINITY, Float, Vec3, dot, grey, kernel, select
from kdrender.optics.bsdfs.interface import Scatter, Surface
from kdrender.optics.bsdfs.microfacet import fresnel, reflect, refract


@kernel
def passage(surface: Surface) -> Vec3:
    """Radiance is squeezed or spread by the square of the ratio of the indices."""
    return surface.color / (surface.eta * surface.eta)


@kernel
def sample(surface: Surface, choice: Float) -> Scatter:
    outgoing, normal = surface.outgoing, surface.normal
    reflects = choice < fresnel(dot(outgoing, normal), surface.eta)
    direction = select(reflects, reflect(outgoing, normal), refract(outgoing, normal, surface.eta))
    return Scatter(direction, select(reflects, grey(1), passage(surface)), Float(INFINITY))
