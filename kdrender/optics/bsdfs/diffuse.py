"""Lambert's law."""

from kdrender.lanes import Vec2, Vec3, dot, kernel, maximum
from kdrender.optics.bsdfs.interface import Response, Scatter, Surface
from kdrender.optics.warps import INV_PI, basis_around, cosine_hemisphere, to_world


@kernel
def evaluate(surface: Surface, incoming: Vec3) -> Response:
    pdf = maximum(dot(surface.normal, incoming), 0) * INV_PI
    return Response(surface.color * pdf, pdf)


@kernel
def sample(surface: Surface, random: Vec2) -> Scatter:
    """Pick a direction in proportion to its cosine, which leaves the colour as the weight."""
    local = cosine_hemisphere(random)
    return Scatter(to_world(basis_around(surface.normal), local), surface.color, local.z * INV_PI)
