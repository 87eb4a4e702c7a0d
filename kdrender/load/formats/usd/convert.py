"""The program that reads a USD stage's prims, as they are at one time and in its own units."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pxr import Sdf, Usd, UsdGeom, UsdShade, UsdSkel

from kdrender.description.pose import NONE
from kdrender.description.scene import SceneDescription
from kdrender.load.converting.animated import Animated
from kdrender.load.converting.converter import serve
from kdrender.load.formats.usd.attachments import LIGHT_TYPES, camera_of, light_of
from kdrender.load.formats.usd.confinement import ConfinedLayers
from kdrender.load.formats.usd.contents import StageContents
from kdrender.load.formats.usd.cuts import Cuts
from kdrender.load.formats.usd.instancers import Instancer
from kdrender.load.formats.usd.losses import UNDRAWN_PURPOSES
from kdrender.load.formats.usd.meshes import DRAWN_TYPES, UsdMeshes
from kdrender.load.formats.usd.posing import Skins, animation_of
from kdrender.load.formats.usd.primvars import InheritedPrimvars, PrimPrimvars
from kdrender.load.formats.usd.shading.looks import Looks, bound_materials
from kdrender.load.formats.usd.shading.network import Network
from kdrender.load.formats.usd.shading.nodes import NODES
from kdrender.load.formats.usd.timeline import Timeline
from kdrender.load.graph import DEEPEST, SceneNode, check_graph, check_placements
from kdrender.load.parsing.attachments import add_camera, add_light
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

_ACTIVE_PRIMS = Usd.TraverseInstanceProxies(Usd.PrimIsActive)


def _convert(source: Source) -> Animated:
    layers = ConfinedLayers(source)
    stage = layers.open_stage()
    start = Usd.TimeCode(stage.GetStartTimeCode())
    cuts = Cuts(source)
    looks = Looks(Network(source, layers, start, NODES), stage)
    first = _UsdGraph(source, looks, cuts, start).contents(stage)  # which settles the cuts, whatever the time
    choice = source.playback.choice
    if not choice.is_asked_for:
        return Animated(first)
    timeline = Timeline(stage)
    if not choice.among(timeline.titles):
        return Animated(first, timeline.titles)

    def contents_at(time: float) -> StageContents:
        code = timeline.time_code(time)
        own_looks = Looks(Network(source, layers, code, NODES), stage) if timeline.moves_shaders else looks
        return _UsdGraph(source, own_looks, cuts, code).contents(stage)

    def posed(time: float) -> StageContents:
        contents = contents_at(time)
        return contents._replace(surfaces=None) if contents.surfaces == first.surfaces else contents

    if source.playback.time:
        first = contents_at(source.playback.time)
    return Animated(first, timeline.titles, posed)


class _Above(NamedTuple):
    """What a prim has from those above it."""

    depth: int  # how many they are
    purpose: str
    primvars: InheritedPrimvars
    shines: bool = True  # a light there is on, and is where its prim is


class _UsdGraph:
    """Builds the scene graph of one stage."""

    def __init__(self, source: Source, looks: Looks, cuts: Cuts, time: Any) -> None:
        self._source = source
        self._name = str(source.path)
        self._time = time
        self._description = SceneDescription()
        self._transforms = UsdGeom.XformCache(time)
        self._looks = looks
        self._skins = Skins(self._transforms, time, is_at_rest=source.playback.choice.animation == NONE)
        self._meshes = UsdMeshes(source, looks, self._skins, cuts, time)
        self._shared_children: dict[Any, list[SceneNode]] = {}
        # For a prim's path, what collections say of the prims below it: each one's path, its rule and a material.
        self._members_below = defaultdict[Any, dict[tuple[Any, str, Any], None]](dict)
        self._has_patterns = False  # a collection chooses its members by an expression

    def contents(self, stage: Any) -> StageContents:
        root = SceneNode(children=self._children(stage.GetPseudoRoot(), _Above(0, "default", {})))
        self._meshes.subdivide()

        nodes = check_graph(self._name, root)
        has_triangles = any(mesh.kind == TRIANGLE for node in nodes for mesh in node.meshes)
        drawn_kinds = (TRIANGLE, *self._source.drawn((POINT, LINE), has_triangles))
        for node in nodes:
            node.meshes = [mesh for mesh in node.meshes if mesh.kind in drawn_kinds]
        self._description.up = "+Z" if UsdGeom.GetStageUpAxis(stage) == "Z" else "+Y"
        unit = UsdGeom.GetStageMetersPerUnit(stage) if UsdGeom.StageHasAuthoredMetersPerUnit(stage) else None
        return StageContents(self._description, root, self._meshes.surfaces, unit)

    def _children(self, prim: Any, above: _Above) -> list[SceneNode]:
        """Return a node for each of a prim's children that is defined and is visible."""
        nodes = []
        for child in prim.GetFilteredChildren(_ACTIVE_PRIMS):
            if child.GetSpecifier() != Sdf.SpecifierDef:
                continue
            if node := self._node(child, above):
                nodes.append(node)
        return nodes

    def _node(self, prim: Any, above: _Above) -> SceneNode | None:
        """Return the node of a prim, with all below it, or None if nothing there can be drawn."""
        if above.depth >= DEEPEST:
            raise self._source.error(f"its prims form a cycle, or nest past the depth limit of {DEEPEST}", "flatten it")
        if prim.HasAuthoredMetadata("clips"):
            raise self._source.unsupported(f"{prim.GetPath()} has its values in value clips", "flatten the stage")
        if prim.IsA(UsdShade.NodeGraph) or prim.IsA(UsdGeom.Subset):
            return None
        purpose = above.purpose
        is_off = False
        if imageable := UsdGeom.Imageable(prim):
            is_off = imageable.GetVisibilityAttr().Get(self._time) == "invisible"
            if is_off and not imageable.GetVisibilityAttr().ValueMightBeTimeVarying():
                return None
            if imageable.GetPurposeAttr().HasAuthoredValue():
                purpose = imageable.GetPurposeAttr().Get()
        if prim.IsA(UsdSkel.Root):
            self._skins.add_root(prim)
        self._note_collections(prim)

        node = SceneNode(self._local_transform(prim), name=prim.GetName(), is_switched_off=is_off)
        primvars = PrimPrimvars(self._source, prim, self._time, above.primvars)
        if prim.IsA(UsdGeom.Gprim) and purpose not in UNDRAWN_PURPOSES:
            self._draw(prim, primvars, node)
        below = _Above(above.depth + 1, purpose, primvars.handed_down(), above.shines and not is_off)
        self._add_camera_or_light(prim, below.shines)
        if prim.IsA(UsdGeom.PointInstancer):
            instancer = Instancer(self._source, prim, self._time, primvars)
            node.children = self._instancer_children(instancer, below._replace(shines=False))
        elif prim.IsInstance():
            node.children = self._instance_children(prim, below)
            node.is_one_object = True
        else:
            node.children = self._children(prim, below)
        return node

    def _draw(self, prim: Any, primvars: PrimPrimvars, node: SceneNode) -> None:
        kind = prim.GetTypeName()
        if kind in DRAWN_TYPES:
            node.meshes, node.materials = self._meshes.meshes(prim, primvars)
        elif kind == "NurbsPatch":
            raise self._source.undrawable(f"{kind} {prim.GetPath()}")
        else:
            self._source.pass_over("kind of prim", kind)

    def _add_camera_or_light(self, prim: Any, shines: bool) -> None:
        kind = prim.GetTypeName()
        if kind == "Camera" or (shines and kind in LIGHT_TYPES):
            place = np.array(self._transforms.GetLocalToWorldTransform(prim)).T
            if kind == "Camera":
                add_camera(self._description, camera_of(prim, self._time), place)
            else:
                add_light(self._description, light_of(prim, self._time, place), place)

    def _local_transform(self, prim: Any) -> NDArray[np.float64]:
        """Return the transform from a prim to its parent. USD's matrices act on rows, and ours on columns."""
        local, ignores_parent = self._transforms.GetLocalTransformation(prim)
        if ignores_parent:
            local = local * self._transforms.GetParentToWorldTransform(prim).GetInverse()
        return np.array(local).T

    def _note_collections(self, prim: Any) -> None:
        """Remember the prims that this one binds materials to by collections, since they may lie inside instances."""
        for relationship in prim.GetAuthoredPropertiesInNamespace("material:binding"):
            if "collection" not in relationship.SplitName() or not isinstance(relationship, Usd.Relationship):
                continue
            binding = UsdShade.MaterialBindingAPI.CollectionBinding(relationship)
            if collection := binding.GetCollection():
                query = collection.ComputeMembershipQuery()
                self._has_patterns |= not query.UsesPathExpansionRuleMap()
                for member, rule in query.GetAsPathExpansionRuleMap().items():
                    for ancestor in member.GetPrefixes()[:-1]:
                        self._members_below[ancestor][member, rule, binding.GetMaterialPath()] = None

    def _instance_children(self, prim: Any, below: _Above) -> list[SceneNode]:
        """Return the nodes below an instance.

        The instances of a prototype share these nodes, unless they hand down something else.
        """
        path = prim.GetPath()

        def relative(target: Any) -> Any:
            """Return a path that is the same for all instances if it leads inside them."""
            return target.MakeRelativePath(path) if target and target.HasPrefix(path) else target

        members = self._members_below.get(path, ())
        key = (
            path if self._has_patterns else prim.GetPrototype().GetPath(),
            below.purpose,
            frozenset(below.primvars.items()),
            tuple(map(relative, bound_materials(prim))),
            tuple((relative(member), rule, relative(material)) for member, rule, material in members),
            relative(animation_of(prim)),
        )
        if key not in self._shared_children:
            check_placements(self._name, len(self._shared_children))
            children = self._children(prim, below)
            check_graph(self._name, SceneNode(children=children))
            self._shared_children[key] = children
        return self._shared_children[key]

    def _instancer_children(self, instancer: Instancer, below: _Above) -> list[SceneNode]:
        """Return nodes that place each of a point instancer's prototypes wherever it is chosen and shown."""
        children: list[SceneNode] = []
        for prototype, instances in instancer.prototypes():
            plain = self._node(prototype, below)  # which also tells which primvars its materials read
            if plain is None:
                continue
            # Refuse far too many before their transforms are made. The graph also counts nodes without meshes,
            # so only half are taken here, and the exact check comes later.
            placements_below = check_graph(self._name, plain)[plain].placements
            check_placements(self._name, len(instances) * placements_below // 2)
            groups = []
            for values, group in instancer.groups(instances, self._looks.primvars_read):
                node = self._node(prototype, below._replace(primvars=below.primvars | values)) if values else plain
                groups.append((node or plain, group))
            children += instancer.placed(groups, prototype.GetName())
        return children


if __name__ == "__main__":
    serve(_convert)
