"""trimesh's own objects, passed from Python. They are read and never changed."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import trimesh
from trimesh.visual.color import DEFAULT_COLOR
from trimesh.visual.material import MultiMaterial, PBRMaterial

from kdrender.checks import triple
from kdrender.description.material import BLACK, RGB, WHITE, Bitmap, Material, TextureRef
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError, UsageError
from kdrender.image.read import pixels_of
from kdrender.image.tonemap import srgb
from kdrender.load.graph import SceneNode, model_of_graph
from kdrender.load.model import Channel, Mesh, Model, flipped, plain_material, rgba

NAME = "the trimesh object"


def read_object(given: Any) -> Model:
    if not isinstance(given, trimesh.Trimesh | trimesh.Scene):
        raise UsageError(f"{type(given).__name__} is not a model; give a path, a trimesh.Trimesh or a trimesh.Scene")
    reading = _Reading()
    if isinstance(given, trimesh.Trimesh):
        return model_of_graph(NAME, SceneNode(meshes=[reading.mesh(given)]), reading.description)
    # The graph's own lookups would round nearly rigid transforms.
    nodes: dict[Any, SceneNode] = defaultdict(SceneNode)
    mesh = cache(lambda key: reading.mesh(given.geometry[key]))
    for parent, child, edge in given.graph.to_edgelist():
        nodes[parent].children.append(node := nodes[child])
        node.transform = np.array(edge.get("matrix", np.eye(4)), float)
        is_mesh = isinstance(given.geometry.get(edge.get("geometry")), trimesh.Trimesh)
        node.meshes = [mesh(edge["geometry"])] if is_mesh else []
    return model_of_graph(NAME, nodes[given.graph.base_frame], reading.description)


class _Reading:
    def __init__(self) -> None:
        self.description, self._bitmaps = SceneDescription(), dict[int, Bitmap]()

    def mesh(self, given: Any) -> Mesh:
        vertices, faces, visual = np.asarray(given.vertices), np.asarray(given.faces).reshape(-1, 3), given.visual
        if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
            raise KdrenderError(f"{NAME}: a face has an index out of range; there are {len(vertices):,} vertices")
        mesh = Mesh(Channel(vertices, faces), materials=len(self.description.materials))
        if visual.kind != "texture":
            self.description.materials.append(plain_material(visual.kind is not None))
            if visual.kind == "face":
                own_face = np.arange(len(faces)).repeat(3).reshape(-1, 3)
                return replace(mesh, colors=Channel(np.asarray(visual.face_colors), own_face))
            return replace(mesh, colors=Channel(np.asarray(visual.vertex_colors), faces)) if visual.kind else mesh

        several = isinstance(visual.material, MultiMaterial)
        self.description.materials += map(self._material, visual.material.materials if several else [visual.material])
        if several and visual.face_materials is not None:
            chosen = np.clip(visual.face_materials, 0, len(visual.material.materials) - 1).astype(np.int32)
            mesh = replace(mesh, materials=mesh.materials + chosen)
        if len(colors := visual.vertex_attributes.get("color", ())) == len(vertices):
            white = np.iinfo(colors.dtype).max if colors.dtype.kind in "iu" else 1
            levels = np.asarray(colors) / white  # glTF's, so linear
            mesh = replace(mesh, colors=Channel(rgba(np.hstack([srgb(levels[:, :3]), levels[:, 3:]])), faces))
        if np.shape(visual.uv)[:1] == (len(vertices),):
            mesh = replace(mesh, uvs=Channel(np.asarray(visual.uv), faces, flipped))
        return mesh

    def _maps(self, **images: tuple[Any, int]) -> dict[str, TextureRef]:
        for image, _ in images.values():
            if image is not None and id(image) not in self._bitmaps:
                self._bitmaps[id(image)] = Bitmap.of(pixels_of(image))
        return {
            name: TextureRef(self._bitmaps[id(image)], channel)
            for name, (image, channel) in images.items()
            if image is not None
        }

    def _material(self, given: Any) -> Material:
        if not isinstance(given, PBRMaterial):
            invented = given.image is not None and np.array_equal(given.diffuse, DEFAULT_COLOR)
            return Material(
                color=WHITE if invented else triple(given.diffuse[:3] / 255),
                maps=self._maps(color=(given.image, RGB)),
            )
        *color, opacity = np.ones(4) if given.baseColorFactor is None else given.baseColorFactor / 255
        alpha = (given.alphaMode or "opaque").lower()
        has_metal_map = given.metallicRoughnessTexture is not None
        return Material(
            type="pbr",
            color=triple(color),
            metallic=float(has_metal_map if given.metallicFactor is None else given.metallicFactor),
            roughness=float(1 if given.roughnessFactor is None else given.roughnessFactor),
            emission=BLACK if given.emissiveFactor is None else triple(given.emissiveFactor),
            both_sides=bool(given.doubleSided),
            alpha=alpha,
            opacity=float(opacity),
            cutoff=float(0.5 if given.alphaCutoff is None else given.alphaCutoff),
            maps=self._maps(
                color=(given.baseColorTexture, RGB),
                opacity=(given.baseColorTexture if alpha != "opaque" else None, 3),
                metallic=(given.metallicRoughnessTexture, 2),
                roughness=(given.metallicRoughnessTexture, 1),
                emission=(given.emissiveTexture, RGB),
                normal=(given.normalTexture, RGB),
            ),
        )
