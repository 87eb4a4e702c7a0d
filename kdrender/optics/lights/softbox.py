"""Distant rectangles that fade towards their edges, as a photographer's do. Only the studio has them.

A direction's x and y, in a softbox's own axes, each follow a trapezoid. The radiance is in proportion to that density.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kdrender.description.axes import upright_axes
from kdrender.lanes import INFINITY, Float, Table, Vec2, Vec3, clamp, dot, inline, maximum, minimum, select, sqrt
from kdrender.optics.lights.interface import (
    LightEval,
    Lighting,
    LightKind,
    LightSample,
    LightSampleContext,
    PreparedLights,
    power,
    unit_vector,
)
from kdrender.optics.warps import ALMOST_ONE
from kdrender.shapes.basis import Basis, to_local, to_world

_FADE = 0.5  # the width of an edge, where the half width is 1
_AREA = 2 - _FADE  # under the trapezoid
_REACH, _LEAST_IMPORTANCE = 0.4, 0.03  # a wide light reaches past the horizon, and glass lets one through from behind
_PREFERENCE = 3  # of its samples over a BSDF's, which are less well stratified for it


class Softbox(NamedTuple):
    basis: Basis  # z towards it
    half_size: Vec2  # as sines
    weight: Vec3  # radiance times solid angle, over `share`
    share: Float  # of all their power


def prepare(lighting: Lighting) -> PreparedLights | None:
    lights = [light for light in lighting.lights if light.type == LIGHT.name]
    if not lights:
        return None
    powers = power([light.power for light in lights])
    shares, rows = powers / powers.sum(), list[dict[str, Any]]()
    for light, share in zip(lights, shares, strict=True):
        towards = -unit_vector(light.direction)
        across = unit_vector(tuple(np.cross(light.upward or upright_axes(lighting.up)[1], towards)))
        rows.append(
            {
                "basis": [across, np.cross(towards, across), towards],
                "half_size": [math.sin(math.radians(angle) / 2) for angle in (light.angle, light.height)],
                "weight": np.divide(light.power, share),
                "share": share,
            }
        )
    return PreparedLights(Table.of(Softbox, rows), hittable=len(rows))


@inline
def _trapezoid(random: Float) -> Float:
    outside = minimum(random, 1 - random) * _AREA  # the area between the sample and the nearer end
    inward = select(outside < _FADE / 2, sqrt(outside * (2 * _FADE)), outside + _FADE / 2)
    return select(random < 0.5, inward - 1, 1 - inward)


@inline
def _pdf(light: Softbox, local: Vec3) -> Float:
    across = clamp((1 - abs(local.x) / light.half_size.x) / _FADE, 0, 1) / (_AREA * light.half_size.x)
    upward = clamp((1 - abs(local.y) / light.half_size.y) / _FADE, 0, 1) / (_AREA * light.half_size.y)
    return light.share * across * upward * maximum(local.z, 0)


@inline
def _importance(light: Softbox, normal: Vec3) -> Float:
    return light.share * maximum(dot(light.basis.z, normal) + _REACH, _LEAST_IMPORTANCE)


@inline
def sample(lights: Table[Softbox], context: LightSampleContext, random: Vec2) -> LightSample:
    """One is chosen by how it faces the receiver. The density that is given back ignores that, as `evaluate` must.

    It serves only to weigh the techniques, and any weights that add up to 1 are unbiased.
    """
    total = Float(0)
    for k in range(len(lights)):
        total += _importance(lights[k], context.normal)
    light, target, first, before = lights[0], random.x * total, Float(0), Float(0)
    for k in range(len(lights)):
        light, first = select(target >= before, lights[k], light), select(target >= before, before, first)
        before += _importance(lights[k], context.normal)
    importance = _importance(light, context.normal)
    x = _trapezoid(minimum((target - first) / importance, ALMOST_ONE)) * light.half_size.x
    y = _trapezoid(random.y) * light.half_size.y
    local = Vec3(x, y, sqrt(maximum(1 - x * x - y * y, 0)))
    weight = light.weight * (light.share * total / importance)
    return LightSample(to_world(light.basis, local), Float(INFINITY), weight, _pdf(light, local) * _PREFERENCE)


@inline
def evaluate(lights: Table[Softbox], index: int, direction: Vec3) -> LightEval:
    light = lights[index]
    pdf = _pdf(light, to_local(light.basis, direction))
    return LightEval(light.weight * pdf, pdf * _PREFERENCE)


LIGHT = LightKind(
    name="softbox", studio_only=True, data=Table[Softbox], prepare=prepare, sample=sample, evaluate=evaluate
)
