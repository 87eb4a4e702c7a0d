"""A scene's emitters as leaves of the light tree. Each placed one is a leaf, unless there are very many."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.integrator.light_tree import LightBounds, merged
from kdrender.kdt.container import damaged
from kdrender.lanes.layout import dtype_of
from kdrender.optics.lights.area import KIND_SHIFT, EmitterLeaf
from kdrender.scene.contents import TRIANGLE_ROW, round_row
from kdrender.scene.mapped import MappedScene
from kdrender.scene.regions import GROUP_ROW
from kdrender.shapes.capsule import CAPSULE, SPHERE
from kdrender.shapes.instance import cofactors_of
from kdrender.shapes.primitive import INSTANCE_SHIFT, POINT, TRIANGLE, kind_of, position_of

_MOST_LEAVES = 1 << 17  # beyond one for each instance
_LEAST = 1e-30  # of an area or a power


class EmitterLeaves(NamedTuple):
    rows: NDArray[Any]  # whose stretches fill [0, 1) within each leaf, by area
    leaves: NDArray[Any]  # in the order of their keys, and still without their nodes
    bounds: LightBounds


def emitter_leaves(scene: MappedScene, two_sided: bool) -> EmitterLeaves:
    stored, groups = scene.emitters()
    groups = groups if len(groups) else np.array([(0, 1, 0, 0, len(stored))], GROUP_ROW)
    firsts, counts = (groups[name].astype(np.int64) for name in ("first_row", "rows"))
    starts = np.flatnonzero(np.diff(firsts, prepend=-1) | np.diff(counts, prepend=-1))  # of the groups that share rows
    if counts.min() < 1 or not np.array_equal(np.cumsum([0, *counts[starts]]), [*firsts[starts], len(stored)]):
        raise damaged(scene.name, "its emitters do not match their groups")
    together, rows, leaves, bounds = -(-int(counts.sum()) // _MOST_LEAVES), stored.copy(), [], []
    with np.errstate(all="ignore"):  # for a damaged file
        for placements in np.split(groups, starts[1:]):
            first = int(placements["first_row"][0])
            own = _own_leaves(scene, rows[first : first + placements["rows"][0]], first, together, two_sided)
            placed = _placed(scene, *own, placements)
            leaves.append(placed[0])
            bounds.append(placed[1])
    order = np.argsort((joined := np.concatenate(leaves))["key"], kind="stable")
    return EmitterLeaves(rows, joined[order], LightBounds(*(column[order] for column in LightBounds.joined(bounds))))


def _own_leaves(
    scene: MappedScene, rows: NDArray[Any], first_row: int, together: int, two_sided: bool
) -> tuple[NDArray[Any], LightBounds]:
    """Of one prototype or one kind, before it is placed. This shares out the rows' stretches anew."""
    kind = int(kind_of(rows["primitive"][0]))
    layout = TRIANGLE_ROW if kind == TRIANGLE else round_row(SPHERE if kind == POINT else CAPSULE)
    words = scene.container.bytes[: scene.container.size & -4].view("<i4")
    words = words.take(position_of(rows["primitive"])[:, None] // 4 + np.arange(layout.itemsize // 4), mode="clip")
    records = words.view(layout)[:, 0]
    faces = records["face"]
    if kind == TRIANGLE:
        corners = records["axes"].astype(float).swapaxes(1, 2)
        centres, across = corners.mean(1), np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        areas = np.fmax(np.linalg.norm(across, axis=1) / 2, _LEAST)
        radii, normals = np.linalg.norm(corners - centres[:, None], axis=2).max(1), across / (2 * areas[:, None])
    else:
        starts, ends, thickness = (records[name].astype(float) for name in ("start", "end", "radius"))
        centres, radii = (starts + ends) / 2, np.linalg.norm(ends - starts, axis=1) / 2 + thickness
        areas, normals = np.fmax(4 * np.pi * thickness * radii, _LEAST), 0 * centres
    is_aimed, none = kind == TRIANGLE and not two_sided, np.zeros(len(rows))
    powers = np.fmax(rows["share"], 2.0**-25).astype(float) * (
        1 if kind == TRIANGLE else 0.25
    )  # a ball shows a quarter
    each = LightBounds(centres, radii, normals * is_aimed, none + (not is_aimed), none, powers)

    starts, leaf = np.arange(0, len(rows), together), np.arange(len(rows)) // together
    leaves, totals = np.zeros(len(starts), dtype_of(EmitterLeaf)), np.add.reduceat(areas, starts)
    leaves["key"], leaves["density"] = faces[starts].astype(np.int64) | kind << KIND_SHIFT, 1 / totals
    leaves["first_row"], leaves["rows"] = first_row + starts, np.diff(starts, append=len(rows))
    rows["share"] = shares = areas / totals[leaf]
    rows["first"] = np.cumsum(shares) - shares - leaf
    return leaves, merged(each, starts)


def _placed(
    scene: MappedScene, own: NDArray[Any], bounds: LightBounds, groups: NDArray[Any]
) -> tuple[NDArray[Any], LightBounds]:
    leaves = np.tile(own, (len(groups), 1))
    powers = np.outer(np.fmax(groups["share"], 2.0**-25), bounds.power) * scene.emitted
    if not scene.has_instances or own["key"][0] >> KIND_SHIFT != TRIANGLE:
        return leaves[0], bounds._replace(power=powers[0])
    instances = scene.instances()[groups["instance"].clip(0, len(scene.instances()) - 1)]
    leaves["key"] |= groups["instance"].astype(np.int64)[:, None] << INSTANCE_SHIFT
    leaves["density"] /= instances["area_scale"][:, None]
    linear, offsets = instances["matrix"][:, :, :3], instances["matrix"][:, None, :, 3]
    scales = np.sqrt(abs(linear.swapaxes(1, 2) @ linear).sum(2).max(1, keepdims=True))  # at least the largest
    cofactors = cofactors_of(linear) * np.where(instances["mirrored"], -1, 1)[:, None, None]
    axes, is_flat = (
        bounds.axis @ cofactors.swapaxes(1, 2),
        bounds.spread < 1e-3,
    )  # an uneven scale widens any other spread
    axes *= is_flat[:, None] / np.fmax(np.linalg.norm(axes, axis=2, keepdims=True), _LEAST)
    centres = bounds.centre @ linear.swapaxes(1, 2) + offsets
    spreads = np.tile(np.where(is_flat, bounds.spread, 1), len(groups))
    radii = np.ravel(scales * bounds.radius)
    return leaves.ravel(), LightBounds(
        centres.reshape(-1, 3), radii, axes.reshape(-1, 3), spreads, 0 * radii, powers.ravel()
    )
