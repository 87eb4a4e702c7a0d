"""A scene's emitters as the leaves of the light tree.

The file has a row for each stored emitter, and a group for each placement of a run of those rows. Each placed emitter
becomes a leaf. If there are very many, a leaf stands for several neighbouring rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.integrator.light_tree import LightBounds, merged
from kdrender.kdt.container import damaged
from kdrender.lanes.layout import dtype_of
from kdrender.optics.lights.area import KIND_SHIFT, EmitterLeaf
from kdrender.scene.mapped import MappedScene
from kdrender.scene.records import round_records_at, triangles_at
from kdrender.scene.regions import GROUP_ROW
from kdrender.shapes.capsule import CAPSULE, SPHERE
from kdrender.shapes.instance import cofactors_of
from kdrender.shapes.primitive import INSTANCE_SHIFT, POINT, TRIANGLE, kind_of, position_of

_MOST_LEAVES = 1 << 17  # beyond one for each instance
_LEAST = 1e-30  # of an area or a length
_LEAST_SHARE = 2.0**-25
_BALL_SHOWS = 0.25  # the share of its area that a ball shows in any direction
_FLAT_SPREAD = 1e-3  # below which a leaf's normals count as one


class EmitterLeaves(NamedTuple):
    """The emitters' tables, and their bounds for building the light tree."""

    rows: NDArray[Any]  # within each leaf, their shares go by area and fill [0, 1)
    leaves: NDArray[Any]  # in the order of their keys, and still without their nodes
    bounds: LightBounds  # of each leaf


class _Emitters(NamedTuple):
    """The geometry of some stored emitters."""

    faces: NDArray[Any]
    areas: NDArray[np.float64]
    centres: NDArray[np.float64]  # with the radii, of balls around them
    radii: NDArray[np.float64]
    normals: NDArray[np.float64]  # zero for points and lines


def emitter_leaves(scene: MappedScene, two_sided: bool) -> EmitterLeaves:
    """Return the leaves of all a scene's emitters. `two_sided` says that some material emits from its back too."""
    stored, groups = scene.emitters()
    if len(groups) == 0:
        groups = np.zeros(1, GROUP_ROW)
        groups["share"] = 1
        groups["rows"] = len(stored)
    runs = _groups_by_rows(scene, groups, len(stored))
    rows_per_leaf = math.ceil(groups["rows"].sum(dtype=np.int64) / _MOST_LEAVES)
    rows = stored.copy()
    leaves = []
    bounds = []
    with np.errstate(all="ignore"):  # for a damaged file
        for placements in runs:
            first = int(placements["first_row"][0])
            own_rows = rows[first : first + placements["rows"][0]]
            own_leaves, own_bounds = _own_leaves(scene, own_rows, first, rows_per_leaf, two_sided)
            placed_leaves, placed_bounds = _placed(scene, own_leaves, own_bounds, placements)
            leaves.append(placed_leaves)
            bounds.append(placed_bounds)
    all_leaves = np.concatenate(leaves)
    order = np.argsort(all_leaves["key"], kind="stable")
    return EmitterLeaves(rows, all_leaves[order], LightBounds.joined(bounds).take(order))


def _groups_by_rows(scene: MappedScene, groups: NDArray[Any], row_count: int) -> list[NDArray[Any]]:
    """Split the groups into runs that place the same rows. Refuse them unless those runs cover the rows in order."""
    firsts = groups["first_row"].astype(np.int64)
    counts = groups["rows"].astype(np.int64)
    starts = np.flatnonzero(np.diff(firsts, prepend=-1) | np.diff(counts, prepend=-1))
    edges = np.cumsum([0, *counts[starts]])
    if counts.min() < 1 or not np.array_equal(edges, [*firsts[starts], row_count]):
        raise damaged(scene.name, "its emitters do not match their groups")
    return np.split(groups, starts[1:])


def _triangles(scene: MappedScene, positions: NDArray[np.int64]) -> _Emitters:
    triangles = triangles_at(scene.container, positions)
    corners = triangles.corners.astype(float)
    across = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.fmax(np.linalg.norm(across, axis=1) / 2, _LEAST)
    centres = corners.mean(1)
    radii = np.linalg.norm(corners - centres[:, None], axis=2).max(1)
    return _Emitters(triangles.faces, areas, centres, radii, across / (2 * areas[:, None]))


def _round_shapes(scene: MappedScene, kind: int, positions: NDArray[np.int64]) -> _Emitters:
    records = round_records_at(scene.container, SPHERE if kind == POINT else CAPSULE, positions)
    starts, ends = records["start"].astype(float), records["end"].astype(float)
    thickness = records["radius"].astype(float)
    centres = (starts + ends) / 2
    radii = np.linalg.norm(ends - starts, axis=1) / 2 + thickness
    areas = np.fmax(4 * np.pi * thickness * radii, _LEAST)
    return _Emitters(records["face"], areas, centres, radii, np.zeros_like(centres))


def _own_leaves(
    scene: MappedScene, rows: NDArray[Any], first_row: int, rows_per_leaf: int, two_sided: bool
) -> tuple[NDArray[Any], LightBounds]:
    """Return the leaves of one prototype's or one kind's rows, before they are placed, and their bounds.

    This also changes the rows, whose shares become those of their own leaf's area.
    """
    kind = int(kind_of(rows["primitive"][0]))
    positions = position_of(rows["primitive"])
    powers = np.fmax(rows["share"], _LEAST_SHARE).astype(float)
    if kind == TRIANGLE:
        emitters = _triangles(scene, positions)
    else:
        emitters = _round_shapes(scene, kind, positions)
        powers *= _BALL_SHOWS
    shines_one_way = kind == TRIANGLE and not two_sided
    axes = emitters.normals if shines_one_way else np.zeros_like(emitters.normals)
    spreads = np.full(len(rows), 0.0 if shines_one_way else 1.0)
    row_bounds = LightBounds(emitters.centres, emitters.radii, axes, spreads, np.zeros(len(rows)), powers)

    starts = np.arange(0, len(rows), rows_per_leaf)
    leaf_areas = np.add.reduceat(emitters.areas, starts)
    leaves = np.zeros(len(starts), dtype_of(EmitterLeaf))
    leaves["key"] = emitters.faces[starts].astype(np.int64) | kind << KIND_SHIFT
    leaves["density"] = 1 / leaf_areas
    leaves["first_row"] = first_row + starts
    leaves["rows"] = np.diff(starts, append=len(rows))

    leaf_of_row = np.arange(len(rows)) // rows_per_leaf
    shares = emitters.areas / leaf_areas[leaf_of_row]
    rows["share"] = shares
    rows["first"] = np.cumsum(shares) - shares - leaf_of_row  # the shares of each earlier leaf add up to 1
    return leaves, merged(row_bounds, starts)


def _placed(
    scene: MappedScene, own: NDArray[Any], bounds: LightBounds, groups: NDArray[Any]
) -> tuple[NDArray[Any], LightBounds]:
    """Return a copy of some leaves for each group that places them, and the copies' bounds."""
    leaves = np.tile(own, (len(groups), 1))
    powers = np.outer(np.fmax(groups["share"], _LEAST_SHARE), bounds.power) * scene.emitted
    if not scene.has_instances or own["key"][0] >> KIND_SHIFT != TRIANGLE:
        return leaves[0], bounds._replace(power=powers[0])
    instances = scene.instances()[groups["instance"].clip(0, len(scene.instances()) - 1)]
    leaves["key"] |= groups["instance"].astype(np.int64)[:, None] << INSTANCE_SHIFT
    leaves["density"] /= instances["area_scale"][:, None]
    return leaves.ravel(), _placed_bounds(bounds, instances, powers.ravel())


def _placed_bounds(bounds: LightBounds, instances: NDArray[Any], powers: NDArray[np.float64]) -> LightBounds:
    """Return a prototype's bounds as each of its instances places them, one instance after another."""
    linear = instances["matrix"][:, :, :3]
    offsets = instances["matrix"][:, None, :, 3]
    centres = bounds.centre @ linear.swapaxes(1, 2) + offsets
    stretches = np.sqrt(abs(linear.swapaxes(1, 2) @ linear).sum(2).max(1, keepdims=True))  # at least the largest
    radii = np.ravel(stretches * bounds.radius)

    # An uneven stretch widens a spread of normals, so only a flat leaf keeps its axis.
    is_flat = bounds.spread < _FLAT_SPREAD
    cofactors = cofactors_of(linear) * np.where(instances["mirrored"], -1, 1)[:, None, None]
    axes = bounds.axis @ cofactors.swapaxes(1, 2)
    axes *= is_flat[:, None] / np.fmax(np.linalg.norm(axes, axis=2, keepdims=True), _LEAST)
    spreads = np.tile(np.where(is_flat, bounds.spread, 1), len(instances))
    return LightBounds(centres.reshape(-1, 3), radii, axes.reshape(-1, 3), spreads, np.zeros_like(radii), powers)
