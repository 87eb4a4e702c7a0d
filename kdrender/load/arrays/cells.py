"""Vertices and the cells between them, which is the form that every model in memory takes on its way to a `Model`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.load.arrays.numbers import numbers_in
from kdrender.load.colors import plain_material
from kdrender.load.geometry import polylines
from kdrender.load.model import OBJECT_NAME, Channel, Mesh, Model, Owners, prototypes_of
from kdrender.load.parsing.polygons import polygon_numbers, triangulate
from kdrender.load.radii import Radii
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

_LEAST_GRID = 3  # rows and columns, from which on they are no accident


class Cells(NamedTuple):
    """Polygons, polylines or sets of points. `sizes` says how many of `indices` each one takes."""

    indices: NDArray[Any]
    sizes: NDArray[Any]
    numbers: NDArray[Any]  # of each among all the user's cells

    @classmethod
    def of(cls, faces: Any) -> "Cells":
        """Return the cells of an array with a row for each, or of a list of rows that may differ in length."""
        try:
            if isinstance(faces, list | tuple) and len(set(map(len, faces))) > 1:
                indices = np.concatenate([numbers_in(face) for face in faces])
                return cls(indices, np.array([len(face) for face in faces]), np.arange(len(faces)))
            rows = numbers_in(faces)
        except (TypeError, ValueError):
            rows = np.empty(1)
        if rows.size and rows.ndim != 2:
            raise refusal("its faces are no table of numbers", "give a row of vertices' indices for each face")
        count = len(rows) if rows.size else 0
        return cls(rows.ravel(), np.full(count, rows.shape[-1]), np.arange(count))


@dataclass
class CellMesh:
    """A model as its library holds it. Without cells, it is a cloud of its vertices."""

    vertices: Any
    cells: dict[int, Cells] = field(default_factory=dict)  # by the kind of primitive that they are drawn as
    cell_count: int = 0
    vertex_fields: Mapping[str, Any] = field(default_factory=dict)
    cell_fields: Mapping[str, Any] = field(default_factory=dict)
    up: str = "+Y"  # by its library's convention

    @classmethod
    def of(cls, vertices: Any, faces: Any, **fields: Any) -> "CellMesh":
        """Return a mesh of polygons, or of lines if each row of `faces` has two vertices."""
        cells = Cells.of([] if faces is None else faces)
        kind = LINE if (cells.sizes == 2).all() else TRIANGLE
        if kind == TRIANGLE and cells.sizes.min() < 3:
            raise refusal(f"its face {cells.sizes.argmin()} has fewer than three corners", "leave that out")
        return cls(vertices, {kind: cells}, len(cells.sizes), **fields)

    def model(self, radii: Radii) -> Model:
        """Return the model, which has no colours yet."""
        vertices = _checked_vertices(self.vertices)
        cells = {kind: each for kind, each in self.cells.items() if len(each.sizes)}
        meshes = []
        owners = {}
        for kind in [TRIANGLE, *radii.drawn(cells.keys() - {TRIANGLE}, TRIANGLE in cells)]:
            if kind in cells:
                corners, owners[kind] = _primitives_of(kind, cells[kind], vertices)
                meshes.append(Mesh(Channel(vertices, corners), kind=kind))
        if not cells:
            meshes.append(Mesh(Channel(vertices, np.arange(len(vertices))[:, None]), kind=POINT))
        up = "+Z" if _is_graph_over_xy(vertices) else self.up
        description = SceneDescription(materials=[plain_material(False)], up=up)
        model = Model.of(OBJECT_NAME, prototypes_of(meshes), description)
        model.owners = Owners(self.cell_count, owners) if cells else None
        return model


def refusal(cause: str, remedy: str) -> KdrenderError:
    return KdrenderError(f"{OBJECT_NAME}: {cause}; {remedy}")


def _checked_vertices(given: Any) -> NDArray[Any]:
    try:
        vertices = numbers_in(given)
    except ValueError:
        raise refusal("its vertices are no table of real numbers", "give an N x 3 array") from None
    if not vertices.size:
        raise refusal("it has no vertices", "give at least one")
    if vertices.shape[1:] != (3,):
        remedy = "transpose them" if vertices.ndim == 2 and len(vertices) == 3 else "give an N x 3 array"
        raise refusal(f"its vertices have the shape {vertices.shape}", remedy)
    return vertices


def _is_graph_over_xy(vertices: NDArray[Any]) -> bool:
    """Tell whether vertices are the heights z over a grid of x and y, row by row, as `meshgrid` gives them."""
    x, y, z = vertices.T
    for across, along in ((x, y), (y, x)):
        columns = int((along != along[0]).argmax())
        if _LEAST_GRID <= columns <= len(z) / _LEAST_GRID and len(z) % columns == 0:
            has_columns = (across.reshape(-1, columns) == across[:columns]).all()
            has_rows = (along.reshape(-1, columns) == along[::columns, None]).all()
            is_single_layer = len(np.unique(along[::columns])) * len(np.unique(across[:columns])) == len(z)
            return bool(has_columns and has_rows and is_single_layer and (z != z[0]).any())
    return False


def _checked_indices(indices: NDArray[Any], count: int) -> NDArray[np.int64]:
    if indices.dtype.kind == "b" or (indices.dtype.kind == "f" and (indices != np.floor(indices)).any()):
        raise refusal("its faces are not whole numbers", "give (vertices, faces), or a list to join two clouds")
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        counts_from_one = indices.min() == 1 and indices.max() == count
        remedy = "count them from 0, and not from 1" if counts_from_one else f"there are {count:,} vertices"
        raise refusal("a face has an index out of range", remedy)
    return indices.astype(np.int64, copy=False)


def _primitives_of(kind: int, cells: Cells, vertices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the vertices of each primitive that some cells are drawn as, and the number of its cell."""
    indices = _checked_indices(cells.indices, len(vertices))
    if kind == POINT:
        return indices[:, None], cells.numbers.repeat(cells.sizes)
    if kind == LINE:
        return polylines(indices, cells.sizes), cells.numbers.repeat(np.maximum(cells.sizes - 1, 0))
    if (cells.sizes == 3).all():
        return indices.reshape(-1, 3), cells.numbers
    corners = triangulate(lambda numbers: vertices[indices[numbers]], cells.sizes)
    return indices[corners], cells.numbers[polygon_numbers(cells.sizes)]
