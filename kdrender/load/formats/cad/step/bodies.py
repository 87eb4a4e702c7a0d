"""Has Open CASCADE turn one body into triangles, and tells which face each came from.

The library is given a file that holds the body alone. Its strings are empty, so it can name no other file to open.
What comes back keeps nothing of a face but its colour, so each face is marked with a colour that spells a number.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.image.tonemap import srgb
from kdrender.load.formats.cad.faces import with_cad_faces
from kdrender.load.formats.cad.library import glb_of
from kdrender.load.formats.cad.step.entities import Entities
from kdrender.load.formats.cad.step.placements import context_of
from kdrender.load.formats.cad.step.products import Body
from kdrender.load.formats.cad.step.seams import without_seam
from kdrender.load.formats.gltf.accessors import Accessors, PrimitiveData
from kdrender.load.formats.gltf.document import GltfDocument, Json
from kdrender.load.formats.gltf.modes import faces_of, kind_of
from kdrender.load.model import Channel, Mesh
from kdrender.load.source import Source
from kdrender.shapes.primitive import TRIANGLE

Lineage = tuple[int, ...]  # a face, after the body and the shell that hold it

_LEVELS = 64  # of a mark's red, green and blue. The library would take nearer colours for one
_MARKS = 1024  # The library searches its colours one by one, so the faces of a larger body share marks
_MOST_SUSPECTS = 4096  # faces that are then tried with marks of their own, to tell which are lost
_HOLDERS = ("BREP", "BREP_WITH_VOIDS", "SHELL", "_MODEL", "FACE_SET", "TESSELLATED_SOLID", "GEOMETRIC_SET", "CURVE_SET")
_FACES = ("_FACE", "SURFACE", "SURFACE_SET", "_SOLID", "PLANE")

# Both have the numbers of their own entities in braces.
_FILE = """ISO-10303-21;HEADER;FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');
FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));ENDSEC;DATA;
#{0}=APPLICATION_CONTEXT('');#{1}=PRODUCT_CONTEXT('',#{0},'');#{2}=PRODUCT('','','',(#{1}));
#{3}=PRODUCT_DEFINITION_FORMATION('','',#{2});#{4}=PRODUCT_DEFINITION_CONTEXT('',#{0},'');
#{5}=PRODUCT_DEFINITION('','',#{3},#{4});#{6}=PRODUCT_DEFINITION_SHAPE('','',#{5});
#{7}=SHAPE_REPRESENTATION('',(#{item}),#{context});#{8}=SHAPE_DEFINITION_REPRESENTATION(#{6},#{7});
#{9}=MECHANICAL_DESIGN_GEOMETRIC_PRESENTATION_REPRESENTATION('',({styled}),#{context});
"""
_MARK = """#{0}=COLOUR_RGB('',{color});#{1}=FILL_AREA_STYLE_COLOUR('',#{0});#{2}=FILL_AREA_STYLE('',(#{1}));
#{3}=SURFACE_STYLE_FILL_AREA(#{2});#{4}=SURFACE_SIDE_STYLE('',(#{3}));#{5}=SURFACE_STYLE_USAGE(.BOTH.,#{4});
#{6}=CURVE_STYLE('',$,$,#{0});#{7}=PRESENTATION_STYLE_ASSIGNMENT((#{5},#{6}));
"""
_ENDING = b"\nENDSEC;END-ISO-10303-21;\n"


class Tessellation(NamedTuple):
    """A body's triangles and lines, in metres."""

    meshes: list[Mesh]  # whose `materials` are indices into `lineages`
    lineages: list[Lineage]
    face_count: int  # with its free curves
    lost: list[int]  # the faces that have no triangles


class _Piece(NamedTuple):
    """What the library has made of one face or curve."""

    kind: int
    mark: int
    vertices: NDArray[Any]
    normals: NDArray[Any]
    faces: NDArray[Any]


class Tessellator:
    """Turns the bodies of one file into triangles.

    `styling` takes a lineage to a value that is equal for faces that are sure to look alike.
    """

    def __init__(
        self, source: Source, entities: Entities, styling: Callable[[Lineage], Hashable], tolerance: float | None
    ) -> None:
        self._source = source
        self._entities = entities
        self._styling = styling
        self._tolerance = tolerance
        self._unused_numbers = count(entities.unused_number())
        self._rewritten: dict[int, bytes] = {}

    def tessellate(self, body: Body) -> Tessellation:
        """Return a body's triangles. Faces that get none are tried once more, without their seams."""
        first = self._attempt(body)
        seamless = [without_seam(self._entities, face, self._unused_numbers) for face in first.lost]
        if not any(seamless):
            return first
        for texts in seamless:
            self._rewritten |= texts
        return min(first, self._attempt(body), key=lambda tessellation: len(tessellation.lost))

    def _attempt(self, body: Body) -> Tessellation:
        lineages = self._lineages(body.item)
        groups = self._groups(lineages)
        pieces = self._pieces(body, groups)
        suspects = [lineage for group in _short(groups, pieces) for lineage in group if self._is_face(lineage[-1])]
        if suspects and any(len(group) > 1 for group in groups):  # so it takes another run to tell which are lost
            singles = [[lineage] for lineage in suspects[:_MOST_SUSPECTS]]
            lost = [group[0][-1] for group in _short(singles, self._pieces(body, singles))]
        else:  # a face that the library has mended may come back without its mark
            unmarked = sum(piece.mark == len(groups) and piece.kind == TRIANGLE for piece in pieces)
            lost = [lineage[-1] for lineage in suspects[unmarked:]]
        return Tessellation(_meshes(pieces), [*(group[0] for group in groups), (body.item,)], len(lineages), lost)

    def _pieces(self, body: Body, groups: list[list[Lineage]]) -> list[_Piece]:
        """Return what the library makes of a body. Pieces that are in none of the groups get the next mark."""
        glb = glb_of(self._file(body, groups), "step", self._tolerance, merges_faces=False)
        return _pieces_in(GltfDocument(self._source, glb), unmarked=len(groups)) if glb else []

    def _is_face(self, number: int) -> bool:
        entity = self._entities[number]
        return not entity.kinds or entity.is_a(*_FACES)

    def _lineages(self, body: int) -> list[Lineage]:
        """Return the lineage of each of a body's faces and free curves."""
        lineages = []
        seen = set()
        waiting: list[Lineage] = [(body,)]
        while waiting:
            lineage = waiting.pop()
            if lineage[-1] in seen:
                continue
            seen.add(lineage[-1])
            entity = self._entities[lineage[-1]]
            if not entity.is_a(*_HOLDERS):
                lineages.append(lineage)
                continue
            # Tessellated ones also refer to the exact geometry that they stand for.
            held = entity.listed(1) if entity.is_a("TESSELLATED_SOLID", "TESSELLATED_SHELL") else entity.references
            waiting += [(*lineage[:3], number) for number in reversed(held)]
        return lineages

    def _groups(self, lineages: list[Lineage]) -> list[list[Lineage]]:
        """Return the faces that get each mark."""
        size = math.ceil(len(lineages) / _MARKS)
        if size <= 1:
            return [[lineage] for lineage in lineages]
        alike = defaultdict[Hashable, list[Lineage]](list)
        for lineage in lineages:
            alike[self._styling(lineage)].append(lineage)
        return [faces[first : first + size] for faces in alike.values() for first in range(0, len(faces), size)]

    def _file(self, body: Body, groups: list[list[Lineage]]) -> bytes:
        """Return a STEP file with one product, which is the body with its faces marked."""
        numbers = self._unused_numbers
        texts = []
        styled = []
        for color, group in zip(_mark_colors(len(groups)), groups, strict=True):
            own = [next(numbers) for _ in range(8)]
            texts.append(_MARK.format(*own, color=color))
            for lineage in group:
                if lineage[-1] in self._entities:
                    styled.append(f"#{next(numbers)}")
                    texts.append(f"{styled[-1]}=STYLED_ITEM('',(#{own[-1]}),#{lineage[-1]});\n")
        context = context_of(self._entities, body.representation)
        own = [next(numbers) for _ in range(10)]
        start = _FILE.format(*own, item=body.item, context=max(context, 0), styled=",".join(styled))
        geometry = self._entities.excerpt([body.item, context], self._rewritten)
        return "".join([start, *texts]).encode() + geometry + _ENDING


def _mark_colors(count: int) -> list[str]:
    """Return the text of each mark's sRGB colour. The digits of its number are its linear levels."""
    digits = np.stack(np.unravel_index(np.arange(count) % _LEVELS**3, (_LEVELS,) * 3), axis=1)
    return [",".join(f"{level:.6f}" for level in color) for color in srgb(digits / (_LEVELS - 1)).tolist()]


def _mark_of(material: Json) -> int:
    levels = material.get("pbrMetallicRoughness", {}).get("baseColorFactor", (1, 1, 1))
    red, green, blue = (round(level * (_LEVELS - 1)) for level in levels[:3])
    return int((red * _LEVELS + green) * _LEVELS + blue)


def _short(groups: list[list[Lineage]], pieces: list[_Piece]) -> list[list[Lineage]]:
    """Return the groups that have fewer pieces than faces."""
    counts = Counter(piece.mark for piece in pieces)
    return [group for mark, group in enumerate(groups) if counts[mark] < len(group)]


def _pieces_in(document: GltfDocument, unmarked: int) -> list[_Piece]:
    accessors = Accessors(document)
    marks = dict(enumerate(map(_mark_of, document.json.get("materials", ()))))
    pieces = []
    for mesh in document.json.get("meshes", ()):
        for primitive in mesh["primitives"]:
            data = PrimitiveData(accessors, primitive)
            vertices = data["POSITION"]
            normals = data["NORMAL"] if "NORMAL" in data else np.zeros_like(vertices)
            indices = np.arange(len(vertices)) if data.indices is None else data.indices
            mark = min(marks.get(primitive.get("material"), unmarked), unmarked)
            pieces.append(_Piece(kind_of(data.mode), mark, vertices, normals, faces_of(indices, data.mode)))
    return pieces


def _meshes(pieces: list[_Piece]) -> list[Mesh]:
    """Return a mesh for each kind of primitive, with the marks as its materials."""
    meshes = []
    for kind in sorted({piece.kind for piece in pieces}):
        own = [piece for piece in pieces if piece.kind == kind]
        firsts = np.cumsum([0, *(len(piece.vertices) for piece in own[:-1])])
        faces = np.concatenate([piece.faces + first for piece, first in zip(own, firsts, strict=True)], dtype=np.int32)
        positions = Channel(np.concatenate([piece.vertices for piece in own]), faces)
        normals = np.concatenate([piece.normals for piece in own])
        sizes = [len(piece.faces) for piece in own]
        marks = np.repeat([piece.mark for piece in own], sizes).astype(np.int32)
        mesh = Mesh(positions, Channel(normals, faces) if normals.any() else None, materials=marks, kind=kind)
        meshes.append(with_cad_faces(mesh, np.arange(len(own)).repeat(sizes)))
    return meshes
