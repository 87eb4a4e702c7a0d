"""The table that says where each region keeps its triangles and their attributes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import Int, Long
from kdrender.lanes.layout import dtype_of
from kdrender.optics.lights.area import EmitterGroup, EmitterRow

# Words a triangle. An attribute's place in a region counts bytes from its start; 0 says that it is absent.
ATTRIBUTES = {"normals": 3, "uvs": 6, "second_uvs": 6, "colors": 3, "materials": 1, "tangents": 3}


FLAT = 0  # the code of a corner that takes its face's own normal
WHITE = -1  # as RGBA bytes


class RegionRow(NamedTuple):
    """A row of the region table."""

    start: Long
    triangles: Int
    normals: Int
    uvs: Int
    second_uvs: Int
    colors: Int
    materials: Int
    material: Int
    color: Int
    tangents: Int  # a file stores these two only if it requires tangents
    unused: Int


REGION_ROW, EMITTER_ROW, GROUP_ROW = dtype_of(RegionRow), dtype_of(EmitterRow), dtype_of(EmitterGroup)


SHORT_REGION_ROW = np.dtype([(name, REGION_ROW[name]) for name in RegionRow._fields[:-2]])


def converted_regions(rows: NDArray[Any], row: np.dtype[Any]) -> NDArray[Any]:
    """From short rows to whole ones, or back."""
    converted, shared = np.zeros(len(rows), row), list(RegionRow._fields[:-2])
    converted[shared] = rows[shared]
    return converted
