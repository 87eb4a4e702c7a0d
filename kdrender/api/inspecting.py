"""What `kdrender inspect` finds out."""

from itertools import islice
from pathlib import Path
from typing import Any

from kdrender.scene.mapped import MappedScene


def inspect_file(path: Path, *, verify: bool, dump: int | None) -> dict[str, Any]:
    scene = MappedScene.open(path)
    facts = scene.describe()
    if verify:
        scene.verify()
        facts["verified"] = True
    if dump is not None:
        from kdrender.scene.walk import breadth_first

        facts["dump"] = list(islice(breadth_first(scene), dump))
    return facts
