"""STL. A binary one is read from the mapped file, a chunk at a time."""

import io
import re
from collections.abc import Iterator

import numpy as np

from kdrender.description.material import Material
from kdrender.description.scene import SceneDescription
from kdrender.load.model import CHUNK, Channel, Mesh, Model, Prototype, prototypes_of
from kdrender.load.source import Source
from kdrender.load.text import MICROSOFT_NAN, decoded

_HEADER = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_GROWTH = 8


def read(source: Source) -> Model:
    """Binary files often start with "solid" too, so the size is asked first."""
    data, description = source.mapped(), SceneDescription("+Z", [Material()])
    count = int.from_bytes(data[80:_HEADER].tobytes(), "little")
    room, spare = divmod(len(data) - _HEADER, _RECORD.itemsize)
    if (count, 0) != (room, spare) and re.match(r"(?i)\s*(solid[^\0]*$|facet\s)", decoded(data[:1024].tobytes())):
        return Model.of(str(source.path), prototypes_of([_text_mesh(source)]), description)
    count = room if count == 0 == spare else count  # a program that streams its output may never fill it in
    if count > room:
        raise source.truncated(f"its triangle count is {count:,}, and it holds {max(room, 0):,}")
    if room - count > 1:
        source.warn_once(
            f"it has room for {room:,} triangles, and those past its triangle count of {count:,} are ignored"
        )
    records = np.ndarray(count, _RECORD, data, _HEADER)

    def meshes() -> Iterator[Mesh]:
        for first in range(0, count, CHUNK):
            yield Mesh(Channel(records, np.arange(first, min(first + CHUNK, count)), lambda rows: rows["corners"]))

    return Model.of(str(source.path), [Prototype(meshes, count)], description)


def _text_mesh(source: Source) -> Mesh:
    """trimesh gets the facets as one solid without a name."""
    from trimesh.exchange.stl import load_stl_ascii

    text = decoded(source.whole(_GROWTH)).lower()
    facets = MICROSOFT_NAN.sub("nan", re.sub(r"(?m)^[ \t]*(end ?)?solid.*", "", text))
    source.check_commas(facets)
    count = len(re.findall("end ?facet", facets))
    if not re.search("end ?solid", text[-1024:]):
        if not re.search(r"(end ?facet|^)[\s\x1a]*$", facets[-1024:]):
            raise source.truncated("its last facet stops short")
        source.warn_once("it has no endsolid, so it may have been cut short")
    vertices = load_stl_ascii(io.BytesIO(f"solid\n{facets}\nendsolid".encode())).get("vertices", np.empty((0, 3)))
    if len(vertices) != 3 * count:
        raise source.error("a facet does not have three vertices")
    return Mesh(Channel(vertices, np.arange(len(vertices)).reshape(-1, 3)))
