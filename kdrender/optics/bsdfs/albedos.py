"""Tables of how much light a lobe reflects in all, by the viewer's cosine and the roughness.

The layer below a lobe gets the rest. Each table is integrated when a process first needs it.
"""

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

_GRID = 32  # cells along each side of a table
_ROWS = 64  # of the lattice over which an albedo is integrated. A row has a point for each lane
_GOLDEN_RATIO = 0.618034  # its fraction


class Albedo(NamedTuple):
    """A lobe's albedo, split so that it serves any Fresnel term. The lobe reflects f0 * scale + f90 * bias."""

    scale: Float
    bias: Float


class AlbedoCell(NamedTuple):
    """The corners of one cell in a grid of albedos, which runs over the cosine's root and then the roughness."""

    a: Albedo
    b: Albedo  # at the next cosine
    c: Albedo  # at the next roughness
    d: Albedo  # at the next of both


class Albedos(NamedTuple):
    """The tables that a BSDF's `prepare` takes. One that it does not need may be empty."""

    ggx: Table[AlbedoCell]
    sheen: Table[AlbedoCell]


@inline
def _grid_point(number: int) -> tuple[Vec3, Float]:
    """Return the outgoing direction and the roughness at one of the grid's points, which are numbered by rows."""
    row, column = number // (_GRID + 1), number % (_GRID + 1)
    cosine = Float(max(column / _GRID, 0.01) ** 2)
    outgoing = Vec3(sqrt(1 - cosine * cosine), Float(0), cosine)
    return outgoing, Float(row / _GRID)


@inline
def _lattice(row: int) -> Vec2:
    """Return one row of points that are spread evenly over the unit square."""
    shift = (row * _GOLDEN_RATIO) % 1
    return Vec2((Float(lane_numbers()) + shift) / LANES, Float((row + 0.5) / _ROWS))


@entry
def integrate_ggx(out: FloatRows) -> None:
    """Write the GGX lobe's scale and bias for each point of the grid, by sampling its visible facets."""
    for number in range(len(out)):
        outgoing, roughness = _grid_point(number)
        alpha = ggx_alpha(roughness)
        scale = Float(0)
        bias = Float(0)
        for row in range(_ROWS):
            facet = sample_vndf(outgoing, alpha, _lattice(row))
            cosine = maximum(reflect(outgoing, facet).z, 0)
            weight = smith_g1_over_cos(cosine, alpha) * cosine / (_ROWS * LANES)
            grazing = schlick_weight(dot(outgoing, facet))
            scale += weight * (1 - grazing)
            bias += weight * grazing
        out[number, 0] = reduce_sum(scale)
        out[number, 1] = reduce_sum(bias)


@entry
def integrate_sheen(out: FloatRows) -> None:
    """Write white sheen's albedo as the scale for each point of the grid, by sampling the hemisphere evenly."""
    for number in range(len(out)):
        outgoing, roughness = _grid_point(number)
        alpha = sheen_alpha(roughness)
        outgoing_lambda = sheen_lambda(outgoing.z, alpha)
        total = Float(0)
        for row in range(_ROWS):
            incoming = uniform_cone(_lattice(row), Float(1))
            total += sheen_value(outgoing, incoming, alpha, outgoing_lambda)
        out[number, 0] = reduce_sum(total) * (2 * np.pi / (_ROWS * LANES))
        out[number, 1] = 0


def _table(integrate: Callable[[FloatRows], None]) -> Table[AlbedoCell]:
    """Return a table in which each cell has its own four corners, so that one lookup fetches them all."""
    grid = np.empty((_GRID + 1, _GRID + 1, 2), np.float32)
    integrate(grid.reshape(-1, 2))
    corners = [grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]]
    return Table(AlbedoCell, np.stack(corners, axis=2))


@cache
def ggx_albedos() -> Albedos:
    """Return the GGX lobe's table alone, which spares compiling the sheen."""
    return Albedos(_table(integrate_ggx), Table(AlbedoCell, np.empty(0)))


@cache
def all_albedos() -> Albedos:
    return ggx_albedos()._replace(sheen=_table(integrate_sheen))


@inline
def albedo_at(cells: Table[AlbedoCell], cosine: Float, roughness: Float) -> Albedo:
    """Return the albedo for a viewer's cosine and a roughness, by bilinear interpolation."""
    x = clamp(sqrt(cosine), 0, ALMOST_ONE) * _GRID
    y = clamp(roughness, 0, ALMOST_ONE) * _GRID
    a, b, c, d = cells[Int(y) * _GRID + Int(x)]
    u, v = x - floor(x), y - floor(y)
    scale = lerp(lerp(a.scale, b.scale, u), lerp(c.scale, d.scale, u), v)
    bias = lerp(lerp(a.bias, b.bias, u), lerp(c.bias, d.bias, u), v)
    return Albedo(scale, bias)
