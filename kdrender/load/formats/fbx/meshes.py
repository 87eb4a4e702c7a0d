"""Makes our meshes of an FBX's: their triangles, with the materials, UVs and colours that each node gives them."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kdrender.description.material import WHITE
from kdrender.load.colors import plain_material, rgba
from kdrender.load.converting.scene import ConvertedScene, NamedMaterial
from kdrender.load.formats.fbx.geometry import Cuts, Triangles
from kdrender.load.formats.fbx.materials import material_of
from kdrender.load.geometry import flipped
from kdrender.load.model import Channel, Mesh
from kdrender.load.parsing.words import padded
from kdrender.load.source import Source

_DARKEST_STAND_IN = 0.35  # Maya's default grey is 0.4, and those of ZBrush, 3ds Max and Blender are lighter


class FbxMeshes:
    """Reads the meshes of some nodes, and adds their materials to a scene. What several nodes place is read once."""

    def __init__(self, source: Source, scene: ConvertedScene, fbx: Any, nodes: list[Any], cuts: Cuts) -> None:
        self._source = source
        self._scene = scene
        self._metadata = fbx.metadata
        self._fbx_meshes = {node.mesh.element_id: node.mesh for node in nodes}
        self._fbx_materials = {material.element_id: material for material in fbx.materials}
        self._triangles = cuts.triangles(self._fbx_meshes)
        self._mesh = cache(self._read_mesh)
        self._material = cache(self._read_material)

    def mesh_of(self, node: Any) -> Mesh:
        """Return a node's mesh, with the materials that the node gives it."""
        return self._mesh(node.mesh.element_id, tuple(material.element_id for material in node.materials))

    def _read_material(self, material_id: int) -> NamedMaterial:
        return material_of(self._source, self._scene, self._metadata, self._fbx_materials[material_id])

    def _read_mesh(self, mesh_id: int, material_ids: tuple[int, ...]) -> Mesh:
        mesh = self._fbx_meshes[mesh_id]
        triangles = self._triangles[mesh_id]
        materials = [self._material(key) for key in material_ids]
        colors = _vertex_colors(mesh, triangles, materials)

        is_painted = colors is not None and _are_stand_ins(materials)
        if is_painted:
            materials = [named._replace(material=replace(named.material, color=WHITE)) for named in materials]
        keys = [(key, is_painted) for key in material_ids or ["plain"]]  # in the order in which the polygons count them
        materials_by_key = dict(zip(keys, materials or [NamedMaterial(plain_material(is_painted), {})], strict=True))
        numbers, uv_names = self._scene.add_materials(self._source, materials_by_key)
        numbers_by_key = dict(zip(materials_by_key, numbers, strict=True))
        numbers_in_order = np.array([numbers_by_key[key] for key in keys], np.int32)

        places = mesh.face_material.array(np.int64)
        if len(places) != mesh.num_faces:
            places = np.zeros(mesh.num_faces, np.int64)
        uvs, second_uvs = padded([_uvs(mesh, triangles, name) for name in uv_names], 2, None)
        return Mesh(
            triangles.positions,
            normals=triangles.normals,
            uvs=uvs,
            second_uvs=second_uvs,
            colors=colors,
            materials=numbers_in_order.take(places[triangles.polygons], mode="clip"),
        )


def _uvs(mesh: Any, triangles: Triangles, name: str) -> Channel | None:
    """Return the UV set of this name, or else the mesh's first."""
    uv_sets = {uv_set.name: uv_set.vertex_uv for uv_set in mesh.uv_sets}
    uvs = triangles.channel(uv_sets.get(name, mesh.vertex_uv))
    return uvs._replace(values=flipped(uvs.values)) if uvs else None


def _vertex_colors(mesh: Any, triangles: Triangles, materials: list[NamedMaterial]) -> Channel | None:
    """Return a mesh's vertex colours, unless they would only spoil its materials. Their alpha is mostly a mask."""
    if any("color" in named.material.maps for named in materials):  # beside a texture they are masks too
        return None
    colors = triangles.channel(mesh.vertex_color)
    if not colors:
        return None
    values = rgba(colors.values[:, :3])
    is_blank = not values[:, :3].any() or (values == 255).all()
    return None if materials and is_blank else colors._replace(values=values)


def _are_stand_ins(materials: list[NamedMaterial]) -> bool:
    """Tell whether a mesh's materials are all of one light grey, as an exporter gives to what is only painted."""
    levels = {level for named in materials for level in named.material.color}
    return len(levels) <= 1 and min(levels, default=1) >= _DARKEST_STAND_IN
