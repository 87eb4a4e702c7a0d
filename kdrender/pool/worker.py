"""A worker process, from both ends of its pipe."""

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
from typing import Any, BinaryIO

import psutil
from loky.backend.process import LokyProcess

from kdrender import signals
from kdrender.interpreter import end_with
from kdrender.pool.executor import Job, Work
from kdrender.pool.relay import relaying

# Workers are many and single-threaded, and must not import a stray module from the user's folder.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}
_GRACE = 1.0  # seconds for a worker to remove a file that it has half written


class Worker:
    """A fresh interpreter that, unlike those of plain `spawn`, never imports the user's `__main__`."""

    def __init__(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        arguments = theirs, os.getpid(), threading.current_thread() is threading.main_thread()
        self._process = LokyProcess(target=_serve, args=arguments, daemon=False, env=_ENVIRONMENT)
        with theirs, _interrupts_held(), _start_method_kept():
            self._process.start()
        # At exit, multiprocessing would wait for it for ever, and in a forked child would fail to.
        multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]
        self._at_exit = util.Finalize(None, self.stop, exitpriority=0)

    @property
    def alive(self) -> bool:
        return bool(self._process.is_alive())

    def begin(self, job: Job | None, file: BinaryIO | None = None, alone: bool = False) -> None:
        """The file goes as a handle, so a worker gets the right one even if its name has changed or is gone."""
        self.connection.send(("job", (job, file is not None, alone)))
        if file is not None:
            _send_file(self.connection, file, self._process.pid)

    def send(self, task: Any) -> None:
        self.connection.send(("task", task))

    def interrupt(self) -> None:
        self._process.terminate()

    def stop(self) -> int:
        """Returns the exit status."""
        self._at_exit.cancel()
        self._process.terminate()
        self.connection.close()  # a signal that comes just before a read does not interrupt it
        self._process.join(_GRACE)
        if self.alive:
            psutil.Process(self._process.pid).kill()
            self._process.join()
        return int(self._process.exitcode or 0)


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _send_file(connection: Connection, file: BinaryIO, pid: int) -> None:
        """The handle that `reduction.send_handle` makes cannot be read from."""
        connection.send(reduction.DupHandle(msvcrt.get_osfhandle(file.fileno()), _winapi.FILE_GENERIC_READ, pid))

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
        """A child inherits the mask, so Ctrl-C cannot catch it while it is still importing."""
        resource_tracker.ensure_running()  # starting it resets the mask
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _start_method_kept() -> Iterator[None]:
    """Asking for multiprocessing's default fixes it, and the user may still mean to set it."""
    unset = multiprocessing.get_start_method(allow_none=True) is None
    try:
        yield
    finally:
        if unset:
            multiprocessing.set_start_method(None, force=True)


def _serve(connection: Connection, parent: int, from_main_thread: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    end_with(parent, with_its_thread=from_main_thread)  # a worker may outlive any other thread
    with signals.raising({signal.SIGTERM: SystemExit()}):
        with suppress(EOFError, OSError, SystemExit, KeyboardInterrupt):
            _answer(connection)
        os._exit(0)  # the parent has gone, or has said to stop


def _answer(connection: Connection) -> None:
    work: Work | None = None
    while True:
        kind, content = connection.recv()
        if kind == "job":
            job, has_file, alone = content
            work, file = None, _file_of(reduction.recv_handle(connection)) if has_file else None
            continue
        try:
            work = work or job.start(file)
            # One that has the machine to itself stands in for its parent, so it saves what it has, as on Ctrl-C.
            with relaying(connection, alone), signals.raising({signal.SIGTERM: KeyboardInterrupt()} if alone else {}):
                reply: tuple[Any, Exception | None] = work(content), None
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = None, error
        connection.send(reply)
        del reply, content
