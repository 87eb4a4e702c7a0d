"""An OBJ's points and lines. Their statements are only noted, until it is known that they are to be drawn."""

from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.model import polylines
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE, POINT

KINDS_BY_KEY = {"p": POINT, "l": LINE}


class Statement(NamedTuple):
    corners: str
    vertices: int  # that came before it
    material: str
    object: int


class Wires(NamedTuple):
    """With a row for each point, or for each segment."""

    indices: NDArray[Any]
    statements: NDArray[Any]  # that each comes from


def wires_of(source: Source, kind: int, statements: list[Statement], vertices: int) -> Wires:
    corners, sizes = array("q"), list[int]()
    for statement in statements:
        try:
            given = [int(word.partition("/")[0]) for word in statement.corners.split()]
        except ValueError:
            raise source.error(f"a point or a line is malformed: {statement.corners[:40]}") from None
        corners.extend(index + statement.vertices if index < 0 else index - 1 for index in given)
        sizes.append(len(given))
    source.check_indices(indices := np.array(corners), vertices)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return (
        Wires(polylines(indices, sizes), polylines(owners, sizes)[:, 0])
        if kind == LINE
        else Wires(indices[:, None], owners)
    )
