"""Reads STL. A binary file is streamed from its mapping, a chunk at a time, and a text file is read whole."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.load.colors import plain_material, rgba
from kdrender.load.model import CHUNK, Channel, Convert, Mesh, Model, Prototype, prototypes_of
from kdrender.load.parsing.polygons import triangulate
from kdrender.load.parsing.sampling import sample_of
from kdrender.load.source import Source
from kdrender.text import MICROSOFT_NAN, are_numbers, decoded, line_of

# A binary file has a title, the count of its triangles, and a record for each.
_TITLE_BYTES = 80
_HEADER_BYTES = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_NEARLY_UNIT = 0.01  # how far the length of a facet's normal may be from 1

# A facet's attributes may hold a colour: three levels of five bits, and a flag above them.
_FLAG = 0x8000
_FULL_LEVEL = 31
_RED_LOWEST = (0, 5, 10)  # the shifts of red, green and blue
_BLUE_LOWEST = (10, 5, 0)
_COLOR_IN_TITLE = re.compile(rb"COLOR=(...)", re.DOTALL)

_TEXT_GROWTH = 8  # bytes of memory for each byte of a text file
_GLANCE = 1024  # bytes that are looked at, at a file's start or at its end
_TEXT_START = re.compile(r"(?i)\s*(solid[^\0]*$|facet\s|[^\0]*\n\s*(solid|facet)\s[^\0]*$)")
_NAME_OR_COMMENT = re.compile(r"(?m)^[ \t]*(?:(?:end ?)?solid|#).*")
_VERTEX = re.compile(r"vertex\s+(\S+\s+\S+\s+\S+)")
_FACET_END = re.compile("end ?facet")


def read(source: Source) -> Model:
    """Return the model in an STL file."""
    data = source.mapped()
    count = int.from_bytes(data[_TITLE_BYTES:_HEADER_BYTES].tobytes(), "little")
    # Binary files often start with "solid" too, so the size is asked first.
    has_binary_size = len(data) == _HEADER_BYTES + count * _RECORD.itemsize
    if not has_binary_size and _TEXT_START.match(decoded(data[:_GLANCE].tobytes())):
        colors = None
        prototypes = prototypes_of([_text_mesh(source)])
    else:
        records = _records(source, data, count)
        colors = _color_converter(data[:_TITLE_BYTES].tobytes(), records)
        prototypes = [_binary_prototype(records, colors)]
    return Model.of(str(source.path), prototypes, SceneDescription("+Z", [plain_material(colors is not None)]))


def _records(source: Source, data: NDArray[np.uint8], count: int) -> NDArray[Any]:
    """Return the facets of a binary file whose header gives this count."""
    room, spare_bytes = divmod(len(data) - _HEADER_BYTES, _RECORD.itemsize)
    if count > room:
        raise source.truncated(f"its triangle count is {count:,}, and it holds {max(room, 0):,}")
    records = np.ndarray(room, _RECORD, data, _HEADER_BYTES)
    # A program that streams its output may never fill in the count, or may let it overflow.
    if spare_bytes == 0 and (count == 0 or _are_facets(records[count:])):
        return records
    if room - count > 1:
        if _are_facets(records[count:]):
            raise source.truncated(f"it has more facets than its count of {count:,}, and ends within one")
        source.warn_once(
            f"it has room for {room:,} triangles, and those past its triangle count of {count:,} are ignored"
        )
    return records[:count]


def _are_facets(records: NDArray[Any]) -> bool:
    """Tell whether these records are triangles with a normal of length 1 or 0, and so neither padding nor text."""
    sample = sample_of(records)
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(sample["normal"].astype(float), axis=1)
    has_normal = (lengths == 0) | (abs(lengths - 1) < _NEARLY_UNIT)
    return bool(has_normal.all() and sample["corners"].any(axis=(1, 2)).all())


def _binary_prototype(records: NDArray[Any], colors: Convert | None) -> Prototype:
    def meshes() -> Iterator[Mesh]:
        for first in range(0, len(records), CHUNK):
            numbers = np.arange(first, min(first + CHUNK, len(records)))
            painted = Channel(records, numbers[:, None].repeat(3, axis=1), colors) if colors else None
            yield Mesh(Channel(records, numbers, lambda rows: rows["corners"]), colors=painted)

    return Prototype(meshes, len(records))


def _color_converter(title: bytes, records: NDArray[Any]) -> Convert | None:
    """Return a function from records to their RGBA bytes, or None unless the facets differ in colour.

    Materialise's Magics puts a colour in the title, and flags the facets that take it. MeshLab writes that title too,
    but flags every facet. VisCAM and SolidView write no such title, and flag the facets that have a colour.
    """
    attributes = np.unique(sample_of(records["attributes"], 256))
    if len(attributes) < 2:
        return None
    all_are_flagged = (attributes & _FLAG).all()
    in_title = _COLOR_IN_TITLE.search(title)
    if all_are_flagged:
        return partial(_own_colors, shifts=_RED_LOWEST if in_title else _BLUE_LOWEST)
    if not in_title:
        return None
    usual_color = np.array([*in_title[1], 255], np.uint8)
    return lambda rows: np.where(rows["attributes"][..., None] & _FLAG, usual_color, _own_colors(rows, _RED_LOWEST))


def _own_colors(records: NDArray[Any], shifts: tuple[int, int, int]) -> NDArray[np.uint8]:
    levels = (records["attributes"][..., None] >> np.array(shifts)) & _FULL_LEVEL
    return rgba(levels, white=_FULL_LEVEL)


def _text_mesh(source: Source) -> Mesh:
    """Return the triangles of a text file, in which a facet may have more than three vertices."""
    text = MICROSOFT_NAN.sub("nan", decoded(source.whole(_TEXT_GROWTH))).lower()
    facets = _NAME_OR_COMMENT.sub("", text)  # which keeps the numbers of the lines
    source.check_commas(facets)
    _check_ending(source, text, facets)
    if re.search(r"(?m)^\s*color\s", facets):
        source.pass_over("keyword", "color")

    try:
        vertices = np.fromstring(" ".join(_VERTEX.findall(facets)), sep=" ").reshape(-1, 3)
    except ValueError:
        bad = next(vertex for vertex in _VERTEX.finditer(facets) if not are_numbers(vertex[1]))
        raise source.error(f"line {line_of(facets, bad.start())} does not give a vertex three numbers") from None

    ends = [end.end() for end in _FACET_END.finditer(facets)]
    sizes = np.array([facets.count("vertex", start, end) for start, end in pairwise([0, *ends])], np.int64)
    has_short_facet = (sizes < 3).any()
    if has_short_facet or len(vertices) != sizes.sum():
        end = ends[sizes.argmin()] if has_short_facet else len(facets)
        raise source.error(f"the facet that ends on line {line_of(facets, end)} does not have three vertices")
    return Mesh(Channel(vertices, triangulate(vertices.__getitem__, sizes)))


def _check_ending(source: Source, text: str, facets: str) -> None:
    """Refuse a text file that has no `endsolid` after its last facet."""
    tail = text[max(text.rfind("endloop"), len(text) - _GLANCE, 0) :]
    if re.search("end ?solid", tail):
        return
    if not re.search(r"(end ?facet|^)[\s\x1a]*$", facets[-_GLANCE:]):
        raise source.truncated("its last facet stops short")
    cause = "the file is truncated (it has no endsolid)"
    raise source.error(cause, "copy or export it again, or add that line if it is whole")
