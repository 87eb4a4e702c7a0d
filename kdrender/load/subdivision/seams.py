"""Values that belong to corners, such as UVs. They are subdivided on a net of their own, cut at their seams."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.load.subdivision.net import Net, net_of

# The choices of USD's `faceVaryingLinearInterpolation`. Each holds more of the values in place than the one before.
LINEAR_RULES = ("none", "cornersOnly", "cornersPlus1", "cornersPlus2", "boundaries", "all")


def cut_at_seams(net: Net, values: NDArray[Any], linear: str) -> tuple[Net, NDArray[Any]]:
    """Return the net for these values at the corners, and the values at its vertices. Its polygons are the same."""
    is_cut = net.is_border.copy()
    differs = (values != values[net.next_in_fan(net.is_border)]).any(axis=1)
    is_cut[net.edges[differs]] = True
    fans, fan_vertices = net.fans(is_cut)

    cut = net_of(net.sizes, fans, len(fan_vertices))
    edge_sharpness = cut.edge_sharpness.copy()
    np.maximum.at(edge_sharpness, cut.edges, net.edge_sharpness[net.edges])
    held = _held_by_rule(net, is_cut, fans, fan_vertices, LINEAR_RULES[1 : LINEAR_RULES.index(linear) + 1])
    fan_values = np.empty((len(fan_vertices), values.shape[1]))
    fan_values[fans] = values
    return replace(
        cut,
        edge_sharpness=edge_sharpness,
        vertex_sharpness=np.maximum(net.vertex_sharpness[fan_vertices], held),
        is_loop=net.is_loop,
        is_linear=linear == "all",
    ), fan_values


def _held_by_rule(
    net: Net, is_cut: NDArray[np.bool_], fans: NDArray[Any], fan_vertices: NDArray[Any], rules: tuple[str, ...]
) -> NDArray[np.float64]:
    """Return the sharpness that these rules give to each fan."""
    is_corner = np.bincount(fans) == 1
    cuts = net.count_at_vertices(is_cut)
    sharpness = np.zeros(net.vertex_count)
    if "cornersPlus1" in rules:  # where a crease or another seam meets a seam, on all its sides
        np.maximum.at(sharpness, net.ends[~is_cut], net.edge_sharpness[~is_cut, None])
        sharpness[cuts == 0] = 0
        sharpness[np.bincount(fan_vertices, minlength=net.vertex_count) > 2] = np.inf
    if "cornersPlus2" in rules:  # where a seam ends, and across from a corner
        sharpness[cuts == 1] = np.inf
        sharpness[fan_vertices[is_corner]] = np.inf
    if "boundaries" in rules:
        sharpness[cuts > 0] = np.inf
    return np.where(is_corner & ("cornersOnly" in rules), np.inf, sharpness[fan_vertices])
