"""The lobe of cloth: Conty and Kulla, "Production Friendly Microfacet Sheen BRDF" (2017). Directions are local."""

from kdrender.lanes import Float, Vec3, clamp, inline, lerp, minimum, normalize, select
from kdrender.lanes.elementary import exp, power
from kdrender.optics.warps import INV_PI

_SMOOTHEST = 0.07  # a roughness. The paper's fit does not hold below it


@inline
def sheen_alpha(roughness: Float) -> Float:
    roughness = clamp(roughness, _SMOOTHEST, 1)
    return roughness * roughness


@inline
def _fitted(x: Float, alpha: Float) -> Float:
    t = (1 - alpha) * (1 - alpha)
    a = lerp(Float(21.5473), Float(25.3245), t)
    b = lerp(Float(3.82987), Float(3.32435), t)
    c = lerp(Float(0.19823), Float(0.16801), t)
    d, e = lerp(Float(-1.97760), Float(-1.27393), t), lerp(Float(-4.32054), Float(-4.85967), t)
    return a / (1 + b * power(x, c)) + d * x + e


@inline
def sheen_lambda(cosine: Float, alpha: Float) -> Float:
    """Smith's auxiliary function, whose logarithm is symmetric about a cosine of a half."""
    fitted = _fitted(minimum(cosine, 1 - cosine), alpha)
    return exp(select(cosine < 0.5, fitted, 2 * _fitted(Float(0.5), alpha) - fitted))


@inline
def sheen_value(outgoing: Vec3, incoming: Vec3, alpha: Float, outgoing_lambda: Float) -> Float:
    """Of white fibres, with the cosine, for a direction above the surface."""
    facet = normalize(outgoing + incoming)
    distribution = (2 + 1 / alpha) * power(facet.x * facet.x + facet.y * facet.y, 0.5 / alpha) * (INV_PI / 2)
    return distribution / ((1 + outgoing_lambda + sheen_lambda(incoming.z, alpha)) * (4 * outgoing.z))
