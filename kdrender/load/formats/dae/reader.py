"""Reads COLLADA's scene: its nodes, and the geometries that they place or pose."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.load.formats.dae.bindings import BoundMeshes, BoundPrimitive
from kdrender.load.formats.dae.controllers import Controllers, Deformation, Deformers
from kdrender.load.formats.dae.document import ColladaDocument
from kdrender.load.formats.dae.geometry import Geometries
from kdrender.load.formats.dae.transforms import (
    TRANSFORM_SIZES,
    change_of_units,
    matrix_of,
    meters_of,
    product_of,
    up_axis_of,
)
from kdrender.load.graph import SceneNode, check_graph, model_of_graph
from kdrender.load.model import Model
from kdrender.load.parsing.factors import not_all_invisible
from kdrender.load.parsing.skinning import Skin, add_skinned_node
from kdrender.load.parsing.xml import Element, children_of, tag_of
from kdrender.load.source import Source
from kdrender.load.world_transforms import WorldTransforms
from kdrender.shapes.primitive import LINE, TRIANGLE

_GEOMETRY_INSTANCES = ("instance_geometry", "instance_controller")
_HARMLESS = ("asset", "extra", "evaluate_scene", "instance_camera", "instance_light")
_NOT_VISIBLE = re.compile(r"0(\.0*)?|false", re.IGNORECASE)


class _Drawn(NamedTuple):
    """A primitive, the node that is to hold it, and its pose if it has one."""

    primitive: BoundPrimitive
    node: SceneNode
    pose: Deformation | None


def read(source: Source) -> Model:
    """Return the model in a COLLADA file."""
    with np.errstate(all="ignore"):  # the builder drops a face whose pose is not finite
        document = ColladaDocument(source)
        if source.playback.choice.is_asked_for and document.root.find(".//{*}animation/{*}channel") is not None:
            raise source.unplayable("it is COLLADA's")
        return _ColladaGraph(document).model()


class _ColladaGraph:
    """Builds the scene graph of one document.

    An element's node is empty when it is first placed, and is filled later. So nodes that nest deeply, or in a cycle,
    cause no recursion. Meshes come last, since a skin needs the places of all its joints.
    """

    def __init__(self, document: ColladaDocument) -> None:
        self._document = document
        self._source = document.source
        self._description = SceneDescription(up_axis_of(document.root.find("{*}asset/{*}up_axis")))
        self._geometries = Geometries(document)
        self._controllers = Controllers(document, self._geometries)
        self._meshes = BoundMeshes(document, self._geometries, self._description.materials)

        self._nodes: dict[Element, SceneNode] = {}
        self._scene = self._visual_scene()
        self._root = self._placed(self._scene, document.root)
        self._instances = self._fill_nodes()
        check_graph(str(self._source.path), self._root)
        self._places = WorldTransforms(self._root)

    def model(self) -> Model:
        all_drawn = [drawn for instance in self._visible_instances() for drawn in self._drawn_by(instance)]
        kinds = {drawn.primitive.kind for drawn in all_drawn}
        for kind in (TRIANGLE, *self._source.drawn(kinds & {LINE}, has_triangles=TRIANGLE in kinds)):
            for primitive, node, pose in all_drawn:
                if primitive.kind == kind:
                    mesh = self._meshes.mesh(primitive)
                    node.meshes.append(mesh if pose is None else pose.applied_to(mesh))
        self._description.materials = not_all_invisible(self._description.materials)
        model = model_of_graph(str(self._source.path), self._root, self._description, self._source.check_fits)
        unit = self._document.root.find("{*}asset/{*}unit")
        model.unit = None if unit is None else meters_of(unit)
        return model

    def _visual_scene(self) -> Element:
        """Return the scene that the file chooses, or else its first."""
        root = self._document.root
        instance = root.find("{*}scene/{*}instance_visual_scene")
        scene = None if instance is None else self._document.find("visual_scene", instance.get("url"), instance)
        if scene is None:
            scene = root.find(".//{*}visual_scene")
        if scene is None and instance is not None:
            scene = self._document.target("visual_scene", instance)  # which refuses it, with the cause
        if scene is None:
            raise self._source.error("it has no visual_scene, so nothing in it is placed")
        return scene

    def _placed(self, element: Element, owner: Element) -> SceneNode:
        """Return the node by which `owner` places an element."""
        node = self._nodes.setdefault(element, SceneNode())
        return self._in_units_of(owner, element, node)

    def _in_units_of(self, owner: Element, element: Element, node: SceneNode) -> SceneNode:
        """Return an element's node, below one that converts it if its unit or its up axis is not its owner's."""
        if self._document.has_one_unit:
            return node
        transform = change_of_units(element, owner)
        if np.array_equal(transform, np.eye(4)):
            return node
        return SceneNode(transform, children=[node])

    def _fill_nodes(self) -> list[Element]:
        """Fill the nodes of the whole scene, and return the instances of geometries and controllers in it."""
        instances = []
        met: set[Element] = set()
        waiting = [self._scene]
        while waiting:
            element = waiting.pop()
            if element in met:
                continue
            met.add(element)
            if tag_of(element) in _GEOMETRY_INSTANCES:
                instances.append(element)
            else:
                children = self._fill_node(self._nodes[element], element)
                waiting += reversed(children)
        return instances

    def _fill_node(self, node: SceneNode, element: Element) -> list[Element]:
        """Fill the node of a `node` or a `visual_scene`, and return the elements that it places."""
        matrices = []
        placed = []
        for child in children_of(element):
            tag = tag_of(child)
            if tag in TRANSFORM_SIZES:
                matrices.append(matrix_of(self._document, child))
            elif tag == "node" or tag in _GEOMETRY_INSTANCES:
                placed.append(child)
            elif tag == "instance_node":
                placed.append(self._document.target("node", child))
            elif tag not in _HARMLESS:
                self._source.pass_over("element", tag, child.sourceline)
        if matrices:
            node.transform = product_of(matrices)
        if tag_of(element) == "node":
            node.name = element.get("name") or element.get("id") or "node"
        node.children = [self._placed(child, element) for child in placed]
        return placed

    def _visible_instances(self) -> list[Element]:
        """Take all that lies below a hidden node out of the graph, and return the instances that are left."""
        for element, node in self._nodes.items():
            if _is_hidden(element):
                node.children = []
        left = WorldTransforms(self._root)
        return [instance for instance in self._instances if self._nodes[instance] in left]

    def _drawn_by(self, instance: Element) -> list[_Drawn]:
        """Return the primitives of an `instance_geometry` or an `instance_controller`, and make their node."""
        if tag_of(instance) == "instance_controller":
            geometry, morph, skin = self._controllers.deformers(instance)
        else:
            geometry, morph, skin = Deformers(self._document.target("geometry", instance))
        positions = None if morph is None else self._controllers.morphed(morph, geometry)
        if skin is None:
            node = SceneNode()
            self._nodes[instance].children = [self._in_units_of(instance, geometry, node)]
            blend = None
        else:
            node, blend = self._skinned(instance, skin, geometry)
        pose = None if positions is None and blend is None else Deformation(positions, blend)
        return [_Drawn(primitive, node, pose) for primitive in self._meshes.primitives(geometry, instance)]

    def _skinned(
        self, instance: Element, skin: Element, geometry: Element
    ) -> tuple[SceneNode, NDArray[np.float64] | None]:
        """Return the node that is to hold a skin's geometry, and the matrix that poses each vertex within it.

        If the scene has none of its joints, it has no pose but that in which it was bound, and needs no matrices.
        """
        controllers = self._controllers
        parent = self._nodes[instance]
        bind_shape = controllers.bind_shape(skin)
        joints = [self._nodes.get(joint) for joint in controllers.joints(skin, instance, self._scene)]
        if not any(joints):
            parent.transform = product_of([bind_shape, change_of_units(geometry, instance)])
            return parent, None

        inverse_binds = controllers.inverse_binds(skin)
        matrices = np.tile(bind_shape, (len(joints) + 1, 1, 1))  # the last is for the bind shape itself
        for number, joint in enumerate(joints):
            if joint:
                matrices[number] = product_of([self._places[joint], inverse_binds[number], bind_shape])
        vertex_count = len(self._geometries.positions(geometry))
        influences = controllers.influences(skin, len(joints), vertex_count)
        if np.isin(influences.joints, [number for number, joint in enumerate(joints) if not joint]).any():
            self._source.warn_once("some joints of its skins are not in its scene, so what they move is unposed")
        node, within = add_skinned_node(parent, self._places[parent], Skin(matrices, rest=bind_shape))
        return node, within.blended(influences, vertex_count)


def _is_hidden(element: Element) -> bool:
    """Tell whether a node has the `visibility` of 0 that Maya's and 3ds Max's exporters write."""
    text = element.findtext("{*}extra/{*}technique/{*}visibility") or ""
    return bool(_NOT_VISIBLE.fullmatch(text.strip()))
