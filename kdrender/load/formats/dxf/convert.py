"""The program that reads a DXF's model space. Each block is stored once, and placed by its `INSERT`s."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import ezdxf
import numpy as np
from ezdxf.entities import DXFTagStorage
from ezdxf.protocols import SupportsVirtualEntities, virtual_entities
from ezdxf.xclip import XClip

from kdrender.checks import reflectance
from kdrender.description.material import Material
from kdrender.description.scene import SceneDescription
from kdrender.load.converting.converter import serve
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.dxf.document import open_drawing
from kdrender.load.formats.dxf.omissions import report_left_out
from kdrender.load.formats.dxf.shapes import DRAWN_TYPES, cage_of, shapes_of
from kdrender.load.geometry import polylines
from kdrender.load.graph import SceneNode, check_graph, check_placements
from kdrender.load.model import Channel, Mesh
from kdrender.load.parsing.polygons import triangulate
from kdrender.load.source import Source
from kdrender.load.subdivision.cage import Cage
from kdrender.load.subdivision.levels import levels_for
from kdrender.load.subdivision.surface import Surface
from kdrender.shapes.primitive import LINE, TRIANGLE

# Numbers in AutoCAD's palette that are no colours.
_BY_BLOCK = 0
_FOREGROUND = 7  # white on a screen, and black on paper
_BY_LAYER = 256

_DEFAULT_LAYER = "0"  # in a block, it stands for the layer of the INSERT
_UNPRINTED_LAYER = "defpoints"
_INVISIBLE_TYPES = {"ATTDEF", "VIEWPORT", "LIGHT", "SUN", "SEQEND"}

Rgb = tuple[int, int, int]
_INK = (40, 40, 40)  # for lines and points in the foreground colour, which would hardly show in our default grey


class _Style(NamedTuple):
    """What an entity passes on to the entities that it is made of."""

    layer: str = _DEFAULT_LAYER
    color: Rgb | None = None  # None stands for the default


class _SmoothMesh(NamedTuple):
    """A `MESH` that waits to be subdivided, since its level depends on all the others."""

    node: SceneNode
    cage: Cage
    material: int


class _Batch:
    """Shapes of one kind, which become one mesh."""

    def __init__(self) -> None:
        self._corners: list[Any] = []
        self._sizes: list[int] = []
        self._materials: list[int] = []

    def add(self, corners: list[Any], material: int) -> None:
        self._corners += [corner.xyz for corner in corners]
        self._sizes.append(len(corners))
        self._materials.append(material)

    def mesh(self, kind: int) -> Mesh:
        corners = np.array(self._corners, float).reshape(-1, 3)
        sizes = np.array(self._sizes)
        if kind == TRIANGLE:
            indices = triangulate(corners.__getitem__, sizes)
        elif kind == LINE:
            indices = polylines(np.arange(len(corners)), sizes)
        else:
            indices = np.arange(len(corners))[:, None]
        corners_each = indices.shape[1]
        primitives_of_shape = np.maximum(sizes - corners_each + 1, 0)
        materials = np.repeat(np.array(self._materials, np.int32), primitives_of_shape)
        return Mesh(Channel(corners, indices), materials=materials, kind=kind)


class _Drawing:
    """The conversion of one drawing. Each layer of the model space is one object, and so is each placed block."""

    def __init__(self, source: Source, document: Any) -> None:
        self._source = source
        self._document = document
        self._layers = {layer.dxf.name.lower(): layer for layer in document.layers}
        self._scene = ConvertedScene(SceneDescription("+Z"))
        self._materials: dict[Rgb | None, int] = {}
        self._blocks: dict[tuple[str, _Style], SceneNode] = {}  # a block looks different in each style
        self._unfilled: list[tuple[SceneNode, Any, _Style]] = []  # the nodes of blocks that were met, with the blocks
        self._batches = defaultdict[tuple[SceneNode, int], _Batch](_Batch)  # by node and kind
        self._smooth_meshes: list[_SmoothMesh] = []
        self._layer_nodes: dict[str, SceneNode] = {}
        self._left_out = Counter[str]()  # by type

    def scene(self) -> ConvertedScene:
        """Return the scene of the model space."""
        layout = self._document.modelspace()
        if not len(layout):
            layout = self._document.active_layout()  # some programs draw straight onto the sheet
        self._add_all(self._scene.root, layout, _Style())
        while self._unfilled:
            self._add_all(*self._unfilled.pop())

        present = {kind for _, kind in self._batches}
        if self._smooth_meshes:
            present.add(TRIANGLE)
        report_left_out(self._source, self._left_out, is_empty=not present)
        drawn = [TRIANGLE, *self._source.drawn(present - {TRIANGLE}, TRIANGLE in present)]
        for (node, kind), batch in self._batches.items():
            if kind in drawn:
                node.meshes.append(batch.mesh(kind))
        self._add_smooth_meshes()
        check_graph(str(self._source.path), self._scene.root)  # a block may hold itself
        return self._scene

    def _add_smooth_meshes(self) -> None:
        levels = levels_for(self._source, [smooth.cage for smooth in self._smooth_meshes])
        for smooth, level in zip(self._smooth_meshes, levels, strict=True):
            surface = Surface(smooth.cage, level)
            smooth.node.meshes.append(Mesh(surface.positions, surface.normals, materials=smooth.material))

    def _add_all(self, node: SceneNode, entities: Iterable[Any], inherited: _Style) -> None:
        for entity in entities:
            kind = entity.dxftype()
            style = self._style_of(entity, inherited)
            if kind in _INVISIBLE_TYPES or not self._is_shown(entity, style.layer):
                continue
            if kind == "INSERT":
                self._insert(node, entity, style)
            elif kind in DRAWN_TYPES:
                self._draw(node, entity, style)
            elif isinstance(entity, SupportsVirtualEntities) and (pieces := list(virtual_entities(entity))):
                self._add_all(node, pieces, style)  # such as the lines and arrows of a dimension
            else:
                self._left_out[kind] += 1

    def _draw(self, node: SceneNode, entity: Any, style: _Style) -> None:
        if node is self._scene.root:
            node = self._layer_node(style.layer)
        if entity.dxftype() == "MESH" and entity.dxf.subdivision_levels > 0 and len(entity.faces):
            self._smooth_meshes.append(_SmoothMesh(node, cage_of(self._source, entity), self._material(style.color)))
            return
        for kind, corners, face_record in shapes_of(entity):
            color = style.color
            if face_record is not None and face_record.dxf.color != _BY_LAYER:
                color = self._style_of(face_record, style).color
            if color is None and kind != TRIANGLE:
                color = _INK
            self._batches[node, kind].add(corners, self._material(color))

    def _layer_node(self, layer: str) -> SceneNode:
        if layer not in self._layer_nodes:
            self._layer_nodes[layer] = SceneNode(name=layer)
            self._scene.root.children.append(self._layer_nodes[layer])
        return self._layer_nodes[layer]

    def _insert(self, node: SceneNode, insert: Any, style: _Style) -> None:
        """Place a block below a node, once or in rows and columns."""
        name = insert.dxf.name
        block = insert.block()
        if block is None or (block.block.is_xref and not len(block)):
            cause = f"the block {name[:60]} is not in this file"
            raise self._source.unsupported(cause, "bind that external reference in, or freeze its layer")
        if XClip(insert).is_clipping_enabled:
            cause = f"the block {name[:60]} is clipped, and could only be drawn whole"
            raise self._source.unsupported(cause, "explode and trim it, turn its XCLIP off, or freeze its layer")
        if insert.attribs:
            self._left_out["ATTRIB"] += len(insert.attribs)
        if (name, style) not in self._blocks:
            self._blocks[name, style] = SceneNode()
            self._unfilled.append((self._blocks[name, style], block, style))
        check_placements(str(self._source.path), insert.mcount)
        for placed in insert.multi_insert() if insert.mcount > 1 else [insert]:
            transform = np.array(list(placed.matrix44().rows())).T
            node.children.append(SceneNode(transform, children=[self._blocks[name, style]], name=name))

    def _style_of(self, entity: Any, inherited: _Style) -> _Style:
        is_of_unknown_type = isinstance(entity, DXFTagStorage)
        layer = entity.graphic_properties().get("layer", _DEFAULT_LAYER) if is_of_unknown_type else entity.dxf.layer
        if layer == _DEFAULT_LAYER:
            layer = inherited.layer
        if is_of_unknown_type:
            return _Style(layer, inherited.color)
        if entity.rgb is None and entity.dxf.color == _BY_BLOCK:
            return _Style(layer, inherited.color)
        if entity.rgb is None and entity.dxf.color == _BY_LAYER:
            table_entry = self._layers.get(layer.lower())
            return _Style(layer, None if table_entry is None else _own_color(table_entry))
        return _Style(layer, _own_color(entity))

    def _is_shown(self, entity: Any, layer_name: str) -> bool:
        if entity.dxf.is_supported("invisible") and entity.dxf.invisible:
            return False
        if layer_name.lower() == _UNPRINTED_LAYER:
            return False
        layer = self._layers.get(layer_name.lower())
        if layer is None:
            return True
        if layer.is_frozen():
            return False
        return bool(layer.is_on()) or entity.dxftype() == "INSERT"  # whose entities on other layers still show

    def _material(self, color: Rgb | None) -> int:
        if color not in self._materials:
            materials = self._scene.description.materials
            self._materials[color] = len(materials)
            materials.append(Material() if color is None else Material(color=reflectance(f"#{bytes(color).hex()}")))
        return self._materials[color]


def _own_color(owner: Any) -> Rgb | None:
    """Return the colour that an entity or a layer gives itself, or None for the default."""
    index = abs(owner.dxf.color)  # a layer that is off has it negated
    if owner.rgb is not None:
        red, green, blue = owner.rgb
    elif index != _FOREGROUND and _BY_BLOCK < index < _BY_LAYER:
        red, green, blue = ezdxf.colors.aci2rgb(index)
    else:
        return None
    return red, green, blue


def convert(source: Source) -> ConvertedScene:
    """Return the scene of a DXF file."""
    return _Drawing(source, open_drawing(source)).scene()


if __name__ == "__main__":
    serve(convert)
