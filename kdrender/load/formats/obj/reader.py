"""Wavefront OBJ. trimesh reads it once it is spelt one way: plain triangles, counted from the start, with no groups."""

import io
import re
from array import array
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from trimesh.exchange.obj import load_obj

from kdrender.description.objects import Run
from kdrender.description.scene import SceneDescription
from kdrender.load.formats.obj.mtl import materials_named
from kdrender.load.formats.obj.wires import KINDS_BY_KEY, Statement, Wires, wires_of
from kdrender.load.model import Channel, Mesh, Model, flipped, prototypes_of, rgba, white_level
from kdrender.load.polygons import triangulate
from kdrender.load.source import Source
from kdrender.load.text import MICROSOFT_NAN, decoded
from kdrender.shapes.primitive import LINE, POINT

_GROWTH = 16
_GREY = ["0.8"] * 3
# By whether a file has texture coordinates, and normals.
_CORNERS = {(False, False): "{0}", (True, False): "{0}/{1}", (False, True): "{0}//{2}", (True, True): "{0}/{1}/{2}"}


class _Respelling:
    def __init__(self, source: Source, text: str) -> None:
        self._source, self._lines = source, {key: io.StringIO() for key in ("v", "vt", "vn", "f")}
        self.counts = dict.fromkeys(("v", "vt", "vn"), 0)
        self.textured, self.with_normals = (
            bool(key in text and re.search(rf"(?m)^[ \t]*{key}\s", text)) for key in ("vt", "vn")
        )
        self.colored = bool(re.search(r"(?m)^[ \t]*v(?:[ \t]++[^\s#]++){6}", text))
        self.sizes, self.uses, self.libraries = array("i"), {0: ""}, list[str]()  # uses: by first polygon
        self.objects, self._material = [("", 0)], ""  # each with its first polygon
        self.first_vertices = [0]  # of each object
        self.statements: dict[int, list[Statement]] = {POINT: [], LINE: []}
        self._corner = _CORNERS[self.textured, self.with_normals]
        runs, position = self._plain_runs(), 0
        while position < len(text):
            if run := runs.match(text, position):
                self._take_run(run.lastgroup or "", run[0])
                position = run.end()
                continue
            statement, position, line = self._statement_at(text, position)
            try:
                self._take(statement)
            except (ValueError, IndexError):
                source.check_commas(line, number := text.count("\n", 0, position) + 1)
                if not line.endswith("\n"):
                    raise source.truncated(f"line {number} stops short") from None
                raise source.error(f"line {number} is malformed: {line.strip()[:40]}") from None
            position += len(line)

    def _statement_at(self, text: str, position: int) -> tuple[str, int, str]:
        """A statement with the lines that continue it, and the position and the text of its last line."""
        parts = list[str]()
        while True:
            line = text[position : text.find("\n", position) + 1 or None]
            goes_on = "\\" in line and line.rstrip().endswith("\\") and "#" not in line
            if not goes_on or not (
                parts
                or (len(words := line.split()) > 1 and words[0] in (*self._lines, *KINDS_BY_KEY, "mtllib", "usemtl"))
            ):
                return " ".join([*parts, line]), position, line
            parts.append(line.rstrip()[:-1])
            position += len(line)

    def _plain_runs(self) -> re.Pattern[str]:
        """Most lines are spelt nearly right already, and are taken thousands at a time.

        No group is repeated possessively: before Python 3.11.5 that keeps what a failed repeat took (gh-100061).
        """
        number, corner = r" ++-?\d++\.?+\d*+(?:[eE][-+]?\d++|)", " ++" + self._corner.format(*[r"[1-9]\d*+"] * 3)
        lines = {"v": "v" + number * (6 if self.colored else 3), "vt": "vt" + number * 2, "vn": "vn" + number * 3}
        lines |= {"f": "f" + corner * 3, "quads": "f" + corner * 4}
        return re.compile("|".join(rf"(?P<{key}>(?:{line} *+\n){{1,4096}})" for key, line in lines.items()), re.ASCII)

    def _take_run(self, key: str, run: str) -> None:
        count = run.count("\n")
        run = re.sub(" +(?=[ \n])", "", run) if "  " in run or " \n" in run else run
        if key in self.counts:
            self.counts[key] += count
        else:
            self.sizes += array("i", [3 if key == "f" else 4]) * count
        if key == "quads":
            key, run = "f", re.sub(r"f (\S+) (\S+) (\S+) ", r"f \1 \2 \3\nf \1 \3 ", run)
        self._lines[key].write(run)

    def _take(self, line: str) -> None:
        bare = MICROSOFT_NAN.sub("nan", line).partition("#")[0] if "#" in line or "(" in line else line
        key, *words = bare.split() or [""]
        if key == "f":
            corners = [self._respelt(word) for word in words]
            self._lines["f"].write(f"f {corners[0]} {corners[1]} {corners[2]}\n")
            self._lines["f"].writelines(f"f {corners[0]} {a} {b}\n" for a, b in pairwise(corners[2:]))
            self.sizes.append(len(corners))
        elif key in self.counts:
            numbers = [words[0], [*words, "0"][1]] if key == "vt" else [words[0], words[1], words[2]]
            numbers += (words[3:6] if len(words) >= 6 else _GREY) if key == "v" and self.colored else []
            sum(map(float, numbers))  # a bad number is found here, where its line is known
            self._lines[key].write(f"{key} {' '.join(numbers)}\n")
            self.counts[key] += 1
        elif key == "usemtl":
            self.uses[len(self.sizes)] = self._material = line.strip()[6:].strip()
        elif key == "o":
            self.objects.append((line.strip()[1:].strip(), len(self.sizes)))
            self.first_vertices.append(self.counts["v"])
        elif key in KINDS_BY_KEY and words:
            statement = Statement(" ".join(words), self.counts["v"], self._material, len(self.objects) - 1)
            self.statements[KINDS_BY_KEY[key]].append(statement)
        elif key == "mtllib":
            self.libraries.append(line.strip()[6:].partition(" #")[0].strip())
        elif key == "surf":
            self._source.warn_once("free-form surfaces are left out; export them as a mesh")

    def _respelt(self, corner: str) -> str:
        """A missing attribute is -1, which trimesh takes for the blank one at the end."""
        given = [int(word or 0) for word in (corner + "//").split("/")[:3]]
        indices = [
            index + count + 1 if index < 0 else index for index, count in zip(given, self.counts.values(), strict=True)
        ]
        if indices[0] < 1:
            raise self._source.error(f"a face has an index out of range ({given[0]})")
        return self._corner.format(*(index if index > 0 else -1 for index in indices))

    def vertices(self) -> NDArray[np.float64]:
        """With their colours, if any has one."""
        numbers = (
            np.fromstring(self._lines["v"].getvalue().replace("v", ""), sep=" ") if self.counts["v"] else np.empty(0)
        )
        return numbers.reshape(-1, 6 if self.colored else 3)

    def take_text(self) -> io.BytesIO:
        if self.textured:
            self._lines["vt"].write("vt 0 0\n")
        if self.with_normals:
            self._lines["vn"].write("vn 0 0 0\n")
        return io.BytesIO(b"".join(self._lines.pop(key).getvalue().encode() for key in list(self._lines)))


def read(source: Source) -> Model:
    spelt = _Respelling(source, decoded(source.whole(_GROWTH)))
    used = dict[str, int]()  # the materials' numbers
    drawn = source.drawn((kind for kind, statements in spelt.statements.items() if statements), bool(spelt.sizes))
    others = _points_and_lines(source, spelt, drawn) if drawn or not spelt.sizes else []
    found = [_triangles(source, spelt, used)] if spelt.sizes else []
    for mesh, statements, owners in others:
        materials = np.array([used.setdefault(statement.material, len(used)) for statement in statements], np.int32)
        objects = np.array([statement.object for statement in statements])[owners]
        found.append((replace(mesh, materials=materials[owners]), np.bincount(objects, minlength=len(spelt.objects))))
    description = SceneDescription("+Y", materials_named(source, spelt.libraries, list(used), spelt.colored))
    model, first_faces = (
        Model.of(str(source.path), prototypes_of(mesh for mesh, _ in found), description),
        Counter[int](),
    )
    for place, (name, _) in enumerate(spelt.objects):
        if counts := {mesh.kind: int(by_object[place]) for mesh, by_object in found if by_object[place]}:
            number = model.objects.add(name)
            for kind, count in counts.items():
                model.objects.assign(kind, Run(first_faces[kind], count, number))
            first_faces.update(counts)
    return model


def _points_and_lines(
    source: Source, spelt: _Respelling, kinds: list[int]
) -> list[tuple[Mesh, list[Statement], NDArray[Any]]]:
    """With the statement that each comes from. Without faces or `p`, the vertices that no line uses are the points."""
    vertices, statements = spelt.vertices(), dict(spelt.statements)
    wires = {kind: wires_of(source, kind, statements[kind], len(vertices)) for kind in kinds}
    if not spelt.sizes and POINT not in wires:
        if spelt.textured and not wires:
            source.warn_once("it has texture coordinates and no faces, so it may have been cut short")
        loose = np.delete(np.arange(len(vertices)), wires[LINE].indices.ravel() if wires else [])
        statements[POINT] = [Statement("", 0, "", number) for number in range(len(spelt.objects))]
        wires[POINT] = Wires(loose[:, None], np.searchsorted(spelt.first_vertices, loose, "right") - 1)
    colors = rgba(vertices[:, 3:], white_level(vertices[:, 3:])) if spelt.colored else None
    return [
        (
            Mesh(
                Channel(vertices[:, :3], indices),
                colors=None if colors is None else Channel(colors, indices),
                kind=kind,
            ),
            statements[kind],
            owners,
        )
        for kind, (indices, owners) in wires.items()
        if len(indices)
    ]


def _triangles(source: Source, spelt: _Respelling, used: dict[str, int]) -> tuple[Mesh, NDArray[np.int64]]:
    """With the count of each object's."""
    try:
        (found,) = load_obj(spelt.take_text(), skip_materials=True)["geometry"].values() if spelt.counts["v"] else [{}]
        vertices, faces, uvs = found["vertices"], found["faces"], found["visual"].uv if spelt.textured else None
        normals = found["vertex_normals"] if spelt.with_normals else None
        if spelt.textured and uvs is None:
            raise IndexError
    except (IndexError, KeyError, AttributeError):
        raise source.error("a face has an index out of range") from None

    sizes = np.array(spelt.sizes)
    firsts = np.concatenate([[0], np.cumsum(sizes - 2)])
    if len(faces) > len(sizes):  # take the fans apart again, since a concave polygon needs other triangles
        opens = np.zeros(faces.shape, bool)
        opens[firsts[:-1]] = opens[:, 2] = True
        corners = faces[opens]
        faces = corners[triangulate(lambda numbers: vertices[corners[numbers]], sizes)]

    spans = np.diff(firsts[[*spelt.uses, len(sizes)]])
    for name, span in zip(spelt.uses.values(), spans, strict=True):
        if span:
            used.setdefault(name, len(used))
    colors = found.get("vertex_colors")
    mesh = Mesh(
        Channel(vertices, faces),
        normals=None if normals is None else Channel(normals, faces),
        uvs=None if uvs is None else Channel(uvs, faces, flipped),
        colors=None if colors is None else Channel(rgba(colors, white_level(colors)), faces),
        materials=np.repeat(np.array([used.get(name, 0) for name in spelt.uses.values()], np.int32), spans),
    )
    return mesh, np.diff(firsts[[*(first for _, first in spelt.objects), len(sizes)]])
