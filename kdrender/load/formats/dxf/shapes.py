"""The geometry of a drawing's entities, as polygons, polylines and points."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from ezdxf.math import BoundingBox, Vec3
from ezdxf.path import make_path
from ezdxf.render import MeshBuilder

from kdrender.load.source import Source
from kdrender.load.subdivision.cage import Cage
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

# Flat fills are among these. They are drawn as their outlines, since they would hide the lines in their plane.
_CURVES = {"LINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE", "HELIX", "LWPOLYLINE", "POLYLINE"}
_FILLS = {"SOLID", "TRACE", "HATCH", "MPOLYGON"}
DRAWN_TYPES = {"3DFACE", "MESH", "POINT", *_CURVES, *_FILLS}
_WITH_LIDS = {"CIRCLE", "SOLID", "TRACE"}  # when they have a thickness
_TOLERANCE = 1e-3  # how far a segment may stray from its curve, over the size of that curve


class DrawnShape(NamedTuple):
    """A polygon, a polyline or a point."""

    kind: int  # of the primitives that it becomes
    corners: list[Any]
    face_record: Any = None  # in a polyface mesh, which may give each face a colour


def shapes_of(entity: Any) -> Iterator[DrawnShape]:
    """Yield the shapes of an entity of one of the `DRAWN_TYPES`, in the coordinates of its block."""
    kind = entity.dxftype()
    if kind == "POINT":
        yield DrawnShape(POINT, [entity.dxf.location])
    elif kind == "3DFACE":
        yield DrawnShape(TRIANGLE, entity.wcs_vertices())
    elif kind == "MESH":
        yield from _faces(MeshBuilder.from_mesh(entity))
    elif kind == "POLYLINE" and entity.is_polygon_mesh:
        yield from _faces(MeshBuilder.from_polyface(entity))
    elif kind == "POLYLINE" and entity.is_poly_face_mesh:
        for *vertices, record in entity.faces():
            corners = [vertex.dxf.location for vertex in vertices]
            yield DrawnShape(TRIANGLE if len(corners) > 2 else LINE, corners, record)
    else:
        for polyline in _flattened(entity):
            yield from _with_thickness(entity, polyline)


def cage_of(source: Source, mesh: Any) -> Cage:
    """Return the control mesh of a `MESH` that has levels of smoothness."""
    points = np.array(list(mesh.vertices), float).reshape(-1, 3)
    faces = [face for face in mesh.faces if len(face) >= 3]
    vertices = np.array([vertex for face in faces for vertex in face], np.int64)
    source.check_indices(vertices, len(points))
    edges = np.array(list(mesh.edges), np.int64).reshape(-1, 2)[: len(mesh.creases)]
    creases = np.array(mesh.creases, float)[: len(edges)]
    return Cage(
        points,
        np.array([len(face) for face in faces], np.int64),
        vertices,
        creases=edges,
        crease_sharpness=np.where(creases < 0, np.inf, creases),  # -1 stands for "always"
        level=mesh.dxf.subdivision_levels,
    )


def _faces(mesh: Any) -> Iterable[DrawnShape]:
    return (DrawnShape(TRIANGLE, list(corners)) for corners in mesh.faces_as_vertices())


def _flattened(entity: Any) -> Iterator[list[Any]]:
    """Yield the corners of the polylines that follow a curve, or the boundaries of a fill."""
    for path in make_path(entity).sub_paths():
        if not len(path):
            continue
        size = BoundingBox(path.control_vertices()).size.magnitude
        if size > 0:
            yield list(path.flattening(size * _TOLERANCE))


def _with_thickness(entity: Any, polyline: list[Any]) -> Iterator[DrawnShape]:
    """Yield the polyline itself, or the wall that it sweeps if the entity has a thickness."""
    thickness = entity.dxf.get("thickness", 0) if entity.dxf.is_supported("thickness") else 0
    if not thickness:
        yield DrawnShape(LINE, polyline)
        return
    rise = Vec3(entity.dxf.extrusion).normalize(thickness)
    for start, end in pairwise(polyline):
        yield DrawnShape(TRIANGLE, [start, end, end + rise, start + rise])
    if entity.dxftype() in _WITH_LIDS:
        ring = polyline[:-1]
        yield DrawnShape(TRIANGLE, ring[::-1])
        yield DrawnShape(TRIANGLE, [corner + rise for corner in ring])
