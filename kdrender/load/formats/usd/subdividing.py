"""Describes a mesh that asks for subdivision as a cage, and carries its primvars over to the surface."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.usd.geometry import Polygons, Primitives
from kdrender.load.formats.usd.primvars import Primvar, value_of
from kdrender.load.geometry import polylines
from kdrender.load.model import Channel
from kdrender.load.subdivision.cage import Cage
from kdrender.load.subdivision.seams import LINEAR_RULES
from kdrender.load.subdivision.surface import Surface
from kdrender.shapes.primitive import TRIANGLE


def cage_of(prim: Any, time: Any, points: NDArray[Any], polygons: Polygons) -> Cage | None:
    """Return a mesh's cage, or None if it does not ask for a smooth surface.

    The schema's default is catmullClark, which plain meshes are often left with. So only an authored scheme counts.
    """
    scheme = prim.GetAttribute("subdivisionScheme")
    if not (scheme and scheme.HasAuthoredValue() and scheme.Get() in ("catmullClark", "loop")):
        return None
    creases, crease_sharpness = _creases(prim, time)
    sharp_points = np.array(value_of(prim, "cornerIndices", time), np.int64)
    point_sharpness = np.array(value_of(prim, "cornerSharpnesses", time), float)
    return Cage(
        points,
        polygons.sizes,
        polygons.vertices,
        scheme=scheme.Get(),
        boundary=value_of(prim, "interpolateBoundary", time, "edgeAndCorner"),
        creases=creases,
        crease_sharpness=crease_sharpness,
        sharp_points=sharp_points[: len(point_sharpness)],
        point_sharpness=point_sharpness[: len(sharp_points)],
        holes=np.array(value_of(prim, "holeIndices", time), np.int64),
        is_clockwise=value_of(prim, "orientation", time) == "leftHanded",
    )


def _creases(prim: Any, time: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the two points and the sharpness of each creased edge. A file has one for each crease or for each edge."""
    indices = np.array(value_of(prim, "creaseIndices", time), np.int64)
    lengths = np.array(value_of(prim, "creaseLengths", time), np.int64)
    sharpness = np.array(value_of(prim, "creaseSharpnesses", time), float)
    if (lengths < 1).any() or lengths.sum() != len(indices):
        return np.zeros((0, 2), np.int64), np.zeros(0)
    if len(sharpness) == len(lengths):
        sharpness = sharpness.repeat(lengths - 1)
    edges = polylines(indices, lengths)
    return edges[: len(sharpness)], sharpness[: len(edges)]


def subdivided_triangles(prim: Any, time: Any, cage: Cage, level: int, primvars: dict[str, Primvar]) -> Primitives:
    """Return the triangles of a cage's surface, which has normals of its own."""
    surface = Surface(cage, level)
    rule = value_of(prim, "faceVaryingLinearInterpolation", time)

    def channel(primvar: Primvar) -> Channel:
        values = primvar.flattened()
        if primvar.interpolation == "faceVarying":
            return surface.per_corner(values, rule if rule in LINEAR_RULES else "cornersPlus1")
        if primvar.interpolation == "varying":
            return surface.per_corner(values[cage.vertices], "all")
        if primvar.interpolation == "vertex":
            unused = max(len(cage.points) - len(values), 0)
            return surface.per_point(np.pad(values, ((0, unused), (0, 0))))
        rows = surface.polygons * (primvar.interpolation == "uniform")
        return Channel(values, rows[:, None].repeat(3, axis=1))

    channels = {name: channel(primvar) for name, primvar in primvars.items() if name != "normals"}
    return Primitives(TRIANGLE, surface.positions, surface.polygons, channels | {"normals": surface.normals})
