"""Many inputs. Where there are enough, each worker takes whole models; the rest get all the workers in turn."""

import os
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from kdrender.api.naming import Input, Naming, all_exist
from kdrender.api.outputs import Outcome, check_kind, render_files
from kdrender.api.request import Request
from kdrender.errors import KdrenderError, TooLittleMemory, UsageError, explaining, issue_warning, warn, warnings_to
from kdrender.files import content_mark, nearest_folder, real
from kdrender.load.mentions import images_mentioned
from kdrender.pool.executor import Executor, Work, WorkerDied
from kdrender.pool.processes import dismiss_workers, running, worker_count

_LARGE = 100 << 20  # bytes of a model that one worker would keep the others waiting for


class Batch:
    def __init__(self, inputs: list[Input], request: Request, naming: Naming, skip_existing: bool) -> None:
        """Refuses what is wrong for every input."""
        self.inputs, self._request, self._naming, self._skip_existing = inputs, request, naming, skip_existing
        options = request.options()
        if len(inputs) > 1 and options.checkpoint:
            raise UsageError("a checkpoint holds the samples of one image; resume a batch with --skip-existing")
        if len(inputs) > 1 and naming.cameras and "{model}" not in naming.cameras:
            raise UsageError(f"{naming.cameras}: each model has its own cameras; put {{model}} in --export-cameras")
        for name, exists in (("hdri", os.path.isfile), ("tmp_dir", os.path.isdir), ("asset_root", os.path.isdir)):
            if name in request.given and not exists(request.given[name]):
                raise KdrenderError(f"{request.given[name]}: it is not there; check --{name.replace('_', '-')}")
        resolutions = {camera.resolution for camera in request.cameras} or {options.resolution}
        check_kind(naming.files(inputs[0], 0).image, naming, resolutions, options.background == "transparent")

    def outcomes(self) -> Generator[Outcome, None, None]:
        """Each as its input ends. Those that need no work come first."""
        clashes, waiting = self._over_textures() | self._clashes(), list[Input]()
        yield from (Outcome(source.path, error=error) for source, error in clashes.items())
        for source in (source for source in self.inputs if source not in clashes):
            if self._skip_existing and all_exist(outputs := self._naming.outputs(source)):
                yield Outcome(source.path, "skipped", outputs)
            else:
                waiting.append(source)
        with ExitStack() as stack:
            request = self._request
            if request.cluster is not None and waiting:
                from kdrender.pool.cluster import connected

                request = replace(request, cluster=stack.enter_context(connected(request.cluster)))
            elif waiting and request.options().device != "cpu":
                from kdrender.lanes.device import open_device

                open_device(request.options().device)  # a card that is not there is no model's fault
            job = _ModelJob(request, self._naming, self._skip_existing)
            if len(waiting) > 1:
                waiting = yield from (_on_cluster if request.cluster else _on_this_machine)(job, waiting)
            for source in waiting:
                yield job.render(source, issue_warning)

    def _over_textures(self) -> dict[Input, KdrenderError]:
        """One model's picture may have the name of another's texture. A model's own are found when it loads."""
        images = {source: self._naming.files(source, 0).image for source in self.inputs if len(self.inputs) > 1}
        existing = {source: real(image) for source, image in images.items() if os.path.isfile(image)}
        folders, users = {folder for image in existing.values() for folder in image.parents}, defaultdict(list)
        for source in self.inputs if existing else ():
            if (folder := real(source.path.parent)) in folders:
                for name in images_mentioned(source.path):
                    users[folder, name].append(source)
        return {
            source: KdrenderError(f"{images[source]}: {user.path} may use it as a texture; write to another folder")
            for source, image in existing.items()
            for folder in image.parents
            for user in users[folder, image.name.lower().rpartition(" ")[2]]
            if user != source
        }

    def _clashes(self) -> dict[Input, KdrenderError]:
        writers = defaultdict[str, list[Input]](list)
        for source in self.inputs:
            for path in self._naming.outputs(source, 1):
                writers[os.path.normcase(os.path.normpath(path))].append(source)
        return {
            source: KdrenderError(f"{source.path}: {other.path} would write {path} too; {_remedy(source, other)}")
            for path, sources in writers.items()
            if len(sources) > 1
            for source, other in zip(sources, [sources[1], *[sources[0]] * (len(sources) - 1)], strict=True)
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
    naming: Naming
    skip_existing: bool
    folder: Path | None = None  # that a worker of this machine should be in
    witness: Path | None = None  # a file that a worker of a cluster sees if it shares the outputs' folder
    name: str = "the batch"

    def render(self, source: Input, show: Callable[[str], object] = lambda _: None) -> Outcome:
        outcome, start = Outcome(source.path), time.monotonic()

        def note(message: str) -> None:
            outcome.warnings.append(message)
            show(message)

        try:
            with warnings_to(note):
                render_files(source, self.request, self.naming, self.skip_existing, outcome)
        except KdrenderError as error:
            outcome.error = error.with_traceback(None)  # whose frames would keep the model alive
            error.__cause__ = error.__context__ = None
        except MemoryError:
            outcome.error = TooLittleMemory(f"{source.path}: memory ran out; use a lower resolution or fewer workers")
        outcome.seconds = time.monotonic() - start
        return outcome

    def start(self, file: BinaryIO | None) -> Work:
        from kdrender.bake.region import compile_builder

        compile_builder()
        if self.folder:
            os.chdir(self.folder)
        return self._work

    def _work(self, task: tuple[Input, str | None]) -> Outcome | None:
        """None hands the model back."""
        source, mark = task
        if self.witness and not (self.witness.exists() and _mark_of(source.path) == mark):
            return None
        outcome = self.render(source)
        return None if isinstance(outcome.error, TooLittleMemory) else outcome


def _mark_of(path: Path) -> str | None:
    with suppress(OSError, ValueError), path.open("rb") as file:
        return content_mark(file)
    return None


def _on_this_machine(job: _ModelJob, sources: list[Input]) -> Generator[Outcome, None, list[Input]]:
    """Returns those that are left. Each worker has its share of the budget."""
    from kdrender.memory import LEAST, WORKER, memory_limit

    options = job.request.options()
    limit, cores = memory_limit(options.max_memory) - WORKER, worker_count(options.workers)
    workers = min(cores, int(limit // (LEAST + WORKER)))
    small = [source for source in sources if not os.path.isfile(source.path) or source.path.stat().st_size < _LARGE]
    if options.device != "cpu" or workers < max(2, cores / 2) or len(small) < 2 * workers:
        return sources
    given = job.request.given | {"workers": 1, "max_memory": limit / workers - WORKER}
    with running(replace(job, request=replace(job.request, given=given), folder=Path.cwd()), workers) as executor:
        ended = yield from _spread(executor, job.naming, small, lambda source: (source, None))
    if len(ended) < len(sources):
        dismiss_workers()  # what they still hold is outside the next build's budget
    return [source for source in sources if source not in ended]


def _on_cluster(job: _ModelJob, sources: list[Input]) -> Generator[Outcome, None, list[Input]]:
    """Returns those that are left. A model that a worker cannot see is one of them."""
    given, client = dict(job.request.given, workers=1), job.request.cluster
    if len(sources) < sum(client.nthreads().values()):
        return sources
    given |= {name: str(Path(job.request.given[name]).absolute()) for name in given.keys() & {"hdri", "asset_root"}}
    given.pop("tmp_dir", None)
    folder, here = nearest_folder(job.naming.files(sources[0], 0).image), Path.cwd()
    with explaining(folder, "write there", "choose another folder"):
        witness = tempfile.NamedTemporaryFile(dir=folder, prefix=".kdrender-", suffix=".part")  # noqa: SIM115
    naming, request = replace(job.naming, root=here), Request(given, job.request.cameras)
    remote = _ModelJob(request, naming, job.skip_existing, witness=Path(witness.name))
    with witness, running(remote, 1, cluster=client) as executor:
        ended = yield from _spread(
            executor, job.naming, sources, lambda s: (s._replace(path=here / s.path), _mark_of(s.path))
        )
    return [source for source in sources if source not in ended]


def _spread(
    executor: Executor, naming: Naming, sources: list[Input], task: Callable[[Input], Any]
) -> Generator[Outcome, None, set[Input]]:
    waiting, ended = deque(sources), set[Input]()
    for _ in sources:
        while waiting and executor.has_room:
            executor.submit(waiting[0], task(waiting.popleft()))
        try:
            source, outcome = executor.collect()
        except WorkerDied as death:
            source, outcome = (
                death.key,
                Outcome(death.key.path, error=KdrenderError(f"{death.key.path}: {death.cause}")),
            )
        if outcome is not None:
            ended.add(source)
            for message in outcome.warnings:
                warn(message)
            yield replace(
                outcome, input=source.path, outputs=outcome.outputs if outcome.error else naming.outputs(source)
            )
    return ended
