"""The table from which an emitting triangle is chosen in proportion to its power."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.records import FACE, TriangleRows
from kdrender.scene.regions import EMITTER_ROW
from kdrender.shapes.triangle import TRIANGLE_BYTES

FOUND = np.dtype([("triangle", "<i8"), ("face", "<i4"), ("power", "<f8")])


def emitters_in(rows: TriangleRows, order: NDArray[np.int32], densities: NDArray[np.float64]) -> NDArray[Any]:
    """A region's, with positions from its start. `densities` has each row's power a unit of area."""
    places = np.flatnonzero(densities[order] > 0)
    taken = rows[order[places]]
    a, b, c = taken[:, :FACE].astype(float).reshape(-1, 3, 3).swapaxes(0, 1)
    found = np.empty(len(places), FOUND)
    found["triangle"], found["face"] = places * TRIANGLE_BYTES, taken.view(np.int32)[:, FACE]
    found["power"] = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2 * densities[order[places]]
    return found[found["power"] > 0]


def emitter_table(found: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """The table and the total power. A triangle that lies in several regions counts once."""
    found = found[np.unique(found["face"], return_index=True)[1]]
    table, ends = np.empty(len(found), EMITTER_ROW), np.cumsum(found["power"])
    table["triangle"], table["first"] = found["triangle"], (ends - found["power"]) / ends[-1]
    table["share"] = np.diff(table["first"], append=np.float32(1))
    return table, float(ends[-1])
