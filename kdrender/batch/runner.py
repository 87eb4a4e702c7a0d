"""Many inputs: what is wrong for all, which need no work, and which are left to render."""

import os
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from kdrender.batch.clashes import clashes, giving_way
from kdrender.batch.dispatch import dispatched
from kdrender.batch.guard import Guard
from kdrender.batch.order import Order
from kdrender.batch.outputs import JobResult, check_kind, find_assets, render_files
from kdrender.batch.paths import Input, OutputPaths, shard_of
from kdrender.batch.provenance import Tracker
from kdrender.batch.targets import Targets
from kdrender.errors import KdrenderError, UsageError, warn
from kdrender.files import check_writable, nearest_folder, real
from kdrender.load.formats import MESH_FORMATS
from kdrender.options import FileOptions
from kdrender.session.draws import hdris_of
from kdrender.session.request import Request


class Batch:
    def __init__(self, inputs: list[Input], request: Request, output_paths: OutputPaths, files: FileOptions) -> None:
        """Refuses what is wrong for every input."""
        options, cameras = request.options(), output_paths.cameras
        read = [source.path for source in inputs] + ([Path(files.inputs)] if files.inputs else [])
        self._own = set(shard_of(inputs, files.shard))  # the others count only for clashes
        self._unsupported = {source: lack for source in inputs if (lack := source.lack)}
        inputs = [source for source in inputs if source not in self._unsupported]
        self._left_out = giving_way(inputs, output_paths)
        inputs = [source for source in inputs if source not in self._left_out]
        self._all, self._request, self._output_paths, self._files = inputs, request, output_paths, files
        self.inputs = [source for source in inputs if source in self._own]
        if len(inputs) > 1 and options.checkpoint:
            raise UsageError("a checkpoint holds the samples of one image; resume a batch with --skip-existing")
        if len(inputs) > 1 and cameras and "{model}" not in cameras:
            raise UsageError(f"{cameras}: each model has its own cameras; put {{model}} in --export-cameras")
        for name, kind in (("hdri", "ordinary file or folder"), ("tmp_dir", "folder"), ("asset_root", "folder")):
            path = request.given.get(name)
            if path and not (os.path.isdir(path) or (name == "hdri" and os.path.isfile(path))):
                raise KdrenderError(f"{request.given[name]}: there is no such {kind}; check --{name.replace('_', '-')}")
        read += hdris_of(options)
        self.files_read = tuple(read)  # apart from the models' assets
        guard = Guard(self.files_read, request.camera_files, request.photos, files.overwrite, files.skip_existing)
        self._order = Order(request, output_paths, guard, files.skip_existing)
        if "depth" in options.aov and files.aov_format == "npy" and cameras:
            cause = "its NPY depth files hold inf for a miss, which Nerfstudio takes for a hit"
            warn(f"{cameras}: {cause}; for that program, write them with --aov-format png")
        if not self._own:
            warn(
                f"{self._all[0].path if self._all else 'the batch'}: there are too few inputs for this shard to get one"
            )
        resolutions = {camera.resolution for camera in request.cameras} or {options.resolution}
        for source in inputs[:1]:
            image = output_paths.files(source, 0).image
            check_kind(image, output_paths, resolutions, options.background == "transparent")

    def check_start(self) -> None:
        """Refuses what would fail each input in turn."""
        if self.inputs and not any(source.path.suffix.lower() == ".kdt" for source in self.inputs):
            from kdrender.memory import Budget

            Budget(self._request.options().max_memory, self.inputs[0].path)
        missing = [
            path for source in self.inputs for path in self._output_paths.outputs(source, 1) if not path.exists()
        ]
        if len(set(map(nearest_folder, missing))) == 1:
            check_writable(missing[0], self._output_paths.makes_folders)

    def results(self) -> Generator[JobResult, None, None]:
        """Yield each as its input ends. Those that need no work come first, and then those that are refused."""
        for source, lack in self._unsupported.items():
            if source in self._own:
                yield JobResult(source.path, error=lack)
        for source, cause in self._left_out.items():
            if source in self._own:
                warn(cause)
                yield JobResult(source.path, "skipped", cause=cause, warnings=[cause])

        errors = clashes(self._all, self._output_paths)
        tracker = Tracker(self._request.options().asset_root)
        waiting = dict[Input, list[Path]]()  # each with the existing files that it may replace
        for source in (source for source in self.inputs if source not in errors):
            targets = Targets(source, self._order, self._output_paths)
            if skipped := self._skipped(targets, tracker):
                yield skipped
                continue
            try:
                waiting[source] = self._replaceable(targets)
            except KdrenderError as error:
                errors[source] = error

        order = self._order
        if len(self.inputs) > 1 and (assets := self._assets_near(waiting, tracker)):
            order = replace(order, guard=replace(order.guard, inputs=(*order.guard.inputs, *assets)))
        yield from (JobResult(source.path, error=errors[source]) for source in self.inputs if source in errors)
        if waiting:
            yield from dispatched(render_files, list(waiting), order, self._files)

    def _skipped(self, targets: Targets, tracker: Tracker) -> JobResult | None:
        """Return the result of a model that needs no work, if that shows without loading it. Its tiles never do."""
        if not self._files.skip_existing or self._output_paths.tiles:
            return None
        if targets.are_left_unchecked and os.path.isfile(targets.source.path):
            return JobResult(targets.source.path, "skipped", targets.outputs, is_unchecked=True)
        return JobResult(targets.source.path, "skipped", targets.outputs) if targets.are_finished(tracker) else None

    def _replaceable(self, targets: Targets) -> list[Path]:
        """Return the existing files that an input may replace, or refuse if one is in its way."""
        if not targets.are_left_unchecked:
            targets.check(targets.stale(model=None))
        return list(filter(os.path.isfile, targets.with_partial_pictures(targets.outputs)))

    def _assets_near(self, replaceable: dict[Input, list[Path]], tracker: Tracker) -> list[Path]:
        """Return the assets of the models that could be reading a file which another model is about to replace."""
        writers = dict[Path, set[Input]]()  # by each folder that holds such a file, at any depth
        for source, paths in replaceable.items():
            for folder in {above for path in paths for above in real(path).parents}:
                writers.setdefault(folder, set()).add(source)
        root = self._request.options().asset_root
        root_is_written_to = bool(root) and real(Path(str(root))) in writers
        assets, unknown = list[Path](), list[Input]()
        for source in self.inputs if writers else ():
            suffix = source.path.suffix.lower()
            is_near = root_is_written_to or writers.get(real(source.path.parent), {source}) != {source}
            if suffix == ".toml" or (is_near and suffix in MESH_FORMATS and MESH_FORMATS[suffix].has_assets):
                if provenance := Targets(source, self._order, self._output_paths).tracked(tracker):
                    assets += [Path(path) for path, _ in provenance.files.values()]
                else:
                    unknown.append(source)
        if unknown:
            request = replace(self._request, cluster=None, given=self._request.given | {"device": "cpu"})
            for result in dispatched(find_assets, unknown, replace(self._order, request=request), self._files):
                assets += result.read
        return assets
