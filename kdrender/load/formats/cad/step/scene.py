"""Makes a scene graph of a STEP file, and of the files that hold its parts."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kdrender.description.material import Material
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.load.assets.finder import MissingAsset
from kdrender.load.colors import plain_material
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.cad import ROUGHNESS
from kdrender.load.formats.cad.faces import check_lost_faces
from kdrender.load.formats.cad.step.bodies import Lineage, Tessellation, Tessellator
from kdrender.load.formats.cad.step.documents import is_step, part_files
from kdrender.load.formats.cad.step.entities import Entities
from kdrender.load.formats.cad.step.placements import file_unit
from kdrender.load.formats.cad.step.products import Body, Occurrence, Products
from kdrender.load.formats.cad.step.styles import ANY_ITEM, Look, Style, Styles
from kdrender.load.graph import DEEPEST, SceneNode, check_graph, check_placements
from kdrender.load.model import Mesh
from kdrender.load.source import Source
from kdrender.shapes.primitive import POINT, TRIANGLE
from kdrender.text import read_bytes

_GLANCE = 4096  # bytes at a file's start, which must say what it is
_NAMED_LOSSES = 5
_HIDDEN = -1  # in place of a material's number


class _StepFile:
    """What is known of one file. A body is tessellated when it is first drawn."""

    def __init__(self, source: Source, path: Path, entities: Entities, tolerance: float | None) -> None:
        self.path = path
        self.products = Products(entities)
        self.styles = Styles(entities)
        self.part_files = part_files(entities)
        self.tessellation = cache(Tessellator(source, entities, self.styles.styling, tolerance).tessellate)


class _Route(NamedTuple):
    """All that matters about the way to a product. Its placements along equal routes share one node."""

    contexts: frozenset[int] = frozenset()  # the occurrences on the way that styles depend on
    inherited: Style = Style()  # from the assemblies above, for what has no colour of its own
    imposed: Style = Style()  # on a whole instance above, which covers the colours of its parts


def _combined(*styles: Style) -> Style:
    """Return the style that results from some others, of which the strongest comes last."""
    surface = next((style.surface for style in reversed(styles) if style.surface), None)
    curve = next((style.curve for style in reversed(styles) if style.curve), None)
    return Style(surface, curve, any(style.is_hidden for style in styles))


class StepGraph:
    """Builds the scene graph of an assembly. `tolerance` is in the unit of its main file."""

    def __init__(self, source: Source, tolerance: float | None) -> None:
        self._source = source
        entities = self._entities_in(source.path)
        self._unit = file_unit(entities)
        self._tolerance = tolerance * self._unit if tolerance else None
        self._main = _StepFile(source, source.path, entities, self._tolerance)
        self._file = cache(self._read_file)
        self._material = cache(self._add_material)
        self._description = SceneDescription("+Z", [])
        self._nodes: dict[tuple[_StepFile, int, _Route], SceneNode] = {}
        self._meshes: dict[tuple[_StepFile, Body, int, bytes], Mesh] = {}
        self._above: list[tuple[_StepFile, int]] = []  # the products that are being placed
        self._drawn: dict[tuple[_StepFile, Body], Tessellation] = {}
        self._hides = True

    def scene(self) -> ConvertedScene:
        """Return the scene, in the unit of the main file. If that hides all that it has, nothing is hidden."""
        root = self._root()
        if not self._meshes:
            self._hides = False
            self._nodes.clear()
            root = self._root()
        self._check_faces()

        nodes = check_graph(str(self._source.path), root)
        kinds = {mesh.kind for mesh in self._meshes.values()}
        if TRIANGLE in kinds and not self._source.wants_points:  # they are only what the solids were built from
            kinds.discard(POINT)
        drawn = [TRIANGLE, *self._source.drawn(kinds - {TRIANGLE}, TRIANGLE in kinds)]
        for node in nodes:
            node.meshes = [mesh for mesh in node.meshes if mesh.kind in drawn]
        return ConvertedScene(self._description, root, unit=self._unit)

    def _root(self) -> SceneNode:
        scale = 1 / self._unit
        return SceneNode(np.diag([scale, scale, scale, 1]), children=self._tops(self._main, _Route(), is_named=True))

    def _check_faces(self) -> None:
        """Name the faces that have given no triangles."""
        if not self._meshes:
            raise self._source.error("it is damaged, or has no surfaces", "export it again with its solids")
        lost = []
        for (file, _), tessellation in self._drawn.items():
            where = "" if file is self._main else f" of {file.path.name}"
            lost += [f"#{face}{where}" for face in tessellation.lost]
        if not lost:
            return
        names = ", ".join(lost[:_NAMED_LOSSES])
        if len(lost) > _NAMED_LOSSES:
            names += f" and {len(lost) - _NAMED_LOSSES:,} more"
        subject = f"the faces {names} are" if len(lost) > 1 else f"the face {names} is"
        if any(body.lost and not body.meshes for body in self._drawn.values()):
            raise self._source.error(f"a body cannot be drawn, since {subject} damaged or of an unknown kind")
        check_lost_faces(self._source, subject, len(lost) / sum(body.face_count for body in self._drawn.values()))

    def _entities_in(self, path: Path) -> Entities:
        data = read_bytes(path)
        is_main = path == self._source.path
        if b"ISO-10303-21" not in data[:_GLANCE]:
            if is_main:
                raise self._source.mistaken_for("STEP")
            raise self._source.error(f"its part {path.name} is not a STEP file")
        if b"END-ISO-10303-21" not in data:
            owner = "it" if is_main else f"its part {path.name}"
            raise self._source.truncated(f"{owner} has no END-ISO-10303-21")
        return Entities(data)

    def _read_file(self, path: Path) -> _StepFile:
        return _StepFile(self._source, path, self._entities_in(path), self._tolerance)

    def _tops(self, file: _StepFile, route: _Route, is_named: bool) -> list[SceneNode]:
        """Return a node for each of the products that a file does not place."""
        return [
            SceneNode(children=[self._node(file, number, route)], name=file.products[number].name if is_named else None)
            for number in file.products.roots()
        ]

    def _node(self, file: _StepFile, number: int, route: _Route) -> SceneNode:
        """Return the node of a product. It has no name, since its occurrences may each have their own."""
        key = (file, number, route)
        if key not in self._nodes:
            if (file, number) in self._above or len(self._above) > DEEPEST // 2:
                cause = f"its assemblies form a cycle, or nest past the depth limit of {DEEPEST // 2}"
                raise self._source.error(cause, "flatten the assembly")
            check_placements(str(self._source.path), len(self._nodes))
            self._above.append((file, number))
            self._nodes[key] = self._new_node(file, number, route)
            self._above.pop()
        return self._nodes[key]

    def _new_node(self, file: _StepFile, number: int, route: _Route) -> SceneNode:
        product = file.products[number]
        node = SceneNode()
        whole = file.styles.of([ANY_ITEM, *product.representations[:1]], route.contexts)
        if self._hides and _combined(*whole).is_hidden:
            return node
        below = route._replace(
            inherited=_combined(route.inherited, *whole),
            imposed=_combined(*(style for style in whole if style.context), route.imposed),
        )
        if len(product.solids) > 1 and not product.occurrences:
            node.is_one_object = True
            for body in product.bodies:
                meshes = self._body_meshes(file, body, below)
                node.children.append(SceneNode(meshes=meshes, name=product.solids.get(body)))
        else:
            node.meshes = [mesh for body in product.bodies for mesh in self._body_meshes(file, body, below)]
            node.children = [self._placed(file, occurrence, below) for occurrence in product.occurrences]
        if not file.products.is_defined(number):
            raise self._source.error(f"it places the part #{number}, which it does not define")
        if not product.bodies and not product.occurrences and number in file.part_files:
            node.children = self._outer_part(file, file.part_files[number], below._replace(contexts=frozenset()))
        return node

    def _placed(self, file: _StepFile, occurrence: Occurrence, route: _Route) -> SceneNode:
        contexts = route.contexts | (occurrence.aliases & file.styles.contexts)
        child = self._node(file, occurrence.product, route._replace(contexts=contexts))
        name = occurrence.name or file.products[occurrence.product].name
        return SceneNode(occurrence.transform, children=[child], name=name)

    def _outer_part(self, file: _StepFile, name: str, route: _Route) -> list[SceneNode]:
        """Return the nodes of a part that has a file of its own."""
        if not is_step(name):
            cause = f"the part {name[:200]} is not a STEP file"
            raise self._source.unsupported(cause, "export the assembly as one file")
        try:
            path = self._source.assets.find(name, file.path)
        except MissingAsset as loss:
            raise KdrenderError(f"{self._source.path}: the part {loss}") from None
        if path == file.path.resolve():  # some programs name the file itself
            return []
        return self._tops(self._file(path), route, is_named=False)

    def _body_meshes(self, file: _StepFile, body: Body, route: _Route) -> list[Mesh]:
        """Return a body's meshes in the colours that it has along a route."""

        def style_of(lineage: Lineage) -> Style:
            own = file.styles.of([body.representation, *lineage], route.contexts)
            by_instance = [style for style in own if style.context]
            style = _combined(route.inherited, *own, route.imposed, *by_instance)
            return style if self._hides else style._replace(is_hidden=False)

        if style_of((body.item,)).is_hidden:
            return []
        tessellation = file.tessellation(body)
        self._drawn[file, body] = tessellation

        styles = list(map(style_of, tessellation.lineages))
        meshes = []
        for marked in tessellation.meshes:
            materials = np.array([self._material(style.look(marked.kind)) for style in styles], np.int32)
            materials[[style.is_hidden for style in styles]] = _HIDDEN
            key = (file, body, marked.kind, materials.tobytes())
            if key not in self._meshes:
                mesh = replace(marked, materials=materials[marked.materials])
                self._meshes[key] = mesh.only(np.not_equal(mesh.materials, _HIDDEN))
            meshes.append(self._meshes[key])
        return meshes

    def _add_material(self, look: Look | None) -> int:
        """Return the number of a new material that has a look."""
        material = plain_material(colored=False)
        if look:
            alpha = "blend" if look.opacity < 1 else "opaque"
            material = Material("pbr", look.color, roughness=ROUGHNESS, alpha=alpha, opacity=look.opacity)
        self._description.materials.append(material)
        return len(self._description.materials) - 1
