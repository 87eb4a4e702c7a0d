"""`pbr` with glTF's extensions: a clearcoat, over sheen, over a GGX lobe, over what diffuses or passes through.

Directions come and go in world space. The base is worked out in a local basis whose z is the shading normal and whose
x is the tangent, and the coat in a basis around its own normal. The value includes the cosine, and the density is per
solid angle.

The lobes are the specifications', and `layer_weights.py` shares the light among them.

A sample comes from one of three techniques: the coat's facets, the base's facets (which reflect, or let light
through), or the cosine, which serves the diffuse lobe and the sheen. In smooth glass the base's facets are flat,
and their lobes are Dirac deltas.
"""

from kdrender.lanes import (
    INFINITY,
    Float,
    Mask,
    Queue,
    Vec2,
    Vec3,
    any_lane,
    cross,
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
from kdrender.optics.bsdfs import pbr
from kdrender.optics.bsdfs.albedos import all_albedos
from kdrender.optics.bsdfs.interface import (
    SMOOTH,
    TRANSMITS,
    Bsdf,
    BsdfEval,
    BsdfSample,
    MaterialPoint,
    Split,
    has,
    is_clear,
)
from kdrender.optics.bsdfs.layer_weights import LayeredLobes, prepare
from kdrender.optics.bsdfs.microfacet import (
    anisotropic_d,
    anisotropic_g1_over_cos,
    ggx_alpha,
    reflect,
    reflection_pdf,
    refract,
    refracted_cosine,
    sample_anisotropic_vndf,
    sample_vndf,
    schlick_weight,
    smith_g1_over_cos,
)
from kdrender.optics.bsdfs.sheen import sheen_alpha, sheen_value
from kdrender.optics.warps import ALMOST_ONE, INV_PI, cosine_hemisphere
from kdrender.shapes.basis import Basis, basis_around, to_local, to_world


@inline
def _base_basis(material: MaterialPoint, lobes: LayeredLobes) -> Basis:
    return Basis(lobes.tangent, cross(material.normal, lobes.tangent), material.normal)


@inline
def _split_at_facet(material: MaterialPoint, lobes: LayeredLobes, cosine: Float) -> tuple[Vec3, Vec3, Float]:
    """Return what a facet of the base reflects, what it lets through, and the chance that it reflects a sample."""
    weights = lobes.weights
    reflected = lerp(weights.reflection.f0, weights.reflection.f90, schlick_weight(cosine))
    passed = weights.thin_wall
    if any_lane(weights.refracting > 0):
        # Schlick's approximation takes the angle in the air. Where there is none, all the light is reflected.
        cosine_in_air = select(material.eta < 1, refracted_cosine(cosine, material.eta), cosine)
        schlick = lerp(lobes.dielectric.f0, lobes.dielectric.f90, schlick_weight(cosine_in_air))
        fresnel = select(cosine_in_air > 0, schlick, 1)
        reflected += fresnel * weights.refracting
        passed += material.color * (maximum(1 - largest_component(fresnel), 0) * weights.refracting)
    most_reflected = largest_component(reflected)
    most_passed = largest_component(passed)
    chance = select(most_passed > 0, most_reflected / (most_reflected + most_passed), 1)
    return reflected, passed, chance


@inline
def _evaluate_facets(material: MaterialPoint, lobes: LayeredLobes, outgoing: Vec3, incoming: Vec3) -> BsdfEval:
    """Return the value of the base's facets for local directions, and the density of their technique alone.

    A thin wall's lobe is the reflection's, mirrored in the surface. Refraction is that of Walter and others (2007).
    """
    eta = material.eta
    reflects = incoming.z > 0
    refracts = ~reflects & (lobes.weights.refracting > 0)
    above = Vec3(incoming.x, incoming.y, abs(incoming.z))
    half = outgoing + select(refracts, incoming * eta, above)
    facet = normalize(select(half.z < 0, -half, half))
    cosine = dot(outgoing, facet)

    # The density of the visible facet, times the Jacobian from it to the direction.
    visible = anisotropic_d(facet, lobes.alpha) * anisotropic_g1_over_cos(outgoing, lobes.alpha)
    by_refraction = cosine * maximum(-dot(incoming, facet), 0) * eta * eta / maximum(dot(half, half), 1e-12)
    is_spread = (cosine > 0) & ~is_clear(material, SMOOTH)
    density = select(is_spread, visible * select(refracts, by_refraction, 0.25), 0)

    reflected, passed, reflection_chance = _split_at_facet(material, lobes, cosine)
    transmitted = select(refracts, passed / (eta * eta), passed)
    masking = anisotropic_g1_over_cos(incoming, lobes.alpha) * abs(incoming.z)
    value = select(reflects, reflected, transmitted) * (density * masking)
    pdf = density * select(reflects, reflection_chance, 1 - reflection_chance)
    return BsdfEval(value, pdf)


@inline
def _coat_reflects(material: MaterialPoint, lobes: LayeredLobes, incoming: Vec3) -> Mask:
    """Return whether the coat can reflect into a direction.

    It must lie above the coat. If the material transmits, it must lie above the base too, or its ray would start on
    the far side of the surface.
    """
    above_coat = dot(lobes.layers.clearcoat_normal, incoming) > 0
    above_base = dot(material.normal, incoming) > 0
    return above_coat & (above_base | ~has(material, TRANSMITS))


@inline
def evaluate(material: MaterialPoint, lobes: LayeredLobes, incoming: Vec3) -> BsdfEval:
    """Return the sum of all the lobes, and the density of the mixture of all the techniques."""
    layers = lobes.layers
    weights = lobes.weights
    basis = _base_basis(material, lobes)
    outgoing = to_local(basis, material.outgoing)
    local = to_local(basis, incoming)

    value, facet_pdf = _evaluate_facets(material, lobes, outgoing, local)
    lambert = maximum(local.z, 0) * INV_PI
    value += weights.diffuse * lambert
    cosine_chance = maximum(1 - lobes.coat_chance - lobes.facet_chance, 0)
    pdf = facet_pdf * lobes.facet_chance + lambert * cosine_chance

    has_sheen = (largest_component(weights.sheen) > 0) & (local.z > 0)
    if any_lane(has_sheen):
        sheen = sheen_value(outgoing, local, sheen_alpha(layers.sheen_roughness), lobes.sheen_lambda)
        value += select(has_sheen, weights.sheen * sheen, 0)

    has_coat = (weights.coat > 0) & _coat_reflects(material, lobes, incoming)
    if any_lane(has_coat):
        coat_basis = basis_around(layers.clearcoat_normal)
        alpha = ggx_alpha(layers.clearcoat_roughness)
        on_coat = to_local(coat_basis, incoming)
        coat_pdf = reflection_pdf(to_local(coat_basis, material.outgoing), on_coat, alpha)
        coat = weights.coat * coat_pdf * smith_g1_over_cos(on_coat.z, alpha) * on_coat.z
        value += splat3(select(has_coat, coat, 0))
        pdf += select(has_coat, coat_pdf * lobes.coat_chance, 0)
    return BsdfEval(value, pdf)


@inline
def _sample_facets(
    material: MaterialPoint, lobes: LayeredLobes, outgoing: Vec3, random: Vec2, choice: Float
) -> tuple[Vec3, Mask]:
    """Return a local direction from the base's facets, and whether it lies on the side that it was meant for."""
    facet = sample_anisotropic_vndf(outgoing, lobes.alpha, random)
    _, _, reflection_chance = _split_at_facet(material, lobes, dot(outgoing, facet))
    reflects = minimum(choice, ALMOST_ONE) < reflection_chance
    mirrored = reflect(outgoing, facet)
    through_wall = Vec3(mirrored.x, mirrored.y, -mirrored.z)
    passed = select(lobes.weights.refracting > 0, refract(outgoing, facet, material.eta), through_wall)
    is_valid = select(reflects, mirrored.z, -passed.z) > 0
    return select(reflects, mirrored, passed), is_valid


@inline
def split(material: MaterialPoint, lobes: LayeredLobes) -> Split:
    reflected, passed, _ = _split_at_facet(material, lobes, dot(material.outgoing, material.normal))
    return Split(reflected, passed)


@inline
def _sample_smooth_base(material: MaterialPoint, lobes: LayeredLobes, choice: Float) -> BsdfSample:
    """Mirror the ray in a smooth base, or let it through. The weight makes up for the other techniques' chances."""
    outgoing = material.outgoing
    normal = material.normal
    reflected, passed, reflection_chance = _split_at_facet(material, lobes, dot(outgoing, normal))
    reflects = minimum(choice, ALMOST_ONE) < reflection_chance
    refracts = lobes.weights.refracting > 0
    through = select(refracts, refract(outgoing, normal, material.eta), -outgoing)
    transmitted = select(refracts, passed / (material.eta * material.eta), passed)
    weight = select(reflects, reflected / reflection_chance, transmitted / (1 - reflection_chance))
    incoming = select(reflects, reflect(outgoing, normal), through)
    return BsdfSample(incoming, weight / lobes.facet_chance, Float(INFINITY))


@inline
def sample(material: MaterialPoint, lobes: LayeredLobes, random: Vec2, choice: Float) -> BsdfSample:
    """Pick a direction by one technique, and weight it by the value and the density of them all.

    The lowest values of `choice` take the coat, the next the base's facets, and the rest the cosine.
    """
    takes_coat = choice < lobes.coat_chance
    facet_choice = (choice - lobes.coat_chance) / lobes.facet_chance  # runs from 0 to 1 where they are taken
    takes_facets = facet_choice < 1

    basis = _base_basis(material, lobes)
    from_facets, is_valid = _sample_facets(material, lobes, to_local(basis, material.outgoing), random, facet_choice)
    incoming = to_world(basis, select(takes_facets, from_facets, cosine_hemisphere(random)))
    is_valid = is_valid | ~takes_facets

    if any_lane(takes_coat):
        coat_basis = basis_around(lobes.layers.clearcoat_normal)
        outgoing = to_local(coat_basis, material.outgoing)
        facet = sample_vndf(outgoing, ggx_alpha(lobes.layers.clearcoat_roughness), random)
        incoming = select(takes_coat, to_world(coat_basis, reflect(outgoing, facet)), incoming)
        is_valid = (takes_coat & _coat_reflects(material, lobes, incoming)) | (~takes_coat & is_valid)

    value, pdf = evaluate(material, lobes, incoming)
    sampled = BsdfSample(incoming, value / pdf, select(is_valid, pdf, 0))
    takes_smooth_base = takes_facets & ~takes_coat & is_clear(material, SMOOTH)
    if any_lane(takes_smooth_base):
        sampled = select(takes_smooth_base, _sample_smooth_base(material, lobes, facet_choice), sampled)
    return sampled


BSDF = Bsdf(
    name="layered",
    type="pbr",
    suits=lambda material: material.is_layered,
    parameters=(
        *pbr.BSDF.parameters,
        "specular",
        "clearcoat",
        "clearcoat_roughness",
        "sheen",
        "sheen_roughness",
        "transmission",
    ),
    reads_layers=True,
    data=Queue[LayeredLobes],
    prepare=prepare,
    albedos=all_albedos,
    sample=sample,
    evaluate=evaluate,
    split=split,
)
