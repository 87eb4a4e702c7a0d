"""`kdrender.build`."""

import os
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

from kdrender import settings
from kdrender.api.scene import Scene
from kdrender.errors import UsageError, explaining
from kdrender.files import check_spared, check_writable, duplicate, real, replacing, sparing_inputs
from kdrender.progress import phase
from kdrender.scene.mapped import MappedScene
from kdrender.settings import MESH_SUFFIXES, BuildOptions, checked, checks_of


def build(source: Any, target: str | os.PathLike[str] | None = None, **options: Any) -> Scene:
    """Build the tree for a mesh file, a `trimesh.Trimesh` or a `trimesh.Scene`, and write it to `target`.

    With no target, no file is left behind. The options are listed in `docs/python.md`.
    """
    if isinstance(source, Scene):
        raise UsageError(f"{source._mapped.name}: this tree is built already; give the model that it was built from")
    chosen = BuildOptions(**checked(options, checks_of(BuildOptions)))
    path = None if target is None else Path(checked({"target": target}, {"target": settings.path})["target"])
    if path is not None:
        check_writable(path)
        check_spared([path], [Path(source)] if isinstance(source, str | os.PathLike) else [])
        if path.suffix.lower() in (*MESH_SUFFIXES, ".toml"):
            raise UsageError(f"{path}: this is a model's name, and a tree is to be written; end it in .kdt")
    return Scene(baked(source, path, chosen))


def baked(source: Any, path: Path | None, options: BuildOptions, shading: str = "auto") -> MappedScene:
    """`source` may also be a scene that was built before."""
    from kdrender.memory import Budget

    if options.device != "cpu":
        from kdrender.lanes.device import open_device

        open_device(options.device)  # before a model is read in vain
    budget = Budget(options.max_memory, source if isinstance(source, str | os.PathLike) else "the model")
    scratch = Path(options.tmp_dir or tempfile.gettempdir())
    if options.tmp_dir:
        with explaining(scratch, "write scratch data there", "choose another --tmp-dir"):
            tempfile.TemporaryFile(dir=scratch).close()

    from kdrender.bake.bake import bake
    from kdrender.load.reader import load

    with sparing_inputs([path] if path else []):
        model = load(source, options.asset_root, budget, real(path).parent if path and not options.tmp_dir else scratch)
    model.look.up = options.up or model.look.up
    model = model if shading == "auto" else model.shaded(shading)
    if path is not None:
        with replacing(path) as file:
            bake(model, file, real(path).parent, options, budget)
        with explaining(path, "read it", "check its permissions"):  # only now, since Windows renames no open file
            return _fresh(path.open("rb"), str(path))
    with (
        explaining(scratch, "write a tree there", "free some room, or choose another --tmp-dir"),
        tempfile.TemporaryFile(dir=scratch) as nameless,
    ):
        bake(model, nameless, scratch, options, budget)
        return _fresh(duplicate(nameless), model.name)


def _fresh(file: BinaryIO, name: str) -> MappedScene:
    scene = MappedScene(file, name)
    scene.integrity.trust()
    return scene


def warm_up() -> None:
    """Compile every kernel into the cache."""
    from kdrender.lanes.compile import cpu_entries

    entries = cpu_entries()
    with phase("compiling", len(entries), "kernels") as advance:
        for kernel in entries:
            kernel.compile()
            advance(1)
