"""Chooses a reader for a file, or for an object from Python."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from kdrender.errors import KdrenderError, explaining
from kdrender.load.model import Channel, Mesh, Model, check_indices
from kdrender.load.scene_file import SceneFile
from kdrender.scene.look import Look, Material

SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".gltf", ".off")


def load(source: Any) -> Model:
    if isinstance(source, trimesh.Trimesh | trimesh.Scene):
        return _from_scene("the mesh", trimesh.Scene(source) if isinstance(source, trimesh.Trimesh) else source, "+Y")
    path = Path(source)
    if path.suffix.lower() == ".toml":
        return SceneFile(path, load).read()
    with explaining(path, "read it", "check the path"), path.open("rb") as file:
        if path.suffix.lower() not in SUFFIXES:
            raise KdrenderError(f"{path}: this kind of file cannot be read; use one of {', '.join(SUFFIXES)}")
        if not file.read(1):
            raise KdrenderError(f"{path}: the file is empty, so it has no triangles; export it again")
    try:
        scene = trimesh.load_scene(path, process=False)
    except Exception as error:
        raise KdrenderError(f"{path}: the file is truncated or malformed ({error}); export it again") from error
    return _from_scene(str(path), scene, "+Z" if path.suffix.lower() == ".stl" else "+Y")


def _from_scene(name: str, scene: Any, up: str) -> Model:
    meshes = []
    for node in scene.graph.nodes_geometry:
        transform, key = scene.graph[node]
        if isinstance(geometry := scene.geometry[key], trimesh.Trimesh):
            faces = np.asarray(geometry.faces)
            check_indices(name, faces, len(geometry.vertices))
            placed = None if np.array_equal(transform, np.eye(4)) else transform
            uv = getattr(geometry.visual, "uv", None)
            meshes.append(
                Mesh(
                    Channel(np.asarray(geometry.vertices), faces),
                    transform=placed,
                    uvs=None if uv is None else Channel(uv * (1, -1) + (0, 1), faces),
                )
            )
    return Model.of(name, meshes, Look(up, [Material()]))
