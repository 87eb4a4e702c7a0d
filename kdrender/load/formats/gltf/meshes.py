"""Reads the primitives of a glTF's meshes, and collects the materials that they use."""

from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Material
from kdrender.load.colors import linear_rgba, plain_material
from kdrender.load.formats.gltf.accessors import Accessors, PrimitiveData, color_levels
from kdrender.load.formats.gltf.document import GltfDocument, Json, extension
from kdrender.load.formats.gltf.extensions import SPLATTING
from kdrender.load.formats.gltf.materials import material_of
from kdrender.load.formats.gltf.modes import MODES, POINTS, TRIANGLES, faces_of, kind_of
from kdrender.load.formats.gltf.posing import Vectors, influences_of, morphed, skinned
from kdrender.load.formats.gltf.vrm import MTOON, material_fields
from kdrender.load.model import SPLAT, Channel, Mesh
from kdrender.load.parsing.skinning import SKINNED_BYTES, Influences, Skin

# Bytes of memory. A strip or a fan has a whole triangle for each index.
_TRIANGLE_INDEX_BYTES = 16
_OTHER_INDEX_BYTES = 80
_COLOR_BYTES = 150
_WIDTHS = {"positions": 3, "normals": 3, "colors": 4, "uvs": 2, "second_uvs": 2, "tangents": 4}  # of a mesh's channels


class MeshUse(NamedTuple):
    """A mesh as a node asks for it."""

    mesh: int
    weights: tuple[float, ...]  # of its morph targets
    is_tinted: bool  # its instances have colours


class _AddedMaterial(NamedTuple):
    number: int
    uv_sets: list[int]  # which of the file's are its first and its second
    takes_colors: bool  # of the vertices


class _Unposed(PrimitiveData):
    """A primitive's data, with all that is made of it and is the same in every pose."""

    @cached_property
    def faces(self) -> NDArray[Any]:
        """Return a row of indices for each face. A primitive without indices takes its vertices in order."""
        count = len(self["POSITION"]) if self.indices is None else len(self.indices)
        self.source.check_fits(count * (_TRIANGLE_INDEX_BYTES if self.mode == TRIANGLES else _OTHER_INDEX_BYTES))
        indices = np.arange(count) if self.indices is None else self.indices
        return faces_of(indices, self.mode)

    @cached_property
    def colors(self) -> NDArray[np.uint8] | None:
        """Return sRGB bytes for the vertex colours, if there are any."""
        colors = self.get("COLOR_0")
        if colors is None:
            return None
        self.source.check_fits(len(colors) * _COLOR_BYTES)
        return linear_rgba(color_levels(colors))

    @cached_property
    def influences(self) -> Influences:
        return influences_of(self)


class Primitives:
    """The data of a document's primitives. If it is to be posed again, each is decoded only once."""

    def __init__(self, document: GltfDocument) -> None:
        self.accessors = Accessors(document)
        self._keeps = document.source.playback.choice.is_played
        self._kept: dict[int, _Unposed] = {}  # by the identity of its attributes, which all poses share

    def __getitem__(self, primitive: Json) -> _Unposed:
        key = id(primitive["attributes"])
        data = self._kept.get(key) or _Unposed(self.accessors, primitive)
        if self._keeps:
            self._kept[key] = data
        return data


def _has_splats(primitive: Json) -> bool:
    return primitive.get("mode") == POINTS and SPLATTING in primitive.get("extensions", ())


class GltfMeshes:
    """Reads a document's meshes, one kind of primitive at a time, and appends their materials to a list."""

    def __init__(self, document: GltfDocument, primitives: Primitives, materials: list[Material]) -> None:
        self._data = primitives
        self._accessors = primitives.accessors
        self._document = document
        self._source = document.source
        self._materials = materials
        self._material = cache(partial(_add_material, document, materials))
        self._primitives: dict[tuple[int, int], list[Json]] = {}  # by mesh and kind, those not known to be empty
        self._unskinned: dict[tuple[MeshUse, int], list[Mesh]] = {}
        self.kinds_met: set[int] = set()  # in the meshes that have been asked for

    def unskinned(self, use: MeshUse, kind: int) -> list[Mesh]:
        """Return what `posed` does. Nodes with equal arguments get the same meshes, and so one prototype."""
        if (use, kind) not in self._unskinned:
            self._unskinned[use, kind] = self.posed(use, kind)
        return self._unskinned[use, kind]

    def posed(self, use: MeshUse, kind: int, skin: Skin | None = None) -> list[Mesh]:
        """Return a mesh's primitives of one kind, as its morph weights and a skin pose them.

        A primitive that turns out to be empty is left out, and is not posed again for another node.
        """
        index = use.mesh
        if (index, kind) not in self._primitives:
            self._primitives[index, kind] = self._primitives_of(index, kind)
        meshes = []
        with_faces = []
        for primitive in self._primitives[index, kind]:
            mesh = self._read_primitive(primitive, use, skin)
            if len(mesh):
                meshes.append(mesh)
                with_faces.append(primitive)
        self._primitives[index, kind] = with_faces
        return meshes

    def _primitives_of(self, index: int, kind: int) -> list[Json]:
        """Return those of a mesh's primitives that have positions and are of one kind."""
        primitives = []
        for primitive in self._document.item("meshes", index)["primitives"]:
            if "POSITION" not in primitive["attributes"]:
                continue
            mode = primitive.get("mode", TRIANGLES)
            if mode not in MODES:
                raise self._source.error(f"a primitive of mesh {index} has a mode that glTF does not")
            own_kind = SPLAT if _has_splats(primitive) and not self._source.wants_points else kind_of(mode)
            self.kinds_met.add(own_kind)
            if own_kind == kind:
                primitives.append(primitive)
        return primitives

    def _read_primitive(self, primitive: Json, use: MeshUse, skin: Skin | None) -> Mesh:
        data = self._data[primitive]
        if _has_splats(primitive):
            return self._read_splats(data, extension(primitive, SPLATTING))
        material_index = self._material_index(primitive)
        is_white = material_index is None and (use.is_tinted or "COLOR_0" in data)
        material, uv_sets, takes_colors = self._material(material_index, is_white)

        vectors: Vectors = {name: data[name][:, :3] for name in ("POSITION", "NORMAL") if name in data}
        tangents = data.get("TANGENT") if "NORMAL" in data else None  # glTF says to ignore them without normals
        if tangents is not None:
            vectors["TANGENT"] = tangents[:, :3]
        vectors = morphed(self._accessors, vectors, primitive.get("targets", ()), use.weights)
        if skin is not None:
            self._source.check_fits(len(vectors["POSITION"]) * SKINNED_BYTES)
            vectors = skinned(self._source, vectors, data.influences, skin)
        faces = data.faces

        arrays = {
            "positions": vectors["POSITION"],
            "normals": vectors.get("NORMAL"),
            "colors": data.colors if takes_colors else None,
        }
        for name, uv_set in zip(("uvs", "second_uvs"), uv_sets, strict=False):
            arrays[name] = data.get(f"TEXCOORD_{uv_set}")
        if tangents is not None and self._materials[material].needs_tangents:
            signs = tangents[:, 3:] if tangents.shape[1] > 3 else np.ones((len(tangents), 1), np.float32)
            arrays["tangents"] = np.hstack([vectors["TANGENT"], signs])
        channels: dict[str, Any] = {
            name: self._channel(name, values, faces) for name, values in arrays.items() if values is not None
        }
        return Mesh(**channels, materials=material, kind=kind_of(data.mode))

    def _read_splats(self, data: _Unposed, fields: Json) -> Mesh:
        """Return a primitive's splats, which take no material, or their centres if points are asked for."""
        from kdrender.load.formats.gltf.splats import cloud_of

        cloud = cloud_of(data, fields)
        self._source.check_indices(data.faces, cloud.size)
        return cloud.mesh(data.faces[:, 0], self._source.wants_points, self._material(None, True).number)

    def _channel(self, name: str, values: NDArray[Any], faces: NDArray[Any]) -> Channel:
        self._source.check_indices(faces, len(values))
        if values.shape[1] != _WIDTHS[name]:
            raise self._source.error(f"an accessor has the wrong type for {name}")
        return Channel(values, faces)

    def _material_index(self, primitive: Json) -> int | None:
        """Return the index of a primitive's material in the variant that the user has chosen, or else of its own."""
        wanted = self._source.variant
        if wanted is not None and wanted in self._source.variants:
            variant = self._source.variants.index(wanted)
            for mapping in extension(primitive, "KHR_materials_variants").get("mappings", ()):
                if variant in mapping["variants"]:
                    return int(mapping["material"])
        return primitive.get("material")


def _add_material(
    document: GltfDocument, materials: list[Material], index: int | None, is_white: bool
) -> _AddedMaterial:
    """Add the material of an index, or the plain one for None, which is white if colours are to multiply it."""
    number = len(materials)
    if index is None:
        materials.append(replace(plain_material(is_white), single_sided=True))
        return _AddedMaterial(number, uv_sets=[0], takes_colors=True)
    fields = material_fields(document, index)
    material, uv_sets = material_of(document, fields)
    materials.append(material)
    return _AddedMaterial(number, uv_sets, takes_colors=MTOON not in fields.get("extensions", ()))
