"""How a layered material shares the light among its lobes at one point. `layered.py` evaluates and samples them.

The weights are the specifications'. As in `pbr`, what lies below the GGX lobe gets the light that the lobe leaves, so
no layer gains energy. A layer that no lane has is not worked out.
"""

from typing import NamedTuple

from kdrender.lanes import (
    Float,
    Vec2,
    Vec3,
    any_lane,
    dot,
    inline,
    largest_component,
    lerp,
    maximum,
    minimum,
    normalize,
    select,
    splat3,
)
from kdrender.optics.bsdfs.albedos import Albedos, albedo_at
from kdrender.optics.bsdfs.interface import LEAST_BENDING, MaterialPoint
from kdrender.optics.bsdfs.microfacet import ggx_alpha, normal_reflectance, schlick_weight
from kdrender.optics.bsdfs.pbr import chance_of_highlight
from kdrender.optics.bsdfs.sheen import sheen_alpha, sheen_lambda
from kdrender.optics.bsdfs.thin_film import film_at, film_reflectance
from kdrender.shapes.basis import basis_around

COAT_F0 = 0.04  # the coat's reflectance head on, for the index of 1.5 that glTF gives it


class LayerParameters(NamedTuple):
    """A layered material's parameters at one point. A field that `Material` has too starts with that value."""

    specular: Float
    specular_color: Vec3
    clearcoat: Float
    clearcoat_roughness: Float
    clearcoat_normal: Vec3
    sheen: Vec3
    sheen_roughness: Float
    transmission: Float
    has_volume: Float
    iridescence: Float
    iridescence_ior: Float
    iridescence_thickness: Float
    anisotropy: Float
    tangent: Vec3  # along which the anisotropy adds roughness


class Fresnel(NamedTuple):
    """The reflectances between which Schlick's approximation runs."""

    f0: Vec3  # head on
    f90: Vec3  # at a grazing angle


class Weights(NamedTuple):
    """The weight of each lobe, after the layers above it have taken their light."""

    coat: Float
    sheen: Vec3
    reflection: Fresnel  # of the base's facets, but for the share that refracts
    diffuse: Vec3
    thin_wall: Vec3
    refracting: Float  # the share of the base that is a solid. Each facet reflects or refracts it, by `dielectric`


class LayeredLobes(NamedTuple):
    """The parameters at one point, and all that follows from them and from the outgoing direction."""

    layers: LayerParameters
    weights: Weights
    dielectric: Fresnel
    tangent: Vec3  # a unit vector at right angles to the shading normal
    alpha: Vec2  # along the tangent, and across it
    sheen_lambda: Float  # of the outgoing direction
    coat_chance: Float
    facet_chance: Float  # the cosine has the chance that these two leave


@inline
def _reflectances(material: MaterialPoint, layers: LayerParameters, cosine: Float) -> tuple[Fresnel, Fresnel]:
    """Return the Fresnel terms of the base as a dielectric and as a metal.

    An iridescent film is seen by the cosine with the shading normal, and not by that with each facet.
    """
    f0 = minimum(layers.specular_color * normal_reflectance(material.eta), 1) * layers.specular
    dielectric = Fresnel(f0, splat3(layers.specular))
    metal = Fresnel(material.color, splat3(1))
    if any_lane(layers.iridescence > 0):
        film = film_at(cosine, layers.iridescence_ior, layers.iridescence_thickness)
        dielectric = _under_film(dielectric, film_reflectance(film, f0), layers.iridescence)
        metal = _under_film(metal, film_reflectance(film, material.color), layers.iridescence)
    return dielectric, metal


@inline
def _under_film(base: Fresnel, film: Vec3, share: Float) -> Fresnel:
    return Fresnel(lerp(base.f0, film, share), lerp(base.f90, film, share))


@inline
def _tangent(normal: Vec3, wanted: Vec3) -> Vec3:
    """Return the unit tangent that is nearest to `wanted`, or any tangent if that has no direction in the surface."""
    tangent = normalize(wanted - normal * dot(wanted, normal))
    error = abs(dot(tangent, tangent) - 1) + abs(dot(tangent, normal))
    return select(error < 1e-3, tangent, basis_around(normal).x)


@inline
def prepare(material: MaterialPoint, lobes: LayeredLobes, albedos: Albedos) -> LayeredLobes:
    """Share the light out among the layers, from the top down. Of `lobes`, only the parameters are filled in so far."""
    layers = lobes.layers
    cosine = dot(material.normal, material.outgoing)

    # The coat takes its Fresnel reflectance.
    coat_cosine = dot(layers.clearcoat_normal, material.outgoing)
    coat = layers.clearcoat * lerp(Float(COAT_F0), Float(1), schlick_weight(coat_cosine))

    # The sheen takes its albedo of what is left.
    sheen = splat3(0)
    sheen_albedo = Float(0)
    outgoing_lambda = Float(0)
    if any_lane(largest_component(layers.sheen) > 0):
        white_albedo = albedo_at(albedos.sheen, cosine, layers.sheen_roughness).scale
        sheen = layers.sheen * ((1 - coat) / maximum(white_albedo, 1))  # the fit passes 1 at grazing angles
        sheen_albedo = largest_component(sheen) * white_albedo
        outgoing_lambda = sheen_lambda(cosine, sheen_alpha(layers.sheen_roughness))

    # The base gets the rest. It is part metal, part opaque and part clear, and the clear part may be a solid.
    base = maximum(1 - coat - sheen_albedo, 0)
    metallic = base * material.metallic
    not_metallic = base * (1 - material.metallic)
    opaque = not_metallic * (1 - layers.transmission)
    clear = not_metallic * layers.transmission
    is_solid = (layers.has_volume != 0) & (abs(material.eta - 1) > LEAST_BENDING)
    refracting = select(is_solid, clear, 0)
    unbending = maximum(base - metallic - refracting, 0)  # the opaque part and the thin wall

    # Its facets reflect, and what they leave of the dielectric's light diffuses or goes through a thin wall.
    dielectric, metal = _reflectances(material, layers, cosine)
    reflection = Fresnel(
        metal.f0 * metallic + dielectric.f0 * unbending,
        metal.f90 * metallic + dielectric.f90 * unbending,
    )
    scale, bias = albedo_at(albedos.ggx, cosine, material.roughness)
    dielectric_albedo = largest_component(dielectric.f0 * scale + dielectric.f90 * bias)
    unreflected = material.color * maximum(1 - dielectric_albedo, 0)
    diffuse = unreflected * opaque
    thin_wall = unreflected * (clear - refracting)
    # A thin wall's lobe is scaled up by what its facets mask, or rough glass would be grey.
    weights = Weights(coat, sheen, reflection, diffuse, thin_wall / (scale + bias), refracting)

    # Each technique's chance goes by the light that it finds.
    facet_albedo = largest_component(reflection.f0 * scale + reflection.f90 * bias + thin_wall) + refracting
    matt_albedo = largest_component(diffuse) + sheen_albedo
    coat_chance = select(coat > 0, chance_of_highlight(coat, facet_albedo + matt_albedo), 0)
    facet_chance = select(facet_albedo > 0, chance_of_highlight(facet_albedo, matt_albedo), 0) * (1 - coat_chance)

    tangent = _tangent(material.normal, layers.tangent)
    alpha = ggx_alpha(material.roughness)
    alphas = Vec2(lerp(alpha, Float(1), layers.anisotropy * layers.anisotropy), alpha)
    return LayeredLobes(layers, weights, dielectric, tangent, alphas, outgoing_lambda, coat_chance, facet_chance)
