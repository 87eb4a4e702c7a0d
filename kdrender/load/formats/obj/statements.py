"""Makes one pass over an OBJ, a block of lines at a time.

The kernel in `parser.py` reads the vertices and the faces, which go to spools. The few other statements are read here.
"""

import re
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.obj import parser
from kdrender.load.formats.obj.blocks import blocks_of, end_of_continued
from kdrender.load.formats.obj.ending import ENDING_BYTES, check_is_written, check_last_vertices, ends_in_half_a_face
from kdrender.load.formats.obj.parser import (
    COLORED,
    CORNERS,
    HIGHEST,
    HIGHEST_AT,
    NORMALS,
    POLYGONS,
    TRIANGLES,
    UVS,
    VERTICES,
    Block,
)
from kdrender.load.formats.obj.wires import KINDS_BY_KEYWORD, WireStatement
from kdrender.load.parsing.spool import Spool
from kdrender.load.parsing.words import keyword_and_rest
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, POINT

_STATEMENT_BYTES = 400  # of memory, for each statement that the kernel leaves
_MOST_GROUPS = 100_000  # changes of group that keep their names
_CONTINUATION = re.compile(r"\\[^\S\n]*\n")
_ZBRUSH_COLORS = re.compile("(?:[0-9a-fA-F]{8})+")  # a mask, red, green and blue for each vertex
_TWO_CORNERS = re.compile(r"[-+]?\d[-+\d/]*\s+[-+]?\d[-+\d/]*\s*(#.*)?")

_FACES = ("f", "fo")
_READ_BY_KERNEL = ("v", "vt", "vn", *_FACES)
_FREE_FORM = ("curv", "surf")
_HARMLESS = {
    *("bevel", "c_interp", "d_interp", "lod", "mg", "shadow_obj", "trace_obj"),
    # These only describe free-form shapes, which get a message of their own.
    *("bmat", "con", "cstype", "ctech", "curv2", "deg", "end", "hole", "parm", "scrv"),
    *("sp", "stech", "step", "trim", "vp"),
}
# After any other keyword, a last backslash may be part of a name, and does not continue the line.
_MAY_CONTINUE = {*_READ_BY_KERNEL, *KINDS_BY_KEYWORD, *_FREE_FORM, *_HARMLESS, "mtllib", "usemtl"}


class NamedStart(NamedTuple):
    """An `o`, a `g` or a `usemtl`: its name, and how many triangles and vertices come before it."""

    name: str
    triangle: int
    vertex: int
    is_group: bool = False


@dataclass(frozen=True)
class ObjContents:
    """Everything that an OBJ holds. A large array is mapped from a scratch file."""

    vertices: NDArray[Any]
    colors: NDArray[Any]  # empty, or a row for each vertex, with NaNs for one that has no colour
    zbrush_colors: NDArray[Any]
    uvs: NDArray[Any]
    normals: NDArray[Any]
    corners: NDArray[Any]  # the indices of each one's vertex, UV and normal
    sizes: NDArray[Any]  # each polygon's count of corners
    triangle_count: int
    objects: list[NamedStart]  # the first has no name, and stands for what comes before any `o` or `g`
    material_uses: list[NamedStart]  # and the first of these for what comes before any `usemtl`
    libraries: list[str]  # the text of each `mtllib`
    wires: dict[int, list[WireStatement]]  # by their kind of primitive

    @property
    def has_usemtl(self) -> bool:
        return len(self.material_uses) > 1


def read_statements(source: Source) -> ObjContents:
    """Return the contents of an OBJ, in which every face's vertices are known to exist."""
    with ExitStack() as stack:
        reader = _StatementReader(source, stack)
        for text, has_newline in blocks_of(source):
            reader.read_block(text, has_newline)
        return reader.finish()


class _StatementReader:
    """Gathers an OBJ's contents from its blocks. Its buffers are large, so it is dropped once it has finished."""

    def __init__(self, source: Source, stack: ExitStack) -> None:
        def spool(row: str) -> Spool:
            return stack.enter_context(closing(Spool(source, row)))

        self._source = source
        self._vertices = spool("3f8")
        self._colors = spool("3f4")
        self._zbrush_colors = spool("3u1")
        self._uvs = spool("2f8")
        self._normals = spool("3f8")
        self._corners = spool("3i4")
        self._sizes = spool("i4")
        self._objects = [NamedStart("", 0, 0)]
        self._material_uses = [NamedStart("", 0, 0)]
        self._libraries: list[str] = []
        self._wires: dict[int, list[WireStatement]] = {POINT: [], LINE: []}
        self._edges: list[WireStatement] = []  # the faces of two corners
        self._has_curves = False

        self._room = 0  # bytes of text that the block has room for
        self._block = Block.with_room_for(self._room)
        self._first_line = 1  # the number of the block's first
        self._highest_index = -1  # of a vertex in any face so far
        self._highest_index_line = 0
        self._ending = b""  # the last bytes so far, as the file has them

    def read_block(self, text: bytes, has_newline: bool) -> None:
        """Read one of the blocks that `blocks_of` yields."""
        if len(text) > self._room:
            self._room = 2 * len(text)
            self._block = Block.with_room_for(self._room)._replace(before=self._block.before)
        counts = self._block.counts
        counts[HIGHEST] = self._highest_index

        data = np.frombuffer(text, np.uint8)
        at = parser.parse_lines(data, 0, self._block)
        while at < len(text):
            at = self._read_statement(text, at, has_newline)
            at = parser.parse_lines(data, at, self._block)

        self._ending = text[-ENDING_BYTES:] if has_newline else text[-ENDING_BYTES:-1]
        has_edges = len(self._edges) > 1  # so that a last face of two corners is no sign of a cut
        if not has_newline and not has_edges and ends_in_half_a_face(self._ending):
            raise self._source.truncated(f"line {self._line_at(text, len(text) - 1)} stops short")
        if counts[HIGHEST] > self._highest_index:
            self._highest_index = int(counts[HIGHEST])
            self._highest_index_line = self._line_at(text, counts[HIGHEST_AT])
        self._spool_block()
        self._first_line = self._line_at(text, len(text))

    def finish(self) -> ObjContents:
        """Return the contents of all the blocks, or refuse a file whose faces or whose end are wrong."""
        if len(self._colors):
            self._colors.pad(len(self._vertices), np.nan)
        # Blender long wrote loose edges as faces. Beside a surface they are mostly a rig's handles, or leftovers.
        if not self._total(TRIANGLES) or self._source.radii.asks_for(LINE):
            self._wires[LINE] += self._edges
        contents = ObjContents(
            vertices=self._vertices.finish(),
            colors=self._colors.finish(),
            zbrush_colors=self._zbrush_colors.finish(),
            uvs=self._uvs.finish(),
            normals=self._normals.finish(),
            corners=self._corners.finish(),
            sizes=self._sizes.finish(),
            triangle_count=self._total(TRIANGLES),
            objects=self._objects,
            material_uses=self._material_uses,
            libraries=self._libraries,
            wires=self._wires,
        )
        if contents.triangle_count and self._highest_index >= len(contents.vertices):
            cause = f"a face on line {self._highest_index_line} has an index out of range"
            raise self._source.error(f"{cause} (there are {len(contents.vertices):,} vertices)")
        has_wires = any(contents.wires.values())
        if self._has_curves:
            self._report_curves(has_other_shapes=has_wires or contents.triangle_count > 0)
        check_is_written(self._source, self._ending)
        if not has_wires:
            expects_faces = contents.triangle_count > 0 or (bool(contents.libraries) and not self._source.wants_points)
            unused = len(contents.vertices) - 1 - self._highest_index
            check_last_vertices(self._source, self._ending, unused, expects_faces)
        return contents

    def _report_curves(self, has_other_shapes: bool) -> None:
        """Warn of free-form curves. With nothing else, their control points would be taken for the model."""
        if not has_other_shapes and not self._source.wants_points:
            raise self._source.unsupported("it has only free-form curves", "export them as lines")
        self._source.warn_once("its free-form curves are left out; export them as lines")

    def _total(self, kind: int) -> int:
        """Return one of the kernel's counts, for all that has been read."""
        return int(self._block.before[kind] + self._block.counts[kind])

    def _line_at(self, text: bytes, position: int) -> int:
        """Return the number, in the whole file, of the line at a position in the current block."""
        return self._first_line + text.count(b"\n", 0, position)

    def _spool_block(self) -> None:
        """Move the block's rows to the spools, and leave it empty."""
        block = self._block
        counts = block.counts
        vertices = block.vertices[: counts[VERTICES]]
        if counts[COLORED]:
            self._colors.pad(len(self._vertices), np.nan)
            with np.errstate(over="ignore"):
                self._colors.extend(vertices[:, 3:])
        self._vertices.extend(vertices[:, :3])
        self._uvs.extend(block.uvs[: counts[UVS]])
        self._normals.extend(block.normals[: counts[NORMALS]])
        self._corners.extend(block.corners[: counts[CORNERS]])
        self._sizes.extend(block.sizes[: counts[POLYGONS]])
        block.before[:] += counts
        counts[:] = 0

    def _read_statement(self, text: bytes, start: int, has_newline: bool) -> int:
        """Read a statement that the kernel has left, and return the position after it."""
        source = self._source
        end = text.index(b"\n", start) + 1
        keyword, rest = keyword_and_rest(text[start:end].decode())
        if keyword in _MAY_CONTINUE:
            end = end_of_continued(text, start)
            joined = _CONTINUATION.sub(" ", text[start:end].decode()).strip()
            rest = joined[len(keyword) :].strip()

        is_an_edge = keyword in _FACES and _TWO_CORNERS.fullmatch(rest)
        if keyword in _READ_BY_KERNEL and not is_an_edge:  # it leaves no other such line unless that is malformed
            statement = text[start:end].decode()
            number = self._line_at(text, start)
            source.check_commas(statement, number)
            if end == len(text) and not has_newline:
                raise source.truncated(f"line {number} stops short")
            raise source.error(f"line {number} is malformed: {statement.strip()[:40]}")

        if keyword == "g":
            self._start_group(rest)
            return end
        source.check_fits(_STATEMENT_BYTES + len(rest))
        is_understood = self._record(keyword, rest)
        if not is_understood and source.is_news("keyword", keyword):  # counting lines is slow, so ask first
            source.pass_over("keyword", keyword, self._line_at(text, start))
        return end

    def _start_group(self, name: str) -> None:
        """Note a `g`. Some programs write one before every face, so a file's last ones may go without their names."""
        if name and len(self._objects) > _MOST_GROUPS:
            self._source.warn_once(f"its groups after the first {_MOST_GROUPS:,} have no names to be chosen by")
            name = ""
        latest = self._objects[-1]
        if name != (latest.name if latest.is_group else ""):
            self._source.check_fits(_STATEMENT_BYTES + len(name))
            self._objects.append(NamedStart(name, self._total(TRIANGLES), self._total(VERTICES), is_group=True))

    def _record(self, keyword: str, rest: str) -> bool:
        """Keep what a statement says, and return whether it is understood."""
        if keyword == "o":
            self._objects.append(NamedStart(rest, self._total(TRIANGLES), self._total(VERTICES)))
        elif keyword == "usemtl":
            self._material_uses.append(NamedStart(rest, self._total(TRIANGLES), self._total(VERTICES)))
        elif keyword in KINDS_BY_KEYWORD or keyword in _FACES:
            if corners := rest.partition("#")[0]:
                material = self._material_uses[-1].name
                statement = WireStatement(corners, self._total(VERTICES), material, object=len(self._objects) - 1)
                statements = self._edges if keyword in _FACES else self._wires[KINDS_BY_KEYWORD[keyword]]
                statements.append(statement)
        elif keyword == "mtllib":
            self._libraries.append(rest.partition(" #")[0].strip())
        elif keyword == "#MRGB" and _ZBRUSH_COLORS.fullmatch(rest):
            masks_and_colors = np.frombuffer(bytes.fromhex(rest), np.uint8).reshape(-1, 4)
            self._zbrush_colors.extend(masks_and_colors[:, 1:])
        elif keyword == "surf":
            raise self._source.undrawable("free-form surfaces")
        elif keyword == "curv":
            self._has_curves = True
        else:
            return not keyword or keyword.startswith("#") or keyword in _HARMLESS
        return True
