"""The names that writers give to PLY's properties, and how coordinates and colours are taken from them."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from kdrender.load.colors import rgba, white_level
from kdrender.load.formats.ply.header import PlyElement
from kdrender.load.model import Convert
from kdrender.load.parsing.sampling import sample_of

_SOLID = 0.98  # an alpha, from which on it lacks only by rounding, as after interpolation

POSITION = ("x", "y", "z")
ENDS = ("vertex1", "vertex2")  # of an edge
# Each of these lists the spellings of one attribute, for `PlyElement.spelling`.
NORMALS = [("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z")]
UVS = [("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t")]
COLORS = [("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")]
INDICES = [("vertex_indices",), ("vertex_index",)]


def stacked(records: NDArray[Any], names: tuple[str, ...]) -> NDArray[Any]:
    """Return the named fields of a structured array, side by side along a new last axis. It may be a view."""
    return structured_to_unstructured(records[list(names)])


def positions_of(records: NDArray[Any]) -> NDArray[Any]:
    """Return the coordinates of some vertices."""
    return stacked(records, POSITION)


def white_of(element: PlyElement, levels: NDArray[Any]) -> int:
    """Return the level that stands for white, judging by the type of an element's colours and by some of them."""
    red, _, _ = element.spelling(COLORS)
    dtype = element.properties[red].dtype
    if dtype.kind == "f":
        return white_level(levels)
    if dtype.itemsize == 2 and levels.max() > 255:
        return 65535
    return 255


def translucent_names(element: PlyElement, sample: NDArray[Any]) -> tuple[str, ...]:
    """Return the names of an element's colours and their alpha, or an empty tuple unless that is an opacity.

    Scanners write one alpha for all, which is often 0, or mark points with 0 and 255. An opacity has levels between.
    Editing such a scan makes some too, so an alpha that would hide most of a mesh is no opacity.
    """
    names = element.spelling(COLORS)
    if not names or "alpha" not in element.scalar_names():
        return ()
    white = white_of(element, stacked(sample, names))
    alphas = np.unique(sample["alpha"])
    is_graded = len(alphas) > 1 and ((alphas > 0) & (alphas < _SOLID * white)).any()
    shows_most = np.mean(sample["alpha"] > 0) >= 0.5
    has_same_scale = white / 2 <= alphas[-1] <= white
    return (*names, "alpha") if is_graded and shows_most and has_same_scale else ()


def color_converter(element: PlyElement, records: NDArray[Any], names: tuple[str, ...] = ()) -> Convert | None:
    """Return a function from some of an element's records to their RGBA bytes, or None if it has no colours.

    It reads the properties `names`, or else red, green and blue.
    """
    names = names or element.spelling(COLORS)
    if not names:
        return None
    white = white_of(element, stacked(sample_of(records), names[:3]))
    return lambda rows: rgba(stacked(rows, names), white)
