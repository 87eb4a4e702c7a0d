"""Legacy VTK files of the kind POLYDATA, which is the usual one for a surface, and which meshio refuses."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.cells.colors import CellPoints
from kdrender.load.formats.cells.surface import CellBlock
from kdrender.load.geometry import polylines
from kdrender.load.parsing.polygons import unstrip
from kdrender.load.source import Source

_HEADER = re.compile(rb"(?i)# vtk[^\n]*\n[^\n]*\n\s*(ASCII|BINARY)\s+DATASET\s+POLYDATA")
_POINTS = re.compile(rb"(?i)\sPOINTS\s+(\d+)\s+(\w+)[ \t\r]*\n?")
# Version 5 may put a block of METADATA, which ends with an empty line, after any array.
_METADATA = rb"(?is)\s*(?:METADATA.*?\n\r?\n\s*)?"
_CELLS = re.compile(_METADATA + rb"(VERTICES|LINES|POLYGONS|TRIANGLE_STRIPS)\s+(\d+)\s+(\d+)[ \t\r]*\n?")
_ARRAY = re.compile(_METADATA + rb"(?:OFFSETS|CONNECTIVITY)\s+(\w+)[ \t\r]*\n?")
_END = re.compile(_METADATA + rb"(?:POINT_DATA|CELL_DATA|FIELD|\Z)")
_WORD = re.compile(rb"(?i)\s(?!nan|inf)[A-Z]")
TYPES = {b"float": ">f4", b"double": ">f8", b"int": ">i4", b"vtktypeint32": ">i4", b"vtktypeint64": ">i8"}
TYPES |= {b"char": "i1", b"signed_char": "i1", b"unsigned_char": "u1", b"short": ">i2", b"unsigned_short": ">u2"}
TYPES |= {b"unsigned_int": ">u4", b"vtkidtype": ">i4", b"long": ">i8", b"unsigned_long": ">u8", b"vtktypeuint64": ">u8"}


def is_polydata(data: bytes) -> bool:
    return _HEADER.match(data) is not None


def is_binary(data: bytes) -> bool:
    header = _HEADER.match(data)
    return header is not None and header[1].upper() == b"BINARY"


class Cursor:
    """A place in the file, which moves past what is read."""

    def __init__(self, source: Source, data: bytes, position: int, is_binary: bool) -> None:
        self._source = source
        self._data = data
        self._position = position
        self._is_binary = is_binary

    def take(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        found = pattern.match(self._data, self._position)
        if found:
            self._position = found.end()
        return found

    def numbers(self, count: int, type_name: bytes) -> NDArray[Any]:
        if self._is_binary:
            dtype = np.dtype(TYPES[type_name.lower()])
            end = self._position + count * dtype.itemsize
            numbers = np.frombuffer(self._data[self._position : end], dtype)
        else:
            next_word = _WORD.search(self._data, self._position - 1)
            end = next_word.start() if next_word else len(self._data)
            numbers = np.array(self._data[self._position : end].split(), float)
        if len(numbers) < count:
            raise self._source.truncated(f"it promises {count:,} numbers, and has {len(numbers):,}")
        self._position = end
        return numbers[:count]


def read_polydata(source: Source, data: bytes) -> tuple[NDArray[np.float64], list[CellBlock], CellPoints]:
    """Return the points, the cells as they are drawn, and the cells as the file lists them."""
    header = _HEADER.match(data)
    heading = header and _POINTS.search(data, header.end())
    if not header or not heading:
        raise source.truncated("it has no POINTS")
    cursor = Cursor(source, data, heading.end(), is_binary(data))
    points = cursor.numbers(3 * int(heading[1]), heading[2]).astype(float).reshape(-1, 3)
    blocks = []
    listed = CellPoints.of([])
    while heading := cursor.take(_CELLS):
        indices, sizes = _read_cells(cursor, int(heading[2]), int(heading[3]))
        source.check_indices(indices, len(points))
        blocks += _blocks_of(heading[1].upper(), indices, sizes)
        listed = CellPoints(np.append(listed.indices, indices), np.append(listed.sizes, sizes))
    if not cursor.take(_END):
        raise source.error("the file is truncated or malformed (an unknown section follows its points)")
    return points, blocks, listed


def _read_cells(cursor: Cursor, count: int, total: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the points' numbers of all the cells in one section, and how many each cell has."""
    if offsets_heading := cursor.take(_ARRAY):  # from version 5 on
        offsets = cursor.numbers(count, offsets_heading[1]).astype(np.int64)
        cursor.take(_ARRAY)
        return cursor.numbers(total, offsets_heading[1]).astype(np.int64), np.diff(offsets)
    numbers = cursor.numbers(total, b"int").astype(np.int64)  # each cell's size, and then its points
    is_size = np.zeros(total, bool)
    position = 0
    for _ in range(min(count, total)):
        is_size[position] = True
        position += 1 + max(int(numbers[position]), 0)
    return numbers[~is_size], numbers[is_size]


def _blocks_of(section: bytes, indices: NDArray[np.int64], sizes: NDArray[np.int64]) -> list[CellBlock]:
    if section == b"VERTICES":
        return [CellBlock("vertex", indices[:, None])]
    if section == b"LINES":
        return [CellBlock("line", polylines(indices, sizes))]
    starts = np.cumsum(sizes) - sizes
    if section == b"TRIANGLE_STRIPS":
        return [CellBlock("triangle", unstrip(np.insert(indices, starts[1:], -1)))]
    return [CellBlock("polygon", indices[starts[sizes == size, None] + np.arange(size)]) for size in np.unique(sizes)]
