"""What a worker tells its parent while a task runs: progress, notices, and when the task's clock stands still."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from kdrender import progress
from kdrender.errors import warn, warnings_to
from kdrender.timing import stopping_the_clock

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


class Note(NamedTuple):
    kind: str
    details: tuple[Any, ...]


class _Forwarding(logging.Handler):
    def __init__(self, tell: Callable[..., None]) -> None:
        super().__init__()
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self._tell("log", record.levelno, record.getMessage())


@contextmanager
def relaying(connection: "Connection", everything: bool) -> Iterator[None]:
    """The worker's end, around one task. A worker among others tells only of the clock."""

    def tell(kind: str, *details: Any) -> None:
        with suppress(OSError):
            connection.send(Note(kind, details))

    @contextmanager
    def uncounted() -> Iterator[None]:
        tell("clock", False)
        try:
            yield
        finally:
            tell("clock", True)

    @contextmanager
    def phase(*details: Any) -> Iterator[progress.Advance]:
        tell("begin", *details)
        try:
            yield lambda amount: tell("advance", amount)
        finally:
            tell("end")

    with ExitStack() as stack:
        stack.callback(stopping_the_clock.reset, stopping_the_clock.set(uncounted))
        if everything:
            stack.callback(progress.reporter.reset, progress.reporter.set(phase))
            stack.enter_context(warnings_to(lambda message: tell("warn", message)))
            logger, handler = logging.getLogger("kdrender"), _Forwarding(tell)
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        tell("clock", True)
        yield


class Listener:
    """The parent's end, for one task through all its attempts."""

    def __init__(self) -> None:
        self._spent, self._since = 0.0, float("inf")
        self._phases: list[tuple[ExitStack, progress.Advance]] = []

    @property
    def seconds(self) -> float:
        """For which the task has run, apart from starting its worker and compiling."""
        return self._spent + max(time.monotonic() - self._since, 0)

    def hear(self, note: Note) -> None:
        match note:
            case Note("clock", (running,)):
                self._spent, self._since = self.seconds, time.monotonic() if running else float("inf")
            case Note("begin", details):
                self._phases.append((stack := ExitStack(), stack.enter_context(progress.phase(*details))))
            case Note("advance", (amount,)):
                self._phases[-1][1](amount)
            case Note("end", _):
                self._phases.pop()[0].close()
            case Note("warn", (message,)):
                warn(message)
            case Note("log", (level, message)):
                logging.getLogger("kdrender").log(level, message)

    def end_attempt(self) -> None:
        self.hear(Note("clock", (False,)))
        while self._phases:
            self.hear(Note("end", ()))
