"""Takes a batch from its inputs to their results: what is wrong for all, which need no work, and which to render."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from kdrender.batch.assets import assets_at_risk
from kdrender.batch.clashes import clashes, substitutes, why_left_out
from kdrender.batch.dispatch import dispatched
from kdrender.batch.finding import Input, shard_of
from kdrender.batch.guard import Guard
from kdrender.batch.order import Order
from kdrender.batch.outputs import JobResult
from kdrender.batch.paths import OutputPaths
from kdrender.batch.provenance import Tracker
from kdrender.batch.rendering import check_kind, render_files
from kdrender.batch.targets import Targets
from kdrender.errors import KdrenderError, Unsupported, UsageError, warn
from kdrender.files import check_writable, nearest_folder
from kdrender.options import RenderOptions
from kdrender.options.files import FileOptions
from kdrender.options.request import Request
from kdrender.studio.draws import hdris_of


class Batch:
    """The inputs of one command. Making a batch refuses what is wrong for all of them, and `results` does the work."""

    reported: list[Input]
    """The inputs of this shard, which each get a result."""
    inputs: list[Input]
    """Those of them that are to be rendered: all but the unsupported ones and the substitutes."""
    files_read: list[Path]
    """What any shard of the command reads, apart from the models' assets and the camera files."""

    def __init__(self, inputs: list[Input], request: Request, output_paths: OutputPaths, files: FileOptions) -> None:
        self._request = request
        self._output_paths = output_paths
        self._files = files
        self._choose_among(inputs)
        self._check_options_suit_several()
        _check_paths_exist(request.options)

        self.files_read = [source.file for source in inputs] + hdris_of(request.options)
        if files.inputs:
            self.files_read.append(Path(files.inputs))
        self._order = Order(request, output_paths, self._guard())
        self._warn_if_shard_is_empty()
        self._check_kind()

    def _choose_among(self, inputs: list[Input]) -> None:
        """Sort the inputs into those that cannot be read, the substitutes and the chosen ones, and take this shard."""
        self._unsupported: dict[Input, Unsupported] = {}
        for source in inputs:
            if lack := source.lack:
                self._unsupported[source] = lack
        self._readable = [source for source in inputs if source not in self._unsupported]
        self._substitutes = substitutes(self._readable, self._output_paths)
        chosen_for = {other: chosen for chosen, others in self._substitutes.items() for other in others}
        self._chosen = [source for source in self._readable if source not in chosen_for]  # of all shards

        shard = set(shard_of(inputs, self._files.shard))
        self.inputs = [source for source in self._chosen if source in shard]
        # A substitute belongs to the shard of the input that it may step in for.
        self.reported = [source for source in inputs if chosen_for.get(source, source) in shard]

    def _check_options_suit_several(self) -> None:
        if len(self._chosen) <= 1:
            return
        if self._request.options.checkpoint:
            raise UsageError("a checkpoint holds the samples of one image; resume a batch with --skip-existing")
        cameras = self._output_paths.cameras
        if cameras and "{model}" not in cameras:
            raise UsageError(f"{cameras}: each model has its own cameras; put {{model}} in --export-cameras")
        mesh = self._output_paths.mesh
        if mesh and "{model}" not in mesh:
            raise UsageError(f"{mesh}: each model has its own mesh; put {{model}} in --export-mesh")

    def _guard(self) -> Guard:
        request = self._request
        files = self._files
        also_written = [Path(name) for name in (files.report, request.options.checkpoint) if name]
        kept = (*self.files_read, *also_written)
        return Guard(kept, request.camera_files, request.photos, files.overwrite, files.skip_existing)

    def _warn_if_shard_is_empty(self) -> None:
        if not self.reported:
            subject = self._chosen[0].path if self._chosen else "the batch"
            warn(f"{subject}: there are too few inputs for this shard to get one")

    def _check_kind(self) -> None:
        """Refuse a kind of picture file that does not suit the options, before any model is read."""
        if not self._chosen:
            return
        options = self._request.options
        resolutions = {camera.resolution for camera in self._request.cameras} or {options.resolution}
        image = self._output_paths.files(self._chosen[0], 0).image
        check_kind(image, self._output_paths, resolutions, transparent=options.background == "transparent")

    def check_start(self) -> None:
        """Refuse what would fail each input in turn: too small a memory budget, or a folder that cannot be written."""
        has_trees = any(source.path.suffix.lower() == ".kdt" for source in self.inputs)
        if self.inputs and not has_trees:
            from kdrender.memory import Budget

            Budget(self._request.options.max_memory, self.inputs[0].path)  # which refuses one that is too small
        first_outputs = [path for source in self.inputs for path in self._output_paths.outputs(source, 1)]
        missing = [path for path in first_outputs if not path.exists()]
        if len(set(map(nearest_folder, missing))) == 1:
            check_writable(missing[0], self._output_paths.makes_folders)

    def results(self) -> Generator[JobResult, None, None]:
        """Do the work, and yield each input's result as it ends.

        Those that need no work come first, and then those that are refused. If a model's chosen format turns out to be
        unsupported, its next substitute is tried in a further round.
        """
        for source in self.reported:
            if source in self._unsupported:
                yield JobResult(source.path, error=self._unsupported[source])
        errors = clashes(self._chosen, self._output_paths, self._files.overwrite)
        inputs = self.inputs
        while inputs:
            inputs = yield from self._round(inputs, errors)

    def _round(
        self, inputs: list[Input], errors: dict[Input, KdrenderError]
    ) -> Generator[JobResult, None, list[Input]]:
        """Yield the results of these inputs and of the substitutes that are not needed. Return those that are."""
        with_substitutes = {source.path: source for source in inputs if source in self._substitutes}
        stepping_in = []
        with closing(self._results_of(inputs, errors)) as results:
            for result in results:
                if chosen := with_substitutes.pop(result.input, None):
                    if isinstance(result.error, Unsupported):
                        stepping_in.append(self._promote_substitute(chosen))
                    else:
                        yield from self._leave_out_substitutes(chosen)
                yield result
        return stepping_in

    def _promote_substitute(self, chosen: Input) -> Input:
        """Return an input's best substitute, which takes over the others."""
        best, *others = self._substitutes.pop(chosen)
        if others:
            self._substitutes[best] = others
        return best

    def _leave_out_substitutes(self, chosen: Input) -> Iterator[JobResult]:
        for source in self._substitutes.pop(chosen):
            cause = why_left_out(source, chosen, self._output_paths)
            warn(cause)
            yield JobResult(source.path, "skipped", cause=cause, warnings=[cause])

    def _results_of(self, inputs: list[Input], errors: dict[Input, KdrenderError]) -> Generator[JobResult, None, None]:
        """Skip, refuse or render each of these inputs. `errors` has those that are refused, and gains more."""
        tracker = Tracker(self._request.options.asset_root)
        waiting: dict[Input, list[Path]] = {}  # each with the existing files that it may replace
        for source in inputs:
            if source in errors:
                continue
            targets = Targets(source, self._order, self._output_paths)
            if skipped := self._skipped(targets, tracker):
                yield skipped
                continue
            try:
                waiting[source] = self._replaceable(targets)
            except KdrenderError as error:
                errors[source] = error

        order = self._order_sparing_assets(waiting, tracker)
        for source in inputs:
            if source in errors:
                yield JobResult(source.path, error=errors[source])
        if waiting:
            yield from dispatched(render_files, list(waiting), order, self._files)

    def _skipped(self, targets: Targets, tracker: Tracker) -> JobResult | None:
        """Return the result of a model that needs no work, if that shows without loading it."""
        if not self._files.skip_existing or self._output_paths.depend_on_model:
            return None
        path = targets.source.path
        if targets.are_left_unchecked and os.path.isfile(targets.source.file):
            return JobResult(path, "skipped", targets.outputs, is_unchecked=True)
        if targets.are_finished(tracker):
            return JobResult(path, "skipped", targets.outputs)
        return None

    def _replaceable(self, targets: Targets) -> list[Path]:
        """Return the existing files that an input may replace, or refuse if one is in its way."""
        may_give_way = targets.source in self._substitutes  # so the files may be its substitute's. Loading it will tell
        if not targets.are_left_unchecked and not may_give_way:
            targets.check(targets.stale(model=None))
        return list(filter(os.path.isfile, targets.with_partial_pictures(targets.outputs)))

    def _order_sparing_assets(self, replaced: dict[Input, list[Path]], tracker: Tracker) -> Order:
        """Return the order with a guard that also keeps one model's outputs from replacing another's assets."""
        order = self._order
        # Files with no mark are the likely textures, so where those may go, even the inputs that we pass over count.
        models = self._readable if self._files.overwrite else self.inputs
        assets = assets_at_risk(models, replaced, order, self._files, tracker) if len(models) > 1 else []
        if not assets:
            return order
        return replace(order, guard=replace(order.guard, inputs=(*order.guard.inputs, *assets)))


def _check_paths_exist(options: RenderOptions) -> None:
    if options.hdri and not os.path.isdir(options.hdri) and not os.path.isfile(options.hdri):
        raise KdrenderError(f"{options.hdri}: there is no such ordinary file or folder; check --hdri")
    for flag, folder in (("--tmp-dir", options.tmp_dir), ("--asset-root", options.asset_root)):
        if folder and not os.path.isdir(folder):
            raise KdrenderError(f"{folder}: there is no such folder; check {flag}")
