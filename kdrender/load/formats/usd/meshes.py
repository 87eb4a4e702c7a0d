"""Makes a mesh of a USD prim: its primitives, its primvars, and the materials of its subsets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pxr import UsdGeom

from kdrender.load.converting.scene import uv_sets_among
from kdrender.load.formats.usd.contents import MeshSurface
from kdrender.load.formats.usd.curves import CURVES, curve_lines
from kdrender.load.formats.usd.cuts import Cuts
from kdrender.load.formats.usd.geometry import Polygons, Primitives, mesh_triangles, point_primitives, polygons_of
from kdrender.load.formats.usd.painting import vertex_colors
from kdrender.load.formats.usd.posing import PosedPoints, Skins
from kdrender.load.formats.usd.primvars import PrimPrimvars, Primvar, fitting, value_of
from kdrender.load.formats.usd.shading.formula import Formula, lookups_of, primvars_of
from kdrender.load.formats.usd.shading.looks import Look, Looks
from kdrender.load.formats.usd.shapes import SHAPES, shape_triangles
from kdrender.load.formats.usd.subdividing import cage_of, subdivided_triangles
from kdrender.load.geometry import flipped
from kdrender.load.model import Channel, Mesh
from kdrender.load.source import Source
from kdrender.load.subdivision.cage import Cage
from kdrender.shapes.instance import cofactors_of
from kdrender.shapes.primitive import TRIANGLE

_ROUND = ("Points", *CURVES)
DRAWN_TYPES = ("Mesh", "TetMesh", *SHAPES, *_ROUND)
_UV_FIELDS = ("uvs", "second_uvs")  # of a mesh


class _Needs(NamedTuple):
    """What a prim's looks ask of its mesh. Prims that are one in a prototype share a mesh if they agree on this."""

    subset_looks: tuple[int, ...]  # the place of each subset's look among the prim's, whose own is first
    paints: tuple[Formula, ...]  # of each look
    uv_names: tuple[str, ...]


class _Unrefined(NamedTuple):
    """A subdivision surface that waits for its level."""

    meshes: list[Mesh]  # which its nodes share
    cage: Cage
    prim: Any
    primvars: dict[str, Primvar]
    finished: Callable[[Primitives], list[Mesh]]


class UsdMeshes:
    """Reads the prims of a stage that are drawn, and gathers their materials in `surfaces`."""

    def __init__(self, source: Source, looks: Looks, skins: Skins, cuts: Cuts, time: Any) -> None:
        self._cuts = cuts
        self._source = source
        self._looks = looks
        self._skins = skins
        self._time = time
        self._meshes: dict[Any, list[Mesh]] = {}
        self._unrefined: list[_Unrefined] = []
        self._ranges: dict[tuple[Look, ...], tuple[range, list[str]]] = {}
        self.surfaces: list[MeshSurface] = []

    def meshes(self, prim: Any, primvars: PrimPrimvars) -> tuple[list[Mesh], range]:
        """Return a list with the mesh of one of `DRAWN_TYPES`, and the materials that it chooses from.

        The list is empty if the prim is. It holds a subdivision surface's control mesh until `subdivide` is called.
        """
        subsets = UsdGeom.Subset.GetAllGeomSubsets(UsdGeom.Imageable(prim))
        subsets = [subset.GetPrim() for subset in subsets if subset.GetElementTypeAttr().Get() == "face"]
        surfaces = [self._looks.surface(each) for each in (prim, *subsets)]
        places = {surface: place for place, surface in enumerate(dict.fromkeys(surfaces))}
        looks = tuple(self._looks.look(surface, primvars.named) for surface in places)
        materials, uv_names = self._materials(looks)

        subset_looks = tuple(places[surface] for surface in surfaces[1:])
        needs = _Needs(subset_looks, tuple(look.paint for look in looks), tuple(uv_names))
        is_shared = prim.IsInstanceProxy() and not self._skins.is_bound(prim)
        key = (prim.GetPrimInPrototype() if is_shared else prim).GetPath(), needs
        if key not in self._meshes:
            self._meshes[key] = self._new_meshes(prim, primvars, subsets, needs)
        return self._meshes[key], materials

    def _materials(self, looks: tuple[Look, ...]) -> tuple[range, list[str]]:
        """Return the numbers of the materials for one prim's looks, and the names of the UV sets that they read."""
        if looks not in self._ranges:
            formulas = [formula for look in looks for formula in look.surface.inputs.values()]
            names = [lookup.uv_name for formula in formulas for lookup in lookups_of(formula)[:1]]
            uv_names = uv_sets_among(self._source, names)
            first = len(self.surfaces)
            self.surfaces += [MeshSurface(look.surface, uv_names) for look in looks]
            self._ranges[looks] = range(first, len(self.surfaces)), uv_names
        return self._ranges[looks]

    def subdivide(self) -> None:
        """Put each subdivision surface in the place of its control mesh. Their levels depend on each other."""
        levels = self._cuts.levels([each.prim for each in self._unrefined], [each.cage for each in self._unrefined])
        for (meshes, cage, prim, primvars, finished), level in zip(self._unrefined, levels, strict=True):
            meshes[:] = finished(subdivided_triangles(prim, self._time, cage, level, primvars))

    def _new_meshes(self, prim: Any, primvars: PrimPrimvars, subsets: list[Any], needs: _Needs) -> list[Mesh]:
        kind = prim.GetTypeName()
        wanted = _wanted(kind, primvars, needs)
        finished = partial(self._finished, subsets, needs)
        if kind in SHAPES:
            points, triangles = shape_triangles(prim, self._time)
        else:
            points = np.array(value_of(prim, "points", self._time), np.float32).reshape(-1, 3)
        pose = self._skins.pose(prim, points)
        if kind == "Points":
            return finished(point_primitives(self._source, pose.points, wanted))
        if kind in CURVES:
            return finished(curve_lines(self._source, prim, self._time, pose.points, wanted))

        if kind in SHAPES:
            polygons = Polygons.of_triangles(triangles)  # which are our choice, so no primvar can be meant for them
            wanted = {name: Primvar.of(primvar.mean()[None], "constant") for name, primvar in wanted.items()}
        else:
            polygons = polygons_of(self._source, prim, self._time, len(points))
        wanted = fitting(self._source, wanted, polygons.counts())
        corners = self._cuts.corners(prim, pose.points, polygons)
        primitives = mesh_triangles(prim, self._time, pose.points, polygons, corners, wanted)
        meshes = finished(_with_normals_posed(primitives, pose))
        if meshes and (cage := cage_of(prim, self._time, pose.points, polygons)):
            self._unrefined.append(_Unrefined(meshes, cage, prim, wanted, finished))
        return meshes

    def _finished(self, subsets: list[Any], needs: _Needs, primitives: Primitives) -> list[Mesh]:
        """Return a list with the mesh of some primitives, or an empty one."""
        if not len(primitives.faces):
            return []
        looks = self._looks_by_face(primitives, subsets, needs)
        colors = vertex_colors(primitives, needs.paints, looks)
        mesh = Mesh(primitives.positions, colors=colors, materials=looks, kind=primitives.kind)
        if primitives.kind != TRIANGLE:
            return [self._with_widths(mesh, primitives.channels.get("widths"))]
        channels: dict[str, Any] = {"normals": primitives.channels.get("normals")}
        for field in _UV_FIELDS:
            if uvs := primitives.channels.get(field):
                channels[field] = uvs._replace(values=flipped(uvs.values))
        return [replace(mesh, **channels)]

    def _looks_by_face(self, primitives: Primitives, subsets: list[Any], needs: _Needs) -> NDArray[np.int32]:
        """Return the place of each primitive's look."""
        looks = np.zeros(primitives.faces.max() + 1, np.int32)
        for subset, place in zip(subsets, needs.subset_looks, strict=True):
            if place:
                faces = np.array(value_of(subset, "indices", self._time), np.int64)
                looks[faces[(faces >= 0) & (faces < len(looks))]] = place
        return np.asarray(looks[primitives.faces])

    def _with_widths(self, mesh: Mesh, widths: Channel | None) -> Mesh:
        """Return points or lines with their own radii, unless the user has asked for another."""
        is_drawn = np.isfinite(mesh.positions.corners()).all((1, 2))
        if widths is not None and not self._source.radii.asks_for(mesh.kind):
            radii = widths.corners()[..., 0].mean(1, dtype=float) / 2
            has_width = (radii > 0) & np.isfinite(radii)
            if has_width.any():
                mesh = replace(mesh, radius=radii, has_own_radius=True)
                is_drawn &= has_width
        return mesh.only(is_drawn)


def _wanted(kind: str, primvars: PrimPrimvars, needs: _Needs) -> dict[str, Primvar]:
    """Return the primvars that a prim's mesh is made with. UV sets go by the fields that they are for."""
    wanted = {name: primvars.named(name) for paint in needs.paints for name in primvars_of(paint)}
    if kind in _ROUND:
        wanted["widths"] = primvars.or_attribute("widths")
    elif kind not in SHAPES:
        wanted |= zip(_UV_FIELDS, map(primvars.uvs, needs.uv_names), strict=False)
        normals = primvars.or_attribute("normals")
        wanted["normals"] = normals if normals and normals.values.shape[1] == 3 else None
    return {name: primvar for name, primvar in wanted.items() if primvar}


def _with_normals_posed(primitives: Primitives, pose: PosedPoints) -> Primitives:
    normals = primitives.channels.get("normals")
    if normals is None or pose.turns is None:
        return primitives
    cofactors = cofactors_of(pose.turns).astype(np.float32)[primitives.positions.indices]
    turned = np.einsum("fcij,fcj->fci", cofactors, normals.corners()).reshape(-1, 3)
    posed = Channel(turned, np.arange(len(turned)).reshape(-1, 3))
    return primitives._replace(channels=primitives.channels | {"normals": posed})
