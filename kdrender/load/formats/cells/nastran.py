"""Nastran's bulk data. meshio ignores its coordinate systems, skips wide elements, and refuses an included file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.cells.surface import CellBlock
from kdrender.load.source import Source

Card = list[str]  # its name, and then its fields without the marks of continuation

_BEGIN_BULK = re.compile(r"(?m)^[ \t]*BEGIN +BULK.*")
_END = re.compile(r"(?m)^[ \t]*ENDDATA")
_SYSTEM = re.compile(r"CORD[12][RCS]")
_BARE_EXPONENT = re.compile(r"(?<=[\d.])(?=[-+])")  # 1.5-3 stands for 1.5E-3
_DEEPEST_SYSTEM = 100

# The shape of each element, the fields that hold its corners, and those that hold its edges' nodes, in VTK's order.
_Layout = tuple[str, Sequence[int], Sequence[int]]
_LINE = ("line", (3, 4), ())
_TRIANGLE = ("triangle", range(3, 6), ())
_QUAD = ("quad", range(3, 7), ())
_CURVED_QUAD = ("quad", range(3, 7), range(7, 11))
_ELEMENTS: dict[str, _Layout] = {
    **dict.fromkeys(("CBAR", "CBEAM", "CBEND", "CBUSH", "CBUSH1D", "CGAP", "CROD", "CTUBE"), _LINE),
    "CONROD": ("line", (2, 3), ()),
    "CBEAM3": ("line", (3, 4), (5,)),
    **dict.fromkeys(("CPLSTN3", "CPLSTS3", "CTRAX3", "CTRIA1", "CTRIA2", "CTRIA3", "CTRIAR"), _TRIANGLE),
    **dict.fromkeys(("CPLSTN6", "CPLSTS6", "CTRIA6", "CTRIAX"), ("triangle", range(3, 6), range(6, 9))),
    **dict.fromkeys(("CTRAX6", "CTRIAX6"), ("triangle", (3, 5, 7), (4, 6, 8))),
    **dict.fromkeys(("CPLSTN4", "CPLSTS4", "CQUAD1", "CQUAD2", "CQUAD4", "CQUADR", "CQUADX4", "CSHEAR"), _QUAD),
    **dict.fromkeys(("CPLSTN8", "CPLSTS8", "CQUAD", "CQUAD8", "CQUAD9", "CQUADX", "CQUADX8"), _CURVED_QUAD),
    "CTETRA": ("tetra", range(3, 7), range(7, 13)),
    **dict.fromkeys(("CPYRA", "CPYRAM"), ("pyramid", range(3, 8), range(8, 16))),
    "CPENTA": ("wedge", range(3, 9), (*range(9, 12), *range(15, 18), *range(12, 15))),
    "CHEXA": ("hexahedron", range(3, 11), (*range(11, 15), *range(19, 23), *range(15, 19))),
}
# How the names of other elements with a shape start. Springs, masses, rigid links and glue have none.
_OTHER_ELEMENTS = ("CAX", "CBEAM", "CHEX", "CIHEX", "CPENT", "CPLST", "CPYR", "CQ", "CTET", "CTR")


def read_nastran(source: Source, text: str) -> tuple[NDArray[np.float64], list[CellBlock]]:
    """Return the points and the cells of a deck, whose includes are in place."""
    cards = _cards_in(source, _bulk_data(source, text.upper()))
    grids = {int(card[1]): card for card in cards if card[0] == "GRID"}
    if not grids:
        raise source.unsupported("it has no GRID cards of Nastran's", "if a deck includes it, give that deck")
    systems = _CoordinateSystems(source, cards, grids)
    points = np.array([systems.position_of(card) for card in grids.values()])
    rows = {grid_id: row for row, grid_id in enumerate(grids)}
    blocks = []
    for name, run in groupby(cards, lambda card: card[0]):
        if name in _ELEMENTS:
            blocks += _blocks_of(source, list(run), rows)
        elif name.startswith(_OTHER_ELEMENTS):
            raise source.unsupported(f"its {name} elements cannot be drawn", "save it as VTU")
    return points, blocks


def _bulk_data(source: Source, text: str) -> str:
    """Return the text between BEGIN BULK and ENDDATA. A file that is meant to be included needs neither."""
    begin = _BEGIN_BULK.search(text)
    start = begin.end() if begin else 0
    end = _END.search(text, start)
    if begin and not end:
        raise source.truncated("it has BEGIN BULK, and no ENDDATA")
    return text[start : end.start() if end else None]


def _cards_in(source: Source, text: str) -> list[Card]:
    cards: list[Card] = []
    for whole_line in text.split("\n"):
        line = whole_line.partition("$")[0].rstrip().expandtabs(8)
        if not line or line.startswith(("#", "//")):
            continue
        if line.lstrip().startswith("BEGIN"):
            raise source.unsupported("it has several sections of bulk data", "write it without superelements")
        name, fields = _fields_of(line)
        if name.startswith("="):
            raise source.unsupported("it repeats cards with =", "write it with each card in full")
        if name and name[0] not in "+*":
            cards.append([name.rstrip("* "), *fields])
        elif cards:
            cards[-1] += fields
    return cards


def _fields_of(line: str) -> tuple[str, list[str]]:
    """Return a line's first field and its data, which is eight fields, or four wide ones if the first has a star."""
    if "," in line[:80]:
        name, *fields = (field.strip() for field in line.split(","))
        count = 4 if "*" in name else 8
        if len(fields) == count + 1 and not fields[-1].isdigit():
            fields.pop()  # the mark of continuation
        return name, fields + [""] * (count - len(fields))
    name = line[:8].strip()
    width = 16 if "*" in name else 8
    return name, [line[start : start + width].strip() for start in range(8, 72, width)]


def _vector(card: Card, start: int) -> NDArray[np.float64]:
    """Return the three numbers from a field on. An empty field is zero."""
    vector = np.zeros(3)
    for axis, field in enumerate(card[start : start + 3]):
        vector[axis] = float(_BARE_EXPONENT.sub("E", field.replace("D", "E")) or 0)
    return vector


def _ids_in(card: Card, fields: Sequence[int]) -> list[int]:
    """Return the ids in some of a card's fields, with 0 for each that is empty or absent."""
    return [int(card[field] or 0) if field < len(card) else 0 for field in fields]


def _blocks_of(source: Source, cards: list[Card], rows: dict[int, int]) -> list[CellBlock]:
    """Return the cells for cards of one name, by their counts of nodes. `rows` has the number of each GRID's point."""
    shape, corners, middles = _ELEMENTS[cards[0][0]]
    by_count = defaultdict[int, list[list[int]]](list)
    for card in cards:
        grid_ids = _ids_in(card, corners)
        if any(middle_ids := _ids_in(card, middles)):
            # A corner in place of a missing node has the cell drawn straight.
            grid_ids += [middle_id or grid_ids[0] for middle_id in middle_ids]
        if card[0].startswith("CBUSH") and 0 in grid_ids:  # it ties one point to the ground
            continue
        for grid_id in grid_ids:
            if grid_id not in rows:
                cause = f"its {card[0]} {card[1]} needs GRID {grid_id}, which is not in the file"
                raise source.unsupported(cause, "if a deck includes it, give that deck")
        by_count[len(grid_ids)].append([rows[grid_id] for grid_id in grid_ids])
    return [CellBlock(shape, cells) for cells in by_count.values()]


class _CoordinateSystems:
    """A deck's rectangular, cylindrical and spherical systems. System 0 is the basic one, in which we draw."""

    def __init__(self, source: Source, cards: list[Card], grids: dict[int, Card]) -> None:
        self._source = source
        self._grids = grids
        self._default = next((card[2] for card in cards if card[0] == "GRDSET"), "")
        self._axes: dict[int, tuple[NDArray[np.float64], NDArray[np.float64]]] = {}
        self._cards: dict[int, Card] = {}
        for card in cards:
            if _SYSTEM.fullmatch(card[0]):
                self._cards[int(card[1])] = card
                if card[0].startswith("CORD1") and any(card[5:]):  # it defines a second system
                    self._cards[int(card[5])] = [card[0], *card[5:]]

    def position_of(self, grid: Card, depth: int = 0) -> NDArray[np.float64]:
        """Return where a GRID lies in the basic system."""
        return self._in_basic(_vector(grid, 3), int(grid[2] or self._default or 0), depth)

    def _in_basic(self, point: NDArray[np.float64], system: int, depth: int) -> NDArray[np.float64]:
        if system == 0:
            return point
        if system not in self._cards:
            cause = f"it uses coordinate system {system}, which no CORD1 or CORD2 card in it defines"
            raise self._source.unsupported(cause, "give the whole deck, or write its points in the basic system")
        if depth > _DEEPEST_SYSTEM:
            raise self._source.error(f"its coordinate system {system} is defined by way of itself")
        card = self._cards[system]
        if system not in self._axes:
            self._axes[system] = self._origin_and_axes(card, depth + 1)
        origin, axes = self._axes[system]
        return np.asarray(origin + _rectangular(point, kind=card[0][-1]) @ axes)

    def _origin_and_axes(self, card: Card, depth: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return a system's origin, and its axes as rows. CORD1 gives it by three GRIDs, and CORD2 by three points."""
        if card[0].startswith("CORD1"):
            points = [self.position_of(self._grids[int(field)], depth) for field in card[2:5]]
        else:
            points = [self._in_basic(_vector(card, start), int(card[2] or 0), depth) for start in (3, 6, 9)]
        origin, on_z_axis, in_xz_plane = points
        z = on_z_axis - origin
        y = np.cross(z, in_xz_plane - origin)
        if not y.any():
            raise self._source.error(f"the three points of its coordinate system {card[1]} lie on one line")
        axes = np.array([np.cross(y, z), y, z])
        return origin, axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _rectangular(point: NDArray[np.float64], kind: str) -> NDArray[np.float64]:
    """Return x, y and z for a point in a system of the kind R, C or S. Angles are in degrees."""
    radius = point[0]
    theta, phi = np.radians(point[1:])
    if kind == "C":
        return np.array([radius * np.cos(theta), radius * np.sin(theta), point[2]])
    if kind == "S":
        from_axis = radius * np.sin(theta)
        return np.array([from_axis * np.cos(phi), from_axis * np.sin(phi), radius * np.cos(theta)])
    return point
