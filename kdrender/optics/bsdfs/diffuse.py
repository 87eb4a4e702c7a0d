"""Lambert's law."""

from kdrender.lanes import Vec2, Vec3, dot, inline, maximum
from kdrender.optics.bsdfs.interface import BsdfEval, BsdfSample, MaterialPoint
from kdrender.optics.warps import INV_PI, basis_around, cosine_hemisphere, to_world


@inline
def evaluate(surface: MaterialPoint, incoming: Vec3) -> BsdfEval:
    pdf = maximum(dot(surface.normal, incoming), 0) * INV_PI
    return BsdfEval(surface.color * pdf, pdf)


@inline
def sample(surface: MaterialPoint, random: Vec2) -> BsdfSample:
    """Pick a direction in proportion to its cosine, which leaves the colour as the weight."""
    local = cosine_hemisphere(random)
    return BsdfSample(to_world(basis_around(surface.normal), local), surface.color, local.z * INV_PI)
