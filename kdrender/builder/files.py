"""From a source to a mapped `.kdt`, under a name or in a nameless file."""

import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from kdrender.description.scene import SceneDescription
from kdrender.errors import explaining, writing_scratch
from kdrender.files import duplicate, real, replacing, sweep
from kdrender.inputs import Inputs, check_spared, recording
from kdrender.options import BuildOptions
from kdrender.scene.mapped import MappedScene

SamplesFor = Callable[[SceneDescription], float]


def build_scene(
    source: Any,
    path: Path | None,
    options: BuildOptions,
    shading: str = "auto",
    samples_for: SamplesFor = lambda _: math.inf,
) -> MappedScene:
    """`source` may also be a scene that was built before. For a render of few samples, its tree may be coarser."""
    from kdrender.memory import Budget

    if options.device != "cpu":
        from kdrender.lanes.device import open_device

        open_device(options.device)  # before a model is read in vain
    budget = Budget(options.max_memory, source if isinstance(source, str | os.PathLike) else "the model")
    scratch = Path(options.tmp_dir or tempfile.gettempdir())
    if options.tmp_dir:
        with writing_scratch(scratch):
            tempfile.TemporaryFile(dir=scratch).close()

    from kdrender.builder.build import write_scene
    from kdrender.load.reader import load

    reading_scratch = real(path).parent if path and not options.tmp_dir else scratch
    sweep(reading_scratch)
    with recording() as inputs:
        model = load(source, options, budget, reading_scratch)
    check_spared([path] if path else [], inputs.files)
    model.description.up = options.up or model.description.up
    model = model if shading == "auto" else model.changed(shading=shading)
    samples = samples_for(model.description)
    if path is not None:
        with replacing(path) as file:
            write_scene(model, file, real(path).parent, options, budget, samples)
        with explaining(path, "read it", "check its permissions"):  # only now, since Windows renames no open file
            return _fresh(path.open("rb"), str(path), inputs)
    with (
        explaining(scratch, "write a tree there", "free some room, or choose another --tmp-dir"),
        tempfile.TemporaryFile(dir=scratch) as nameless,
    ):
        write_scene(model, nameless, scratch, options, budget, samples)
        return _fresh(duplicate(nameless), model.name, inputs)


def _fresh(file: BinaryIO, name: str, inputs: Inputs) -> MappedScene:
    scene = MappedScene(file, name)
    scene.sources = [path.absolute() for path in inputs.files]
    scene.integrity.trust()
    return scene
