"""Reads OFF, a text format: a keyword, the counts, a line for each vertex, and then a line for each face.

Letters before the keyword say what follows a vertex's position: N a normal, C a colour, and ST a texture coordinate. A
face has its count of corners, their indices, and perhaps a colour. Two corners make a line, and one a point.
"""

import re
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.load.colors import plain_material, rgba, white_level
from kdrender.load.geometry import point_cloud
from kdrender.load.model import Channel, Convert, Mesh, Model, prototypes_of
from kdrender.load.parsing.polygons import polygon_numbers, triangulate
from kdrender.load.parsing.sampling import sample_of
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE
from kdrender.text import MICROSOFT_NAN, are_numbers, decoded

_GROWTH = 40  # bytes of memory for each byte of the file
_HEADER = re.compile(
    r"(?:(?P<letters>(?:ST|C|N){0,3})OFF\s*)?"
    r"(?P<vertices>\d+)\s+(?P<faces>\d+)"
    r"(?:[ \t]+\d+|\s+\d+(?=[ \t]*\n))?",  # the count of edges, which nothing uses
    re.IGNORECASE,
)
_GREY = ["0.8"] * 3  # for a face without a colour, among faces that have one
_KINDS_BY_SIZE = {1: POINT, 2: LINE}  # of the faces that are no polygons

Rows = list[list[str]]  # the words of each vertex, or of each face


class _Vertices(NamedTuple):
    """A table with a row for each vertex, and the first columns of the normal and the colour, if it has them."""

    table: NDArray[np.float64]
    normal_column: int | None
    color_column: int | None

    def normals(self) -> NDArray[np.float64] | None:
        return self._three_columns(self.normal_column)

    def colors(self) -> NDArray[np.float64] | None:
        return self._three_columns(self.color_column)

    def _three_columns(self, first: int | None) -> NDArray[np.float64] | None:
        return None if first is None else self.table[:, first : first + 3]

    def color_converter(self) -> Convert | None:
        """Return a function from rows of the table to their RGBA bytes, or None if there are no colours."""
        first = self.color_column
        if first is None:
            return None
        white = white_level(sample_of(self.table)[:, first : first + 3])
        return lambda rows: rgba(rows[..., first : first + 3], white)


def read(source: Source) -> Model:
    """Return the model in an OFF file. One without faces is a point cloud."""
    text = decoded(source.whole(_GROWTH))
    source.check_commas(text)
    text = MICROSOFT_NAN.sub("nan", text)
    text = re.sub("#.*", "", text).strip() + "\n"
    header = _HEADER.match(text)
    if not header:
        raise source.error("it does not start as a three-dimensional OFF text file does", "convert it to PLY")
    letters = (header["letters"] or "").upper()
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])

    vertex_rows, face_rows = _split_rows(text[header.end() :], letters, vertex_count, face_count)
    _check_faces(source, face_rows)
    _check_count(source, len(vertex_rows) + len(face_rows), vertex_count + face_count)
    if not vertex_count:
        raise source.error("it has no vertices with x, y and z, and so no triangles", "export it as a mesh")
    vertices = _read_vertices(source, vertex_rows, letters)

    if face_count:
        meshes = _read_faces(source, face_rows[:face_count], vertices)
        prototypes = prototypes_of(meshes)
        is_colored = meshes[0].colors is not None
    else:
        prototypes = [point_cloud(vertices.table, _positions_of, vertices.color_converter())]
        is_colored = vertices.color_column is not None
    return Model.of(str(source.path), prototypes, SceneDescription(materials=[plain_material(is_colored)]))


def _positions_of(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[..., :3]


def _split_rows(body: str, letters: str, vertex_count: int, face_count: int) -> tuple[Rows, Rows]:
    """Return the words of each vertex and of each face. Any lines beyond the counts are taken for faces."""
    lines = [words for words in map(str.split, body.split("\n")) if words]
    vertices_and_first_face = lines[: vertex_count + 1]
    has_one_to_a_line = len(lines) >= vertex_count + face_count and all(
        len(row) >= 3 for row in vertices_and_first_face
    )
    if letters or has_one_to_a_line:
        return lines[:vertex_count], lines[vertex_count:]

    # Without colours, a line may end anywhere.
    words = chain.from_iterable(lines)
    triples = zip(words, words, words, strict=False)
    vertices = [list(position) for position in islice(triples, vertex_count)]
    faces = []
    for size in islice(words, face_count):
        corners = islice(words, int(size)) if size.isdecimal() else ()
        faces.append([size, *corners])
    return vertices, faces


def _words_after_indices(face: list[str]) -> int:
    return len(face) - 1 - int(face[0])


def _check_faces(source: Source, faces: Rows) -> None:
    if not all(face[0].isdecimal() for face in faces):
        raise source.error("a face does not start with its count of corners, so its header may be wrong")
    extra_words = set(map(_words_after_indices, faces))
    if min(extra_words, default=0) < 0:
        raise source.truncated("a face stops short")
    if 1 in extra_words:
        source.warn_once("its faces' colours are places in a colour map, which it does not hold, so they are left out")


def _check_count(source: Source, found: int, promised: int) -> None:
    if found < promised:
        raise source.truncated(f"its header promises {promised:,} lines of data, and it has {found:,}")
    if found > promised:
        source.check_surplus(found - promised, "lines")


def _numbers(source: Source, rows: Rows) -> NDArray[np.float64]:
    """Return the numbers of all these rows in one flat array."""
    try:
        return np.fromstring(" ".join(chain.from_iterable(rows)), sep=" ")
    except ValueError:
        line = next(line for line in map(" ".join, rows) if not are_numbers(line))
        raise source.error(f"a line holds something other than numbers: {line[:40]}") from None


def _read_vertices(source: Source, rows: Rows, letters: str) -> _Vertices:
    shortest = min(map(len, rows))
    unexplained = shortest - 3  # the words that are neither a position, a normal nor a texture coordinate
    if "N" in letters:
        unexplained -= 3
    if "ST" in letters:
        unexplained -= 2
    if not letters and unexplained in (3, 4):  # some writers leave the letter out, and no colour is negative
        is_normal = unexplained == 3 and any(word.startswith("-") for row in rows for word in row[3:6])
        letters = "N" if is_normal else "C"

    widths = {"N": 3, "C": 4 if unexplained > 3 else 3}  # a colour may have an alpha, which is not used
    # The format has the normal before the colour. MeshLab, whose keyword has N before C, has it after.
    order = "CN" if "NC" in letters else "NC"
    first_columns = {}
    width = 3
    for letter in order:
        if letter in letters:
            first_columns[letter] = width
            width += widths[letter]

    numbers = _numbers(source, [row[:width] for row in rows])
    if shortest < width:
        raise source.truncated("a line of vertex stops short")
    return _Vertices(numbers.reshape(-1, width), first_columns.get("N"), first_columns.get("C"))


def _read_faces(source: Source, rows: Rows, vertices: _Vertices) -> list[Mesh]:
    """Return a mesh of the polygons' triangles, and then one for the points and for the lines, if they are drawn."""
    sizes = np.array([int(row[0]) for row in rows])
    numbers = _numbers(source, [row[: 1 + size] for row, size in zip(rows, sizes.tolist(), strict=True)])
    places_of_sizes = np.cumsum(1 + sizes) - (1 + sizes)
    with np.errstate(invalid="ignore"):
        indices = np.nan_to_num(np.delete(numbers, places_of_sizes), nan=-1).astype(np.int64)
    table = vertices.table
    source.check_indices(indices, len(table))
    has_face_colors = any(_words_after_indices(row) >= 3 for row in rows)
    face_colors = _face_colors(source, rows) if has_face_colors and not _are_painted(vertices) else None

    def mesh_of(kind: int, faces: NDArray[Any], owners: NDArray[Any]) -> Mesh:
        colors = None
        if face_colors is not None:
            colors = Channel(face_colors, np.repeat(owners[:, None], faces.shape[1], axis=1))
        elif convert := vertices.color_converter():
            colors = Channel(table, faces, convert)
        normals = vertices.normals()
        return Mesh(
            Channel(table, faces, _positions_of),
            normals=None if normals is None else Channel(normals, faces),
            colors=colors,
            kind=kind,
        )

    triangles = indices[triangulate(lambda corners: table[indices[corners], :3], sizes)]
    meshes = [mesh_of(TRIANGLE, triangles, polygon_numbers(sizes))]
    first_corners = np.cumsum(sizes) - sizes
    for size, kind in _KINDS_BY_SIZE.items():
        if source.drawn([kind], has_triangles=len(triangles) > 0):
            owners = np.flatnonzero(sizes == size)
            meshes.append(mesh_of(kind, indices[first_corners[owners, None] + np.arange(size)], owners))
    return meshes


def _are_painted(vertices: _Vertices) -> bool:
    """Tell whether the vertices have more than one colour among them."""
    colors = vertices.colors()
    return colors is not None and len(np.unique(sample_of(colors), axis=0)) > 1


def _face_colors(source: Source, rows: Rows) -> NDArray[np.uint8]:
    """Return the RGBA bytes of each face. Each may count its levels to 1 or to 255, whatever the others do."""
    words = []
    for row in rows:
        color = row[1 + int(row[0]) :][:3]
        words.append(color if len(color) == 3 else _GREY)
    levels = _numbers(source, words).reshape(-1, 3)
    counts_to_255 = (levels >= 2).any(axis=1)
    levels[counts_to_255] /= 255
    return rgba(levels, white_level(levels))  # levels of 16 bits are still far above 1
