"""The program that reads an FBX's nodes and meshes, in the file's own units and axes."""

from collections.abc import Iterable, Iterator, Set
from typing import Any

import numpy as np
import ufbx

from kdrender.checks import triple
from kdrender.description.material import WHITE, Material
from kdrender.description.scene import SceneDescription
from kdrender.errors import check_headroom
from kdrender.load.converting.animated import Animated
from kdrender.load.converting.converter import serve
from kdrender.load.converting.scene import ConvertedScene, NamedMaterial
from kdrender.load.formats.fbx.attachments import add_node_camera, add_node_light, points_on, transform_of
from kdrender.load.formats.fbx.binding import load_scene
from kdrender.load.formats.fbx.geometry import Cuts
from kdrender.load.formats.fbx.meshes import FbxMeshes
from kdrender.load.formats.fbx.takes import FbxAnimation, takes_of, title_of
from kdrender.load.formats.fbx.textures import file_name_of
from kdrender.load.formats.fbx.visibility import has_triangles, shown_nodes
from kdrender.load.geometry import polylines
from kdrender.load.graph import SceneNode
from kdrender.load.model import Channel, Mesh
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE

_UP_AXES = ("+X", "-X", "+Y", "-Y", "+Z", "-Z", "+Y")  # by ufbx's numbers, of which the last is for an unknown axis
_CURVED_SURFACES = (ufbx.ElementType.NURBS_SURFACE, ufbx.ElementType.NURBS_TRIM_SURFACE)


def _convert(source: Source) -> Animated:
    choice = source.playback.choice
    data = source.path.read_bytes()
    try:
        fbx = load_scene(data, with_animation=choice.wants_clips(is_skinned=b"Skin" in data))
    except ufbx.UfbxError:
        check_headroom()
        raise source.error("the file is truncated or damaged, or is not an FBX", "copy or export it again") from None
    source.assets.spare(file_name_of(texture) for texture in fbx.textures)
    if list(fbx.cache_deformers):
        if choice.is_asked_for:
            raise source.unplayable("it lies in a geometry cache")
        source.pass_over("object", "Cache")

    cuts = Cuts(source, fbx)
    takes = takes_of(fbx) if choice.wants_clips(is_skinned=len(fbx.skin_deformers) > 0) else []
    titles = list(map(title_of, takes))
    chosen = [takes[index] for index in choice.among(titles)]
    if not chosen:
        return Animated(_FbxGraph(source, fbx, cuts).scene(), titles)
    animation = FbxAnimation(fbx, chosen)

    def scene_at(time: float) -> ConvertedScene:
        return _FbxGraph(source, animation.scene_at(time), cuts).scene(animation.switched)

    first = scene_at(source.playback.time)
    return Animated(first, titles, lambda time: scene_at(time).after(first))


class _FbxGraph:
    """Builds the scene graph of one file.

    Its groups have no transforms, since ufbx gives each node's place in the world, with its pivots and its way of
    inheriting scale already worked in.
    """

    def __init__(self, source: Source, fbx: Any, cuts: Cuts) -> None:
        self._source = source
        self._cuts = cuts
        self._fbx = fbx
        self._scene = ConvertedScene(SceneDescription(_UP_AXES[fbx.settings.axes.up]), unit=fbx.settings.unit_meters)

    def scene(self, switched: Set[int] = frozenset()) -> ConvertedScene:
        """Return the scene. The nodes that are `switched` on and off keep their faces' numbers while they are off."""
        shown, off = shown_nodes(self._fbx, switched)
        for node in shown:
            if node.attrib_type in _CURVED_SURFACES:
                self._leave_out_surface(node)

        mesh_nodes = list(filter(has_triangles, shown))
        meshes = FbxMeshes(self._source, self._scene, self._fbx, mesh_nodes, self._cuts)
        holders = [_placed_mesh(node, meshes.mesh_of(node)) for node in mesh_nodes]
        self._add_cameras()
        self._add_lights([node for node in shown if node.light and node.element_id not in off], holders)
        placed = self._scene.root.children
        placed += _grouped(zip(mesh_nodes, holders, strict=True), off)
        if self._source.drawn([LINE], bool(mesh_nodes)):
            takes_all = not mesh_nodes or self._source.radii.asks_for(LINE)
            placed += _grouped(self._placed_lines(shown, takes_all), off)
            if takes_all and list(self._fbx.nurbs_curves):  # beside meshes they are a rig's handles, which never render
                self._source.pass_over("object", "NurbsCurve")
        return self._scene

    def _add_cameras(self) -> None:
        for camera in self._fbx.cameras:  # which work even if their nodes are hidden
            for node in camera.instances:
                add_node_camera(self._scene.description, node, camera)

    def _add_lights(self, lamps: list[Any], holders: list[SceneNode]) -> None:
        lit = points_on(holders if lamps else [])
        for node in lamps:
            add_node_light(self._scene.description, node, self._fbx, lit)

    def _placed_lines(self, shown: list[Any], takes_all: bool) -> Iterator[tuple[Any, SceneNode]]:
        """Yield each node that places a `Line`, with ours for it. One that is not renderable is mostly a handle."""
        taken = [curve for curve in self._fbx.line_curves if takes_all or curve.props.find_bool("Renderable", True)]
        curves = {node.element_id: curve for curve in taken for node in curve.instances}
        for node in shown:
            if node.element_id in curves:
                lines = self._read_lines(curves[node.element_id])
                yield node, SceneNode(transform_of(node), [lines], name=_name_of(node))

    def _read_lines(self, curve: Any) -> Mesh:
        points = curve.control_points.array(float).reshape(-1, 3)
        indices = curve.point_indices.array(np.int64)
        # FBX marks the last point of each polyline, and ufbx takes that for the first of the next.
        later_starts = [segment.index_begin + 1 for segment in curve.segments][1:]
        segments = polylines(indices, np.diff([0, *later_starts, len(indices)]))
        self._source.check_indices(segments, len(points))
        color = triple(np.nan_to_num(curve.color).clip(0, 1))
        material = Material() if color == WHITE else Material(color=color)  # ufbx says white where the file has none
        (number,), _ = self._scene.add_materials(self._source, {("line", color): NamedMaterial(material, {})})
        return Mesh(Channel(points, segments), materials=number, kind=LINE)

    def _leave_out_surface(self, node: Any) -> None:
        """Refuse a NURBS surface, unless the file has a skin. A rig uses such surfaces as handles and as guides."""
        if not list(self._fbx.skin_deformers):
            raise self._source.undrawable(f"NURBS surface {node.name[:60]}")
        self._source.pass_over("object", "NurbsSurface")


def _grouped(placed: Iterable[tuple[Any, SceneNode]], off: Set[int]) -> list[SceneNode]:
    """Return the tops of a graph that has each of our nodes below the names of its file's node's ancestors."""
    top = SceneNode()
    groups: dict[int, SceneNode] = {}
    for node, own in placed:
        own.is_switched_off = node.element_id in off
        parent = node.parent
        while parent and parent.parent and parent.element_id not in groups:  # the root has no name
            own = groups[parent.element_id] = SceneNode(children=[own], name=_name_of(parent))
            parent = parent.parent
        above = groups.get(parent.element_id, top) if parent else top
        above.children.append(own)
    return top.children


def _placed_mesh(node: Any, mesh: Mesh) -> SceneNode:
    is_in_world = not node.mesh.skinned_is_local  # skinning has put its vertices there
    return SceneNode(np.eye(4) if is_in_world else transform_of(node), [mesh], name=_name_of(node))


def _name_of(node: Any) -> str:
    return str(node.name or f"node {node.typed_id}")


if __name__ == "__main__":
    serve(_convert, leaks=True)
