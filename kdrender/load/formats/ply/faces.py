"""Turns PLY's polygons or triangle strips into meshes, with their normals, colours and materials."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import linear_from_srgb, triple
from kdrender.description.material import WHITE, Bitmap, Material, TextureRef
from kdrender.load.colors import plain_material, rgba
from kdrender.load.formats.ply.header import Column, Columns, Ply, records_of
from kdrender.load.formats.ply.properties import (
    COLORS,
    INDICES,
    NORMALS,
    UVS,
    color_converter,
    positions_of,
    stacked,
    translucent_names,
    white_of,
)
from kdrender.load.geometry import flipped
from kdrender.load.model import Channel, Convert, Mesh, Prototype
from kdrender.load.parsing.polygons import polygon_numbers, triangle_counts, triangulate, unstrip
from kdrender.load.parsing.sampling import sample_of
from kdrender.load.source import Source

_TEXTURE_COMMENT = "texturefile"
_END_OF_STRIP = -1
_NOT_AN_INDEX = -2


class PlyFaces:
    """The element `face` or `tristrips` of a file, whose chunks become meshes as they are streamed.

    A file may colour its faces in several ways at once. Only the first that it has is used: textures, the vertices'
    colours, the faces' colours, and then the element `material`.
    """

    def __init__(
        self, source: Source, ply: Ply, name: str, vertices: NDArray[Any], vertex_values: Convert | None
    ) -> None:
        self._source = source
        self._element = ply.element(name)
        self._are_strips = name == "tristrips"
        self._vertex_element = ply.element("vertex")
        self._vertices = vertices
        self._vertex_values = vertex_values
        self._scalar = None if vertex_values or self._are_strips else source.scalars.pick(self._element.scalar_names())
        indices = self._element.spelling(INDICES) or self._element.integer_lists()
        if len(indices) != 1:
            raise source.error("its faces have no vertex_indices")
        self._indices_name = indices[0]
        self._normal_names = self._vertex_element.spelling(NORMALS)
        self._uv_names = self._vertex_element.spelling(UVS)

        source.assets.spare(_texture_files(ply))
        has_uvs = bool(self._uv_names) or "texcoord" in self._element.properties
        self._bitmaps = [source.assets.bitmap(file) for file in _texture_files(ply)] if has_uvs else []
        self._vertex_colors = None
        self._face_colors = None
        translucent: tuple[str, ...] = ()
        if not any(self._bitmaps):  # beside a texture, colours are a coarser copy of it
            if self._has_painted_vertices():
                translucent = translucent_names(self._vertex_element, sample_of(vertices))
                self._vertex_colors = color_converter(self._vertex_element, vertices, translucent)
            elif not self._are_strips and self._element.spelling(COLORS):
                sample = self._sample_of_colors()
                translucent = translucent_names(self._element, sample)
                self._face_colors = color_converter(self._element, sample, translucent)

        is_colored = bool(self._vertex_colors or self._face_colors)
        self._listed_materials = [] if self._bitmaps or is_colored else _listed_materials(ply)
        textured_materials = [_textured_material(bitmap) for bitmap in self._bitmaps]
        self.materials = textured_materials or self._listed_materials or [plain_material(is_colored)]
        if translucent:
            self.materials = [replace(material, alpha="blend") for material in self.materials]

    def prototype(self) -> Prototype:
        """Return the triangles. They are counted here, and are read again whenever their meshes are asked for."""
        count = 0
        for columns in self._element.chunks([self._indices_name]):
            if self._are_strips:
                count += len(self._mesh(columns))
            else:
                count += int(triangle_counts(columns[self._indices_name].sizes).sum())
        return Prototype(self._meshes, count)

    def _has_painted_vertices(self) -> bool:
        """Tell whether the vertices have colours. One colour for all does not count if the faces have their own."""
        names = self._vertex_element.spelling(COLORS)
        if not names:
            return False
        if not self._element.spelling(COLORS):
            return True
        return len(np.unique(stacked(sample_of(self._vertices), names), axis=0)) > 1

    def _color_names(self) -> list[str]:
        """Return the properties of the faces' own colours, with any alpha."""
        return [name for name in (*self._element.spelling(COLORS), "alpha") if name in self._element.scalar_names()]

    def _color_records(self, columns: Columns) -> NDArray[Any]:
        """Return a structured array of the colours in one chunk of the faces."""
        return records_of({name: columns[name].values for name in self._color_names()})

    def _sample_of_colors(self) -> NDArray[Any]:
        """Return the colours of some faces from all over the file."""
        chunks = map(self._color_records, self._element.chunks(self._color_names()))
        return np.concatenate([sample_of(records).copy() for records in chunks])

    def _meshes(self) -> Iterator[Mesh]:
        names = [self._indices_name]
        if self._face_colors:
            names += self._color_names()
        if not self._are_strips:
            optional = ["texcoord", "texnumber"]
            if self._listed_materials:
                optional.append("material_index")
            names += [name for name in optional if name in self._element.properties]
        if self._scalar and self._scalar not in names:
            names.append(self._scalar)
        return map(self._mesh, self._element.chunks(names))

    def _mesh(self, columns: Columns) -> Mesh:
        """Return the triangles of one chunk of the element."""
        indices, sizes = columns[self._indices_name]
        if indices.dtype.kind == "f":
            indices = np.nan_to_num(indices, nan=_NOT_AN_INDEX)
        with np.errstate(invalid="ignore"):
            indices = indices.astype(np.int64)
        faces, corners = self._triangulated(indices, sizes)

        normals = uvs = colors = None
        if self._normal_names:
            normals = Channel(self._vertices, faces, partial(stacked, names=self._normal_names))
        if "texcoord" in columns:
            uvs = _corner_uvs(columns["texcoord"], sizes, corners)
        elif self._uv_names:
            uvs = Channel(self._vertices, faces, lambda rows: flipped(stacked(rows, self._uv_names)))
        if self._vertex_colors:
            colors = Channel(self._vertices, faces, self._vertex_colors)
        elif self._face_colors:
            colors = _by_polygon(self._face_colors(self._color_records(columns)), sizes)
        positions = Channel(self._vertices, faces, positions_of)
        materials = self._material_numbers(columns, sizes, faces)
        values = self._values(columns, sizes, faces)
        return Mesh(positions, normals, uvs, colors=colors, materials=materials, values=values)

    def _values(self, columns: Columns, sizes: NDArray[Any], faces: NDArray[Any]) -> Channel | None:
        if self._vertex_values:
            return Channel(self._vertices, faces, self._vertex_values)
        return _by_polygon(columns[self._scalar].values, sizes) if self._scalar else None

    def _triangulated(self, indices: NDArray[Any], sizes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """Return each triangle's vertices and, if polygons had to be cut, the places of those in `indices`."""
        if self._are_strips:
            self._source.check_indices(indices[indices != _END_OF_STRIP], len(self._vertices))
            return unstrip(np.insert(indices, np.cumsum(sizes), _END_OF_STRIP)), None
        self._source.check_indices(indices, len(self._vertices))
        if (sizes == 3).all():
            return indices.reshape(-1, 3), None
        corners = triangulate(lambda numbers: positions_of(self._vertices[indices[numbers]]), sizes)
        return indices[corners], corners

    def _material_numbers(self, columns: Columns, sizes: NDArray[Any], faces: NDArray[Any]) -> NDArray[np.int32] | int:
        """Return the number of each triangle's material, or 0 if they all have the first."""
        last = len(self.materials) - 1
        if "texnumber" in columns and len(self._bitmaps) > 1:
            numbers = columns["texnumber"].values[polygon_numbers(sizes)]
        elif "material_index" in columns:
            numbers = columns["material_index"].values[polygon_numbers(sizes)]
        elif self._listed_materials and "material_index" in self._vertex_element.properties:
            numbers = self._vertices["material_index"][faces[:, 0]]
        else:
            return 0
        return np.asarray(np.nan_to_num(numbers).clip(0, last), np.int32)


def _by_polygon(entries: NDArray[Any], sizes: NDArray[Any]) -> Channel:
    """Return the channel in which all the corners of each polygon's triangles have its entry."""
    return Channel(entries, np.repeat(polygon_numbers(sizes)[:, None], 3, axis=1))


def _texture_files(ply: Ply) -> list[str]:
    """Return the images that the header names in comments such as `TextureFile wall.png`."""
    comments = (comment for comment in ply.comments if comment.lower().startswith(_TEXTURE_COMMENT))
    return [comment[len(_TEXTURE_COMMENT) :].strip() for comment in comments]


def _textured_material(bitmap: Bitmap | None) -> Material:
    return Material(color=WHITE, maps={"color": TextureRef(bitmap)} if bitmap else {})


def _listed_materials(ply: Ply) -> list[Material]:
    """Return the materials of the element `material`, of which only the colours are read."""
    element = ply.element("material")
    names = element.spelling(COLORS)
    if not element.count or not names:
        return []
    levels = stacked(element.scalars(), names)
    colors = rgba(levels, white_of(element, levels))[:, :3].tolist()
    return [Material(color=triple(linear_from_srgb(level / 255) for level in color)) for color in colors]


def _corner_uvs(texcoords: Column, sizes: NDArray[Any], corners: NDArray[Any] | None) -> Channel:
    """Return the UVs that polygons list for their corners. One whose list has the wrong length gets zeros."""
    uvs = np.zeros((sizes.sum(), 2))
    is_complete = texcoords.sizes == 2 * sizes
    uvs[np.repeat(is_complete, sizes)] = texcoords.values[np.repeat(is_complete, texcoords.sizes)].reshape(-1, 2)
    if corners is None:
        corners = np.arange(len(uvs)).reshape(-1, 3)
    return Channel(uvs, corners, flipped)
