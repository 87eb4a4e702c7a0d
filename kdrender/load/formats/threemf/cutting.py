"""Cuts a printed part where a slicer's negative parts and modifiers overlap it, with the library Manifold."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import Unsupported, missing_extra
from kdrender.load.model import Channel, Mesh
from kdrender.load.source import Source

_TRIANGLE_BYTES = 1500  # of memory, while a cut is made
_LEAST_CUT = 1e-9  # of the smaller solid's volume. Less is what rounding leaves where two solids only touch

Manifold = Any  # the library's solid


class Solid(NamedTuple):
    """A part's mesh, and its place in its object."""

    mesh: Mesh
    transform: NDArray[np.float64]

    def corners(self) -> NDArray[np.float64]:
        return replace(self.mesh, transform=self.transform).corners()


class Modifier(NamedTuple):
    """A solid that is not printed, and the material that it gives to what it overlaps."""

    solid: Solid
    material: int


def cut(
    source: Source, name: str, part: Solid, material: int, negatives: list[Solid], modifiers: list[Modifier]
) -> list[Mesh] | None:
    """Return the pieces that are left of a part, in its object's coordinates, or None if nothing changes it.

    What remains of a triangle keeps its paint, its colours and its place in a texture. `material` is that of the
    part's filament, which its new walls get, and which a modifier replaces. Of two modifiers, the later counts.
    """
    corners = part.corners()
    negatives = [negative for negative in negatives if _may_meet(corners, negative.corners())]
    modifiers = [modifier for modifier in modifiers if _may_meet(corners, modifier.solid.corners())]
    if all(modifier.material == material for modifier in modifiers):
        modifiers = []
    cutters = [*negatives, *(modifier.solid for modifier in modifiers)]
    if not cutters:
        return None
    if need := missing_extra("manifold3d", "formats"):
        raise source.unsupported(f"a negative part or a modifier cuts {name}", f"that {need}")
    source.check_fits(sum(len(solid.mesh) for solid in (part, *cutters)) * _TRIANGLE_BYTES)

    whole = _manifold(part, first_label=0)
    if whole is None and negatives:
        raise _not_closed(source, f"{name} has a negative part, but is")
    left = whole
    for negative in negatives:
        cutter = _manifold(negative, first_label=len(corners))
        if cutter is None:
            raise _not_closed(source, f"a negative part of {name} is")
        _, left = _split(left, cutter, whole.volume())

    pieces = []
    for modifier in reversed(modifiers):
        cutter = _manifold(modifier.solid, first_label=len(corners))
        if whole is None or cutter is None:
            source.warn_once(f"a modifier's filament is not shown on {name}, since one of them is not a closed solid")
            continue
        taken, left = _split(left, cutter, whole.volume())
        if taken is not None:
            piece = _with_looks(taken.to_mesh64(), part.mesh, corners, material)
            materials = np.where(piece.materials == material, modifier.material, piece.materials)
            pieces.append(replace(piece, materials=materials.astype(np.int32)))
    if left is whole:
        return None
    return [_with_looks(left.to_mesh64(), part.mesh, corners, material), *pieces]


def _not_closed(source: Source, subject: str) -> Unsupported:
    cause = f"{subject} not a closed solid, so the hole cannot be cut"
    return source.unsupported(cause, "repair it in the slicer, or export the object from there as one STL")


def _split(solid: Manifold, cutter: Manifold, whole_volume: float) -> tuple[Manifold | None, Manifold]:
    """Return what a cutter takes from a solid and what it leaves. If the two only touch, it takes None."""
    taken, rest = solid.split(cutter)
    if taken.volume() > _LEAST_CUT * min(whole_volume, cutter.volume()):
        return taken, rest
    return None, solid


def _may_meet(corners: NDArray[Any], others: NDArray[Any]) -> bool:
    """Tell whether the box around some triangles reaches into the box around others."""
    lows = np.maximum(corners.min((0, 1)), others.min((0, 1)))
    highs = np.minimum(corners.max((0, 1)), others.max((0, 1)))
    return bool((lows < highs).all())


def _manifold(solid: Solid, first_label: int) -> Manifold:
    """Return a solid as the library has it, with its triangles labelled in turn, or None if it is not closed."""
    import manifold3d

    vertices, faces, _ = solid.mesh.positions
    used, faces = np.unique(faces, return_inverse=True)  # a mesh may share its vertices with others
    faces = faces.reshape(-1, 3)
    vertices = vertices[used] @ solid.transform[:3, :3].T + solid.transform[:3, 3]
    if np.linalg.det(vertices[faces] - vertices.mean(0)).sum() < 0:  # it is mirrored, or was made inside out
        faces = faces[:, ::-1]
    labels = np.arange(first_label, first_label + len(faces), dtype=np.uint64)
    mesh = manifold3d.Mesh64(vertices, np.ascontiguousarray(faces, np.uint64), face_id=labels)
    try:
        return manifold3d.Manifold(mesh.merge())  # which closes the seams where a vertex is listed twice
    except manifold3d.ManifoldError:
        return None


def _with_looks(left: Any, whole: Mesh, whole_corners: NDArray[Any], wall_material: int) -> Mesh:
    """Return the library's mesh as ours. Each of its labels is a triangle of `whole`, or past those, a hole's wall."""
    vertices = np.array(left.vert_properties)[:, :3]
    faces = np.array(left.tri_verts, np.int64)
    labels = np.array(left.face_id, np.int64)
    is_wall = labels >= len(whole)
    origins = np.where(is_wall, 0, labels)
    materials = np.where(is_wall, wall_material, np.broadcast_to(whole.materials, len(whole))[origins])
    mesh = Mesh(Channel(vertices, faces), materials=materials.astype(np.int32))
    if whole.uvs is None and whole.colors is None:
        return mesh

    weights = _barycentrics(vertices[faces], whole_corners[origins])
    own_corners = np.arange(faces.size).reshape(-1, 3)
    if whole.uvs is not None:
        uvs = weights @ whole.uvs.corners()[origins]
        uvs[is_wall] = 0
        mesh = replace(mesh, uvs=Channel(uvs.reshape(-1, 2), own_corners))
    if whole.colors is not None:
        colors = (weights @ whole.colors.corners()[origins]).clip(0, 255).round().astype(np.uint8)
        colors[is_wall] = 255
        mesh = replace(mesh, colors=Channel(colors.reshape(-1, 4), own_corners))
    return mesh


def _barycentrics(points: NDArray[Any], triangles: NDArray[Any]) -> NDArray[np.float64]:
    """Return the weights of each triangle's corners at three points on it, with a row for each point."""
    edges = triangles[:, 1:] - triangles[:, :1]
    last_two = (points - triangles[:, :1]) @ np.linalg.pinv(edges)
    return np.concatenate([1 - last_two.sum(2, keepdims=True), last_two], axis=2)
