"""The subject of a model that comes with *scenery*: a large floor, a backdrop or a sky dome.

Scenery is peeled off in three layers. First go the floors, which are level faces with next to nothing beneath them, or
a level sheet that reaches out farther than all else. Then go the walls and domes, which have nothing behind them. Then
go the floors that those enclosed. Walls are peeled only once, so a solid never goes, since it has two sides.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.scene.mapped import MappedScene
from kdrender.shapes.diagonal import diagonal_of
from kdrender.shapes.hull import extremes_of
from kdrender.shapes.primitive import KINDS
from kdrender.studio.faces import Corners, Faces, all_faces, sampled_corners
from kdrender.studio.framing import Array
from kdrender.studio.points import even_directions

_CHUNK = 8192  # faces that are compared with a hull at once
_LEVEL = 0.95  # the least cosine between a floor's normal and the up axis
_JOINED = 3  # shared corners. A ball that rests on a floor may happen to share one
_ROUNDING = 1e-6  # in local coordinates
_RIM = 0.98  # the share of a sheet's reach that all else must stay within

# If the whole sample is scenery, it may have missed the subject. A model is then read whole if it has at most these
# many faces, by the layer that took the last of the sample. Any convex model ends with the second.
_READ_ANYWAY = (300_000, 6000, 6000)

# These are shares of the model's diagonal.
_BENEATH_A_FLOOR = 0.04  # which may be a slab, or have roots in it
_SHEET = 0.004  # the greatest thickness of a wall, or of a floor that is no slab

# The least ratios of the model's diagonal to the subject's. What is smaller is a base or a plate.
_FOR_SCENERY = 2.5
_FOR_A_SLAB = 7.0

# These are shares of the subject's own size.
_OWN_FACES = 0.01  # by which faces may lie beyond its hull, and still be its own
_CLEARANCE = 0.1  # that a level sheet must have above it, or it is the subject's own top


class _Planes(NamedTuple):
    """The planes of some faces. One with no area has NaN, and so is never scenery."""

    normals: NDArray[np.float32]
    offsets: NDArray[np.float32]

    @classmethod
    def of(cls, corners: Corners) -> "_Planes":
        a, b, c = corners.swapaxes(0, 1)
        normals = np.cross(b - a, c - a)
        with np.errstate(invalid="ignore", divide="ignore"):
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return cls(normals, (normals * a).sum(1))

    def reaches(self, hull: Array, wanted: NDArray[np.bool_]) -> tuple[Array, Array]:
        """Return how far a hull reaches before each wanted plane, and how far behind it."""
        heights = hull.astype(np.float32) @ self.normals[wanted].T - self.offsets[wanted]
        return heights.max(0), -heights.min(0)


def _are_floors(corners: Corners, planes: _Planes, hull: Array, up: Array) -> NDArray[np.bool_]:
    rise = planes.normals @ up
    is_level = abs(rise) > _LEVEL
    before, behind = planes.reaches(hull, is_level)
    is_floor = np.where(rise[is_level] > 0, behind, before) < _BENEATH_A_FLOOR * diagonal_of(hull)
    if (rim := _height_of_rim(hull, up)) is not None:
        is_floor |= abs(corners[is_level] @ up - rim).max(1) < _ROUNDING
    is_level[is_level] = is_floor
    return np.asarray(is_level)


def _are_walls(corners: Corners, planes: _Planes, hull: Array, up: Array) -> NDArray[np.bool_]:
    is_wall = np.ones(len(corners), bool)
    for points in (hull[:6], hull):  # the first six are the extremes along the axes, and rule out most faces
        is_wall[is_wall] = np.minimum(*planes.reaches(points, is_wall)) < _SHEET * diagonal_of(hull)
    return is_wall


_LAYERS = (_are_floors, _are_walls, _are_floors)


def _are_lines(corners: Corners) -> NDArray[np.bool_]:
    """Tell for each face whether it has a length and no area."""
    has_length = (corners != corners[:, :1]).any((1, 2))
    return np.asarray(has_length & ~np.isfinite(_Planes.of(corners).offsets))


def _height_of_rim(hull: Array, up: Array) -> float | None:
    """Return the height at which the model reaches farther out to the side than at any other, if there is one."""
    reaches = np.linalg.norm(np.cross(hull - (hull.min(0) + hull.max(0)) / 2, up), axis=1)
    heights = hull @ up
    rim = heights[reaches.argmax()]
    is_elsewhere = abs(heights - rim) > _BENEATH_A_FLOOR * diagonal_of(hull)
    return float(rim) if reaches[is_elsewhere].max(initial=0) < _RIM * reaches.max() else None


class _Peeler(NamedTuple):
    """Tells the scenery of some layers from the rest. All its points are in local coordinates."""

    read: Callable[[], Iterable[Faces]]
    up: Array
    hulls: list[Array]  # that each layer is peeled from. The first is the whole model's

    def chunks(self) -> Iterator[tuple[Corners, Corners, float]]:
        """Yield some faces at a time: the scenery, the rest, and their greatest radius. Strays are left out."""
        for faces in self.read():
            for first in range(0, len(faces.corners), _CHUNK):
                corners = faces.corners[first : first + _CHUNK]
                corners = corners[_inside(corners, self.hulls[0]).all(1)]
                planes = _Planes.of(corners)
                is_scenery = np.zeros(len(corners), bool)
                for hull, are_in_layer in zip(self.hulls, _LAYERS, strict=False):
                    is_scenery |= are_in_layer(corners, planes, hull, self.up)
                yield corners[is_scenery], corners[~is_scenery], float(faces.radius)

    def rest(self) -> Array | None:
        """Return the hull of the faces that are not scenery, or None if there are none but some stray lines."""
        directions = even_directions()
        hull = np.empty((0, 3))
        has_more_than_lines = False
        surplus = 0  # of the rest over the scenery, in faces
        for scenery, rest, radius in self.chunks():
            has_more_than_lines |= not _are_lines(rest).all()
            surplus += len(rest) - len(scenery)
            if len(rest):
                extremes = extremes_of(rest.reshape(-1, 9), directions) + directions * radius
                candidates = np.concatenate([hull, extremes])
                hull = candidates[(directions @ candidates.T).argmax(1)]
        return hull if has_more_than_lines or surplus > 0 else None

    def stands_apart(self, subject: Array) -> bool:
        """Tell whether the subject is more than a part of the scenery, as a boss on a plate or a table's leg is."""
        heights = subject @ self.up
        height = np.ptp(heights)
        # The subject's own outermost faces may have been taken for scenery, above all its level ones.
        room = abs(self.up) * height + _OWN_FACES * diagonal_of(subject)
        around = np.concatenate([subject - room, subject + room])
        touching = set[bytes]()
        floor = -np.inf
        for scenery, _, _ in self.chunks():
            reaching_out = scenery[~_inside(scenery, around).all(1)]
            levels = reaching_out[abs(_Planes.of(reaching_out).normals @ self.up) > _LEVEL] @ self.up
            if (abs(levels - heights.max()) < _CLEARANCE * height).all(1).any():
                return False
            floor = levels.max(where=levels < heights.max(), initial=floor)
            touching.update(map(bytes, reaching_out[_inside(reaching_out, around)]))
        return not _is_on_a_plate(subject, self.hulls[0], self.up, floor) and not self._is_welded(touching)

    def _is_welded(self, touching: set[bytes]) -> bool:
        """Tell whether the faces that are not scenery have several of these corners."""
        if len(touching) < _JOINED:
            return False
        shared = set[bytes]()
        for _, rest, _ in self.chunks():
            shared |= touching.intersection(map(bytes, rest.reshape(-1, 3)))
        return len(shared) >= _JOINED


def subject_of(scene: MappedScene, hull: Array, up: Array) -> Array | None:
    """Return the hull of a model's subject, or None if it has no scenery that is much larger than that.

    Both hulls are in the user's coordinates. Most models are settled by a sample, and only the others are read whole.
    """
    whole = scene.to_local(hull)
    sample = Faces(sampled_corners(scene), np.empty(0), 0)
    layers = _peeled(lambda: [sample], up, whole, enough=0)
    smallest = next((rest for outer, rest in reversed([*pairwise(layers)]) if _shrinks(outer, rest)), None)
    faces = sum(scene.report[kind] for kind in KINDS)
    may_have_missed_it = len(layers) <= len(_LAYERS) and faces <= _READ_ANYWAY[len(layers) - 1]
    if smallest is None and not may_have_missed_it:
        return None

    read = partial(all_faces, scene)
    layers = _peeled(read, up, whole, enough=0 if smallest is None else _FOR_SCENERY * diagonal_of(smallest))
    subject = whole
    for count, rest in enumerate(layers):
        if _shrinks(subject, rest) and _Peeler(read, up, layers[:count]).stands_apart(rest):
            subject = rest
    return None if subject is whole else subject / scene.scale + scene.origin


def _peeled(read: Callable[[], Iterable[Faces]], up: Array, whole: Array, enough: float) -> list[Array]:
    """Return the hull of the whole, and that of what each layer of scenery leaves, for as long as it leaves any.

    Once the diagonal of what is left is below `enough`, no more is peeled.
    """
    hulls = [whole]
    while len(hulls) <= len(_LAYERS) and diagonal_of(hulls[-1]) >= enough:
        rest = _Peeler(read, up, hulls).rest()
        if rest is None:
            break
        hulls = [*hulls, rest]
    return hulls


def _is_on_a_plate(subject: Array, whole: Array, up: Array, floor: float) -> bool:
    """Tell whether a floor whose top has this height is too thick and too small to be scenery."""
    heights = subject @ up
    height = np.ptp(heights)
    thickness = floor - (whole @ up).min()
    is_enclosed = (whole @ up).max() > heights.max() + _CLEARANCE * height
    if is_enclosed or thickness < min(height, _SHEET * diagonal_of(whole)):
        return False
    is_thick = thickness > min(height, _BENEATH_A_FLOOR * diagonal_of(whole))
    return bool(is_thick or diagonal_of(whole) < _FOR_A_SLAB * diagonal_of(subject))


def _shrinks(whole: Array, part: Array) -> bool:
    return 0 < _FOR_SCENERY * diagonal_of(part) < diagonal_of(whole)


def _inside(points: Corners, hull: Array) -> NDArray[np.bool_]:
    """Tell for each point whether it lies in the box around a hull."""
    return np.asarray(((points >= hull.min(0) - _ROUNDING) & (points <= hull.max(0) + _ROUNDING)).all(-1))
