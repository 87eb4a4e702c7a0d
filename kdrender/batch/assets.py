"""Finds the files that a batch's models read, where one model's output might replace another's texture."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from kdrender.batch.dispatch import dispatched
from kdrender.batch.finding import Input
from kdrender.batch.order import Order
from kdrender.batch.outputs import JobResult
from kdrender.batch.provenance import Tracker
from kdrender.batch.rendering import request_for
from kdrender.batch.targets import Targets
from kdrender.errors import warnings_to
from kdrender.files import real
from kdrender.inputs import NamedMap, folded, recording
from kdrender.load.assets.finder import NEIGHBOURS
from kdrender.load.assets.sparing import maps_among
from kdrender.load.formats import MESH_FORMATS
from kdrender.marks import read_mark
from kdrender.options.files import FileOptions


def assets_at_risk(
    models: list[Input], replaced: dict[Input, list[Path]], order: Order, files: FileOptions, tracker: Tracker
) -> list[Path]:
    """Return the assets of each model that could be reading a file which another is about to replace.

    `replaced` has the existing files that each input may replace. An output's mark leads to the assets that a model
    reads, unless the model is new or has changed. Such a model is loaded. So is any other if files with no mark may
    go, since those may be maps that it names and does not read.
    """
    outputs = list(chain.from_iterable(replaced.values()))
    within_reach = _within_reach(models, replaced, order.request.options.asset_root)
    if not within_reach:
        return []
    marks_tell_all = not files.overwrite or all(map(read_mark, outputs))
    assets: list[Path] = []
    unknown = []
    for source in within_reach:
        if marks_tell_all and (provenance := Targets(source, order, order.output_paths).tracked(tracker)):
            assets += [Path(path) for path, _ in provenance.files.values()]
        else:
            unknown.append(source)
    named = set[NamedMap]()
    if unknown:
        request = replace(order.request.overridden(device="cpu"), cluster=None)
        for result in dispatched(_load, unknown, replace(order, request=request), files):
            assets += result.inputs.files
            named |= result.inputs.named
    return assets + maps_among(outputs, named)


def _within_reach(models: list[Input], replaced: dict[Input, list[Path]], asset_root: str | None) -> list[Input]:
    """Return the models that could be reading one of the replaced files.

    A mesh reads only below its own folder, its neighbours and the asset root, but a scene file may read anywhere.
    """
    writers = defaultdict[Path, set[Input]](set)  # for each folder, the inputs that replace a file below it
    for source, paths in replaced.items():
        for path in paths:
            for folder in real(path).parents:
                writers[folder].add(source)
    if not writers:
        return []
    writing_in_neighbours = defaultdict[Path, set[Input]](set)  # by the folder that holds the neighbours
    for folder, sources in writers.items():
        if folded(folder.name) in NEIGHBOURS:
            writing_in_neighbours[folder.parent] |= sources
    root_is_written_to = asset_root is not None and real(Path(asset_root)) in writers

    def could_read_one(source: Input) -> bool:
        suffix = source.file.suffix.lower()
        if suffix not in MESH_FORMATS:
            return suffix == ".toml"
        folder = real(source.path.parent)
        writing_nearby = writers.get(folder, set())
        if source.is_in_subfolder:
            writing_nearby = writing_nearby | writing_in_neighbours.get(folder.parent, set())
        others_write_nearby = any(writer != source for writer in writing_nearby)
        return MESH_FORMATS[suffix].has_assets and (root_is_written_to or others_write_nearby)

    return list(filter(could_read_one, models))


def _load(source: Input, order: Order, result: JobResult) -> None:
    """Load a model, only to note the files that it reads or names. Its faults are told when it is rendered."""
    from kdrender.load.reader import load
    from kdrender.memory import Budget

    options = request_for(source, order).options.building
    scratch = Path(str(options.tmp_dir))
    with recording() as result.inputs, warnings_to(lambda _: None):
        load(source.to_load, options, Budget(options.max_memory, source.path), scratch)
