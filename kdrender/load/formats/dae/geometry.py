"""Reads COLLADA's geometries as triangles and line segments.

A mesh has `source` elements, which are tables of numbers, and primitives such as `triangles` and `polylist`. Each of a
primitive's `input` elements names a source. For each corner, its `p` lists hold an index at every input's offset.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.colors import rgba
from kdrender.load.formats.dae.document import ColladaDocument
from kdrender.load.geometry import flipped, polylines
from kdrender.load.model import Channel, Convert
from kdrender.load.parsing.polygons import PositionsOf, triangulate, triangulate_with_holes, unstrip
from kdrender.load.parsing.xml import Element, children_of, tag_of
from kdrender.shapes.primitive import LINE, TRIANGLE

_KINDS = {
    "triangles": TRIANGLE,
    "polylist": TRIANGLE,
    "polygons": TRIANGLE,
    "tristrips": TRIANGLE,
    "trifans": TRIANGLE,
    "lines": LINE,
    "linestrips": LINE,
}
_HARMLESS = ("asset", "source", "vertices", "extra")
# For each semantic that is read: the fewest columns that its source may have, and what converts the rows.
_SEMANTICS: dict[str, tuple[int, Convert]] = {
    "POSITION": (3, lambda values: values[..., :3]),
    "NORMAL": (3, lambda values: values[..., :3]),
    "TEXCOORD": (2, flipped),
    "COLOR": (3, lambda values: rgba(values[..., :4])),
}
_CORNER_BYTES = 100  # of memory
_VALUE_BYTES = 16  # of memory, for a number of a source and its index

Channels = dict[str, dict[int, Channel]]  # by an input's semantic, and then by the number of its set


class ColladaPrimitive(NamedTuple):
    """Triangles or line segments that have one material."""

    kind: int
    symbol: str | None  # stands for the material, which each instance of the geometry binds
    positions: Channel
    channels: Channels

    def first(self, semantic: str) -> Channel | None:
        """Return the first channel that has this semantic, or None."""
        return _first_channel(self.channels, semantic)


def _first_channel(channels: Channels, semantic: str) -> Channel | None:
    return next(iter(channels.get(semantic, {}).values()), None)


class Geometries:
    """Reads a document's geometries, and each of them only once."""

    def __init__(self, document: ColladaDocument) -> None:
        self._document = document
        self._source = document.source
        self.primitives = cache(self._read_primitives)
        self._table = cache(self._read_table)
        self._numbers = cache(document.numbers)

    def positions(self, geometry: Element) -> NDArray[Any]:
        """Return the positions of a geometry's vertices, of which there may be none."""
        named = geometry.find("{*}mesh/{*}vertices/{*}input[@semantic='POSITION']")
        source = None if named is None else self._document.source_of(named)
        return np.empty((0, 3)) if source is None else self._table(source)[:, :3]

    def _read_primitives(self, geometry: Element) -> list[ColladaPrimitive]:
        """Return those of a geometry's primitives that are not empty."""
        primitives = []
        for shape in children_of(geometry):
            elements = children_of(shape) if tag_of(shape) == "mesh" else [shape]
            for element in elements:
                if tag_of(element) in _KINDS:
                    if primitive := self._primitive(element):
                        primitives.append(primitive)
                elif tag_of(element) == "brep" or element.find("{*}p") is not None:
                    raise self._source.undrawable(tag_of(element), element.sourceline)
                elif tag_of(element) not in _HARMLESS:
                    self._source.pass_over("element", tag_of(element), element.sourceline)
        return primitives

    def _read_table(self, source: Element) -> NDArray[Any]:
        """Return the rows of a `source` element, with a column for each of its accessor's named parameters."""
        document = self._document
        accessor = source.find("{*}technique_common/{*}accessor")
        array = source.find("{*}float_array")
        if array is None and accessor is not None:
            array = document.find("float_array", accessor.get("source"), accessor)
        if array is None or accessor is None:
            raise document.error(source, "has no float_array with an accessor")

        numbers = self._numbers(array)
        offset = document.integer(accessor, "offset", 0)
        is_named = [bool(parameter.get("name")) for parameter in accessor.iterfind("{*}param")]
        stride = document.integer(accessor, "stride", len(is_named)) or 1
        columns = np.flatnonzero(is_named[:stride]) if any(is_named) else np.arange(min(stride, 4))

        # Take every row that the array has room for, whatever count the accessor gives.
        first_row_end = offset + int(columns.max(initial=0)) + 1
        rows = max((len(numbers) - first_row_end) // stride + 1, 0)
        self._source.check_fits(rows * len(columns) * _VALUE_BYTES)
        row_starts = offset + stride * np.arange(rows)
        return np.asarray(numbers[row_starts[:, None] + columns])

    def _inputs(self, primitive: Element) -> list[tuple[Element, int]]:
        """Return a primitive's inputs, each with its offset. VERTEX is replaced by the inputs of the vertices."""
        vertices = primitive.getparent().find("{*}vertices")
        inputs = []
        for element in primitive.iterfind("{*}input"):
            offset = self._document.integer(element, "offset", 0)
            if element.get("semantic") == "VERTEX" and vertices is not None:
                inputs += [(shared, offset) for shared in vertices.iterfind("{*}input")]
            else:
                inputs.append((element, offset))
        return inputs

    def _primitive(self, element: Element) -> ColladaPrimitive | None:
        """Return the triangles or the segments of a primitive's element, or None if it has none."""
        document = self._document
        inputs = self._inputs(element)
        index_lists = [document.integers(indices) for indices in _index_lists(element)]
        if not any(map(len, index_lists)):
            return None
        stride = 1 + max((offset for _, offset in inputs), default=0)
        if any(len(indices) % stride for indices in index_lists):
            raise document.error(element, "has a list of indices that stops short")
        corners = np.concatenate(index_lists).reshape(-1, stride)
        self._source.check_fits(len(corners) * _CORNER_BYTES)

        channels = self._channels(element, inputs, corners)
        positions = _first_channel(channels, "POSITION")
        if not positions:
            raise document.error(element, "has no positions")
        sizes = np.array([len(indices) // stride for indices in index_lists])
        faces = self._faces(element, sizes, positions)
        if not len(faces):
            return None

        def by_face(channel: Channel) -> Channel:
            return channel._replace(indices=channel.indices[faces])

        del channels["POSITION"]
        for sets in channels.values():
            for number, channel in sets.items():
                sets[number] = by_face(channel)
        return ColladaPrimitive(_KINDS[tag_of(element)], element.get("material"), by_face(positions), channels)

    def _channels(self, primitive: Element, inputs: list[tuple[Element, int]], corners: NDArray[Any]) -> Channels:
        """Return the channels of the inputs that can be used, with one index for each row of `corners`."""
        channels: Channels = {}
        for element, offset in inputs:
            semantic = element.get("semantic")
            if semantic not in _SEMANTICS:
                continue
            if channel := self._channel(element, primitive, corners[:, offset]):
                sets = channels.setdefault(semantic, {})
                sets.setdefault(self._document.integer(element, "set", 0), channel)
        return channels

    def _channel(self, input_element: Element, primitive: Element, indices: NDArray[Any]) -> Channel | None:
        """Return one input's channel. A faulty one is left out, since only the positions are worth a refusal."""
        semantic = input_element.get("semantic")
        width, convert = _SEMANTICS[semantic]
        source = self._document.source_of(input_element)
        values = np.empty((0, 0)) if source is None else self._table(source)
        if semantic != "POSITION":
            indices = np.maximum(indices, 0)  # -1 marks a corner that has none

        if values.shape[1] < width:
            cause = "has no source that suits it"
        elif not 0 <= indices.min() <= indices.max() < len(values):
            cause = "has an index out of range"
        else:
            return Channel(values, indices, convert)
        if semantic == "POSITION":
            raise self._document.error(primitive, cause)
        line = self._document.line_of(input_element)
        self._source.warn_once(f"the {semantic} input on {line} {cause}, so it is left out")
        return None

    def _faces(self, element: Element, sizes: NDArray[Any], positions: Channel) -> NDArray[Any]:
        """Return the corners' numbers for each triangle or segment. `sizes` counts the corners of each index list."""
        tag = tag_of(element)
        corners = np.arange(sizes.sum())

        def positions_of(numbers: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(positions.values[positions.indices[numbers], :3])

        if tag in ("triangles", "lines"):
            each = 3 if tag == "triangles" else 2
            return corners[: len(corners) // each * each].reshape(-1, each)
        if tag == "linestrips":
            return polylines(corners, sizes)
        if tag == "tristrips":
            return unstrip(np.insert(corners, np.cumsum(sizes), -1))
        if tag == "polylist":
            sizes = self._polylist_sizes(element, len(corners))
        if element.find("{*}ph") is not None:
            return _polygons_with_holes(element, corners, sizes, positions_of)
        return triangulate(None if tag == "trifans" else positions_of, sizes)

    def _polylist_sizes(self, element: Element, corners: int) -> NDArray[Any]:
        """Return the count of corners in each polygon of a polylist. Without a `vcount` they are triangles."""
        counts = element.find("{*}vcount")
        sizes = np.full(corners // 3, 3) if counts is None else self._document.integers(counts)
        if not len(sizes) or sizes.min() < 0 or sizes.max() > corners or sizes.sum() > corners:
            raise self._document.error(element, "has a vcount that does not suit its indices")
        return sizes


def _index_lists(primitive: Element) -> list[Element]:
    """Return a primitive's lists of indices. An `h` is a hole in the polygon of the `p` before it."""
    return list(primitive.iter("{*}p", "{*}h"))


def _polygons_with_holes(
    primitive: Element, corners: NDArray[Any], sizes: NDArray[Any], positions_of: PositionsOf
) -> NDArray[Any]:
    """Return the corners' numbers for each triangle of a primitive in which some polygons have holes."""
    boundaries = np.flatnonzero([tag_of(indices) == "p" for indices in _index_lists(primitive)])
    first_corners = (np.cumsum(sizes) - sizes)[boundaries]
    sizes_by_polygon = np.split(sizes, boundaries)[1:]
    triangles = []
    for first, ring_sizes in zip(first_corners, sizes_by_polygon, strict=True):
        polygon = corners[first : first + ring_sizes.sum()]
        triangles.append(polygon[triangulate_with_holes(positions_of(polygon), ring_sizes)])
    return np.concatenate(triangles)
