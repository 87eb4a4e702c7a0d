"""Finds a room whose outside is a plain box, and the cuts or the camera by which its inside is shown.

A house is no such room: its roof is not flat, or there is something to see on its walls. Nor is a case of
parts, which nobody could stand in.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from kdrender.checks import triple
from kdrender.description.axes import upright_axes
from kdrender.integrator.config import Plane
from kdrender.options.resolve import Origin
from kdrender.studio import framing
from kdrender.studio.enclosures import BOTH_SIDES
from kdrender.studio.framing import Array, angles_of, orbit
from kdrender.studio.points import quantile
from kdrender.studio.previews import SIDE, Preview, Previewer, fitted, shrunk

_ELEVATION = 35.0  # from which the floor shows well
_FROM_THE_WALL = 35.0  # the angle between the view and the normal of the longer of the two walls that are cut away
_TALLEST = 1.2  # a room's height over its length. What is taller is a cupboard or a refrigerator
_OBLONG = 1.5  # the ratio of two walls' lengths, from which on one counts as the longer

# What tells a case from a room.
_SMALLEST = 0.5  # a room's length, which is more than this in metres and in any smaller unit
_PROPORTIONS = (0.14, 2.5)  # the least and the greatest ratio of a room's height to its width. A phone lies beyond both
_OVERHEAD = (0.6, 0.9)  # shares of the height, above furniture or an upper floor, and below beams and lamps
_CROWDED = 0.15  # the share of a case's plan, at least, whose parts reach up to there

# Shares of a preview's pixels.
_CLOSED = 0.45  # that must show the box, which may stand at an angle
_FLAT = 0.6  # of those, that must lie in one plane
_BACKS = 0.5  # that show back faces inside a box whose faces all point outwards
_FILLED = 0.8  # that must show the model, through a file's camera

# Shares of the box's depth.
_OUTERMOST = 0.35  # within which of the model's outside a wall must stand
_UNEVEN = 0.06  # by which its surface may depart from a plane
_THICKNESSES = (0.01, 0.025, 0.05, 0.08, 0.12, 0.18, 0.25)  # that it may have, with any shallow rooms behind it
_ROOMY = 0.25  # how far most rays must go, once it is gone

_PLAIN = 0.6  # the greatest variety of a bare wall, in bits
_NEARLY_PLAIN = 2.1  # and of one that shows the backs of its panels and its windows
_RICHER = 0.25  # the bits by which one view must have more variety than another
_MORE_FACES = 1.15  # the factor by which the inside must show more front faces than the outside shows faces
_FURNISHED = 50  # the faces that the middle of a floor must show


class _Wall(NamedTuple):
    """One side of the box."""

    cut: Plane  # which takes it away
    outside: Preview  # of it
    inside: Preview  # of what it hides


class Interior(NamedTuple):
    """How a room is shown with its near walls and its ceiling cut away."""

    hull: Array  # of what is left
    ceiling: Plane
    near_walls: tuple[Plane, Plane]
    faces_outwards: bool  # its walls show their backs to the inside
    is_case: bool  # by its size, its shape or its contents
    azimuth: float
    elevation: float = _ELEVATION


def interior_of(previewer: Previewer, hull: Array) -> Interior | None:
    """Return the cutaway of a room in a plain box, or None for any other model."""
    up = previewer.config.up
    width, height, depth = np.ptp(hull @ upright_axes(up).T, axis=0)
    if height > _TALLEST * max(width, depth):
        return None
    ceiling = _wall_at(previewer, hull, orbit(up, 0, 90))
    if ceiling is None:
        return None
    turn = _turn_of(previewer, hull)
    rotations = [orbit(up, turn + side, 0) for side in (0, 90, 180, 270)]
    walls = [_wall_at(previewer, hull, rotation) for rotation in rotations]
    found = [wall for wall in walls if wall]
    if len(found) < 3 or not _is_all_inside([ceiling, *found]):
        return None
    if any(_is_open(previewer.look(fitted(hull, rotation)), hull, -rotation[2]) for rotation in rotations):
        return None  # the usual choice of a view finds that side

    # The box reaches to the cuts, and to the model's outside where there is no wall to cut.
    axes = -np.array([rotations[1][2], orbit(up, 0, 90)[2], rotations[0][2]])
    front, right, back, left = (
        wall.cut.offset if wall else (hull @ -rotation[2]).max()
        for wall, rotation in zip(walls, rotations, strict=True)
    )
    spans = [(-left, right), ((hull @ axes[1]).min(), ceiling.cut.offset), (-back, front)]
    box = np.array(list(product(*spans))) @ axes

    facing = _wall_to_cut(walls[0], walls[2])
    beside = _wall_to_cut(walls[1], walls[3])
    if front + back > _OBLONG * (left + right):
        facing, beside = beside, facing
    angle = np.radians(_FROM_THE_WALL)
    outward = np.multiply(facing.normal, np.cos(angle)) + np.multiply(beside.normal, np.sin(angle))
    azimuth, _ = angles_of(up, outward)
    faces_outwards = np.concatenate([wall.inside.is_back for wall in found]).mean() > _BACKS
    is_case = _is_case(np.array(spans), ceiling.inside.positions @ axes[1])
    return Interior(box, ceiling.cut, (facing, beside), faces_outwards, is_case, azimuth)


def _is_case(spans: Array, tops: Array) -> bool:
    """Tell whether a box is too small, too flat or too full for a room.

    `spans` has its ends across, upwards and in depth, and `tops` has the heights of what is seen in it from above.
    """
    across, height, deep = spans[:, 1] - spans[:, 0]
    width, length = sorted((across, deep))
    if length < _SMALLEST or not _PROPORTIONS[0] * width < height < _PROPORTIONS[1] * width:
        return True
    low, high = spans[1, 0] + height * np.array(_OVERHEAD)
    return bool(np.mean((low < tops) & (tops < high)) > _CROWDED)


def _wall_to_cut(usual: _Wall | None, opposite: _Wall | None) -> Plane:
    """Return the cut for one of two opposite walls. It is the usual one's, unless the other hides clearly more."""
    if usual and opposite and opposite.inside.variety > usual.inside.variety + _RICHER:
        return opposite.cut
    wall = usual or opposite
    assert wall is not None, "only one of the four walls may be lacking"
    return wall.cut


def _is_open(seen: Preview, hull: Array, outward: Array) -> bool:
    """Tell whether a look at one side of the model mostly goes deep into it."""
    reach = hull @ outward
    return bool(seen.size and quantile(seen.positions @ outward, 0.5) < reach.max() - _OUTERMOST * np.ptp(reach))


def _is_all_inside(walls: list[_Wall]) -> bool:
    """Tell whether the walls are plain, and hide much more than they show. The first is the ceiling.

    A hollow model hides only back faces.
    """
    outside = [wall.outside.variety for wall in walls]
    inside = [wall.inside.variety for wall in walls]
    gains = [(wall.inside.where(~wall.inside.is_back).face_count + 1) / wall.outside.face_count for wall in walls]
    hides_more = np.mean(inside) > np.mean(outside) and np.exp(np.log(gains).mean()) > _MORE_FACES
    if not hides_more or np.mean(outside) > _NEARLY_PLAIN:
        return False
    if max(outside[1:]) < _PLAIN:
        return True

    # It may be a building with doors and windows, so its inside must be full of detail.
    floor = walls[0].inside
    is_central = np.all(abs(np.array(np.divmod(floor.pixels, SIDE)) - SIDE / 2) < SIDE / 4, axis=0)
    return floor.where(is_central).face_count >= _FURNISHED


def _turn_of(previewer: Previewer, hull: Array) -> float:
    """Return the azimuth, between -45 and 45 degrees, that most of the walls face or stand square to."""
    up = previewer.config.up
    seen = previewer.look(fitted(hull, orbit(up, 30, 0)))
    x, _, z = upright_axes(up) @ seen.normals.T
    turns = np.round((np.degrees(np.arctan2(x, z)) + 45) % 90 - 45, 1)
    values, counts = np.unique(turns, return_counts=True)
    return float(values[counts.argmax()]) if seen.size else 0.0


def _wall_at(previewer: Previewer, hull: Array, rotation: Array) -> _Wall | None:
    """Return the wall that a camera with this rotation faces, or None unless it is flat and has room behind it."""
    outward = -rotation[2]
    outside = previewer.look(fitted(hull, rotation))
    if outside.size < _CLOSED * SIDE**2 or _is_open(outside, hull, outward):
        return None
    heights = outside.positions @ outward
    surface = float(quantile(heights, 0.5))
    depth = surface - (hull @ outward).min()
    if np.mean(abs(heights - surface) < _UNEVEN * depth) < _FLAT:
        return None

    for thickness in _THICKNESSES:
        offset = surface - thickness * depth
        kept = hull - np.maximum(hull @ outward - offset, 0)[:, None] * outward
        inside = previewer.look(fitted(kept, rotation, standoff=0), BOTH_SIDES)
        if _is_roomy(inside, outward, offset - _ROOMY * depth):
            return _Wall(Plane(triple(outward), offset), outside, inside)
    return None


def _is_roomy(seen: Preview, outward: Array, height: float) -> bool:
    """Tell whether most of what is seen lies beyond this height along `outward`."""
    return seen.size > _CLOSED * SIDE**2 / 2 and bool(np.mean(seen.positions @ outward < height) > _FLAT)


def camera_inside(previewer: Previewer, interior: Interior) -> int | None:
    """Return the index of the first of the file's cameras that stands in the room and sees much of it, if any does."""
    options = previewer.config.options
    low, high = interior.hull.min(0), interior.hull.max(0)
    for index, own in enumerate(previewer.scene.description.file_cameras):
        if own.fov and np.all((low < own.eye) & (own.eye < high)):
            camera = framing.from_file(own, interior.hull, options.with_values({"fov": own.fov}, Origin.DEFAULT)).camera
            seen = previewer.look(shrunk(camera), BOTH_SIDES)
            if seen.size > _FILLED * SIDE**2 and seen.variety > _RICHER:
                return index
    return None
