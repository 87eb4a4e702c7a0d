"""An environment map, which lights the scene from afar, sampled by its brightness.

A sample descends a pyramid of sums, which keeps its stratification: Clarberg and others, "Wavelet Importance
Sampling" (2005). The pyramid's cells are equal in latitude and longitude.

As in Mitsuba, the first and last rows lie on the poles, so that the map closes there.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST
from kdrender.description.axes import upright_axes
from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Mask,
    Table,
    Vec2,
    Vec3,
    clamp,
    floor,
    fma,
    inline,
    lerp,
    maximum,
    select,
    splat3,
    sqrt,
)
from kdrender.lanes.elementary import atan2, on_circle
from kdrender.optics.lights.interface import (
    LightEval,
    Lighting,
    LightKind,
    LightSample,
    LightSampleContext,
    PreparedLights,
)
from kdrender.optics.warps import ALMOST_ONE
from kdrender.shapes.basis import Basis, to_local, to_world

_FINEST = 1024


class MipQuad(NamedTuple):
    """The shares of a cell's four parts, the upper two first."""

    a: Float
    b: Float
    c: Float
    d: Float


class Orientation(NamedTuple):
    basis: Basis  # x at three quarters of the width, y at the top, z at the sides
    strength: Float


class EnvironmentMap(NamedTuple):
    pixels: Table[Vec3]
    width: int
    height: int
    pyramid: Table[MipQuad]  # the coarsest level first
    side: int
    orientation: Table[Orientation]


def _resampled(values: NDArray[np.float32], side: int) -> NDArray[np.float64]:
    """The sums of `side` equal stretches along each row."""
    edges = np.linspace(0, values.shape[1], side + 1)
    columns = np.minimum(edges.astype(int), values.shape[1] - 1)
    sums = np.cumsum(values, axis=1, dtype=float).take(columns, axis=1)
    sums -= values.take(columns, axis=1) * (columns + 1 - edges)
    return np.asarray(np.maximum(np.diff(sums), 0))


def prepare(lighting: Lighting) -> PreparedLights | None:
    environment = lighting.environment
    if not environment.hdri or (pixels := environment.hdri.pixels) is None:
        return None
    height, width, _ = pixels.shape
    side = min(_FINEST, 1 << max(width - 1, 1).bit_length())
    # The means of the bilinear image: over each column, and between each row and the next.
    bright = np.clip(np.nan_to_num(pixels @ np.full(3, 1 / 3, np.float32)), 0, LARGEST)
    bright = 0.75 * bright + 0.125 * (np.roll(bright, 1, 1) + np.roll(bright, -1, 1))
    bright = (bright[:-1] + bright[1:]) / 2 if height > 1 else bright
    shares = _resampled(_resampled(bright, side).T.astype(np.float32, order="C"), side).T
    sines = np.sin((np.arange(side) + 0.5) * np.pi / side)[:, None]
    # BSDF samples cover the dim parts well, so lean to the rest: Karlik and others, "MIS Compensation" (2019).
    mean = (shares * sines).mean() / sines.mean() or 1
    shares = np.maximum(shares - mean / 2, shares / 4 + mean * 1e-6) * sines
    shares /= shares.sum()
    levels = list[NDArray[np.float32]]()
    while len(shares) > 1:
        quarters = [shares[row::2, column::2] for row in (0, 1) for column in (0, 1)]
        levels.insert(0, np.stack(quarters, axis=-1, dtype=np.float32).reshape(-1, 4))
        shares = np.asarray(sum(quarters))

    cosine, sine = math.cos(math.radians(environment.rotation)), math.sin(math.radians(environment.rotation))
    basis = np.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]]) @ upright_axes(lighting.up)
    orientation = Table.of(Orientation, [{"basis": basis, "strength": environment.strength}])
    pyramid = Table(MipQuad, np.concatenate(levels))
    return PreparedLights(EnvironmentMap(Table(Vec3, pixels), width, height, pyramid, side, orientation), hittable=1)


@inline
def _radiance(light: EnvironmentMap, u: Float, v: Float) -> Vec3:
    x, y = u * light.width - 0.5, v * (light.height - 1)
    column, top = Int(floor(x)), Int(y) * light.width
    left, right = select(column < 0, Int(light.width - 1), column), select(column + 1 < light.width, column + 1, 0)
    radiance, row, share = splat3(0), top, 1 - (y - floor(y))
    for _ in range(2):
        radiance = fma(lerp(light.pixels[row + left], light.pixels[row + right], x - floor(x)), share, radiance)
        row, share = row + light.width, 1 - share
    return radiance * light.orientation[0].strength


@inline
def _pdf(light: EnvironmentMap, share: Float, sine: Float) -> Float:
    return share * (light.side * light.side / (2 * math.pi**2)) / maximum(sine, 1e-7)


@inline
def _pick(first: Float, second: Float, random: Float) -> tuple[Mask, Float]:
    """Whether the second is picked, and a fresh random number."""
    scaled = random * (first + second)
    later = scaled >= first
    return later, clamp(select(later, scaled - first, scaled) / select(later, second, first), 0, ALMOST_ONE)


@inline
def sample(light: EnvironmentMap, context: LightSampleContext, random: Vec2) -> LightSample:
    (u, v), column, row, share = random, Int(0), Int(0), Float(1)
    start, side = 0, 1
    while side < light.side:
        a, b, c, d = light.pyramid[row * side + column + start]
        lower, v = _pick(a + b, c + d, v)
        a, b = select(lower, c, a), select(lower, d, b)
        right, u = _pick(a, b, u)
        column, row, share = 2 * column + Int(right), 2 * row + Int(lower), select(right, b, a)
        start, side = start + side * side, 2 * side
    u, v = (Float(column) + u) / side, (Float(row) + v) / side
    around, down = on_circle(u - 0.5), on_circle(v / 2)
    direction = to_world(light.orientation[0].basis, Vec3(down.y * around.y, down.x, -down.y * around.x))
    pdf = _pdf(light, share, down.y)
    return LightSample(direction, Float(INFINITY), _radiance(light, u, v) / pdf, pdf)


@inline
def evaluate(light: EnvironmentMap, index: int, direction: Vec3) -> LightEval:
    x, y, z = to_local(light.orientation[0].basis, direction)
    sine = sqrt(x * x + z * z)
    u, v = clamp(atan2(x, -z) / math.tau + 0.5, 0, ALMOST_ONE), clamp(atan2(sine, y) / math.pi, 0, ALMOST_ONE)
    column, row, half = Int(u * light.side), Int(v * light.side), light.side >> 1
    a, b, c, d = light.pyramid[(row >> 1) * half + (column >> 1) + (half * half - 1) // 3]
    share = select(row & 1 == 0, select(column & 1 == 0, a, b), select(column & 1 == 0, c, d))
    return LightEval(_radiance(light, u, v), _pdf(light, share, sine))


LIGHT = LightKind(name="environment_map", data=EnvironmentMap, prepare=prepare, sample=sample, evaluate=evaluate)
