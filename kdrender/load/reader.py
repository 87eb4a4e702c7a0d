"""Chooses a reader for a file, or for an object from Python. Each is imported when its format is met."""

import os
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from kdrender.errors import KdrenderError, explaining, require
from kdrender.files import note_input, open_regular
from kdrender.load.assets import Assets
from kdrender.load.formats import MESH_FORMATS, MESH_SUFFIXES
from kdrender.load.formats.kdt import model_of
from kdrender.load.model import Model
from kdrender.load.scene_file import SceneFile
from kdrender.load.source import Source
from kdrender.load.text import decoded
from kdrender.load.textures import TextureStore
from kdrender.memory import Budget
from kdrender.scene.mapped import MappedScene

# A file's structure can be wrong in more ways than a reader could name.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RuntimeError, SyntaxError, TypeError, ValueError)
_IMPOSTORS = {
    "version https://git-lfs": "it is a Git LFS pointer and not the model; fetch that with `git lfs pull`",
    "<!doctype html": "it is a web page and not the model; download the raw file",
    "<html": "it is a web page and not the model; download the raw file",
}


def load(given: Any, asset_root: str | None, budget: Budget, scratch: Path | None = None) -> Model:
    if isinstance(given, MappedScene):
        return model_of(given)
    if not isinstance(given, str | os.PathLike):
        from kdrender.load.formats.trimesh_objects import read_object

        return read_object(given)
    path, textures = Path(given), TextureStore(budget, scratch)
    load_mesh = partial(_load_mesh, asset_root=asset_root, budget=budget, textures=textures)
    model = SceneFile(path, budget, textures, load_mesh).read() if path.suffix.lower() == ".toml" else load_mesh(path)
    textures.close()
    return model


def _load_mesh(path: Path, asset_root: str | None, budget: Budget, textures: TextureStore) -> Model:
    with explaining(path, "read it", "check the path"):
        with open_regular(note_input(path)) as file:
            start = file.read(256)
        if (suffix := path.suffix.lower()) not in MESH_SUFFIXES:
            raise KdrenderError(
                f"{path}: this kind of file cannot be read as a mesh; convert it to one of {', '.join(MESH_SUFFIXES)}"
            )
        if not start:
            raise KdrenderError(f"{path}: the file is empty, so it has no triangles; export it again")
        for opening, message in _IMPOSTORS.items():
            if decoded(start).lstrip().lower().startswith(opening):
                raise KdrenderError(f"{path}: {message}")
        if needed := MESH_FORMATS[suffix].needs:
            require(needed, "formats", f"{path}: this format")

        source = Source(path, Assets(path, asset_root, textures), budget)
        try:
            model: Model = import_module(f"kdrender.load.formats.{MESH_FORMATS[suffix].module}").read(source)
        except _MALFORMED as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:120]
            raise source.error(f"the file is malformed ({cause})") from error
    return model
