"""The colours that a mesh gives its points or its cells."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.colors import rgba, white_level
from kdrender.load.formats.cells.quadratic import Rows
from kdrender.load.formats.cells.surface import CellBlock
from kdrender.load.model import Channel
from kdrender.load.source import Source
from kdrender.load.values.scalars import COLOR_NAMES

_COLOR_SCALARS = re.compile(rb"\nCOLOR_SCALARS \S+ +([34])[ \t\r]*\n")
DATA_HEADING = re.compile(rb"(POINT|CELL)_DATA +(\d+)")
_BINARY_VTK = re.compile(rb"(?i)[^\n]*\n[^\n]*\n\s*BINARY")


class CellPoints(NamedTuple):
    """The points of all cells in the file's order, and how many each cell has."""

    indices: NDArray[np.int64]
    sizes: NDArray[np.int64]

    @classmethod
    def of(cls, blocks: list[CellBlock]) -> "CellPoints":
        indices = [np.empty(0, np.int64)]
        sizes = [np.empty(0, np.int64)]
        for block in blocks:
            if block.type.startswith("polyhedron"):
                cells = [np.concatenate(faces) for faces in block.cells]
                indices += cells
                sizes.append(np.array([len(cell) for cell in cells]))
            else:
                indices.append(np.ravel(block.cells))
                sizes.append(np.full(len(block.cells), np.shape(block.cells)[1]))
        return cls(np.concatenate(indices).astype(np.int64), np.concatenate(sizes))

    def owners_of(self, primitives: Rows) -> NDArray[np.int64]:
        """Return, for each primitive, the number of the smallest cell that has all its corners."""
        count = len(self.sizes)
        pairs = np.unique(self.indices * count + np.repeat(np.arange(count), self.sizes))  # each a point and a cell
        starts = np.searchsorted(pairs, primitives[:, 0] * count)
        lengths = np.searchsorted(pairs, (primitives[:, 0] + 1) * count) - starts

        # Each primitive is tried with each cell at its first corner.
        rows = np.repeat(np.arange(len(primitives)), lengths)
        steps = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        cells = pairs[starts[rows] + steps] % count
        for corners in primitives.T[1:]:
            has_corner = np.isin(corners[rows] * count + cells, pairs)
            rows, cells = rows[has_corner], cells[has_corner]
        order = np.lexsort((self.sizes[cells], rows))
        _, firsts = np.unique(rows[order], return_index=True)
        return np.asarray(cells[order[firsts]])


class Attribute(NamedTuple):
    """RGBA bytes or a number for each point, or for each of `cells` if those are given."""

    values: NDArray[Any]
    cells: CellPoints | None = None

    def at(self, primitives: Rows) -> Channel:
        """Return the attribute at the primitives' corners."""
        if self.cells is None:
            return Channel(self.values, primitives)
        return Channel(self.values, self.cells.owners_of(primitives)[:, None].repeat(primitives.shape[1], axis=1))


def named_colors(mesh: Any, blocks: list[CellBlock]) -> Attribute | None:
    """Return the colours in a `meshio.Mesh`'s array that has a name such as RGB, if there is one."""
    if (values := _color_array(mesh.point_data)) is not None:
        return Attribute(values)
    by_cell = {name: np.concatenate(parts) for name, parts in mesh.cell_data.items() if COLOR_NAMES.fullmatch(name)}
    if (values := _color_array(by_cell)) is not None:
        return Attribute(values, CellPoints.of(blocks))
    return None


def _color_array(arrays: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8] | None:
    for name, values in arrays.items():
        if values.shape[1:] in ((3,), (4,)) and COLOR_NAMES.fullmatch(name):
            levels = values[:, :3].astype(float)
            return rgba(levels, 255 if values.dtype == np.uint8 else white_level(levels))
    return None


class ColorScalars(NamedTuple):
    """The colours of a legacy VTK file, which meshio passes over."""

    values: NDArray[np.uint8]
    are_of_cells: bool

    def colors_of(self, source: Source, point_count: int, cells: CellPoints) -> Attribute | None:
        """Return the colours for a mesh, or warn and return None if there is not one for each point or cell."""
        if len(self.values) != (len(cells.sizes) if self.are_of_cells else point_count):
            source.warn_once("its colours are left out, since there is not one for each of its points or cells")
            return None
        return Attribute(self.values, cells if self.are_of_cells else None)


def color_scalars_in(source: Source, data: bytes) -> ColorScalars | None:
    """Return a legacy VTK file's first COLOR_SCALARS, if it has any."""
    heading = _COLOR_SCALARS.search(data)
    owners = DATA_HEADING.findall(data, 0, heading.start()) if heading else []
    if not heading or not owners:
        return None
    kind, count = owners[-1]
    width = int(heading[1])
    total = int(count) * width
    rest = data[heading.end() :]
    if _BINARY_VTK.match(data):
        levels = np.frombuffer(rest[:total], np.uint8) / 255
    else:
        levels = np.array(rest.split(None, total)[:total], float)
    if len(levels) < total:
        raise source.truncated("its colours stop short")
    return ColorScalars(rgba(levels.reshape(-1, width)[:, :3]), are_of_cells=kind == b"CELL")
