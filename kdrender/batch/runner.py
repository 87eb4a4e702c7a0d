"""Many inputs. Where there are enough, each worker takes whole models; the rest get all the workers in turn."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from kdrender.batch.outputs import JobResult, check_kind, render_files
from kdrender.batch.paths import Input, OutputPaths, all_exist, giving_way, shard_of
from kdrender.errors import (
    DeviceError,
    KdrenderError,
    TooLittleMemory,
    UsageError,
    explaining,
    warn,
    warning_listener,
    warnings_to,
)
from kdrender.files import check_writable, content_mark, identity, nearest_folder, open_regular, part_file, sweep
from kdrender.lanes.device import CPU
from kdrender.load.mentions import files_in, images_named
from kdrender.options import FileOptions
from kdrender.pool.executor import Executor, TaskLost, Work
from kdrender.pool.processes import Processes, dismiss_workers, running, worker_count
from kdrender.session.request import Request

_LARGE = 100 << 20  # bytes of a model that one worker would keep the others waiting for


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
        output_paths, errors = self._output_paths, self._clashes()
        skipped = {
            s
            for s in self.inputs
            if self._files.skip_existing
            and not output_paths.tiles
            and s not in errors
            and all_exist(output_paths.outputs(s))
        }
        errors = self._over_textures([source for source in self.inputs if source not in skipped]) | errors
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
            yield from self._rendered(waiting)

    def _rendered(self, waiting: list[Input]) -> Generator[JobResult, None, None]:
        request, timeout, options = self._request, self._files.timeout, self._request.options()
        job = _ModelJob(request, self._output_paths, self._files.skip_existing)
        pooled = (
            len(waiting) > 1 and not request.cluster and options.device == "cpu" and worker_count(options.workers) > 1
        )
        with ExitStack() as stack:
            here = job
            if request.cluster is not None:
                from kdrender.pool.cluster import connected

                here = replace(job, request=replace(request, cluster=stack.enter_context(connected(request.cluster))))
                if len(waiting) > 1 and not timeout:  # nothing can stop a task of Dask's
                    waiting = yield from _on_cluster(here, waiting)
            elif pooled:
                waiting = yield from _on_this_machine(job, waiting, timeout)
            if pooled or timeout or self._files.keep_going:
                yield from _isolated(job, waiting, timeout)
            else:
                here.open_device()
                yield from (here.render(source, warning_listener()) for source in waiting)

    def _over_textures(self, sources: list[Input]) -> dict[Input, KdrenderError]:
        """An output that we name may be an image that an input names, or a file beside the input or the output."""
        existing = {
            source: paths
            for source in sources
            if (paths := list(filter(os.path.isfile, self._output_paths.derived(source))))
        }
        if not existing:
            return {}
        folders = {source.path.parent for source in self.inputs}
        folders |= {path.parent for paths in existing.values() for path in paths}
        neighbours = [path for folder in sorted(folders) for path in files_in(folder)]
        users = images_named(
            [*(source.path for source in self.inputs), *neighbours], self._request.options().asset_root
        )
        return {
            source: KdrenderError(
                f"{path}: writing it would destroy a texture of {users[identity(path)]}; "
                "give the output another name or folder with -o"
            )
            for source, paths in existing.items()
            for path in paths
            if identity(path) in users
        }

    def _clashes(self) -> dict[Input, KdrenderError]:
        writers = defaultdict[str, list[Input]](list)
        for source in self._all:
            for path in self._output_paths.outputs(source, 1):
                writers[os.path.normcase(os.path.normpath(path))].append(source)
        return {
            source: KdrenderError(f"{source.path}: {other.path} would write {path} too; {_remedy(source, other)}")
            for path, sources in writers.items()
            if len(sources) > 1
            for source, other in zip(sources, [sources[1], *[sources[0]] * (len(sources) - 1)], strict=True)
            if source in self._own
        }


def _remedy(one: Input, other: Input) -> str:
    if one.model == other.model and one.path.suffix == other.path.suffix:
        return "give the folder that holds both, since {model} and {ext} are the same for these"
    return (
        "put {ext} in the output's name" if one.model == other.model else "put {model} and {ext} in the output's name"
    )


@dataclass(frozen=True)
class _ModelJob:
    request: Request
    output_paths: OutputPaths
    skip_existing: bool
    folder: Path | None = None  # that a worker of this machine should be in
    witness: Path | None = None  # a file that a worker of a cluster sees if it shares the outputs' folder
    alone: bool = False  # its worker has the whole machine
    name: str = "the batch"

    def render(self, source: Input, show: Callable[[str], object] = lambda _: None) -> JobResult:
        result, start = JobResult(source.path), time.monotonic()

        def note(message: str) -> None:
            result.warnings.append(message)
            show(message)

        try:
            with warnings_to(note):
                render_files(source, self.request, self.output_paths, self.skip_existing, result)
        except KdrenderError as error:
            result.error = error.with_traceback(None)  # whose frames would keep the model alive
            error.__cause__ = error.__context__ = None
        except MemoryError:
            result.error = TooLittleMemory(f"{source.path}: memory ran out; use a lower resolution or fewer workers")
        result.seconds = time.monotonic() - start
        return result

    def open_device(self) -> None:
        """A card that is not there is no model's fault."""
        if self.request.cluster is None and (name := self.request.options().device) != "cpu":
            from kdrender.lanes.device import open_device

            open_device(name)

    def start(self, file: BinaryIO | None) -> Work:
        import kdrender.session.session  # noqa: F401 (so that importing it counts against no model's time)
        from kdrender.builder.region import builder_kernels

        if not self.alone:
            CPU.compile(builder_kernels())
        self.open_device()
        if self.folder:
            os.chdir(self.folder)
        return self._work

    def _work(self, task: tuple[Input, str | None]) -> JobResult | None:
        """None hands the model back."""
        source, mark = task
        if self.witness and not (self.witness.exists() and _mark_of(source.path) == mark):
            return None
        try:
            result = self.render(source, warning_listener()) if self.alone else self.render(source)
        except Exception as error:
            cause = f"it could not be rendered ({error!r:.200}); export it again, and tell us if that does not help"
            return JobResult(source.path, error=KdrenderError(f"{source.path}: {cause}"))
        return None if isinstance(result.error, TooLittleMemory) and not self.alone else result


def _mark_of(path: Path) -> str | None:
    with suppress(KdrenderError, OSError, ValueError), open_regular(path) as file:
        return content_mark(file)
    return None


def _isolated(job: _ModelJob, sources: list[Input], timeout: float | None) -> Iterator[JobResult]:
    """One model after another, in a process that may hang or crash without taking this one along."""
    with closing(Processes(replace(job, folder=Path.cwd(), alone=True), None, 1, timeout)) as pool:
        for source in sources:
            pool.submit(source, (source, None))
            _, result = _collected(pool, job.output_paths)
            assert result is not None
            if isinstance(result.error, DeviceError):
                pool.close()  # a process cannot use a GPU that has failed in it
            yield result


def _on_this_machine(
    job: _ModelJob, sources: list[Input], timeout: float | None
) -> Generator[JobResult, None, list[Input]]:
    """Returns those that are left. Each worker has its share of the budget."""
    from kdrender.memory import LEAST, WORKER, memory_limit

    options = job.request.options()
    limit, cores = memory_limit(options.max_memory) - WORKER, worker_count(options.workers)
    workers = min(cores, int(limit // (LEAST + WORKER)))
    small = [source for source in sources if not os.path.isfile(source.path) or source.path.stat().st_size < _LARGE]
    if workers < max(2, cores / 2) or len(small) < 2 * workers:
        return sources
    given = job.request.given | {"workers": 1, "max_memory": limit / workers - WORKER}
    shared = replace(job, request=replace(job.request, given=given), folder=Path.cwd())
    with running(shared, workers, timeout=timeout) as executor:
        ended = yield from _spread(executor, job.output_paths, small, lambda source: (source, None))
    if len(ended) < len(sources):
        dismiss_workers()  # what they still hold is outside the next build's budget
    return [source for source in sources if source not in ended]


def _on_cluster(job: _ModelJob, sources: list[Input]) -> Generator[JobResult, None, list[Input]]:
    """Returns those that are left. A model that a worker cannot see is one of them."""
    given, client = dict(job.request.given, workers=1), job.request.cluster
    if len(sources) < sum(client.nthreads().values()):
        return sources
    given |= {name: str(Path(job.request.given[name]).absolute()) for name in given.keys() & {"hdri", "asset_root"}}
    given.pop("tmp_dir", None)
    folder, here = nearest_folder(job.output_paths.files(sources[0], 0).image), Path.cwd()
    output_paths, request = replace(job.output_paths, root=here), replace(job.request, given=given, cluster=None)
    with ExitStack() as stack:
        with explaining(folder, "write there", "choose another folder"):
            witness = Path(stack.enter_context(part_file(folder)).name)
        remote = _ModelJob(request, output_paths, job.skip_existing, witness=witness)
        executor = stack.enter_context(running(remote, 1, cluster=client))
        ended = yield from _spread(
            executor, job.output_paths, sources, lambda s: (s._replace(path=here / s.path), _mark_of(s.path))
        )
    return [source for source in sources if source not in ended]


def _spread(
    executor: Executor, output_paths: OutputPaths, sources: list[Input], task: Callable[[Input], Any]
) -> Generator[JobResult, None, set[Input]]:
    waiting, ended = deque(sources), set[Input]()
    for _ in sources:
        while waiting and executor.has_room:
            executor.submit(waiting[0], task(waiting.popleft()))
        source, result = _collected(executor, output_paths)
        if result is not None:
            ended.add(source)
            for message in result.warnings:
                warn(message)
            outputs = result.outputs if result.error or output_paths.tiles else output_paths.outputs(source)
            yield replace(result, input=source.path, outputs=outputs)
    return ended


def _collected(executor: Executor, output_paths: OutputPaths) -> tuple[Input, JobResult | None]:
    try:
        return executor.collect()
    except TaskLost as loss:
        source: Input = loss.key
        sweep(output_paths.files(source, 0).image.parent, now=True)
        return source, JobResult(source.path, error=KdrenderError(f"{source.path}: {loss.cause}"), seconds=loss.seconds)
