"""The pool of worker processes that builds and renders share."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from kdrender.files import duplicate
from kdrender.pool.executor import Executor, InPlace, Job, TaskLost, Threads, WorkerDied
from kdrender.pool.relay import Listener, Note

if TYPE_CHECKING:
    from kdrender.pool.worker import Worker

ATTEMPTS = 3
_TASKS_A_SECOND = 100  # over all workers, if all were as long as planned; many are shorter
_SAVING_SECONDS, _LATE_SAVING_SECONDS = 15, 3  # for a lone worker that is interrupted, and one that has timed out
_LONGEST_WAIT = 3600

# Workers outlive a job that ends well, so the next one need not wait for them. They end with this process.
_idle: list["Worker"] = []


def _disown_processes() -> None:
    """In a forked child. Python 3.12 would wait for the parent's resource trackers at exit, and print a traceback."""
    _idle.clear()
    for name in ("multiprocessing.resource_tracker", "loky.backend.resource_tracker"):
        if module := sys.modules.get(name):
            module._resource_tracker._pid = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_processes)


class _Assignment(NamedTuple):
    key: Any
    task: Any
    attempt: int
    listener: Listener


class Processes:
    """Hands each worker one task at a time. A worker that dies is replaced, and its task is run again.

    A task is given up after `timeout` seconds. A pool of one stands in for this process, and passes on what it says.
    """

    def __init__(self, job: Job, file: BinaryIO | None, size: int, timeout: float | None = None) -> None:
        self.task_seconds = max(1.0, size / _TASKS_A_SECOND)
        self._job, self._file, self._size, self._timeout = job, file, size, timeout or math.inf
        self._free: list[Worker] = []
        self._busy: dict[Worker, _Assignment] = {}

    @property
    def has_room(self) -> bool:
        return len(self._busy) < self._size

    def submit(self, key: Any, task: Any) -> None:
        self._assign(_Assignment(key, task, 1, Listener()))

    def _assign(self, assignment: _Assignment) -> None:
        known = bool(self._free)
        worker = self._free.pop() if known else _acquire()
        self._busy[worker] = assignment
        with suppress(OSError):  # a dead worker shows when its result is collected
            if not known:
                worker.begin(self._job, self._file, alone=self._size == 1)
            worker.send(assignment.task)

    def collect(self) -> tuple[Any, Any]:
        while True:
            worker = self._next_to_speak()
            try:
                message = worker.connection.recv()
            except (EOFError, OSError):
                self._retry(self._busy.pop(worker), worker.stop())
                continue
            if isinstance(message, Note):
                self._busy[worker].listener.hear(message)
                continue
            self._free.append(worker)
            key, (result, error) = self._busy.pop(worker).key, message
            if error is not None:
                raise error
            return key, result

    def _next_to_speak(self) -> "Worker":
        from multiprocessing.connection import wait

        while True:
            oldest = max(self._busy, key=lambda worker: self._busy[worker].listener.seconds)
            left = self._timeout - self._busy[oldest].listener.seconds
            if left <= 0 and (left < -1 or not oldest.connection.poll()):  # its result may be waiting
                key = self._stop(oldest, _LATE_SAVING_SECONDS).key
                cause = f"it timed out after {self._timeout:g} s; give a longer --timeout"
                raise TaskLost(self._job.name, key, cause, self._timeout - left)
            if ready := wait([worker.connection for worker in self._busy], min(max(left, 0), _LONGEST_WAIT)):
                return next(worker for worker in self._busy if worker.connection in ready)

    def _stop(self, worker: "Worker", saving_seconds: float) -> _Assignment:
        listener, end = self._busy[worker].listener, time.monotonic() + saving_seconds
        if self._size == 1:
            worker.interrupt()
            with suppress(EOFError, OSError):
                while worker.connection.poll(max(end - time.monotonic(), 0)) and time.monotonic() < end:
                    if not isinstance(message := worker.connection.recv(), Note):
                        break
                    listener.hear(message)
        listener.end_attempt()
        worker.stop()
        return self._busy.pop(worker)

    def _retry(self, assignment: _Assignment, status: int) -> None:
        assignment.listener.end_attempt()
        if assignment.attempt < ATTEMPTS:
            self._assign(assignment._replace(attempt=assignment.attempt + 1))
            return
        how = f"signal {-status}" if status < 0 else f"status {status}"
        raise WorkerDied(self._job.name, assignment.key, f"{ATTEMPTS} times ({how})")

    def close(self, keep: bool = False) -> None:
        """It can still be used, and would then start new workers."""
        for worker in list(self._busy):
            self._stop(worker, _SAVING_SECONDS)
        while self._free:
            worker = self._free.pop()
            if keep:
                with suppress(OSError):
                    worker.begin(None)  # lets go of the job's file
                _idle.append(worker)
            else:
                worker.stop()


def _acquire() -> "Worker":
    from kdrender.pool.worker import Worker  # a job that runs in place never pays for importing loky

    with suppress(IndexError):
        while not (worker := _idle.pop()).alive:
            worker.stop()
        return worker
    return Worker()


def dismiss_workers() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().stop()


def worker_count(asked: int | None, small: bool = False) -> int:
    """A small job is done before workers could start, and a daemonic process may not have any."""
    if asked == 1 or (asked is None and small):
        return 1
    from multiprocessing import current_process

    if current_process().daemon:
        return 1
    if asked is not None:
        return asked
    from loky import cpu_count  # it knows of affinity and of a container's quota

    return int(cpu_count())


@contextmanager
def running(
    job: Job,
    workers: int,
    file: BinaryIO | None = None,
    cluster: Any = None,
    timeout: float | None = None,
    in_threads: bool = False,
) -> Iterator[Executor]:
    """One worker means this process. A cluster has its own."""
    if cluster is not None:
        from kdrender.pool.cluster import Cluster, connected

        with connected(cluster) as client, closing(Cluster(client, job, file)) as executor:
            yield executor
        return
    if workers == 1:
        yield InPlace(job, file and duplicate(file))
        return
    if in_threads:
        with closing(Threads([job.start(file and duplicate(file)) for _ in range(workers)])) as threads:
            yield threads
        return
    job.start(file and duplicate(file))  # here first, or every worker would compile the same kernels
    pool, ended_well = Processes(job, file, workers, timeout), False
    try:
        yield pool
        ended_well = True
    finally:
        pool.close(keep=ended_well)
