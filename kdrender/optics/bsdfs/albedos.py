"""How much light a lobe reflects in all, by the viewer's cosine and the roughness. The layer below gets the rest."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from kdrender.lanes import (
    LANES,
    Float,
    Int,
    Table,
    Vec2,
    Vec3,
    clamp,
    dot,
    entry,
    floor,
    inline,
    lane_numbers,
    lerp,
    maximum,
    reduce_sum,
    sqrt,
)
from kdrender.lanes.layout import FloatRows
from kdrender.optics.bsdfs.microfacet import ggx_alpha, reflect, sample_vndf, schlick_weight, smith_g1_over_cos
from kdrender.optics.bsdfs.sheen import sheen_alpha, sheen_lambda, sheen_value
from kdrender.optics.warps import ALMOST_ONE, uniform_cone

_GRID, _ROWS = 32, 64


class Albedo(NamedTuple):
    """A lobe reflects f0 * scale + f90 * bias."""

    scale: Float
    bias: Float


class AlbedoCell(NamedTuple):
    """The corners of one cell in a grid of albedos, which runs over the cosine's root and then the roughness."""

    a: Albedo
    b: Albedo
    c: Albedo
    d: Albedo


class Albedos(NamedTuple):
    ggx: Table[AlbedoCell]
    sheen: Table[AlbedoCell]


@inline
def _grid_point(number: int) -> tuple[Vec3, Float]:
    """A direction and a roughness."""
    cosine = Float(max(number % (_GRID + 1) / _GRID, 0.01) ** 2)
    return Vec3(sqrt(1 - cosine * cosine), Float(0), cosine), Float(number // (_GRID + 1) / _GRID)


@inline
def _lattice(row: int) -> Vec2:
    return Vec2((Float(lane_numbers()) + row * 0.618034 % 1) / LANES, Float((row + 0.5) / _ROWS))


@entry
def integrate_ggx(out: FloatRows) -> None:
    for number in range(len(out)):
        outgoing, roughness = _grid_point(number)
        alpha, scale, bias = ggx_alpha(roughness), Float(0), Float(0)
        for row in range(_ROWS):
            facet = sample_vndf(outgoing, alpha, _lattice(row))
            rise, grazing = maximum(reflect(outgoing, facet).z, 0), schlick_weight(dot(outgoing, facet))
            weight = smith_g1_over_cos(rise, alpha) * rise / (_ROWS * LANES)
            scale, bias = scale + weight * (1 - grazing), bias + weight * grazing
        out[number, 0], out[number, 1] = reduce_sum(scale), reduce_sum(bias)


@entry
def integrate_sheen(out: FloatRows) -> None:
    for number in range(len(out)):
        outgoing, roughness = _grid_point(number)
        alpha, total = sheen_alpha(roughness), Float(0)
        masking = sheen_lambda(outgoing.z, alpha)
        for row in range(_ROWS):
            total += sheen_value(outgoing, uniform_cone(_lattice(row), Float(1)), alpha, masking)
        out[number, 0], out[number, 1] = reduce_sum(total) * (2 * np.pi / (_ROWS * LANES)), 0


def _table(integrate: Callable[[FloatRows], None]) -> Table[AlbedoCell]:
    grid = np.empty((_GRID + 1, _GRID + 1, 2), np.float32)
    integrate(grid.reshape(-1, 2))
    return Table(AlbedoCell, np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]], axis=2))


@cache
def ggx_albedos() -> Albedos:
    return Albedos(_table(integrate_ggx), Table(AlbedoCell, np.empty(0)))


@cache
def all_albedos() -> Albedos:
    return ggx_albedos()._replace(sheen=_table(integrate_sheen))


@inline
def albedo_at(cells: Table[AlbedoCell], cosine: Float, roughness: Float) -> Albedo:
    x, y = clamp(sqrt(cosine), 0, ALMOST_ONE) * _GRID, clamp(roughness, 0, ALMOST_ONE) * _GRID
    a, b, c, d = cells[Int(y) * _GRID + Int(x)]
    x, y = x - floor(x), y - floor(y)
    scale = lerp(lerp(a.scale, b.scale, x), lerp(c.scale, d.scale, x), y)
    return Albedo(scale, lerp(lerp(a.bias, b.bias, x), lerp(c.bias, d.bias, x), y))
