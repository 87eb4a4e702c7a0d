"""A `.kdt` read back as a model, a region at a time, so that it can be built again."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Bitmap
from kdrender.description.scene import SceneDescription
from kdrender.kdt.container import damaged
from kdrender.load.assets.textures import TextureStore
from kdrender.load.colors import rgba
from kdrender.load.model import MODEL_KINDS, SPLAT, Channel, Mesh, Model, Part, Prototype
from kdrender.scene.contents import StoredPrototype, local_to_user
from kdrender.scene.mapped import MappedScene
from kdrender.scene.octahedron import decode_normals
from kdrender.scene.records import TriangleRegion
from kdrender.scene.splats import COLOR_STEPS, Gaussians, SplatRegion
from kdrender.shapes.capsule import BALL, ROUND_SHAPES, RoundShape
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

_WITHOUT_SIGN = 0x7FFFFFFF  # a damaged file's face number may be negative


def model_of(scene: MappedScene, textures: TextureStore, wants_points: bool = False) -> Model:
    """Return a scene's model. Its faces keep their numbers, their attributes, their objects and their instances.

    If the user `wants_points` and it has none, its splats become points.
    """
    scene.integrity.check_all()
    description = _with_pixels(scene, textures)
    prototypes = []
    if scene.root:
        meshes = partial(_triangle_meshes, scene, scene.regions, scene.origin, scene.scale)
        cad_faces = scene.cad_faces.bounds_within(0, scene.faces)
        prototypes.append(Prototype(meshes, scene.report["triangles"], cad_faces=cad_faces))
    for shape in ROUND_SHAPES:
        if shape.name in scene.bvhs:
            prototypes.append(Prototype(partial(_round_meshes, scene, shape), scene.report[shape.name], shape.kind))
    splat_kind = POINT if wants_points and scene.may_draw_centres else SPLAT
    if scene.splats:
        count = sum(count for _, count in scene.splats.records)
        prototypes.append(Prototype(partial(_splat_meshes, scene, scene.splats.degree, splat_kind), count, splat_kind))

    model = Model.of(scene.name, prototypes, description)
    for number, stored in enumerate(scene.prototypes):
        model.parts += _instanced_parts(scene, number, stored)
    model.counts = _face_counts(scene, splat_kind)
    model.objects = scene.objects
    model.mirrored = scene.mirrored.tolist()
    return model


def _with_pixels(scene: MappedScene, textures: TextureStore) -> SceneDescription:
    """Return a scene's description with its bitmaps as plain rows. The maps that share their texels still do."""
    kept: dict[tuple[int, int, int], Bitmap] = {}

    def in_rows(bitmap: Bitmap, section: str) -> Bitmap:
        if section == "hdri":
            return Bitmap.of(scene.hdri_pixels(bitmap))
        key = bitmap.offset, bitmap.width, bitmap.height
        if key not in kept:
            kept[key] = textures.keep(bitmap.width, bitmap.height, scene.texel_bands(bitmap))
        return kept[key]

    return scene.description.with_bitmaps(in_rows)


def _face_counts(scene: MappedScene, splat_kind: int) -> list[int]:
    """Return how many face numbers each kind takes, with those of the faces that were dropped."""
    counts = [0] * len(MODEL_KINDS)
    end = scene.splats.first_face if scene.splats else scene.faces
    counts[splat_kind] = scene.faces - end
    for shape in reversed(ROUND_SHAPES):
        if shape.name in scene.bvhs:
            first = scene.bvhs[shape.name].first_face
            counts[shape.kind] = end - first
            end = first
    counts[TRIANGLE] = end
    return counts


def _instanced_parts(scene: MappedScene, number: int, stored: StoredPrototype) -> Iterator[Part]:
    """Yield a prototype's instances, as one part for each set of materials that they give it."""
    meshes = partial(_triangle_meshes, scene, scene.regions[stored.regions], stored.origin, stored.scale)
    all_instances = scene.instances()
    instances = all_instances[all_instances["prototype"] == number]
    prototype = Prototype(meshes, stored.triangles, cad_faces=_cad_faces_of(scene, stored, instances))
    for first in np.unique(instances["first_material"]).tolist():
        materials = range(first, first + stored.materials)
        if not 0 <= materials.start < materials.stop <= len(scene.description.materials):
            raise damaged(scene.name, "an instance's materials are not there")
        rows = instances[instances["first_material"] == first]
        yield Part(prototype, _user_transforms(scene, stored, rows["matrix"]), rows["first_face"], materials)


def _cad_faces_of(scene: MappedScene, stored: StoredPrototype, instances: NDArray[Any]) -> NDArray[np.int64] | None:
    """Return the bounds of a prototype's CAD faces, which are those of its first instance."""
    if not (len(scene.cad_faces.bodies) and len(instances)):
        return None
    regions = (TriangleRegion(scene.container, row) for row in scene.regions[stored.regions])
    last = max((int(region.triangles()[1].max(initial=0)) for region in regions), default=0)
    first = int(instances["first_face"][0])
    return scene.cad_faces.bounds_within(first, first + last + 1)


def _user_transforms(scene: MappedScene, stored: StoredPrototype, matrices: NDArray[Any]) -> NDArray[np.float64]:
    """Return instances' matrices as 4 x 4 transforms that neither start from local coordinates nor end in them."""
    local = np.tile(np.eye(4), (len(matrices), 1, 1))
    local[:, :3] = matrices
    with np.errstate(invalid="ignore", over="ignore"):
        into_prototype = local_to_user(-stored.origin * stored.scale, 1 / stored.scale)
        return np.asarray(local_to_user(scene.origin, scene.scale) @ local @ into_prototype)


class _SeenFaces:
    """The faces met so far. A triangle that crosses regions is in each, and a long line is in several leaves."""

    def __init__(self) -> None:
        self._seen = np.zeros(0, bool)

    def meet(self, faces: NDArray[np.int32]) -> NDArray[np.intp]:
        """Note these faces, and return the places of those that are met for the first time."""
        lacking = int(faces.max(initial=-1)) + 1 - len(self._seen)
        if lacking > 0:
            self._seen = np.concatenate([self._seen, np.zeros(lacking, bool)])
        _, firsts = np.unique(faces, return_index=True)
        firsts.sort()
        fresh = firsts[~self._seen[faces[firsts]]]
        self._seen[faces] = True
        return fresh


def _triangle_meshes(
    scene: MappedScene, rows: NDArray[Any], origin: NDArray[np.float64], scale: float
) -> Iterator[Mesh]:
    """Yield a mesh for each of one tree's rows of the region table."""
    seen = _SeenFaces()
    for row in rows:
        region = TriangleRegion(scene.container, row)
        corners, faces = region.triangles()
        faces = faces & _WITHOUT_SIGN
        fresh = seen.meet(faces)
        indices = 3 * fresh[:, None] + np.arange(3)
        channels: dict[str, Any] = {name: Channel(values, indices) for name, values in _corner_values(region).items()}
        materials = region.materials()
        yield Mesh(
            Channel(corners.reshape(-1, 3).astype(float) / scale + origin, indices),
            materials=materials if isinstance(materials, int) else materials[fresh],
            shading="stored",
            faces=faces[fresh].astype(np.int64),
            **channels,
        )


def _corner_values(region: TriangleRegion) -> dict[str, NDArray[Any]]:
    """Return the attributes that a region has, with a row for each corner. A flat corner's normal is zero."""
    values: dict[str, NDArray[Any]] = {}
    if (normals := region.attribute("normals")) is not None:
        values["normals"] = decode_normals(normals.ravel())
    for name in ("uvs", "second_uvs"):
        if (uvs := region.attribute(name)) is not None:
            values[name] = uvs.view(np.float32).reshape(-1, 2)
    if (colors := region.colors()) is not None:
        values["colors"] = colors.view(np.uint8).reshape(-1, 4)
    if (tangents := region.attribute("tangents")) is not None:
        codes = tangents.ravel()
        values["tangents"] = np.column_stack([decode_normals(codes), np.where(codes & 1, -1, 1)])
    return values


def _round_meshes(scene: MappedScene, shape: RoundShape) -> Iterator[Mesh]:
    """Yield a mesh for each region of points, or of lines."""
    seen = _SeenFaces()
    has_scans = scene.has_scans and shape.kind != LINE
    ends = ("start", "end") if shape.kind == LINE else ("start",)
    for records in scene.round_records(shape):
        faces = records["face"] & _WITHOUT_SIGN
        fresh = seen.meet(faces)
        rows = records[fresh]
        corners = np.stack([rows[end] for end in ends], axis=1).reshape(-1, 3)
        colors = np.ascontiguousarray(rows["colors"][:, : len(ends)]).view(np.uint8).reshape(-1, 4)
        indices = np.arange(len(corners)).reshape(-1, len(ends))
        radii = rows["radius"].astype(float) / scene.scale
        yield Mesh(
            Channel(corners.astype(float) / scene.scale + scene.origin, indices),
            colors=Channel(colors, indices),
            materials=rows["material"],
            faces=faces[fresh].astype(np.int64),
            kind=shape.kind,
            radius=radii,
            most_radius=np.where(has_scans & (rows["colors"][:, 1] != BALL), radii, 0),
        )


def _splat_meshes(scene: MappedScene, degree: int, kind: int) -> Iterator[Mesh]:
    """Yield a mesh for each region of splats, which may be drawn as points in their colours."""

    def in_user_units(region: SplatRegion, rows: NDArray[np.intp]) -> Gaussians:
        gaussians = region.gaussians(rows)
        gaussians["covariance"] /= np.float64(scene.scale**2)
        return gaussians

    for region in scene.splat_regions():
        rows = np.arange(len(region.records))
        with np.errstate(invalid="ignore"):
            centres = region.records["centre"].astype(float) / scene.scale + scene.origin
        yield Mesh(
            Channel(centres, rows[:, None]),
            gaussians=Channel(rows, rows[:, None], partial(in_user_units, region)),
            colors=Channel(rgba(region.records["color"], COLOR_STEPS), rows[:, None]) if kind == POINT else None,
            degree=degree,
            faces=(region.faces & _WITHOUT_SIGN).astype(np.int64),
            kind=kind,
        )
