"""The same radiance from every direction. A BSDF's own samples find it best, so only the ground samples it."""

from typing import NamedTuple

from kdrender.lanes import INFINITY, Float, Vec2, Vec3, inline
from kdrender.optics.lights.interface import LightSample
from kdrender.optics.warps import INV_PI, basis_around, cosine_hemisphere, to_world


class UniformEnvironment(NamedTuple):
    radiance: Vec3


@inline
def sample(sky: UniformEnvironment, normal: Vec3, random: Vec2) -> LightSample:
    """With nothing to aim at, follow the receiver's cosine."""
    local = cosine_hemisphere(random)
    pdf = local.z * INV_PI
    return LightSample(to_world(basis_around(normal), local), Float(INFINITY), sky.radiance / pdf, pdf)
