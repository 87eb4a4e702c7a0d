"""GGX microfacets with Smith's masking, and Fresnel's equations. Directions here are local, with z as the normal."""

from kdrender.lanes import Float, Mask, Vec2, Vec3, clamp, dot, inline, maximum, minimum, normalize, select, sqrt
from kdrender.optics.warps import INV_PI, uniform_cone

_SMOOTHEST = 1e-3  # a narrower lobe is too fine for float32 directions


@inline
def ggx_alpha(roughness: Float) -> Float:
    """GGX's alpha."""
    return clamp(roughness * roughness, _SMOOTHEST, 1)


@inline
def ggx_d(facet: Vec3, alpha: Float) -> Float:
    """Written with x and y, since 1 - z * z would lose a narrow lobe to rounding."""
    spread = (facet.x * facet.x + facet.y * facet.y) / alpha + facet.z * facet.z * alpha
    return select(facet.z > 0, INV_PI / (spread * spread), 0)


@inline
def smith_g1_over_cos(cosine: Float, alpha: Float) -> Float:
    return 2 / (cosine + sqrt(alpha * alpha + (1 - alpha * alpha) * cosine * cosine))


@inline
def anisotropic_d(facet: Vec3, alpha: Vec2) -> Float:
    stretched = Vec3(facet.x / alpha.x, facet.y / alpha.y, facet.z)
    spread = dot(stretched, stretched)
    return select(facet.z > 0, INV_PI / (alpha.x * alpha.y * spread * spread), 0)


@inline
def anisotropic_g1_over_cos(direction: Vec3, alpha: Vec2) -> Float:
    stretched = Vec3(direction.x * alpha.x, direction.y * alpha.y, direction.z)
    return 2 / (abs(direction.z) + sqrt(dot(stretched, stretched)))


@inline
def sample_anisotropic_vndf(outgoing: Vec3, alpha: Vec2, random: Vec2) -> Vec3:
    """Dupuy and Benyoub, "Sampling Visible GGX Normals with Spherical Caps" (2023)."""
    stretched = normalize(Vec3(outgoing.x * alpha.x, outgoing.y * alpha.y, outgoing.z))
    half = uniform_cone(random, 1 + stretched.z) + stretched
    return normalize(Vec3(half.x * alpha.x, half.y * alpha.y, maximum(half.z, 1e-7)))


@inline
def sample_vndf(outgoing: Vec3, alpha: Float, random: Vec2) -> Vec3:
    return sample_anisotropic_vndf(outgoing, Vec2(alpha, alpha), random)


@inline
def reflection_pdf(outgoing: Vec3, incoming: Vec3, alpha: Float) -> Float:
    """The density of mirroring `outgoing` in a visible facet."""
    return ggx_d(normalize(outgoing + incoming), alpha) * smith_g1_over_cos(outgoing.z, alpha) * 0.25


@inline
def reflect(outgoing: Vec3, normal: Vec3) -> Vec3:
    return normal * (2 * dot(outgoing, normal)) - outgoing


@inline
def refracted_cosine(cosine: Float, eta: Float) -> Float:
    """0 beyond the critical angle."""
    return sqrt(maximum(1 - (1 - cosine * cosine) / (eta * eta), 0))


@inline
def refract(outgoing: Vec3, normal: Vec3, eta: Float) -> Vec3:
    cosine = dot(outgoing, normal)
    return normal * (cosine / eta - refracted_cosine(cosine, eta)) - outgoing / eta


@inline
def fresnel(cosine: Float, eta: Float) -> Float:
    """The share of unpolarised light that a dielectric reflects."""
    beyond = refracted_cosine(cosine, eta)
    s, p = (cosine - eta * beyond) / (cosine + eta * beyond), (eta * cosine - beyond) / (eta * cosine + beyond)
    return minimum((s * s + p * p) / 2, 1)


@inline
def schlick_weight(cosine: Float) -> Float:
    """The share of the grazing reflectance, in Schlick's approximation."""
    rest = maximum(1 - cosine, 0)
    return rest * (rest * rest) * (rest * rest)


@inline
def normal_reflectance(eta: Float) -> Float:
    amplitude = (eta - 1) / (eta + 1)
    return amplitude * amplitude


@inline
def on_side(direction: Vec3, above: Mask) -> Vec3:
    return Vec3(direction.x, direction.y, select(above, abs(direction.z), -abs(direction.z)))
