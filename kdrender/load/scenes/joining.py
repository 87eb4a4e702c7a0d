"""The plan for several models, or a folder of them, as one. Each stays where it is, as the tiles of a survey do."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kdrender.errors import UsageError
from kdrender.files import real
from kdrender.load.model import OBJECT_NAME
from kdrender.load.radii import Radii
from kdrender.load.scenes.plan import MeshInput, PlannedMesh, ScenePlan
from kdrender.load.scenes.tiles import files_to_join


def plan_join(given: Iterable[Any], radii: Radii) -> ScenePlan:
    """Return a plan with a mesh for each file, each file in a folder, and each model in memory."""
    inputs = list(_inputs_in(given, radii))
    if not inputs:
        raise UsageError("the list of models is empty; give at least one")
    meshes = [PlannedMesh(each.default_name(number), each) for number, each in enumerate(inputs)]
    return ScenePlan(_name_of_join(inputs), meshes)


def _name_of_join(inputs: list[MeshInput]) -> str:
    first = inputs[0].given
    if not isinstance(first, Path):
        return OBJECT_NAME
    return str(first) if len(inputs) == 1 else f"{first} and the others"


def _inputs_in(given: Iterable[Any], radii: Radii) -> Iterator[MeshInput]:
    """Yield the files and the objects, with each folder or archive replaced by its models. No file comes twice."""
    given = list(given)
    named = {real(Path(source)) for source in given if isinstance(source, str | os.PathLike)}
    seen = set[Path]()
    for source in given:
        if not isinstance(source, str | os.PathLike):
            yield MeshInput(source, radii)
            continue
        top = Path(source)
        for path in files_to_join(top, named):
            file = real(path)
            if file not in seen:
                seen.add(file)
                yield MeshInput(path, radii, is_in_subfolder=top in path.parent.parents)
