"""The choice of the level at which a texture is read."""

from kdrender.lanes import Float, Int, Vec2, any_lane, as_int, clamp, inline, maximum, minimum, select, sqrt
from kdrender.optics.footprint import Footprint
from kdrender.optics.texture import Texture, in_texels

# A pixel's samples filter the texture too. So a level's texels are only a quarter to a half of the pixel's width, which
# widens its filter by 5 to 18%. A view of fewer than four texels to a pixel reads the finest level.
_TEXELS_A_PIXEL = 2
_MOST_ELONGATED = 8  # a footprint that is longer than this many widths is blurred across, or it would be noisy
_REACH = 1.5  # how far from a point a bilinear lookup may reach, in texels


@inline
def _step(weights: Vec2, a: Vec2, b: Vec2, c: Vec2) -> Vec2:
    """Return how far a change of the barycentrics moves a point of the triangle with these corners."""
    return Vec2(weights.x * (b.x - a.x) + weights.y * (c.x - a.x), weights.x * (b.y - a.y) + weights.y * (c.y - a.y))


@inline
def level_for(
    texture: Texture, footprint: Footprint, scale: float, uv: Vec2, corner_uvs: tuple[Vec2, Vec2, Vec2]
) -> Int:
    """Return the level for `scale` times a footprint, at a UV of a triangle. It goes by the footprint's width."""
    a = in_texels(texture, corner_uvs[0])
    b = in_texels(texture, corner_uvs[1])
    c = in_texels(texture, corner_uvs[2])
    across = _step(footprint.across, a, b, c)
    down = _step(footprint.down, a, b, c)

    # The footprint's length and width are the singular values of the matrix of those two steps.
    area = abs(across.x * down.y - across.y * down.x)
    squares = across.x * across.x + across.y * across.y + down.x * down.x + down.y * down.y
    length = (sqrt(squares + 2 * area) + sqrt(maximum(squares - 2 * area, 0))) / 2
    width = area / length

    # A long footprint is widened, but not beyond a triangle that is thin in the image: an atlas has other things there.
    low = minimum(minimum(a, b), c)
    high = maximum(maximum(a, b), c)
    widened = minimum(length / _MOST_ELONGATED, minimum(high.x - low.x, high.y - low.y) / 2)
    side = maximum(width, widened) * (scale / _TEXELS_A_PIXEL)

    # A swatch is a rectangle, so a lookup stays inside it if it stays inside the box around the triangle. Halving an
    # odd size spreads a texel, so the reach counts twice.
    if any_lane(texture.is_palette != 0):
        x, y = in_texels(texture, uv)
        room = minimum(minimum(x - low.x, high.x - x), minimum(y - low.y, high.y - y)) / (2 * _REACH)
        side = select(texture.is_palette != 0, minimum(room, side), side)
    return level_of_side(texture, side)


@inline
def level_of_side(texture: Texture, side: Float) -> Int:
    """Return the coarsest level whose texels are no wider than `side` texels of the finest."""
    longest = Float(maximum(texture.width, texture.height))
    exponent: Int = (as_int(clamp(side, 1, longest)) >> 23) - 127  # the floor of its logarithm to base 2
    return select(texture.mipmaps != 0, exponent, 0)
