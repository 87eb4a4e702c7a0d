"""Builds the tree over a render's lamps and emitters. No file stores it, since the options choose the lamps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import Int, Table
from kdrender.lanes.layout import dtype_of
from kdrender.optics.lights.tree import LightNode, LightTree
from kdrender.tree.bvh import WIDTH

_FARTHEST = 1e15  # whose square is a float32
_FAINTEST = 1e-12  # of the brightest


class LightBounds(NamedTuple):
    """A row for each light, with the fields of `LightNode`."""

    centre: NDArray[np.float64]
    radius: NDArray[np.float64]
    axis: NDArray[np.float64]
    spread: NDArray[np.float64]
    edge: NDArray[np.float64]
    power: NDArray[np.float64]

    @classmethod
    def joined(cls, parts: list["LightBounds"]) -> "LightBounds":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def lamp_bounds(lamps: NDArray[Any]) -> LightBounds:
    """From rows of `PointLight`."""
    position, intensity, axis = (
        np.transpose([lamps[name][k] for k in "xyz"]).astype(float) for name in ("position", "intensity", "axis")
    )
    is_narrow = lamps["edge"] > 0
    spread, edge = np.where(is_narrow, 0.0, 1.0), np.where(is_narrow, lamps["edge"], 0.0).astype(float)
    return LightBounds(position, np.zeros(len(lamps)), axis * is_narrow[:, None], spread, edge, intensity.mean(1))


def merged(bounds: LightBounds, starts: NDArray[Any]) -> LightBounds:
    """Of the runs that begin at `starts`. The centres go by power, since that is where most light comes from."""
    power = np.add.reduceat(bounds.power, starts)
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(bounds.power)))
    shares = (bounds.power / power[runs])[:, None]

    def ball(
        centres: NDArray[np.float64], radii: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        middle = np.add.reduceat(centres * shares, starts)
        return middle, np.maximum.reduceat(np.linalg.norm(centres - middle[runs], axis=1) + radii, starts)

    edge = np.minimum.reduceat(bounds.edge, starts)
    return LightBounds(*ball(bounds.centre, bounds.radius), *ball(bounds.axis, bounds.spread), edge, power)


def build_light_tree(lights: LightBounds) -> tuple[LightTree, NDArray[np.int32]]:
    """Returns it with each light's leaf."""
    power = np.nan_to_num(lights.power)
    lights = LightBounds._make(np.nan_to_num(column).clip(-_FARTHEST, _FARTHEST) for column in lights)
    lights = lights._replace(power=np.maximum(power / (power.max() or 1), _FAINTEST))
    first_child, children, depth, light = _topology(lights)
    bounds, leaves = LightBounds(*(column[light] for column in lights)), np.empty(len(lights.power), np.int32)
    for level in range(depth[-1], 0, -1):
        inner = np.flatnonzero((depth == level - 1) & (children > 0))
        below = slice(*np.searchsorted(depth, (level, level + 1)))
        whole = merged(LightBounds(*(column[below] for column in bounds)), first_child[inner] - below.start)
        for column, values in zip(bounds, whole, strict=True):
            column[inner] = values
    words = np.column_stack([*bounds, light, light]).astype(np.float32).view(np.int32)
    words[:, -2], words[:, -1] = np.where(children > 0, first_child, light), children
    leaves[light[children == 0]] = np.flatnonzero(children == 0)
    parents = np.concatenate([[0], np.repeat(np.arange(len(children)), children)]).astype(np.int32)
    return LightTree(Table(LightNode, words.view(dtype_of(LightNode))), Table(Int, parents), int(children[0])), leaves


def _topology(lights: LightBounds) -> tuple[NDArray[Any], ...]:
    """For each node, breadth first: its first child, their count, its depth, and a leaf's light."""
    if (count := len(lights.power)) <= WIDTH:  # which needs no builder compiled
        leaf = np.arange(count + 1) > 0
        return np.ones(count + 1, int), count * ~leaf, 1 * leaf, np.arange(-1, count)
    from kdrender.tree.building.bvh import build_bvh

    reach = (lights.radius + np.ptp(lights.centre, axis=0).max() * 2.0**-14)[
        :, None
    ]  # so that a row of lamps has an area
    bvh = build_bvh((lights.centre - reach).astype(np.float32), (lights.centre + reach).astype(np.float32), leaf_size=1)
    return bvh.first_child, bvh.children, bvh.depth, bvh.order[bvh.first]
