"""Distant disks of even radiance. A wide one is a soft light, and one of no width casts sharp shadows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kdrender.lanes import INFINITY, Float, Table, Vec2, Vec3, dot, inline, minimum, select, splat3
from kdrender.optics.lights.interface import LightEval, LightSample, power
from kdrender.optics.warps import ALMOST_ONE, basis_around, to_world, uniform_cone

_NARROWEST = 1e-9  # a lower cap is too small for float32 directions to tell from a point


class DistantLight(NamedTuple):
    towards: Vec3
    height: Float  # of its cap on the unit sphere
    weight: Vec3  # radiance times solid angle, over `share`
    first: Float  # its stretch of [0, 1) when one sun is chosen
    share: Float


def table(towards: Sequence[Any], irradiances: Sequence[Any], diameters: Sequence[float]) -> Table[DistantLight]:
    """Irradiance is on a surface that faces the sun."""
    shares, rows = power(irradiances) / power(irradiances).sum(), list[dict[str, Any]]()
    for axis, irradiance, diameter, share in zip(towards, irradiances, diameters, shares, strict=True):
        height = 2 * math.sin(math.radians(diameter) / 4) ** 2
        weight = np.divide(irradiance, (1 - height / 2) * share)  # 1 - height / 2 is the mean cosine over the cap
        rows.append(
            {
                "towards": axis,
                "height": height * (height > _NARROWEST),
                "weight": weight,
                "first": shares[: len(rows)].sum(),
                "share": share,
            }
        )
    return Table.of(DistantLight, rows)


@inline
def _pdf(sun: DistantLight) -> Float:
    return sun.share / (sun.height * math.tau)


@inline
def sample(suns: Table[DistantLight], random: Vec2) -> LightSample:
    sun = suns[0]
    for k in range(1, len(suns)):
        sun = select(random.x >= suns[k].first, suns[k], sun)
    local = uniform_cone(Vec2(minimum((random.x - sun.first) / sun.share, ALMOST_ONE), random.y), sun.height)
    return LightSample(to_world(basis_around(sun.towards), local), Float(INFINITY), sun.weight, _pdf(sun))


@inline
def evaluate(sun: DistantLight, direction: Vec3) -> LightEval:
    """Disks may overlap, so each is weighed as a light of its own."""
    chord = direction - sun.towards
    return LightEval(select(dot(chord, chord) < 2 * sun.height, sun.weight * _pdf(sun), splat3(0)), _pdf(sun))
