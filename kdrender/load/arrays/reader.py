"""Tells which kind of model a Python object is, and reads it."""

from typing import Any, NamedTuple

import numpy as np

from kdrender.errors import UsageError
from kdrender.load.arrays.cells import CellMesh, refusal
from kdrender.load.arrays.libraries import cell_mesh_of, is_library_object
from kdrender.load.arrays.numbers import dimensions_of, numbers_in
from kdrender.load.colors import rgba, white_level
from kdrender.load.model import Model
from kdrender.load.radii import Radii
from kdrender.load.values.attaching import FACES, VERTICES, with_colors, with_values
from kdrender.load.values.scalars import COLOR_NAMES, Scalars, scalars_of


class VerticesAndFaces(NamedTuple):
    """Two arrays that are known to be meant for a mesh, whatever their shapes."""

    vertices: Any
    faces: Any


def is_trimesh(given: Any) -> bool:
    """Tell whether an object is one of trimesh's, without importing that."""
    return any(kind.__module__.startswith("trimesh.") for kind in type(given).__mro__)


def is_object(given: Any) -> bool:
    """Tell whether something is one model in memory, and neither a path nor a list of models."""
    return is_trimesh(given) or is_library_object(given) or _is_pair(given) or _is_cloud(given)


def read_object(given: Any, radii: Radii, scalars: Scalars) -> Model:
    """Return the model of an object that was passed from Python, with the values that `scalars` asks for."""
    if is_trimesh(given):
        from kdrender.load.formats.trimesh_objects import read_trimesh

        model = read_trimesh(given, radii)
        fields = {VERTICES: getattr(given, "vertex_attributes", {}), FACES: getattr(given, "face_attributes", {})}
    else:
        mesh = _cell_mesh_of(given)
        fields = {VERTICES: mesh.vertex_fields, FACES: mesh.cell_fields}
        model = _with_own_colors(mesh.model(radii), fields)

    for place, named in fields.items():
        if name := scalars.pick(named.keys()):
            try:
                return with_values(model, scalars_of(numbers_in(named[name])), place)
            except ValueError:
                raise refusal(f"its {name} is no array of real numbers", "choose another scalar") from None
    return model


def _is_cloud(given: Any) -> bool:
    """Tell whether something is meant for one array. A list of arrays is rather several clouds."""
    dimensions = dimensions_of(given)
    return dimensions == 2 if isinstance(given, list | tuple) else bool(dimensions)


def _is_pair(given: Any) -> bool:
    """Tell whether something is vertices and faces. A list is two clouds, unless its second has whole numbers."""
    if not isinstance(given, list | tuple) or len(given) != 2 or dimensions_of(given[0]) != 2:
        return False
    faces = given[1]
    if isinstance(given, tuple):
        return faces is None or dimensions_of(faces) is not None
    if dimensions_of(faces) != 2:
        return False
    try:
        return numbers_in(faces[0] if isinstance(faces, list | tuple) else faces).dtype.kind in "iu"
    except ValueError:
        return False


def _cell_mesh_of(given: Any) -> CellMesh:
    if is_library_object(given):
        return cell_mesh_of(given)
    if isinstance(given, VerticesAndFaces) or _is_pair(given):
        return CellMesh.of(*given)
    if _is_cloud(given):
        return CellMesh(given)
    raise UsageError(
        f"{type(given).__name__} is not a model; give a path, (vertices, faces), an N x 3 array, an object of trimesh, "
        "PyVista or Open3D, a list of those, or a dict that is shaped like a scene file"
    )


def _with_own_colors(model: Model, fields: dict[str, Any]) -> Model:
    """Return the model in the colours of a field that has a name such as RGB. Those are as a display shows them."""
    for place, named in fields.items():
        for name in filter(COLOR_NAMES.fullmatch, named.keys()):
            levels = numbers_in(named[name])
            if levels.shape[1:] in ((3,), (4,)):
                white = np.iinfo(levels.dtype).max if levels.dtype in (np.uint8, np.uint16) else white_level(levels)
                return with_colors(model, rgba(levels[:, :3], white), place)
    return model
