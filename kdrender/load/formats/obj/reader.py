"""Reads Wavefront OBJ. The file is parsed once, and its faces are then streamed from their spools."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.load.colors import rgba
from kdrender.load.formats.obj.libraries import materials_named
from kdrender.load.formats.obj.objects import named_objects
from kdrender.load.formats.obj.parser import NORMALS, UVS, VERTICES
from kdrender.load.formats.obj.statements import NamedStart, ObjContents, read_statements
from kdrender.load.formats.obj.wires import Wires, WireStatement, wires_of
from kdrender.load.geometry import flipped
from kdrender.load.model import CHUNK, Channel, Convert, Mesh, Model, Prototype
from kdrender.load.parsing.polygons import triangulate
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

_GREY = 0.8  # for a vertex without a colour, among vertices that have one
_LOOSE_BYTES = 40  # of memory, for a vertex that may be a point


class _VertexColors(NamedTuple):
    """A row of levels for each vertex, and the function that turns such rows into RGBA bytes."""

    levels: NDArray[Any]
    convert: Convert

    def channel(self, indices: NDArray[Any]) -> Channel:
        return Channel(self.levels, indices, self.convert)


class _MaterialRuns(NamedTuple):
    """Runs of triangles that have one material: the first triangle of each, and the number of its material."""

    first_triangles: NDArray[Any]
    materials: NDArray[Any]

    def of_triangles(self, first: int, count: int) -> NDArray[np.int32]:
        """Return the materials of so many consecutive triangles."""
        runs = np.searchsorted(self.first_triangles, np.arange(first, first + count), "right") - 1
        return self.materials[runs].astype(np.int32)


class _MaterialNumbers:
    """Numbers the materials' names in the order in which they are first used."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def of(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))

    def names(self) -> list[str]:
        return list(self._numbers)


def read(source: Source) -> Model:
    """Return the model in an OBJ file."""
    contents = read_statements(source)
    colors = _vertex_colors(source, contents)
    numbers = _MaterialNumbers()
    runs = _material_runs(contents, numbers)

    prototypes = []
    counts_by_object = {TRIANGLE: _triangles_after_each(contents.objects, contents.triangle_count)}
    for kind, wires in _points_and_lines(source, contents).items():
        prototypes.append(Prototype.of([_wire_mesh(contents, kind, wires, colors, numbers)]))
        objects = np.array([statement.object for statement in wires.statements])
        counts_by_object[kind] = np.bincount(objects[wires.owners], minlength=len(contents.objects))

    materials = materials_named(source, contents.libraries, numbers.names(), colors is not None, contents.has_usemtl)
    if contents.triangle_count:
        _warn_of_bad_indices(source, contents)
        is_textured = np.array(["color" in material.maps for material in materials])
        meshes = partial(_triangle_meshes, contents, colors, runs, is_textured)
        prototypes.append(Prototype(meshes, contents.triangle_count))
    prototypes.sort(key=lambda prototype: prototype.kind)

    model = Model.of(str(source.path), prototypes, SceneDescription("+Y", materials))
    model.objects = named_objects(contents.objects, counts_by_object)
    return model


def _triangles_after_each(starts: list[NamedStart], triangle_count: int) -> NDArray[Any]:
    """Return how many triangles lie between each start and the next, or the file's end."""
    return np.diff([start.triangle for start in starts], append=triangle_count)


def _material_runs(contents: ObjContents, numbers: _MaterialNumbers) -> _MaterialRuns:
    """Return a run for each `usemtl` that has triangles. A material that has none gets no number."""
    lengths = _triangles_after_each(contents.material_uses, contents.triangle_count)
    uses = [use for use, length in zip(contents.material_uses, lengths, strict=True) if length]
    return _MaterialRuns(np.array([use.triangle for use in uses]), np.array([numbers.of(use.name) for use in uses]))


def _vertex_colors(source: Source, contents: ObjContents) -> _VertexColors | None:
    """Return the colours that follow the vertices' positions, or else ZBrush's, or None."""
    if len(contents.colors):
        brightest = np.fmax.reduce(contents.colors, axis=None)  # which skips the NaNs
        white = 255 if brightest >= 2 else 1

        def convert(levels: NDArray[Any]) -> NDArray[np.uint8]:
            return rgba(np.where(np.isnan(levels), _GREY * white, levels.astype(float)), white)

        return _VertexColors(contents.colors, convert)
    if not len(contents.zbrush_colors):
        return None
    if len(contents.zbrush_colors) != len(contents.vertices):
        source.warn_once("its #MRGB colours are left out, since there is not one for each vertex")
        return None
    return _VertexColors(contents.zbrush_colors, partial(rgba, white=255))


def _warn_of_bad_indices(source: Source, contents: ObjContents) -> None:
    for column, values, name in ((UVS, contents.uvs, "texture coordinate"), (NORMALS, contents.normals, "normal")):
        if len(values) and contents.corners[:, column].max() >= len(values):
            source.warn_once(f"some faces have the index of a {name} out of range, and go without one")


def _triangle_meshes(
    contents: ObjContents, colors: _VertexColors | None, runs: _MaterialRuns, is_textured: NDArray[np.bool_]
) -> Iterator[Mesh]:
    """Yield the triangles, a chunk of polygons at a time. `is_textured` has a value for each material."""
    first_corner = 0
    first_triangle = 0
    for first_polygon in range(0, len(contents.sizes), CHUNK):
        sizes = contents.sizes[first_polygon : first_polygon + CHUNK]
        corners = contents.corners[first_corner:][: sizes.sum()]
        first_corner += len(corners)
        faces, uv_indices, normal_indices = _triangulated(contents.vertices, corners, sizes)
        materials = runs.of_triangles(first_triangle, len(faces))
        first_triangle += len(faces)
        yield Mesh(
            Channel(contents.vertices, faces),
            normals=_optional_channel(contents.normals, normal_indices),
            uvs=_optional_channel(contents.uvs, uv_indices, flipped),
            colors=_untextured_colors(colors, faces, is_textured[materials]) if colors else None,
            materials=materials,
        )


def _triangulated(vertices: NDArray[Any], corners: NDArray[Any], sizes: NDArray[Any]) -> NDArray[Any]:
    """Return three arrays with a row for each triangle of some polygons: the indices of vertices, UVs and normals."""
    if len(corners) > 3 * len(sizes):
        numbers = triangulate(lambda numbers: vertices[corners[numbers, VERTICES]], sizes)
        corners = corners[numbers]
    return np.ascontiguousarray(corners.reshape(-1, 3, 3).transpose(2, 0, 1))


def _optional_channel(values: NDArray[Any], indices: NDArray[Any], convert: Convert = np.asarray) -> Channel | None:
    """Return a channel of normals or UVs, or None if the file has none. A corner that lacks one gets zeros."""
    if not len(values):
        return None
    is_given = (indices >= 0) & (indices < len(values))
    if is_given.all():
        return Channel(values, indices, convert)
    by_corner = np.where(is_given[..., None], values.take(indices, axis=0, mode="clip"), 0)
    return Channel(by_corner.reshape(indices.size, -1), np.arange(indices.size).reshape(indices.shape), convert)


def _untextured_colors(colors: _VertexColors, faces: NDArray[Any], is_textured: NDArray[np.bool_]) -> Channel | None:
    """Return the colours of some triangles. The textured ones are white, since theirs are a coarser copy."""
    if is_textured.all():
        return None
    channel = colors.channel(faces)
    if not is_textured.any():
        return channel
    by_corner = np.where(is_textured[:, None, None], 255, channel.corners())
    return Channel(by_corner.reshape(-1, 4), np.arange(faces.size).reshape(-1, 3))


def _points_and_lines(source: Source, contents: ObjContents) -> dict[int, Wires]:
    """Return the points and the lines that are drawn, by their kind.

    In a file with neither faces nor `p`, the vertices that no line uses are the points.
    """
    present = [kind for kind, statements in contents.wires.items() if statements]
    has_triangles = contents.triangle_count > 0
    by_kind = {}
    for kind in source.drawn(present, has_triangles):
        with source.sparing_triangles(kind, has_triangles):
            by_kind[kind] = wires_of(source, kind, contents.wires[kind], len(contents.vertices))
    if not has_triangles and POINT not in by_kind:
        if not by_kind:
            _check_is_a_cloud(source, contents)
        by_kind[POINT] = _loose_vertices(source, contents, by_kind.get(LINE))
    return {kind: wires for kind, wires in by_kind.items() if len(wires.indices)}


def _loose_vertices(source: Source, contents: ObjContents, lines: Wires | None) -> Wires:
    """Return the vertices that no line uses, as if each object had one `p` that listed its own."""
    source.check_fits(len(contents.vertices) * _LOOSE_BYTES)
    loose = np.arange(len(contents.vertices))
    if lines is not None:
        loose = np.delete(loose, lines.indices.ravel())
    first_vertices = [start.vertex for start in contents.objects]
    objects = np.searchsorted(first_vertices, loose, "right") - 1
    statements = [WireStatement("", 0, material="", object=number) for number in range(len(contents.objects))]
    return Wires(loose[:, None], objects, statements)


def _check_is_a_cloud(source: Source, contents: ObjContents) -> None:
    """Refuse vertices that were meant to have faces, unless the user has asked for points."""
    if source.wants_points:
        return
    vertex_count = len(contents.vertices)
    if len(contents.uvs):
        sign = "texture coordinates"
    elif len(contents.normals) not in (0, vertex_count):
        sign = "normals that are not one to a vertex"
    elif vertex_count and contents.material_uses[-1].vertex == vertex_count:
        sign = "a material after its last vertex"
    else:
        return
    cause = f"the file is truncated (it has {sign}, and no faces)"
    raise source.error(cause, "copy or export it again, or give --point-radius auto to draw its vertices")


def _wire_mesh(
    contents: ObjContents, kind: int, wires: Wires, colors: _VertexColors | None, numbers: _MaterialNumbers
) -> Mesh:
    materials = np.array([numbers.of(statement.material) for statement in wires.statements], np.int32)
    return Mesh(
        Channel(contents.vertices, wires.indices),
        colors=colors.channel(wires.indices) if colors else None,
        materials=materials[wires.owners],
        kind=kind,
    )
