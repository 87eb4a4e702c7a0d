"""A smooth boundary between two dielectrics. Its colour tints each passage."""

from kdrender.description.material import WHITE
from kdrender.lanes import INFINITY, Float, Vec2, Vec3, dot, inline, select, splat3
from kdrender.optics.bsdfs.interface import Bsdf, BsdfSample, MaterialPoint, NoLobes
from kdrender.optics.bsdfs.microfacet import fresnel, reflect, refract


@inline
def transmittance(material: MaterialPoint) -> Vec3:
    """Radiance is squeezed or spread by the square of the ratio of the indices."""
    return material.color / (material.eta * material.eta)


@inline
def sample(material: MaterialPoint, lobes: NoLobes, random: Vec2, choice: Float) -> BsdfSample:
    outgoing, normal = material.outgoing, material.normal
    reflects = choice < fresnel(dot(outgoing, normal), material.eta)
    direction = select(reflects, reflect(outgoing, normal), refract(outgoing, normal, material.eta))
    return BsdfSample(direction, select(reflects, splat3(1), transmittance(material)), Float(INFINITY))


BSDF = Bsdf(
    name="glass",
    type="glass",
    parameters=("roughness", "ior", "attenuation_color", "attenuation_distance"),
    defaults={"color": WHITE, "roughness": 0.0},
    transmits=True,
    sample=sample,
)
