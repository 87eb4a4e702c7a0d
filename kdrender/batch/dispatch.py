"""Where models are rendered. If there are enough, each worker takes whole ones; the rest get all workers in turn."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from kdrender.batch.outputs import JobResult, render_files
from kdrender.batch.paths import Input, OutputPaths
from kdrender.errors import (
    DeviceError,
    KdrenderError,
    TooLittleMemory,
    explaining,
    warn,
    warning_listener,
    warnings_to,
)
from kdrender.files import content_mark, nearest_folder, open_regular, part_file, sweep
from kdrender.lanes.device import CPU
from kdrender.options import FileOptions
from kdrender.pool.executor import Executor, TaskLost, Work
from kdrender.pool.processes import Processes, dismiss_workers, running, worker_count
from kdrender.session.request import Request

_LARGE = 100 << 20  # bytes of a model that one worker would keep the others waiting for


def rendered(
    waiting: list[Input], request: Request, output_paths: OutputPaths, files: FileOptions
) -> Generator[JobResult, None, None]:
    timeout, options = files.timeout, request.options()
    job = _ModelJob(request, output_paths, files.skip_existing)
    pooled = len(waiting) > 1 and not request.cluster and options.device == "cpu" and worker_count(options.workers) > 1
    with ExitStack() as stack:
        here = job
        if request.cluster is not None:
            from kdrender.pool.cluster import connected

            here = replace(job, request=replace(request, cluster=stack.enter_context(connected(request.cluster))))
            if len(waiting) > 1 and not timeout:  # nothing can stop a task of Dask's
                waiting = yield from _on_cluster(here, waiting)
        elif pooled:
            waiting = yield from _on_this_machine(job, waiting, timeout)
        if pooled or timeout or files.keep_going:
            yield from _isolated(job, waiting, timeout)
        else:
            here.open_device()
            yield from (here.render(source, warning_listener()) for source in waiting)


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
