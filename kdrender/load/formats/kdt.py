"""A `.kdt` read back as a model, a region at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Bitmap
from kdrender.kdt.container import damaged
from kdrender.load.model import Channel, Mesh, Model
from kdrender.scene.mapped import MappedScene
from kdrender.scene.regions import ATTRIBUTES, WHITE
from kdrender.shapes.triangle import FACE_OFFSET, TRIANGLE_BYTES


def model_of(scene: MappedScene) -> Model:
    """Its triangles keep their faces' numbers and all their attributes, except for the normals."""
    scene.integrity.check_all()
    description = scene.description.with_bitmaps(lambda bitmap, section: Bitmap.of(scene.pixels(bitmap, section)))
    return Model(scene.name, lambda: _meshes(scene), scene.report["triangles"], description)


def _meshes(scene: MappedScene) -> Iterator[Mesh]:
    seen = np.zeros(0, bool)  # a triangle that crosses regions is in each of them
    for region in scene.regions:
        triangles = _array(scene, region, 0, TRIANGLE_BYTES // 4)
        faces = triangles[:, FACE_OFFSET // 4] & 0x7FFFFFFF
        if len(faces) and faces.max() >= len(seen):
            seen = np.concatenate([seen, np.zeros(faces.max() + 1 - len(seen), bool)])
        fresh = np.flatnonzero(~seen[faces])
        seen[faces] = True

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
        materials = stored["materials"][fresh, 0] if "materials" in stored else int(region["material"])
        positions = Channel(corners.astype(float) / scene.scale + scene.origin, indices)
        yield Mesh(positions, materials=materials, faces=faces[fresh], **channels)


def _array(scene: MappedScene, region: Any, offset: int, words: int) -> NDArray[np.int32]:
    start, count = int(region["start"]) + int(offset), int(region["triangles"])
    if min(start, count) < 0 or start + 4 * words * count > scene.container.size:
        raise damaged(scene.name, "a region lies outside it")
    return np.frombuffer(scene.container.mapping, np.int32, count * words, start).reshape(count, words)
