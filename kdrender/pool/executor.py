"""What a job and an executor promise each other."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, BinaryIO, Protocol

from kdrender.errors import KdrenderError

Work = Callable[[Any], Any]


class Job(Protocol):
    """Sent once to each worker, which starts it and then feeds it tasks. A task may be run more than once."""

    @property
    def name(self) -> str: ...

    def start(self, file: BinaryIO | None) -> Work:
        """Compile what the tasks need. `file` is the worker's own handle on the file that the job was opened with."""


class Executor(Protocol):
    @property
    def task_seconds(self) -> float:
        """How long a task should take, for handing it out to cost little."""

    @property
    def has_room(self) -> bool:
        """Whether a task submitted now would start soon."""

    def submit(self, key: Any, task: Any) -> None: ...

    def collect(self) -> tuple[Any, Any]:
        """Wait for any task, and return its key and its result. A task's exception is raised here."""


class TaskLost(KdrenderError):
    """A task that will give no result. The executor can go on with others."""

    def __init__(self, name: str, key: Any, cause: str, seconds: float = 0.0) -> None:
        self.key, self.cause, self.seconds = key, cause, seconds
        super().__init__(f"{name}: {cause}")

    def __reduce__(self) -> tuple[Any, ...]:
        return KdrenderError, self.args


class WorkerDied(TaskLost):
    """One task killed every worker that it was given to."""

    def __init__(self, name: str, key: Any, how: str) -> None:
        super().__init__(name, key, f"one task killed its worker {how}; if memory ran out, use fewer workers")


class InPlace:
    task_seconds = 0.5

    def __init__(self, job: Job, file: BinaryIO | None) -> None:
        self._work = job.start(file)
        self._waiting: list[tuple[Any, Any]] = []

    @property
    def has_room(self) -> bool:
        return not self._waiting

    def submit(self, key: Any, task: Any) -> None:
        self._waiting.append((key, task))

    def collect(self) -> tuple[Any, Any]:
        key, task = self._waiting.pop()
        return key, self._work(task)


class Threads:
    """For a job whose kernels do most of its work. It saves starting processes, and copying their results."""

    task_seconds = 0.1

    def __init__(self, works: list[Work]) -> None:
        from concurrent.futures import Future, ThreadPoolExecutor

        self._threads, self._room = ThreadPoolExecutor(len(works)), 2 * len(works)
        self._idle, self._ended = works, SimpleQueue[tuple[Any, Future[Any]]]()

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def submit(self, key: Any, task: Any) -> None:
        self._room -= 1
        future = self._threads.submit(copy_context().run, self._run, task)
        future.add_done_callback(lambda ended: self._ended.put((key, ended)))

    def _run(self, task: Any) -> Any:
        work = self._idle.pop()
        try:
            return work(task)
        finally:
            self._idle.append(work)

    def collect(self) -> tuple[Any, Any]:
        key, future = self._ended.get()
        self._room += 1
        return key, future.result()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def in_order(executor: Executor, tasks: Iterable[Any], window: int) -> Iterator[Any]:
    """Each task's result in turn. At most `window` tasks are running or waiting for their turn."""
    source, finished = iter(tasks), dict[int, Any]()
    submitted = given = 0
    while True:
        while executor.has_room and submitted - given < window and (task := next(source, None)) is not None:
            executor.submit(submitted, task)
            submitted += 1
            del task  # it may be large
        if given == submitted:
            return
        if given in finished:
            yield finished.pop(given)
            given += 1
        else:
            finished.update([executor.collect()])


def in_threads(work: Work, tasks: Iterable[Any], threads: int) -> Generator[Any, None, None]:
    """As `map`, for work that kernels and NumPy do with the GIL released."""
    if threads == 1:
        yield from map(work, tasks)
        return
    with closing(Threads([work] * threads)) as executor:
        yield from in_order(executor, tasks, 2 * threads)
