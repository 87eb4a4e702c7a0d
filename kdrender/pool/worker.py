"""A worker process: the `Worker` through which its parent controls it, and the loop that it runs.

The parent sends a job through a pipe, and then its tasks one at a time. For each task the worker sends any number of
`Note`s, and then a pair of the result and the exception, if there was one.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import reduction, resource_tracker, util
from multiprocessing.connection import Connection
from typing import Any, BinaryIO, NamedTuple

import psutil
from loky.backend.process import LokyProcess

from kdrender import signals
from kdrender.interpreter import end_with
from kdrender.pool.executor import Job, Work
from kdrender.pool.relay import relaying

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # workers are many, and each has one core
    "OMP_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # or glibc gives each thread a heap, whose free memory no other thread can use
    "PYTHONSAFEPATH": "1",  # no stray module in the user's folder may be imported
}
_GRACE_SECONDS = 1.0  # for a worker that is stopped to remove a file that it has half written


class _NewJob(NamedTuple):
    """The message that gives a worker its job. The file's handle follows, if there is one."""

    job: Job | None
    has_file: bool
    alone: bool


class _NewTask(NamedTuple):
    """The message that gives a worker a task of its current job."""

    task: Any


class Worker:
    """The parent's handle on one worker.

    The worker is a fresh interpreter which, unlike those of multiprocessing's `spawn`, never imports the user's
    `__main__`.
    """

    def __init__(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        from_main_thread = threading.current_thread() is threading.main_thread()
        arguments = (theirs, os.getpid(), from_main_thread)
        self._process = LokyProcess(target=_serve, args=arguments, daemon=False, env=_ENVIRONMENT)
        # Nothing would stop a worker that was half started, and from Python 3.12 on, our exit would wait for it.
        with signals.deferred(), theirs, _interrupts_held(), _start_method_kept():
            self._process.start()
            # At exit, multiprocessing would wait for it for ever, and in a forked child that wait would fail. So take
            # it off the list of children, and stop it ourselves.
            multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]
            self._at_exit = util.Finalize(None, self.stop, exitpriority=0)

    @property
    def alive(self) -> bool:
        return bool(self._process.is_alive())

    def begin(self, job: Job | None, file: BinaryIO | None = None, alone: bool = False) -> None:
        """Give the worker a job in place of its last one. `alone` says that it is the only worker in its pool.

        The file is sent as a handle, so the worker gets the right one even if its name has changed or is gone.
        """
        self.connection.send(_NewJob(job, file is not None, alone))
        if file is not None:
            _send_file(self.connection, file, self._process.pid)

    def send(self, task: Any) -> None:
        """Give the worker a task. Its answer will arrive on `connection`."""
        self.connection.send(_NewTask(task))

    def interrupt(self) -> None:
        """Ask the worker to stop, and do not wait for it. A lone worker first saves what it has."""
        self._process.terminate()

    def stop(self) -> int:
        """End the worker, by force if it lingers, and return its exit status."""
        self._at_exit.cancel()
        self._process.terminate()
        self.connection.close()  # a signal that comes just before a read would not interrupt it, but this does
        self._process.join(_GRACE_SECONDS)
        if self.alive:
            psutil.Process(self._process.pid).kill()
            self._process.join()
        return int(self._process.exitcode or 0)


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _send_file(connection: Connection, file: BinaryIO, pid: int) -> None:
        """Send a handle with the right to read, which the one from `reduction.send_handle` lacks."""
        handle = msvcrt.get_osfhandle(file.fileno())
        connection.send(reduction.DupHandle(handle, _winapi.FILE_GENERIC_READ, pid))

    def _file_of(handle: int) -> BinaryIO:
        descriptor: int = msvcrt.open_osfhandle(handle, os.O_RDONLY)
        return os.fdopen(descriptor, "rb")

    @contextmanager
    def _interrupts_held() -> Iterator[None]:
        yield

else:

    def _send_file(connection: Connection, file: BinaryIO, pid: int) -> None:
        reduction.send_handle(connection, file.fileno(), pid)

    def _file_of(handle: int) -> BinaryIO:
        return os.fdopen(handle, "rb")

    @contextmanager
    def _interrupts_held() -> Iterator[None]:
        """Block SIGINT within a block. A child inherits that, so Ctrl-C cannot catch it while it is still importing."""
        resource_tracker.ensure_running()  # starting it later would unblock the signal
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _start_method_kept() -> Iterator[None]:
    """Leave multiprocessing's start method unset after a block, if it was unset before.

    Starting a process asks for the default, which fixes it, but the user may still mean to choose one.
    """
    unset = multiprocessing.get_start_method(allow_none=True) is None
    try:
        yield
    finally:
        if unset:
            multiprocessing.set_start_method(None, force=True)


def _serve(connection: Connection, parent: int, from_main_thread: bool) -> None:
    """Run as a worker's main function, and never return."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    end_with(parent, with_its_thread=from_main_thread)  # a worker must outlive any other thread that starts it
    with signals.raising({signal.SIGTERM: SystemExit()}):
        with suppress(EOFError, OSError, SystemExit, KeyboardInterrupt):
            _answer(connection)
        os._exit(0)  # the parent has gone, or has said to stop


def _answer(connection: Connection) -> None:
    """Answer the parent's messages, until the pipe closes or a signal comes."""
    work: Work | None = None
    while True:
        message = connection.recv()
        if isinstance(message, _NewJob):
            job: Any = message.job
            alone = message.alone
            file = _file_of(reduction.recv_handle(connection)) if message.has_file else None
            work = None
            continue

        # A lone worker stands in for its parent, so when it is told to stop it saves what it has, as on Ctrl-C.
        stop_signals = {signal.SIGTERM: KeyboardInterrupt()} if alone else {}
        reply: tuple[Any, Exception | None]
        try:
            if work is None:
                work = job.start(file)
            with relaying(connection, everything=alone), signals.raising(stop_signals):
                reply = (work(message.task), None)
        except Exception as error:
            error.add_note(traceback.format_exc())  # pickling drops the traceback
            reply = (None, error)
        connection.send(reply)
        del reply, message  # they may be large, and the next task may be long in coming
