"""Many inputs: what is wrong for all, which need no work, and which are left to render."""

import os
from collections.abc import Generator
from pathlib import Path

from kdrender.batch.clashes import clashes, giving_way, over_textures
from kdrender.batch.dispatch import rendered
from kdrender.batch.outputs import JobResult, check_kind
from kdrender.batch.paths import Input, OutputPaths, all_exist, shard_of
from kdrender.errors import (
    KdrenderError,
    UsageError,
    warn,
)
from kdrender.files import check_writable, nearest_folder
from kdrender.options import FileOptions
from kdrender.session.request import Request


class Batch:
    def __init__(self, inputs: list[Input], request: Request, output_paths: OutputPaths, files: FileOptions) -> None:
        """Refuses what is wrong for every input."""
        options, cameras = request.options(), output_paths.cameras
        self._own = set(shard_of(inputs, files.shard))  # the others count only for clashes
        self._unsupported = {source: lack for source in inputs if (lack := source.lack)}
        inputs = [source for source in inputs if source not in self._unsupported]
        self._left_out = giving_way(inputs, output_paths, only_one=bool(options.checkpoint))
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
        if options.hdri and os.path.isdir(options.hdri):
            from kdrender.session.draws import hdris_in

            hdris_in(Path(options.hdri))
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
        """Each as its input ends. Those that need no work come first."""
        output_paths, asset_root = self._output_paths, self._request.options().asset_root
        errors = {source: error for source, error in clashes(self._all, output_paths).items() if source in self._own}
        skipped = {
            s
            for s in self.inputs
            if self._files.skip_existing
            and not output_paths.tiles
            and s not in errors
            and all_exist(output_paths.outputs(s))
        }
        errors = (
            over_textures([s for s in self.inputs if s not in skipped], self.inputs, output_paths, asset_root) | errors
        )
        yield from (
            JobResult(source.path, "skipped", output_paths.outputs(source))
            for source in self.inputs
            if source in skipped
        )
        yield from (
            JobResult(source.path, error=lack) for source, lack in self._unsupported.items() if source in self._own
        )
        for source, reason in (item for item in self._left_out.items() if item[0] in self._own):
            warn(reason)
            yield JobResult(source.path, "skipped", warnings=[reason])
        yield from (JobResult(source.path, error=error) for source, error in errors.items())
        if waiting := [source for source in self.inputs if source not in skipped and source not in errors]:
            yield from rendered(waiting, self._request, output_paths, self._files)
