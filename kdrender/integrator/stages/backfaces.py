"""Faces that some rays pass through, by the side that they meet. The alpha test does the passing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kdrender.description.material import Material
from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import Float, Int, Mask, Table, dot, load, stage, store_where
from kdrender.lanes.table import rows_of
from kdrender.optics.bsdfs import bsdf_of
from kdrender.optics.bsdfs.interface import TRANSMITS
from kdrender.scene.attributes import Geometry
from kdrender.scene.surfaces import AnySurfaces

_OUTLINE = 0.1  # the brightest colour of one


class Culling(NamedTuple):
    """A row for each of the file's materials."""

    hides_back: Int  # from the camera
    is_outline: Int  # a shell around a model, turned inside out. It would keep all light out, so rays may leave it


def _may_be_outline(material: Material) -> bool:
    clear = bsdf_of(material).flags_of(material) & TRANSMITS
    return (
        material.single_sided
        and max(material.color) <= _OUTLINE
        and not (material.power or material.is_layered or clear)
    )


def culling_of(materials: Sequence[Material], backfaces: str) -> NDArray[Any]:
    def row(material: Material) -> dict[str, bool]:
        hidden = backfaces == "cull" or (backfaces == "file" and material.single_sided)
        return {"hides_back": hidden, "is_outline": hidden and _may_be_outline(material)}

    return rows_of(Culling, map(row, materials))


@stage
def cull_faces(
    at: int,
    active: Mask,
    state: PathState,
    queues: RayQueues,
    geometry: Geometry,
    surfaces: AnySurfaces,
    culling: Table[Culling],
    from_camera: bool,
) -> None:
    point = load(state.point, at)
    is_back = (
        dot(surfaces.patch(geometry, point.primitive, point.barycentrics).normal, load(queues.rays.direction, at)) > 0
    )
    row = culling[point.material]
    culled = is_back & (row.hides_back != 0) if from_camera else ~is_back & (row.is_outline != 0)
    store_where(state.opacity, at, Float(-1), culled)  # below every cutoff
