"""3MF: a zip of XML models. trimesh drops their colours and expands their components unchecked, so lxml reads them."""

import zipfile
import zlib
from collections.abc import Iterator
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

import numpy as np
from lxml import etree

from kdrender.description.scene import SceneDescription
from kdrender.errors import size_text
from kdrender.load.graph import SceneNode, model_of_graph
from kdrender.load.model import Channel, Mesh, Model, plain_material
from kdrender.load.source import Source

MOST_UNPACKED = 8 << 30
_GROWTH = 25
_PLACEMENT_BYTES = 1000
_PARSED = (".model", ".rels")
_COUNTED = 1 << 29  # bytes; more are first judged by their size alone, which is quicker
_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_GREY = (203, 203, 203, 255)  # the plain material's, in sRGB


def read(source: Source) -> Model:
    try:
        with zipfile.ZipFile(source.path) as archive:
            return _Package(source, archive).model()
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise source.error(f"the file is truncated, or is not a zip archive ({error})") from None


class _Package:
    def __init__(self, source: Source, archive: zipfile.ZipFile) -> None:
        self._source, self._archive = source, archive
        self._members = {member.filename.lower(): member for member in archive.infolist()}
        if (unpacked := sum(member.file_size for member in archive.infolist())) > MOST_UNPACKED:
            raise source.error(
                f"it unpacks to {size_text(unpacked)}, past the limit of {size_text(MOST_UNPACKED)}",
                "convert it to binary PLY",
            )
        self._check_fits([member for name, member in self._members.items() if name.endswith(_PARSED)])
        self._xml, self._resources, self._palette = cache(self._parse), cache(self._index), cache(self._colors)
        self._objects: dict[tuple[str, str], SceneNode] = {}
        self._description = SceneDescription("+Z", [plain_material(False), plain_material(True)])

    def _check_fits(self, members: list[zipfile.ZipInfo]) -> None:
        def pieces() -> Iterator[bytes]:
            for member in members:
                with self._archive.open(member) as file:
                    yield from iter(partial(file.read, 1 << 22), b"")

        if (size := sum(member.file_size for member in members)) > _COUNTED:
            self._source.check_fits(_GROWTH * size)
        self._source.check_xml_fits(pieces(), _GROWTH)

    def _parse(self, part: str) -> Any:
        member = self._members[name := unquote(part).lstrip("/").lower()]
        if not name.endswith(_PARSED):
            self._check_fits([member])
        with self._archive.open(member) as file:
            return etree.parse(file, etree.XMLParser(resolve_entities=False, no_network=True))

    def _index(self, part: str) -> dict[str, Any]:
        return {resource.get("id"): resource for resource in self._xml(part).iterfind("{*}resources/*")}

    def model(self) -> Model:
        links = self._xml("_rels/.rels").getroot().iter("{*}Relationship") if "_rels/.rels" in self._members else ()
        targets = (link.get("Target") for link in links if link.get("Type", "").endswith("3dmodel"))
        main = next(targets, "3D/3dmodel.model")
        root = SceneNode(children=self._placements(main, self._xml(main).findall("{*}build/{*}item")))
        filled = set[tuple[str, str]]()
        while waiting := self._objects.keys() - filled:
            for part, key in sorted(waiting):
                found, node = self._resources(part)[key], self._objects[part, key]
                node.name = found.get("name") or f"object {key}"
                node.meshes = [self._mesh(part, found, mesh) for mesh in found.iterfind("{*}mesh")]
                node.children = self._placements(part, found.findall("{*}components/{*}component"))
            filled |= waiting
        return model_of_graph(str(self._source.path), root, self._description, self._source.check_fits)

    def _placements(self, part: str, elements: list[Any]) -> list[SceneNode]:
        self._source.check_fits(len(elements) * _PLACEMENT_BYTES)
        return [self._placement(part, element) for element in elements]

    def _placement(self, part: str, element: Any) -> SceneNode:
        transform = np.eye(4)
        transform[:3] = np.array(element.get("transform", "1 0 0 0 1 0 0 0 1 0 0 0").split(), float).reshape(4, 3).T
        return SceneNode(
            transform,
            children=[self._objects.setdefault((element.get(_PATH, part), element.get("objectid")), SceneNode())],
        )

    def _colors(self, part: str, key: str | None) -> list[tuple[int, ...]]:
        group = self._resources(part).get(key) if key else None
        entries = () if group is None else group.iterfind("*")
        codes = [entry.get("displaycolor") or entry.get("color") for entry in entries]
        if all(codes):
            return [(*bytes.fromhex(code[1:7]), 255) for code in codes]
        self._source.warn_once(f"its {etree.QName(group).localname} is drawn plain grey; only colours are carried over")
        return []

    def _mesh(self, part: str, owner: Any, mesh: Any) -> Mesh:
        points = mesh.iter("{*}vertex")
        vertices = np.array([[p.get("x"), p.get("y"), p.get("z")] for p in points], float).reshape(-1, 3)
        triangles = list(mesh.iter("{*}triangle"))
        faces = np.array([[t.get("v1"), t.get("v2"), t.get("v3")] for t in triangles], np.int64).reshape(-1, 3)
        self._source.check_indices(faces, len(vertices))
        if not any(self._palette(part, key) for key in {owner.get("pid"), *(t.get("pid") for t in triangles)}):
            return Mesh(Channel(vertices, faces))

        def colors(triangle: Any) -> list[tuple[int, ...]]:
            palette = self._palette(part, triangle.get("pid", owner.get("pid")))
            first = triangle.get("p1", owner.get("pindex", 0))
            return [palette[int(triangle.get(key, first))] if palette else _GREY for key in ("p1", "p2", "p3")]

        painted = np.array([colors(triangle) for triangle in triangles], np.uint8).reshape(-1, 4)
        corners = np.arange(len(painted)).reshape(-1, 3)
        return Mesh(Channel(vertices, faces), colors=Channel(painted, corners), materials=1)
