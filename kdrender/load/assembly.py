"""Several models placed as one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Triple
from kdrender.description.light import Light
from kdrender.description.material import Material
from kdrender.description.scene import FileCamera, SceneDescription
from kdrender.load.model import Mesh, Model


class Part(NamedTuple):
    model: Model
    transform: NDArray[np.float64]
    material: Material | None  # replaces the model's own, and its vertex colours
    shading: str | None


def assemble(name: str, parts: list[Part], description: SceneDescription) -> Model:
    """`description` gains the parts' materials, lights and cameras."""
    first_material: dict[int, int] = {}
    for part in parts:
        if id(owner := part.material or part.model) not in first_material:
            first_material[id(owner)] = len(description.materials)
            description.materials += [part.material] if part.material else part.model.description.materials
        description.file_lights += [placed_light(light, part.transform) for light in part.model.description.file_lights]
        description.file_cameras += [
            placed_camera(camera, part.transform) for camera in part.model.description.file_cameras
        ]

    def meshes() -> Iterator[Mesh]:
        for model, transform, material, shading in parts:
            first = first_material[id(material or model)]
            for mesh in model.meshes():
                if material:
                    mesh = replace(mesh, materials=first, colors=None)
                else:
                    mesh = replace(mesh, materials=mesh.materials + first)
                yield replace(mesh, shading=shading or mesh.shading).placed(transform)

    return Model(name, meshes, sum(part.model.triangles for part in parts), description)


def _moved(transform: NDArray[np.float64], vector: Triple, is_point: bool = False) -> Triple:
    x, y, z = (transform[:3] @ (*vector, is_point)).tolist()
    return x, y, z


def placed_light(light: Light, transform: NDArray[np.float64]) -> Light:
    position, direction = _moved(transform, light.position, True), _moved(transform, light.direction)
    return replace(light, position=position, direction=direction)


def placed_camera(camera: FileCamera, transform: NDArray[np.float64]) -> FileCamera:
    ahead, upward = _moved(transform, camera.ahead), _moved(transform, camera.upward)
    return replace(camera, eye=_moved(transform, camera.eye, True), ahead=ahead, upward=upward)
