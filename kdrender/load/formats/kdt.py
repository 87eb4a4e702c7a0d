"""A `.kdt` read back as a model, a region at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Bitmap
from kdrender.kdt.container import damaged
from kdrender.load.model import Channel, Mesh, Model, Part, Prototype
from kdrender.scene.contents import StoredPrototype, local_to_user
from kdrender.scene.mapped import MappedScene
from kdrender.scene.octahedron import decode_normals
from kdrender.scene.regions import ATTRIBUTES, WHITE
from kdrender.shapes.capsule import ROUND_SHAPES, RoundShape
from kdrender.shapes.primitive import LINE
from kdrender.shapes.triangle import FACE_OFFSET, TRIANGLE_BYTES


def model_of(scene: MappedScene) -> Model:
    """Its faces keep their numbers and all their attributes, except for the normals."""
    scene.integrity.check_all()
    description = scene.description.with_bitmaps(lambda bitmap, section: Bitmap.of(scene.pixels(bitmap, section)))
    triangles = partial(_meshes, scene, scene.regions, scene.origin, scene.scale)
    prototypes = [Prototype(triangles, scene.report["triangles"])] if scene.root else []
    prototypes += [
        Prototype(partial(_round_meshes, scene, shape), scene.report[shape.name], shape.kind)
        for shape in ROUND_SHAPES
        if shape.name in scene.bvhs
    ]
    model, end = Model.of(scene.name, prototypes, description), scene.faces
    for number, stored in enumerate(scene.prototypes):
        model.parts += _instances_of(scene, number, stored)
    for shape in reversed(ROUND_SHAPES):
        first = scene.bvhs[shape.name].first_face if shape.name in scene.bvhs else end
        model.counts[shape.kind], end = end - first, first
    model.counts[0], model.objects = end, scene.objects
    return model


def _instances_of(scene: MappedScene, number: int, stored: StoredPrototype) -> Iterator[Part]:
    prototype = Prototype(
        partial(_meshes, scene, scene.regions[stored.regions], stored.origin, stored.scale), stored.triangles
    )
    instances = scene.instances()[scene.instances()["prototype"] == number]
    for first in np.unique(instances["first_material"]).tolist():
        if not 0 <= first < first + stored.materials <= len(scene.description.materials):
            raise damaged(scene.name, "an instance's materials are not there")
        rows = instances[instances["first_material"] == first]
        maps = np.tile(np.eye(4), (len(rows), 1, 1))
        maps[:, :3] = rows["matrix"]
        with np.errstate(invalid="ignore", over="ignore"):
            maps = (
                local_to_user(scene.origin, scene.scale)
                @ maps
                @ local_to_user(-stored.origin * stored.scale, 1 / stored.scale)
            )
        yield Part(prototype, maps, rows["first_face"], range(first, first + stored.materials))


class _Seen:
    """A triangle that crosses regions is in each of them, and a long line is in several leaves."""

    def __init__(self) -> None:
        self._faces = np.zeros(0, bool)

    def fresh(self, faces: NDArray[np.int32]) -> NDArray[np.intp]:
        """The places of those that are met for the first time."""
        if len(faces) and faces.max() >= len(self._faces):
            self._faces = np.concatenate([self._faces, np.zeros(int(faces.max()) + 1 - len(self._faces), bool)])
        firsts = np.sort(np.unique(faces, return_index=True)[1])
        fresh, self._faces[faces] = firsts[~self._faces[faces[firsts]]], True
        return fresh


def _meshes(scene: MappedScene, regions: NDArray[Any], origin: NDArray[np.float64], scale: float) -> Iterator[Mesh]:
    seen = _Seen()
    for region in regions:
        triangles = _array(scene, region, 0, TRIANGLE_BYTES // 4)
        faces = triangles[:, FACE_OFFSET // 4] & 0x7FFFFFFF
        fresh = seen.fresh(faces)
        indices = 3 * fresh[:, None] + np.arange(3)
        corners = triangles[:, :9].view(np.float32).reshape(-1, 3, 3).swapaxes(1, 2).reshape(-1, 3)
        stored = {
            name: _array(scene, region, region[name], words) for name, words in ATTRIBUTES.items() if region[name]
        }
        if "colors" not in stored and region["color"] != WHITE:
            stored["colors"] = np.full((len(faces), 3), region["color"], np.int32)
        channels: dict[str, Any] = {
            name: Channel(stored[name].view(kind).reshape(len(corners), -1), indices)
            for name, kind in (("uvs", np.float32), ("second_uvs", np.float32), ("colors", np.uint8))
            if name in stored
        }
        if "tangents" in stored:
            codes = stored["tangents"].ravel()
            channels["tangents"] = Channel(np.column_stack([decode_normals(codes), 1 - 2 * (codes & 1)]), indices)
        materials = stored["materials"][fresh, 0] if "materials" in stored else int(region["material"])
        positions = Channel(corners.astype(float) / scale + origin, indices)
        yield Mesh(positions, materials=materials, faces=faces[fresh].astype(np.int64), **channels)


def _array(scene: MappedScene, region: Any, offset: int, words: int) -> NDArray[np.int32]:
    return scene.records(int(region["start"]) + int(offset), int(region["triangles"]), ("<i4", (words,)))


def _round_meshes(scene: MappedScene, shape: RoundShape) -> Iterator[Mesh]:
    seen, ends = _Seen(), 2 if shape.kind == LINE else 1
    for rows in scene.round_records(shape):
        faces = rows["face"] & 0x7FFFFFFF
        rows, faces = rows[fresh := seen.fresh(faces)], faces[fresh]
        corners = np.stack([rows["start"], rows["end"]][:ends], axis=1).reshape(-1, 3)
        indices = np.arange(len(corners)).reshape(-1, ends)
        yield Mesh(
            Channel(corners.astype(float) / scene.scale + scene.origin, indices),
            colors=Channel(np.ascontiguousarray(rows["colors"][:, :ends]).view(np.uint8).reshape(-1, 4), indices),
            materials=rows["material"],
            faces=faces.astype(np.int64),
            kind=shape.kind,
            radius=rows["radius"].astype(float) / scene.scale,
        )
