"""Works out the vertex colours of a prim whose materials read primvars that vary over it."""

import numpy as np
from numpy.typing import NDArray

from kdrender.load.colors import linear_rgba
from kdrender.load.formats.usd.geometry import Primitives
from kdrender.load.formats.usd.shading.formula import Formula, PrimvarValue, Values, evaluated, primvars_of, widened
from kdrender.load.model import Channel


def vertex_colors(primitives: Primitives, paints: tuple[Formula, ...], looks: NDArray[np.int32]) -> Channel | None:
    """Return the vertex colours that each primitive's look gives it, or None if they are all white."""
    blocks = [np.full((1, 4), 255, np.uint8)]
    indices = np.zeros_like(primitives.positions.indices)
    for place, paint in enumerate(paints):
        is_own = looks == place
        if primvars_of(paint) and is_own.any():
            colors = _paint_at_corners(paint, primitives, is_own)
            indices[is_own] = colors.indices + sum(map(len, blocks))
            blocks.append(colors.values)
    return Channel(np.concatenate(blocks), indices) if len(blocks) > 1 else None


def _paint_at_corners(paint: Formula, primitives: Primitives, chosen: NDArray[np.bool_]) -> Channel:
    """Return a paint's colours on some primitives. With a single primvar, it is worked out once for each value."""
    channels = {name: primitives.channels[name] for name in primvars_of(paint) if name in primitives.channels}
    if len(channels) == 1:
        [(name, channel)] = channels.items()
        indices = channel.indices[chosen]
        rows = {name: channel.values[: indices.max() + 1]}
    else:
        rows = {name: channel.values[channel.indices[chosen].ravel()] for name, channel in channels.items()}
        indices = np.arange(primitives.positions.indices[chosen].size).reshape(chosen.sum(), -1)
    absent = np.full((indices.max() + 1, 1), np.nan)

    def values_of(primvar: PrimvarValue) -> Values:
        values = widened(rows.get(primvar.name, absent))
        return np.where(np.isnan(values), np.array(primvar.fallback.values, np.float32), values)

    return Channel(linear_rgba(evaluated(paint, values_of)), indices)
