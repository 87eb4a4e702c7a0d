"""Reads a PLY as a model: polygons or strips as triangles, edges as lines, and vertices as points or splats."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.load.colors import plain_material
from kdrender.load.formats.ply.elements import read_elements
from kdrender.load.formats.ply.faces import PlyFaces
from kdrender.load.formats.ply.header import Ply, PlyElement
from kdrender.load.formats.ply.properties import ENDS, POSITION, color_converter, positions_of, stacked
from kdrender.load.geometry import point_cloud
from kdrender.load.model import Channel, Convert, Mesh, Model, Prototype
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE

_EDGE_BYTES = 48  # of memory
_HARMLESS = ("camera", "range_grid")


def read(source: Source) -> Model:
    """Return the model in a PLY file. If it has no faces, the vertices that no edge uses are its points."""
    ply = read_elements(source)
    vertex_element = ply.element("vertex")
    if _holds_splats(ply):
        from kdrender.load.formats.ply.splats import model_of_splats

        return model_of_splats(source, ply)
    if not vertex_element.count or not vertex_element.spelling([POSITION]):
        raise source.error("it has no vertices with x, y and z, and so no triangles", "export it as a mesh")
    faces_name = "face" if ply.element("face").count else "tristrips"
    if ply.element("face").count and ply.element("tristrips").count:
        raise source.unsupported("it has both faces and triangle strips", "export it with faces alone")
    _warn_of_what_is_not_read(source, ply, faces_name)
    vertices = vertex_element.scalars()

    scalar = source.scalars.pick(vertex_element.scalar_names())
    values = itemgetter(scalar) if scalar else None
    description = SceneDescription()
    materials = description.materials
    prototypes = []
    has_faces = ply.element(faces_name).count > 0
    if has_faces:
        faces = PlyFaces(source, ply, faces_name, vertices, values)
        prototypes.append(faces.prototype())
        materials += faces.materials

    has_triangles = any(prototype.count for prototype in prototypes)
    colors = color_converter(vertex_element, vertices)
    points = vertices[:0] if has_faces else vertices
    if source.drawn([LINE] if _has_edges(ply) else [], has_triangles):
        with source.sparing_triangles(LINE, has_triangles):
            lines = _lines(source, ply.element("edge"), vertices, colors, material=len(materials))
            if values:
                lines = replace(lines, values=lines.positions._replace(convert=values))
            prototypes.append(Prototype.of([lines]))
            materials.append(plain_material(lines.colors is not None))
            if not has_faces:
                points = np.delete(vertices, lines.positions.indices.ravel())
    if len(points):
        prototypes.append(point_cloud(points, positions_of, colors, material=len(materials), values=values))
        materials.append(plain_material(colors is not None))
    return Model.of(str(source.path), prototypes, description)


def _holds_splats(ply: Ply) -> bool:
    marks = [("packed_position",), ("f_dc_0", "scale_0"), ("opacity", "scale_0", "rot_0")]
    return bool(ply.element("vertex").spelling(marks)) and not ply.element("face").count


def _has_edges(ply: Ply) -> bool:
    edges = ply.element("edge")
    return edges.count > 0 and bool(edges.spelling([ENDS]))


def _warn_of_what_is_not_read(source: Source, ply: Ply, faces_name: str) -> None:
    """Warn of unknown elements. Other properties are measurements, shown only on request."""
    understood = {"vertex", faces_name, "material", *_HARMLESS}
    if _has_edges(ply):
        understood.add("edge")
    for name, element in ply.elements.items():
        if element.count and name not in understood:
            source.pass_over("element", name)


def _lines(
    source: Source, element: PlyElement, vertices: NDArray[Any], vertex_colors: Convert | None, material: int
) -> Mesh:
    """Return the element `edge` as line segments, in their own colours or else in their vertices'."""
    edges = element.scalars()
    source.check_fits(len(edges) * _EDGE_BYTES + len(vertices))
    ends = stacked(edges, ENDS).astype(np.int64)
    source.check_indices(ends, len(vertices))
    colors = None
    if edge_colors := color_converter(element, edges):
        colors = Channel(edges, np.arange(len(edges)).repeat(2).reshape(-1, 2), edge_colors)
    elif vertex_colors:
        colors = Channel(vertices, ends, vertex_colors)
    return Mesh(Channel(vertices, ends, positions_of), colors=colors, materials=material, kind=LINE)
