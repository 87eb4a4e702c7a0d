"""The bulk of a model: all but a few faces that lie far away, and would hardly show if they were framed too.

Those faces are its strays. The bulk is a ball around the model's middle, which grows until a wide gap surrounds it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Triple, triple
from kdrender.optics.camera import Camera
from kdrender.scene.mapped import MappedScene
from kdrender.shapes.capsule import capsule_areas
from kdrender.shapes.diagonal import diagonal_of
from kdrender.shapes.hull import extremes_of
from kdrender.shapes.primitive import KINDS
from kdrender.studio.faces import all_faces, sampled_corners
from kdrender.studio.points import even_directions, quantile

_GAP = 3  # times the bulk's radius, in which there must be no corner
_SPIKE = 30  # times that radius, which a triangle must reach to be left out if it is joined to the bulk
_SHRINKS = 4  # leaving the strays out must shrink the model's diagonal this much
_MOST_AREA = 0.001  # of what is left out, over the square of that diagonal
_DUST = 1e-6  # an area so small would not fill a pixel
_SHRINKS_FOR_DUST = 1.5
_SPECK = 30  # a bulk this much shorter than that diagonal would hardly show either, so ten times the area may go

# How far around the bulk and the cameras rays are traced, in multiples of the size of both together.
_SURROUNDINGS = 16
_AIMED_SURROUNDINGS = 1000


class Bulk(NamedTuple):
    """What views of a model are framed on."""

    hull: NDArray[np.float64]  # its extreme points, in the user's coordinates
    left_out: int = 0  # the count of strays

    def surroundings(
        self, cameras: Iterable[Camera] = (), aimed: bool = False, target: Triple | None = None
    ) -> tuple[Triple, Triple] | None:
        """Return a box to clip rays to, or None if there are no strays.

        Split planes are thick by the size of that box, so a stray would slow every ray.
        """
        if not self.left_out:
            return None
        eyes = [np.linalg.inv(camera.world_to_camera)[:3, 3] for camera in cameras]
        targets = [target] if target else []
        points = np.vstack([self.hull, *eyes, *targets])
        room = (_AIMED_SURROUNDINGS if aimed else _SURROUNDINGS) * np.ptp(points, axis=0).max()
        return triple(points.min(0) - room), triple(points.max(0) + room)


class _Division(NamedTuple):
    """A model's faces, parted into those within a radius and the strays beyond it."""

    hull: NDArray[np.float64]  # of those within, in local coordinates
    strays: int
    stray_area: float


def bulk_of(scene: MappedScene) -> Bulk:
    """Return a scene's bulk. Instances all belong to it.

    Most models are settled by a sample and by their hull. Only the others are read whole.
    """
    if scene.splats:
        return Bulk(_hull_with_splats(scene))
    whole = Bulk(scene.hull)
    if scene.has_instances:
        return whole
    sample = sampled_corners(scene)
    if not len(sample):
        return whole

    centre = quantile(sample.reshape(-1, 3), 0.5)
    radius = _radius_before_gap(_distances(sample, centre).max(1))
    farthest = _distances(scene.to_local(whole.hull), centre).max()
    if not 0 < radius * _GAP < farthest:
        return whole

    while (grown := _grown_radius(scene, centre, radius)) > radius:
        radius = grown
    division = _divide(scene, centre, radius)
    if not _may_leave_out(scene, division):
        return whole
    return Bulk(division.hull / scene.scale + scene.origin, division.strays)


def _hull_with_splats(scene: MappedScene) -> NDArray[np.float64]:
    """Return the extreme points of the splats that can be seen, and of all the surfaces beside them."""
    from kdrender.studio.splat_bulk import hull_of, sample_of, without_floaters

    sample = sample_of(scene)
    if not len(sample.centres):
        return scene.hull
    hulls = [hull_of(scene, without_floaters(sample))]
    if scene.has_surfaces:
        hulls.append(_divide(scene, np.zeros(3), np.inf).hull / scene.scale + scene.origin)
    return np.concatenate(hulls)


def _distances(points: NDArray[Any], centre: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm(points - centre.astype(float), axis=-1))


def _most_strays(faces: int) -> int:
    """Return how many of so many faces may be strays: a tenth, or in a small model a third, up to eight."""
    return max(faces // 10, min(faces // 3, 8))


def _radius_before_gap(distances: NDArray[np.float64]) -> float:
    """Return the least distance that a gap follows and that leaves few enough beyond it, or else the greatest."""
    ordered = np.sort(distances)
    candidates = ordered[len(ordered) - _most_strays(len(ordered)) - 1 :]
    is_before_gap = np.append(candidates[1:] > _GAP * candidates[:-1], True)
    return float(candidates[is_before_gap.argmax()])


def _grown_radius(scene: MappedScene, centre: NDArray[Any], radius: float) -> float:
    """Return the distance to the farthest corner that still belongs to a bulk of this radius."""
    farthest = radius
    for faces in all_faces(scene):
        distances = _distances(faces.corners, centre)
        reach = distances.max(1)
        is_joined = distances.min(1) <= radius
        belongs = reach <= np.where(is_joined, _SPIKE, _GAP) * radius
        farthest = float(reach.max(where=belongs, initial=farthest))
    return farthest


def _divide(scene: MappedScene, centre: NDArray[Any], radius: float) -> _Division:
    directions = even_directions()
    extremes = []
    strays = set[int]()
    area = 0.0
    for faces in all_faces(scene):
        is_far = _distances(faces.corners, centre).max(1) > radius
        numbers = faces.numbers[is_far]
        is_new = ~np.isin(numbers, list(strays))  # a triangle may lie in several regions
        area += _visible_area(faces.corners[is_far][is_new], float(faces.radius))
        strays.update(numbers.tolist())
        if not is_far.all():
            near = faces.corners[~is_far].reshape(-1, 9)
            extremes.append(extremes_of(near, directions) + directions * faces.radius)
    return _Division(np.concatenate(extremes).astype(float), len(strays), area)


def _visible_area(corners: NDArray[np.float32], radius: float) -> float:
    """Return the area of some triangles, or half that of some points or lines, since only one side of those shows."""
    a, b, c = corners.astype(float).swapaxes(0, 1)
    flat = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    return float(flat + capsule_areas(b - a, radius).sum() / 2)


def _may_leave_out(scene: MappedScene, division: _Division) -> bool:
    """Tell whether the strays are few, would hardly show, and make the model much larger."""
    diagonal = np.linalg.norm(scene.cell[1] - scene.cell[0])
    bulk_diagonal = diagonal_of(division.hull)
    most_area = _MOST_AREA * diagonal**2
    if bulk_diagonal * _SPECK < diagonal:
        most_area *= 10
    are_few = 0 < division.strays <= _most_strays(sum(scene.report[kind] for kind in KINDS))
    shrinks = _SHRINKS_FOR_DUST if division.stray_area < _DUST * diagonal**2 else _SHRINKS
    return bool(are_few and division.stray_area < most_area and shrinks * bulk_diagonal < diagonal)
