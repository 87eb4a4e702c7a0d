"""The `[[meshes]]` tables of a scene file. Their arrays are read here, but no mesh is."""

import difflib
import math
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Check
from kdrender.description.material import Material
from kdrender.errors import KdrenderError
from kdrender.load.arrays.reader import VerticesAndFaces
from kdrender.load.radii import Radii
from kdrender.load.scenes.keys import MESH
from kdrender.load.scenes.places import checked_places, read_array
from kdrender.load.scenes.plan import MeshInput, PlannedMesh
from kdrender.load.scenes.tables import Tables
from kdrender.load.values.attaching import Arrays
from kdrender.load.values.checks import color_array, radius_array, value_array
from kdrender.load.values.coloring import Coloring
from kdrender.memory import Budget
from kdrender.shapes.primitive import POINT

_PAINTS = ("values", "scalar", "colors")  # of which a mesh may have one


class MeshTables:
    """The reader of a scene's meshes. `keeping_colors` names the materials that take on a model's own colours."""

    def __init__(
        self,
        tables: Tables,
        budget: Budget,
        radii: Radii,
        coloring: Coloring,
        materials: Mapping[str, Material],
        keeping_colors: set[str],
    ) -> None:
        self._tables = tables
        self._budget = budget
        self._radii = radii
        self._coloring = coloring
        self._materials = materials
        self._keeping_colors = keeping_colors
        self._shared_inputs: dict[Any, MeshInput] = {}

    def planned(self, tables: list[Any]) -> list[PlannedMesh]:
        """Return the plan of each table."""
        if not tables:
            raise self._tables.error("[[meshes]]", "there are none, so the scene has no triangles; add one with a file")
        meshes = [self._mesh(number, given) for number, given in enumerate(tables)]
        if not any(mesh.copies for mesh in meshes):
            instances = tables[0]["instances"]
            culprit = self._tables.file
            if isinstance(instances, str | os.PathLike):
                culprit = self._tables.beside("[[meshes]] number 1", "instances", os.fspath(instances))
            raise KdrenderError(f"{culprit}: it has no instances, so the scene is empty; save at least one")
        return meshes

    def _mesh(self, number: int, given: Any) -> PlannedMesh:
        """Return the plan of one `[[meshes]]` table. `number` counts from 0."""
        table = f"[[meshes]] number {number + 1}"
        needed = ["file"] if given.get("vertices") is None else []
        values = self._tables.checked(table, given, MESH, needed)
        self._check_agreement(table, values)
        material = self._material_named(table, values.get("material"))
        arrays = self._arrays(table, values)
        point_radius = values.get("point_radius") if _is_one_radius(values) else None
        radii = self._radii.over(Radii(point_radius, values.get("line_radius")))
        mesh_input = self._input(table, values, radii.for_reading(), arrays)
        return PlannedMesh(
            name=values.get("name", mesh_input.default_name(number)),
            input=mesh_input,
            transform=_transform_of(values),
            instances=self._instances(table, values.get("instances")),
            material=material,
            keeps_colors=values.get("material") in self._keeping_colors,
            shading=values.get("shading"),
            radii=radii,
            wireframe=values.get("wireframe", False),
        )

    def _check_agreement(self, table: str, values: dict[str, Any]) -> None:
        """Refuse keys that contradict each other, and warn of those that have nothing to act on."""
        for rivals in (("file", "vertices"), ("file", "faces"), _PAINTS):
            present = [key for key in rivals if key in values]
            if len(present) > 1:
                raise self._tables.error(table, f"it has both {present[0]} and {present[1]}; leave out one of them")
        if not values.keys() & {"values", "scalar"} and not self._coloring.label:
            self._tables.no_use_for(table, values.keys() & {"colormap", "range", "label"}, "a mesh without values")

    def _array(self, table: str, values: dict[str, Any], key: str) -> Any:
        """Return what a key holds, or the array in the file that it names."""
        given = values.get(key)
        return read_array(self._tables.beside(table, key, str(given))) if isinstance(given, Path) else given

    def _arrays(self, table: str, values: dict[str, Any]) -> Arrays:
        checks: dict[str, Check] = {"values": value_array, "colors": color_array}
        if not _is_one_radius(values) and not self._radii.asks_for(POINT):
            checks["point_radius"] = radius_array
        arrays = self._tables.checked(table, {key: self._array(table, values, key) for key in checks}, checks)
        return Arrays(arrays.get("values"), arrays.get("colors"), arrays.get("point_radius"), values.get("values_on"))

    def _input(self, table: str, values: dict[str, Any], radii: Radii, arrays: Arrays) -> MeshInput:
        """Return what a table loads. Tables share it if they read one model alike, and have no arrays for it."""
        given = values.get("file")
        if given is None:
            given = VerticesAndFaces(self._array(table, values, "vertices"), self._array(table, values, "faces"))
        elif isinstance(given, str):
            given = self._tables.beside(table, "file", given)
        scalar = values.get("scalar")
        coloring = self._coloring_of(values)
        mesh_input = MeshInput(given, radii, arrays=arrays, scalar=scalar, coloring=coloring)
        if any(array is not None for array in arrays):
            return mesh_input
        key = given if isinstance(given, Path) else id(given), radii, scalar, coloring
        return self._shared_inputs.setdefault(key, mesh_input)

    def _coloring_of(self, values: dict[str, Any]) -> Coloring:
        """Return how a table's values are coloured. The options beat its keys."""
        options = self._coloring
        label = "" if "values" in values else options.label or values.get("scalar")
        if label is None:
            return Coloring()
        colormap = options.colormap or values.get("colormap")
        return Coloring(colormap, options.range or values.get("range"), values.get("label", label))

    def _material_named(self, table: str, name: str | None) -> Material | None:
        if name is None:
            return None
        if name not in self._materials:
            nearest = difflib.get_close_matches(name, self._materials, n=1, cutoff=0)
            remedy = f"the nearest is {nearest[0]}" if nearest else f"add [materials.{name}]"
            raise self._tables.error(table, f"material {name} is not defined; {remedy}")
        return self._materials[name]

    def _instances(self, table: str, given: Any) -> NDArray[np.float64] | None:
        if given is None:
            return None
        check_fits = partial(self._budget.reserve, self._tables.file, "its instances", alternative="")
        if isinstance(given, Path):
            path = self._tables.beside(table, "instances", str(given))
            return checked_places(path, read_array(path), check_fits)
        return checked_places(f"{self._tables.file}: {table}: instances", given, check_fits)


def _is_one_radius(values: dict[str, Any]) -> bool:
    return isinstance(values.get("point_radius"), float | str | None)


def _transform_of(values: dict[str, Any]) -> NDArray[np.float64]:
    """Return the matrix that scales, then rotates about x, y and z, and then translates, as a mesh's table says."""
    transform = np.diag([*values.get("scale", (1, 1, 1)), 1.0])
    for axis, degrees in enumerate(values.get("rotate", ())):
        transform[:3] = _rotation(axis, degrees) @ transform[:3]
    transform[:3, 3] = values.get("translate", 0)
    return transform


def _rotation(axis: int, degrees: float) -> NDArray[np.float64]:
    """Return a rotation about an axis. It is exact for right angles, so that walls stay in their planes."""
    radians = math.radians(degrees % 360)
    cosine, sine = np.round([math.cos(radians), math.sin(radians)], 15)
    about_x = [[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]]
    return np.roll(about_x, axis, (0, 1))
