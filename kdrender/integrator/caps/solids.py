"""The solids that a plane cuts, as the tables that the probes read. They are found once, before a render starts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.integrator.caps.probes import NO_SOLID, FaceRun, Solid
from kdrender.integrator.caps.shells import OPEN, Numbers, Reserve, Shells, areas_of, shells_of
from kdrender.integrator.config import Plane, Section
from kdrender.integrator.stages.clipping import MARGIN
from kdrender.lanes.layout import dtype_of
from kdrender.memory import Budget
from kdrender.scene.mapped import MappedScene
from kdrender.scene.records import INSTANCE_ROW, TriangleRegion, triangles_at
from kdrender.scene.regions import WHITE
from kdrender.shapes.primitive import INSTANCE_SHIFT

# Bytes of memory, since finding a mesh's shells takes all of it in.
_TRIANGLE_BYTES = 350
_PLACED_BYTES = 200  # for each shell and each run of faces, in each placement

_ALL_BUT = 0.98  # of the scene's sides, which a room spans
_FURNISHED = 0.1  # the least triangles in a room, for each of its own. Fewer are taken for a scan's debris
_ROOMY = 0.5  # the most of a room's volume that one solid takes. A larger one is the inner face of a wall
_VOLUME_STEPS = 64  # in a doubling. Copies of a part are then equally large, despite rounding


class _Mesh(NamedTuple):
    """The triangles of one k-d tree, in the order of their face numbers."""

    corners: NDArray[np.float32]
    faces: Numbers
    positions: Numbers
    materials: Numbers
    colors: Numbers  # of the first corners


class _Placed(NamedTuple):
    """One k-d tree, and the placements of it that the plane may cut."""

    regions: range
    instances: NDArray[Any]  # rows of `INSTANCE_ROW`
    numbers: Numbers  # of those


class _Found(NamedTuple):
    """The solids that are cut, among the placements of one k-d tree."""

    solids: NDArray[Any]  # rows of `Solid`
    volumes: NDArray[np.float64]
    runs: NDArray[Any]  # rows of `FaceRun`, which number these solids from 0
    has_gaps: bool


def section_of(scene: MappedScene, plane: Plane, budget: Budget) -> Section | None:
    """Return the solids that a plane cuts, or None if it cuts none."""

    def reserve(size: int) -> None:
        budget.reserve(scene.name, "finding the solids that clip cuts", size, "leave the cuts open with --no-caps")

    local = np.append(plane.normal, (scene.origin @ plane.normal - plane.offset) * scene.scale)
    with np.errstate(all="ignore"):  # for triangles with no area, and for a damaged file
        found = [_cut_solids(scene, placed, local, reserve) for placed in _placed_meshes(scene, local)]
    if not any(len(each.solids) for each in found):
        return None
    solids, runs = _joined(found)
    return Section(plane, solids, runs, any(each.has_gaps for each in found))


def _placed_meshes(scene: MappedScene, plane: NDArray[np.float64]) -> Iterator[_Placed]:
    """Yield each mesh that has a placement whose box the plane cuts. A point's height is `plane` times (x, y, z, 1)."""
    all_regions = range(len(scene.regions))
    if scene.has_instances:
        instances = scene.instances()
        trees = [(all_regions[each.regions], each.cell) for each in scene.prototypes]
    else:
        instances = np.zeros(1, INSTANCE_ROW)
        instances["matrix"] = np.eye(3, 4)
        trees = [(all_regions, scene.cell)]
    order = np.argsort(instances["prototype"], kind="stable")
    starts = np.searchsorted(instances["prototype"][order], np.arange(len(trees) + 1))
    for number, (regions, cell) in enumerate(trees):
        numbers = order[starts[number] : starts[number + 1]]
        numbers = numbers[_cuts_boxes(plane, instances["matrix"][numbers], cell[:1], cell[1:])[:, 0]]
        if len(numbers) and scene.regions["triangles"][regions].any():
            yield _Placed(regions, instances[numbers], numbers)


def _cuts_boxes(plane: NDArray[np.float64], matrices: NDArray[Any], lows: Any, highs: Any) -> NDArray[np.bool_]:
    """Tell, by matrix and by box, whether the placed box reaches to both sides of the plane."""
    rows = plane[:3] @ matrices
    middles = rows[:, :3] @ (lows + highs).T / 2 + rows[:, 3:] + plane[3]
    reaches = abs(rows[:, :3]) @ (highs - lows).T / 2
    return np.asarray(abs(middles) < reaches - MARGIN)


def _mesh_of(scene: MappedScene, regions: range) -> _Mesh:
    """Read the triangles of some regions. One that lies in several of them is taken once."""
    readers = [scene.region(number) for number in regions]
    positions = np.concatenate([scene.integrity.triangle_positions(region) for region in readers])
    materials = np.concatenate([np.broadcast_to(region.materials(), region.count) for region in readers])
    colors = np.concatenate([_first_colors(region) for region in readers])
    corners, faces = triangles_at(scene.container, positions)
    faces, first = np.unique(faces, return_index=True)
    numbers = (values.astype(np.int64) for values in (faces, positions[first], materials[first], colors[first]))
    return _Mesh(corners[first], *numbers)


def _first_colors(region: TriangleRegion) -> NDArray[np.int32]:
    colors = region.colors()
    return np.full(region.count, WHITE, np.int32) if colors is None else colors[:, 0]


def _looks_of(mesh: _Mesh, parts: Numbers) -> Numbers:
    """Return a number for each triangle, which those of one part, material and colour share."""
    distinct, numbers = np.unique((mesh.materials << 32) + mesh.colors, return_inverse=True)
    return np.asarray(parts * len(distinct) + numbers)


def _cut_solids(scene: MappedScene, placed: _Placed, plane: NDArray[np.float64], reserve: Reserve) -> _Found:
    """Return the solids of one mesh that the plane cuts, in all its placements."""
    reserve(int(scene.regions["triangles"][placed.regions].sum()) * _TRIANGLE_BYTES)
    mesh = _mesh_of(scene, placed.regions)
    instances = placed.instances
    faces = mesh.faces + instances["first_face"][0]
    looks = _looks_of(mesh, scene.innermost_parts.labels(faces))
    shells = shells_of(mesh.corners, scene.objects_of(faces), looks, reserve)
    starts = np.flatnonzero(np.diff(shells.of_triangle, prepend=OPEN))
    reserve(len(instances) * (len(shells.volumes) + len(starts)) * _PLACED_BYTES)

    lows, highs = _boxes(mesh, shells)
    instance, shell = np.nonzero(_cuts_boxes(plane, instances["matrix"], lows, highs))
    is_room = _may_be_rooms(scene, shells, mesh.materials + instances["first_material"][0])[shell]
    is_room &= _spans_scene(scene, instances["matrix"][instance], (highs - lows)[shell])
    instance, shell = instance[~is_room], shell[~is_room]
    triangles = _typical_triangles(mesh, shells)[shell]

    solids = np.zeros(len(shell), dtype_of(Solid))
    solids["face"] = instances["first_face"][instance] + mesh.faces[triangles]
    solids["primitive"] = placed.numbers[instance] << INSTANCE_SHIFT | mesh.positions[triangles]
    solids["material"] = instances["first_material"][instance] + mesh.materials[triangles]
    solids["part"] = scene.objects_of(solids["face"])
    solids["winding_bits"] = np.where(shells.is_wound[shell], -1, 1)
    volumes = abs(shells.volumes[shell] * np.linalg.det(instances["matrix"][:, :, :3])[instance])

    # The last column is the one that `OPEN` picks. A last run of that kind ends each placement.
    numbers = np.full((len(instances), len(shells.volumes) + 1), OPEN)
    numbers[instance, shell] = np.arange(len(shell))
    runs = np.zeros((len(instances), len(starts) + 1), dtype_of(FaceRun))
    runs["first_face"] = instances["first_face"][:, None] + np.append(mesh.faces[starts], mesh.faces[-1] + 1)
    runs["solid"] = numbers[:, np.append(shells.of_triangle[starts], OPEN)]
    return _Found(solids, volumes, runs.ravel(), bool(shells.has_gaps[shell].any()))


def _may_be_rooms(scene: MappedScene, shells: Shells, materials: Numbers) -> NDArray[np.bool_]:
    """Tell for each shell whether it faces inwards, and is furnished or is meant to be seen from within.

    Within one object, a solid that is inside out faces inwards too, and may come with debris or with a hollow.
    """
    faces_inwards = shells.is_wound & (shells.volumes < 0)
    if scene.objects.count > 1:
        return faces_inwards
    own = np.bincount(shells.of_triangle[shells.of_triangle != OPEN])
    is_furnished = len(shells.of_triangle) - own > _FURNISHED * own
    is_roomy = shells.volumes.max(initial=0) < _ROOMY * -shells.volumes
    return np.asarray(faces_inwards & is_roomy & (is_furnished | _is_seen_from_within(scene, materials)))


def _is_seen_from_within(scene: MappedScene, materials: Numbers) -> bool:
    """Tell whether faces of these materials have no backs, or the scene has a camera or a lamp inside its bounds."""
    description = scene.description
    is_single_sided = np.take([each.single_sided for each in description.materials], materials, mode="clip")
    places = [camera.eye for camera in description.file_cameras]
    places += [light.position for light in (*description.lights, *description.file_lights) if light.type != "sun"]
    low, high = scene.bounds
    return bool(is_single_sided.all()) or any(((low < place) & (place < high)).all() for place in places)


def _spans_scene(scene: MappedScene, matrices: NDArray[Any], sides: NDArray[Any]) -> NDArray[np.bool_]:
    """Tell for each placed box whether it is around all of the scene, as a sky dome is."""
    placed_sides = np.einsum("nij,nj->ni", abs(matrices[:, :, :3]), sides)
    return np.asarray((placed_sides >= _ALL_BUT * np.ptp(scene.cell, axis=0)).all(1))


def _boxes(mesh: _Mesh, shells: Shells) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the low and the high corner of each shell."""
    lows = np.full((3, len(shells.volumes) + 1), np.inf, np.float32)  # the last is that of the open triangles
    highs = -lows
    for axis in range(3):
        for corner in range(3):
            np.minimum.at(lows[axis], shells.of_triangle, mesh.corners[:, corner, axis])
            np.maximum.at(highs[axis], shells.of_triangle, mesh.corners[:, corner, axis])
    return lows.T[:-1], highs.T[:-1]


def _typical_triangles(mesh: _Mesh, shells: Shells) -> Numbers:
    """Return the triangle whose look each shell's cap takes: the largest of the material that covers most of it."""
    closed = np.flatnonzero(shells.of_triangle != OPEN)
    numbers = shells.of_triangle[closed]
    areas = areas_of(mesh.corners[closed])
    _, patches = np.unique(numbers << 32 | mesh.materials[closed], return_inverse=True)
    covered = np.bincount(patches, areas)[patches]
    order = np.lexsort((-areas, -covered, numbers))
    return np.asarray(closed[order[np.diff(numbers[order], prepend=OPEN) != 0]])


def _joined(found: list[_Found]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return all the solids from the smallest to the largest, and all the runs in the order of their faces."""
    solids = np.concatenate([each.solids for each in found])
    volumes = np.concatenate([each.volumes for each in found])
    order = np.lexsort((solids["face"], np.round(np.log2(volumes + 1e-30) * _VOLUME_STEPS)))
    ranks = np.argsort(order)

    first = 0
    for each in found:
        own_ranks = np.append(ranks[first : first + len(each.solids)], NO_SOLID)
        each.runs["solid"] = own_ranks[each.runs["solid"]]
        first += len(each.solids)
    before_all = np.array([(0, NO_SOLID, 0)], dtype_of(FaceRun))
    runs = np.concatenate([before_all, *(each.runs for each in found)])
    # Where one placement ends at the face at which another begins, the end must come first.
    return solids[order], runs[np.lexsort((-runs["solid"], runs["first_face"]))]
