"""Turns trimesh's objects, from Python or from a file, into our scene graph. They are never changed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import trimesh
from trimesh.path.entities import Line
from trimesh.path.path import Path
from trimesh.visual.color import DEFAULT_COLOR
from trimesh.visual.material import MultiMaterial, PBRMaterial

from kdrender.checks import triple
from kdrender.description.material import ALPHA, BLACK, BLUE, GREEN, RGB, WHITE, Bitmap, Material, TextureRef
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError, UsageError
from kdrender.image.read import pixels_of
from kdrender.load.colors import linear_rgba, plain_material
from kdrender.load.geometry import flipped, polylines
from kdrender.load.graph import SceneNode, model_of_graph
from kdrender.load.model import OBJECT_NAME, Channel, Mesh, Model
from kdrender.load.outlines import without_outlines
from kdrender.load.radii import Radii
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

_KINDS = {trimesh.Trimesh: TRIANGLE, trimesh.PointCloud: POINT, Path: LINE}


def bare(mesh: Any) -> Any:
    """Return a mesh's triangles alone. A scene must have a face, so an empty mesh gets one that nothing can hit."""
    if not len(mesh.faces):
        return trimesh.Trimesh([[0, 0, 0]], [[0, 0, 0]], process=False)
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def read_trimesh(given: Any, radii: Radii) -> Model:
    """Return the model of one of trimesh's objects that was passed from Python."""
    if not isinstance(given, (trimesh.Scene, *_KINDS)):
        raise UsageError(f"{type(given).__name__} is not a model; give a Trimesh, PointCloud, Path3D or Scene")
    description = SceneDescription()
    reading = TrimeshReading(OBJECT_NAME, description, lambda image: Bitmap.of(pixels_of(image)))
    model = model_of_graph(OBJECT_NAME, reading.graph_of(given, radii), description)
    return without_outlines(model, radii.unstated())


class _Use(NamedTuple):
    """A node, and the geometry that trimesh has for it."""

    node: SceneNode
    key: Any  # under which the scene holds the geometry
    geometry: Any  # None, if the node only groups others


def _nodes_of(given: Any) -> tuple[SceneNode, list[_Use]]:
    """Return the root of a graph whose nodes have no meshes yet, and what belongs in each node."""
    if not isinstance(given, trimesh.Scene):
        root = SceneNode()
        return root, [_Use(root, None, given)]
    nodes = defaultdict[Any, SceneNode](SceneNode)
    uses = []
    for parent, child, edge in given.graph.to_edgelist():  # the graph's own lookups would round nearly rigid transforms
        node = nodes[child]
        node.name = str(child)
        node.transform = np.array(edge.get("matrix", np.eye(4)), float)
        nodes[parent].children.append(node)
        key = edge.get("geometry")
        uses.append(_Use(node, key, given.geometry.get(key)))
    return nodes[given.graph.base_frame], uses


def _kind_of(geometry: Any) -> int | None:
    """Return the kind of primitive that a geometry is made of, or None if it is nothing that we draw."""
    for made, kind in _KINDS.items():
        if isinstance(geometry, made):
            return kind
    return None


def _kinds_present(uses: list[_Use]) -> set[int]:
    present = set()
    for use in uses:
        kind = _kind_of(use.geometry)
        if kind is not None and len(use.geometry.faces if kind == TRIANGLE else use.geometry.vertices):
            present.add(kind)
    return present


def _points(cloud: Any) -> Mesh:
    vertices = np.asarray(cloud.vertices).reshape(-1, 3)
    indices = np.arange(len(vertices))[:, None]
    colors = np.asarray(cloud.colors)
    painted = Channel(colors, indices) if colors.shape == (len(vertices), 4) else None
    return Mesh(Channel(vertices, indices), colors=painted, kind=POINT)


def _lines(path: Any) -> Mesh:
    """Return the segments of a path in two or three dimensions. An arc or a spline is cut as trimesh would draw it."""
    vertices = np.asarray(path.vertices)
    scale = path.scale if len(path.entities) else 1
    curves = []
    for entity in path.entities:
        if isinstance(entity, Line):
            curves.append(vertices[entity.points])
        else:
            curves.append(np.reshape(entity.discrete(vertices, scale), (-1, vertices.shape[1])))
    sizes = [len(curve) for curve in curves]
    points = np.concatenate([vertices[:0], *curves])
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    segments = polylines(np.arange(len(points)), sizes)
    mesh = Mesh(Channel(points, segments), kind=LINE)
    if path.colors is None:
        return mesh
    colors = np.repeat(np.asarray(path.colors, np.uint8), sizes, axis=0)
    return replace(mesh, colors=Channel(colors, segments))


def _is_translucent(given: Any, mesh: Mesh) -> bool:
    """Tell whether a mesh's colours make it translucent. They never do beside a material that has an alpha mode."""
    if mesh.colors is None:
        return False
    if mesh.kind == TRIANGLE and isinstance(getattr(given.visual, "material", None), PBRMaterial | MultiMaterial):
        return False
    return bool((mesh.colors.values[:, ALPHA] < 255).any())


def _with_plain_colors(mesh: Mesh, visual: Any) -> Mesh:
    """Return the mesh with the colours of its faces or of its vertices, if it has either."""
    if visual.kind == "face":
        own_face = np.arange(len(mesh)).repeat(3).reshape(-1, 3)
        return replace(mesh, colors=Channel(np.asarray(visual.face_colors), own_face))
    if visual.kind == "vertex":
        return replace(mesh, colors=Channel(np.asarray(visual.vertex_colors), mesh.positions.indices))
    return mesh


def _with_texture_attributes(mesh: Mesh, visual: Any) -> Mesh:
    """Return the mesh with what a `TextureVisuals` has for it: its faces' materials, its colours and its UVs."""
    vertex_count = len(mesh.positions.values)
    faces = mesh.positions.indices
    if isinstance(visual.material, MultiMaterial) and visual.face_materials is not None:
        chosen = np.clip(visual.face_materials, 0, len(visual.material.materials) - 1).astype(np.int32)
        mesh = replace(mesh, materials=chosen)
    colors = visual.vertex_attributes.get("color", ())
    if len(colors) == vertex_count:
        white = np.iinfo(colors.dtype).max if colors.dtype.kind in "iu" else 1
        levels = np.asarray(colors) / white  # they are glTF's, and so linear
        mesh = replace(mesh, colors=Channel(linear_rgba(levels), faces))
    if np.shape(visual.uv)[:1] == (vertex_count,):
        mesh = replace(mesh, uvs=Channel(np.asarray(visual.uv), faces, flipped))
    return mesh


class TrimeshReading:
    """The conversion of one trimesh object. Its materials are added to `description`.

    `bitmap_of` makes a bitmap of a Pillow image, and is asked once for each. trimesh invents the vertex normals that
    a mesh lacks, so they are taken only if the caller knows that it `has_normals`.
    """

    def __init__(
        self, name: str, description: SceneDescription, bitmap_of: Callable[[Any], Bitmap], has_normals: bool = False
    ) -> None:
        self._name = name
        self._description = description
        self._bitmap_of = bitmap_of
        self._has_normals = has_normals
        self._bitmaps: dict[int, Bitmap] = {}  # by the identity of the image
        self._meshes: dict[int, Mesh] = {}  # by the identity of the geometry
        self._materials: dict[Any, range] = {}  # by the geometry's key

    def graph_of(self, given: Any, radii: Radii) -> SceneNode:
        """Return the root of the graph for a scene, or for a single geometry."""
        root, uses = _nodes_of(given)
        present = _kinds_present(uses)
        drawn = [TRIANGLE, *radii.drawn(present - {TRIANGLE}, TRIANGLE in present)]
        for node, key, geometry in uses:
            if _kind_of(geometry) in drawn:
                if key not in self._materials:
                    self._add(key, geometry)
                node.meshes = [self._meshes[id(geometry)]]
                node.materials = self._materials[key]
        return root

    def _add(self, key: Any, geometry: Any) -> None:
        """Convert a geometry. One object under several keys is one mesh, though each key has its own materials."""
        if _kind_of(geometry) == TRIANGLE:
            mesh, materials = self._triangles(geometry)
        else:
            mesh = _points(geometry) if _kind_of(geometry) == POINT else _lines(geometry)
            materials = [plain_material(mesh.colors is not None)]
        if _is_translucent(geometry, mesh):
            materials = [replace(material, alpha="blend") for material in materials]
        first = len(self._description.materials)
        self._description.materials += materials
        self._materials[key] = range(first, first + len(materials))
        self._meshes.setdefault(id(geometry), mesh)

    def _triangles(self, given: Any) -> tuple[Mesh, list[Material]]:
        vertices = np.asarray(given.vertices)
        faces = np.asarray(given.faces).reshape(-1, 3)
        if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
            raise KdrenderError(f"{self._name}: a face has an index out of range; there are {len(vertices):,} vertices")
        mesh = Mesh(Channel(vertices, faces))
        if self._has_normals:
            mesh = replace(mesh, normals=Channel(np.asarray(given.vertex_normals), faces))
        visual = given.visual
        if visual.kind != "texture":
            return _with_plain_colors(mesh, visual), [plain_material(visual.kind is not None)]
        materials = visual.material.materials if isinstance(visual.material, MultiMaterial) else [visual.material]
        return _with_texture_attributes(mesh, visual), list(map(self._material, materials))

    def _maps(self, **images: tuple[Any, int]) -> dict[str, TextureRef]:
        """Return a material's maps. Each slot is given an image, which may be None, and a channel."""
        maps = {}
        for slot, (image, channel) in images.items():
            if image is not None:
                if id(image) not in self._bitmaps:
                    self._bitmaps[id(image)] = self._bitmap_of(image)
                maps[slot] = TextureRef(self._bitmaps[id(image)], channel)
        return maps

    def _material(self, given: Any) -> Material:
        return self._pbr_material(given) if isinstance(given, PBRMaterial) else self._simple_material(given)

    def _simple_material(self, given: Any) -> Material:
        # trimesh gives its default grey to a texture that has no colour, and that would darken it.
        is_invented = given.image is not None and np.array_equal(given.diffuse, DEFAULT_COLOR)
        color = WHITE if is_invented else triple(given.diffuse[:3] / 255)
        return Material(color=color, maps=self._maps(color=(given.image, RGB)))

    def _pbr_material(self, given: Any) -> Material:
        *color, opacity = np.ones(4) if given.baseColorFactor is None else given.baseColorFactor / 255
        alpha = (given.alphaMode or "opaque").lower()
        metallic = given.metallicFactor
        if metallic is None:
            metallic = 0 if given.metallicRoughnessTexture is None else 1
        return Material(
            type="pbr",
            color=triple(color),
            metallic=float(metallic),
            roughness=float(1 if given.roughnessFactor is None else given.roughnessFactor),
            emission=BLACK if given.emissiveFactor is None else triple(given.emissiveFactor),
            both_sides=bool(given.doubleSided),
            single_sided=not given.doubleSided,
            alpha=alpha,
            opacity=float(opacity),
            cutoff=float(0.5 if given.alphaCutoff is None else given.alphaCutoff),
            maps=self._maps(
                color=(given.baseColorTexture, RGB),
                opacity=(given.baseColorTexture if alpha != "opaque" else None, ALPHA),
                metallic=(given.metallicRoughnessTexture, BLUE),
                roughness=(given.metallicRoughnessTexture, GREEN),
                emission=(given.emissiveTexture, RGB),
                normal=(given.normalTexture, RGB),
            ),
        )
