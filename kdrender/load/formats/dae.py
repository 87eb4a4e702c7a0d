"""COLLADA, through pycollada, which trimesh also uses but whose up axis and polygons it does not pass on."""

import io
import re
from dataclasses import replace
from functools import cache
from typing import Any

import collada
import numpy as np

from kdrender.checks import triple
from kdrender.description.material import WHITE, Material, TextureRef
from kdrender.description.scene import SceneDescription
from kdrender.load.graph import SceneNode, model_of_graph
from kdrender.load.model import Channel, Mesh, Model, flipped, plain_material, rgba
from kdrender.load.polygons import triangulate
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, TRIANGLE

_GROWTH = 15


def read(source: Source) -> Model:
    data = source.whole(_GROWTH)
    source.check_xml_fits([data], _GROWTH)
    try:
        document = collada.Collada(io.BytesIO(data), ignore=[collada.DaeError])
    except collada.DaeError as error:
        raise source.error(f"the file is truncated or malformed ({error})") from None
    if b"<COLLADA" in data and b"COLLADA>" not in data[-4096:]:
        raise source.truncated("its XML has no end")
    if document.errors and (comma := re.search(rb"<float_array[^>]*>[^<]*?(-?\d+,\d+)", data)):
        raise source.error(f"it has a decimal comma in {comma[1].decode()}", "export it again with decimal points")
    if document.scene is None:
        raise source.error(f"it has no scene that can be read{''.join(f' ({error})' for error in document.errors[:1])}")
    for cause in document.errors[:3]:
        source.warn_once(f"a part is left out ({cause})")
    return _Reading(source, document).model()


class _Reading:
    def __init__(self, source: Source, document: Any) -> None:
        self._source, self._document = source, document
        self._description = SceneDescription({"X_UP": "+X", "Z_UP": "+Z"}.get(document.assetInfo.upaxis, "+Y"))
        self._material, self._node, self._mesh = cache(self._new_material), cache(self._new_node), cache(self._new_mesh)
        self._lines: list[tuple[SceneNode, Any, Any]] = []  # each with its primitive and its material
        self._has_triangles = False

    def model(self) -> Model:
        root = SceneNode(children=list(map(self._node, self._document.scene.nodes)))
        if self._source.drawn([LINE] if self._lines else [], self._has_triangles):
            for node, *lines in self._lines:
                node.meshes.append(self._mesh(*lines))
        return model_of_graph(str(self._source.path), root, self._description, self._source.check_fits)

    def _new_node(self, given: Any) -> SceneNode:
        if isinstance(given, collada.scene.Node):
            name, children = given.xmlnode.get("name") or given.id or "node", list(map(self._node, given.children))
            return SceneNode(np.array(given.matrix, float), children=children, name=name)
        if isinstance(given, collada.scene.ControllerNode):
            self._source.warn_once("its skins and morphs are drawn unposed")
            controller = given.controller
            geometry = getattr(controller, "geometry", None) or controller.source_geometry
            transform = np.array(getattr(controller, "bind_shape_matrix", np.eye(4)), float)
            return self._filled(SceneNode(transform), geometry, given.materials)
        if isinstance(given, collada.scene.GeometryNode):
            return self._filled(SceneNode(), given.geometry, given.materials)
        return SceneNode()

    def _filled(self, node: SceneNode, geometry: Any, bindings: Any) -> SceneNode:
        bound = {binding.symbol: binding.target for binding in bindings}
        for primitive in (primitive for primitive in geometry.primitives if primitive.vertex is not None):
            if isinstance(primitive, collada.lineset.LineSet):
                self._lines.append((node, primitive, bound.get(primitive.material)))
            else:
                node.meshes.append(self._mesh(primitive, bound.get(primitive.material)))
                self._has_triangles |= len(node.meshes[-1]) > 0
        return node

    def _new_mesh(self, primitive: Any, material: Any) -> Mesh:
        corners = primitive.index.reshape(-1, primitive.nindices)
        inputs = {
            name: (found[0][4].data, corners[:, found[0][0]]) for name, found in primitive.sources.items() if found
        }
        for values, indices in inputs.values():
            self._source.check_indices(indices, len(values))
        if isinstance(primitive, collada.lineset.LineSet):
            kind, order = LINE, np.arange(len(corners) // 2 * 2).reshape(-1, 2)
        else:
            sizes = np.asarray(getattr(primitive, "vcounts", np.full(len(corners) // 3, 3)))
            kind, order = (
                TRIANGLE,
                triangulate(lambda numbers: inputs["VERTEX"][0][inputs["VERTEX"][1][numbers]], sizes),
            )
        roles: dict[str, tuple[str, Any]] = {
            "VERTEX": ("positions", np.asarray),
            "NORMAL": ("normals", np.asarray),
            "TEXCOORD": ("uvs", flipped),
            "COLOR": ("colors", rgba),
        }
        channels: dict[str, Any] = {
            roles[name][0]: Channel(values, indices[order], roles[name][1])
            for name, (values, indices) in inputs.items()
            if name in roles
        }
        return Mesh(**channels, materials=self._material(material, "colors" in channels), kind=kind)

    def _new_material(self, given: Any, colored: bool) -> int:
        material, effect = plain_material(colored), given and given.effect
        paint = effect and (effect.emission if effect.shadingtype == "constant" else effect.diffuse)
        if isinstance(paint, collada.material.Map):
            bitmap = self._source.assets.bitmap(paint.sampler.surface.image.path.strip())
            material = Material(color=WHITE, maps={"color": TextureRef(bitmap)} if bitmap else {})
        elif paint and not colored:
            material = Material(color=triple(np.clip(paint[:3], 0, 1).tolist()))
        if effect and effect.shadingtype == "constant":
            material = replace(material, type="unlit")
        elif effect and isinstance(effect.emission, tuple):
            material = replace(material, emission=triple(np.maximum(effect.emission[:3], 0).tolist()))
        self._description.materials.append(material)
        return len(self._description.materials) - 1
