"""Signals become exceptions, so that a process unwinds and leaves nothing behind."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_RESEND_SECONDS = 0.01


@contextmanager
def raising(exceptions: Mapping[signal.Signals, BaseException]) -> Iterator[None]:
    """Python drops an exception that is raised inside a finalizer, and Numba has many. Such a signal is sent again."""

    def handle(number: int, _: Any) -> None:
        raise exceptions[signal.Signals(number)]

    def resend(dropped: "sys.UnraisableHookArgs") -> None:
        for number, exception in exceptions.items():
            if dropped.exc_value is exception:
                threading.Timer(_RESEND_SECONDS, _thread.interrupt_main, [number]).start()
                return
        report(dropped)

    report, sys.unraisablehook = sys.unraisablehook, resend
    before = {number: signal.signal(number, handle) for number in exceptions}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        sys.unraisablehook = report
