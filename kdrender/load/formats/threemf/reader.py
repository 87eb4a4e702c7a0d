"""Reads a 3MF's build items, their components and their meshes as a scene graph.

What is not printed, or lies on another plate, stays in the graph as a hidden node. So faces keep their numbers
whichever plate is drawn.
"""

from collections import defaultdict, deque
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.assets.archive import opened_archive
from kdrender.load.formats.threemf.filaments import Filaments
from kdrender.load.formats.threemf.heights import Change, changes_by_object, changes_by_plate
from kdrender.load.formats.threemf.package import Package, part_name
from kdrender.load.formats.threemf.paint import paint_of
from kdrender.load.formats.threemf.plates import drawn_items, item_keys
from kdrender.load.formats.threemf.printing import Printer
from kdrender.load.formats.threemf.properties import Properties
from kdrender.load.formats.threemf.slicer import Project, ProjectObject, Volume
from kdrender.load.graph import SceneNode, check_graph, model_of_graph
from kdrender.load.model import Channel, Mesh, Model
from kdrender.load.parsing.xml import Element, children_of, tag_of
from kdrender.load.source import Source

_PLACEMENT_BYTES = 1000  # of memory, for a build item or a component
_MOST_FILAMENTS = 1 << 16
_UNITS = {"micron": 1e-6, "millimeter": 1e-3, "centimeter": 1e-2, "inch": 0.0254, "foot": 0.3048, "meter": 1.0}
_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_UNDERSTOOD = ("mesh", "components", "metadatagroup", "alternatives", "vertices", "triangles", "trianglesets")
_OTHER_SHAPES = ("beamlattice", "booleanshape", "displacementmesh", "levelset")  # even if they are not required


class _PrintedObject(NamedTuple):
    """An object of the package in one filament. All its placements in that filament share one node."""

    part: str
    id: str
    filament: int


def read(source: Source) -> Model:
    """Return the model in a 3MF file."""
    with opened_archive(source, source.path) as archive:
        return _ThreeMfGraph(Package(source, archive)).model()


class _ThreeMfGraph:
    """Builds the scene graph of one package.

    An object's node is empty when it is first placed, and is filled later. So objects that nest deeply, or in a cycle,
    cause no recursion.
    """

    def __init__(self, package: Package) -> None:
        self._package = package
        self._source = package.source
        self._main_part = package.main_part()
        self._project = Project(package)
        self._properties = Properties(package)
        self._nodes: dict[_PrintedObject, SceneNode] = {}
        self._filaments = Filaments(self._source, self._properties, self._project)
        self._volumes: dict[SceneNode, Volume] = {}

    def model(self) -> Model:
        items = self._package.xml(self._main_part).findall("{*}build/{*}item")
        root = SceneNode(children=self._placements(self._main_part, items, ProjectObject()))
        for node, is_drawn in zip(root.children, drawn_items(self._source, self._project, items), strict=True):
            node.is_hidden = not is_drawn

        filled: set[_PrintedObject] = set()
        while waiting := self._nodes.keys() - filled:
            for printed in sorted(waiting):
                self._fill(self._nodes[printed], printed)
            filled |= waiting
        self._warn_of_lost_colors()
        self._print(root, dict(zip(root.children, item_keys(items), strict=True)))
        model = model_of_graph(str(self._source.path), root, self._properties.description, self._source.check_fits)
        model.unit = _UNITS.get(self._package.xml(self._main_part).get("unit", "millimeter"))
        return model

    def _warn_of_lost_colors(self) -> None:
        """Warn of the filaments that would be printed, and that the picture lacks."""
        used = {volume.filament for volume in self._volumes.values() if volume.is_printed or volume.recolors}
        if not self._project.filaments and len(used) > 1:
            self._source.warn_once("its parts are all alike, since it does not give their filaments' colours")

    def _print(self, root: SceneNode, keys: dict[SceneNode, tuple[str, int]]) -> None:
        """Apply the negative parts and the modifiers of the items that are drawn, and their changes of colour."""
        changes = changes_by_plate(self._package)
        ranges = changes_by_object(self._package, self._project.layer_height)
        if (
            not changes
            and not ranges
            and not any(volume.is_negative or volume.recolors for volume in self._volumes.values())
        ):
            return
        self._source.check_fits(check_graph(str(self._source.path), root)[root].placements * _PLACEMENT_BYTES)
        printer = Printer(self._source, self._filaments, self._volumes, self._project.layer_height)
        object_numbers: dict[str, int] = {}
        plates = defaultdict[int | None, dict[SceneNode, list[Change]]](dict)
        for item, key in keys.items():
            own = ranges.get(object_numbers.setdefault(key[0], len(object_numbers) + 1), [])
            if not item.is_hidden:
                remains = printer.cut_parts(item)
                root.children += remains
                plates[self._project.plate_of(key, item.transform[:3, 3])] |= dict.fromkeys([item, *remains], own)
        for plate, items in plates.items():
            printer.change_colors(items, changes.get(plate, []) if plate else [])
        if None in plates and not self._project.plates and changes.keys() - {1}:
            self._source.warn_once("its changes of colour are left out on all beds but the first")

    def _settings(self, part: str, object_id: str) -> ProjectObject | None:
        """Return what the slicer's project says of an object. It speaks only of those in the main part."""
        return self._project.objects.get(object_id) if part == self._main_part else None

    def _placements(self, part: str, elements: list[Element], owner: ProjectObject) -> list[SceneNode]:
        """Return a node for each of some build items, or for each of the components of `owner`."""
        self._source.check_fits(len(elements) * _PLACEMENT_BYTES)
        # A slicer lists an object's volumes in the order of its components, and one mesh may be several of them.
        volumes: defaultdict[str | None, deque[Volume]] = defaultdict(deque)
        for volume in owner.volumes:
            volumes[volume.component].append(volume)

        nodes = []
        for element in elements:
            object_part = part_name(element.get(_PATH, part))
            object_id = element.get("objectid", "").strip()
            if volumes[object_id]:
                volume = volumes[object_id].popleft()
            else:
                settings = self._settings(object_part, object_id) or owner
                volume = Volume(is_printed=True, filament=settings.filament)
            placed = self._nodes.setdefault(_PrintedObject(object_part, object_id, volume.filament), SceneNode())
            nodes.append(self._volume_node(volume, transform=self._transform(element), children=[placed]))
        return nodes

    def _numbers(self, texts: Any, dtype: type, element: Element) -> NDArray[Any]:
        """Return an array of the numbers that nested lists of texts spell. A refusal names `element`."""
        try:
            return np.array(texts, dtype)
        except (ValueError, TypeError, OverflowError):
            has_comma = any("," in str(text) for text in np.ravel(np.array(texts, object)))
            cause = "has a decimal comma" if has_comma else "lacks a number, or has something else in its place"
            raise self._source.error(f"the {tag_of(element)} from line {element.sourceline} {cause}") from None

    def _transform(self, element: Element) -> NDArray[np.float64]:
        """Return the matrix of a build item or a component, which the file lists as four columns of three."""
        transform = np.eye(4)
        if words := element.get("transform", "").split():
            if len(words) != 12:
                words.append("")  # which is refused as a missing number, unless a decimal comma is the cause
            transform[:3] = self._numbers(words, float, element).reshape(4, 3).T
        return transform

    def _fill(self, node: SceneNode, printed: _PrintedObject) -> None:
        """Give an object's node its name, its meshes and its components."""
        element = self._package.resources(printed.part).get(printed.id)
        if element is None:
            raise self._source.error(f"it places the object {printed.id[:20]}, which it does not define")
        settings = self._settings(printed.part, printed.id) or ProjectObject()
        settings = settings._replace(filament=printed.filament)

        # In a slicer's project, an object without a name is a volume, and belongs to the object that places it.
        fallback_name = None if self._project.objects else f"object {printed.id}"
        node.name = element.get("name") or settings.name or fallback_name
        for child in (*children_of(element), *element.iterfind("{*}mesh/*")):
            if tag_of(child) in _OTHER_SHAPES:
                raise self._source.undrawable(tag_of(child), child.sourceline)
            if tag_of(child) not in _UNDERSTOOD:
                self._source.pass_over("element", tag_of(child), child.sourceline)
        for mesh in element.iterfind("{*}mesh"):
            node.children += self._mesh_nodes(printed.part, element, mesh, settings)
        node.children += self._placements(printed.part, element.findall("{*}components/{*}component"), settings)
        named = [child for child in node.children if self._volumes[child].name and not child.is_hidden]
        if len(named) > 1:
            node.is_one_object = True
            for child in named:
                child.name = self._volumes[child].name

    def _mesh_nodes(self, part: str, owner: Element, element: Element, settings: ProjectObject) -> list[SceneNode]:
        """Return a node for each of a mesh's volumes."""
        triangles = element.findall("{*}triangles/{*}triangle")
        positions = self._positions(element, triangles)
        runs = _runs(settings, len(triangles))
        materials, colors, uvs = self._properties.of_mesh(part, owner, triangles)
        mesh = Mesh(positions, uvs=uvs, colors=colors, materials=materials)
        if self._project.filaments:
            unpainted = np.zeros(len(triangles), np.int64)
            for rows, volume in runs:
                unpainted[rows] = min(volume.filament, _MOST_FILAMENTS)
            mesh = self._filaments.painted(mesh, list(map(paint_of, triangles)), unpainted)
        elif any(map(paint_of, triangles)):
            self._source.warn_once("its paint is left out, since it does not give its filaments' colours")
        return [self._volume_node(volume, meshes=[mesh.only(rows)]) for rows, volume in runs]

    def _volume_node(self, volume: Volume, **fields: Any) -> SceneNode:
        node = SceneNode(is_hidden=not volume.is_printed, **fields)
        self._volumes[node] = volume
        return node

    def _positions(self, mesh: Element, triangles: list[Element]) -> Channel:
        coordinates = [[vertex.get(axis, "") for axis in "xyz"] for vertex in mesh.iterfind("{*}vertices/{*}vertex")]
        vertices = self._numbers(coordinates, float, mesh).reshape(-1, 3)
        del coordinates  # texts take far more memory than numbers
        corners = [[triangle.get("v1"), triangle.get("v2"), triangle.get("v3")] for triangle in triangles]
        faces = self._numbers(corners, np.int64, mesh).reshape(-1, 3)
        self._source.check_indices(faces, len(vertices))
        return Channel(vertices, faces)


def _runs(settings: ProjectObject, count: int) -> list[tuple[slice, Volume]]:
    """Return the volumes that a mesh's `count` triangles fall into. Those that no volume lists are printed."""
    volumes = [Volume(is_printed=True, filament=settings.filament), *settings.volumes]
    owners = np.zeros(count, np.int64)
    for number, volume in enumerate(volumes):
        if volume.triangles:
            owners[volume.triangles.start : volume.triangles.stop] = number
    changes = np.flatnonzero(np.diff(owners)) + 1
    return [(slice(start, end), volumes[owners[start]]) for start, end in pairwise([0, *changes, count]) if start < end]
