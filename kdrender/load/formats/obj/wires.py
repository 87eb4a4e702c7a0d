"""An OBJ's points and lines. Their statements are kept as text until it is known that they are to be drawn."""

from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.geometry import polylines
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, POINT

KINDS_BY_KEYWORD = {"p": POINT, "l": LINE}


class WireStatement(NamedTuple):
    """A `p` or an `l`, with what held where it stood."""

    corners: str
    vertices_before: int  # from which a negative index counts back
    material: str
    object: int


class Wires(NamedTuple):
    """Points or line segments, with a row in the arrays for each."""

    indices: NDArray[Any]
    owners: NDArray[Any]  # the place in `statements` of the one that each comes from
    statements: list[WireStatement]


def wires_of(source: Source, kind: int, statements: list[WireStatement], vertex_count: int) -> Wires:
    """Return the points or the segments that some statements of one kind describe."""
    corners = array("q")
    sizes = []
    for statement in statements:
        try:
            written = [int(word.partition("/")[0]) for word in statement.corners.split()]
            corners.extend(index + statement.vertices_before if index < 0 else index - 1 for index in written)
        except (OverflowError, ValueError):
            raise source.error(f"a point or a line is malformed: {statement.corners[:40]}") from None
        sizes.append(len(written))
    indices = np.array(corners)
    source.check_indices(indices, vertex_count)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    if kind == POINT:
        return Wires(indices[:, None], owners, statements)
    return Wires(polylines(indices, sizes), polylines(owners, sizes)[:, 0], statements)
