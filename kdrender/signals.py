"""Signals become exceptions, so that a process unwinds and leaves nothing behind."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_RESEND_SECONDS, _SAVING_SECONDS = 0.01, 20


@contextmanager
def raising(exceptions: Mapping[signal.Signals, BaseException]) -> Iterator[None]:
    """Python drops an exception that is raised inside a finalizer, and Numba has many. Such a signal is sent again.

    A signal that follows another at once is ignored, or it would cut short the saving that the first began.
    """
    raised: BaseException | None = None
    deaf_until = 0.0

    def handle(number: int, _: Any) -> None:
        nonlocal raised, deaf_until
        if time.monotonic() >= deaf_until:
            raised, deaf_until = exceptions[signal.Signals(number)], time.monotonic() + _SAVING_SECONDS
            raise raised

    def resend(dropped: "sys.UnraisableHookArgs") -> None:
        nonlocal deaf_until
        for number, exception in exceptions.items():
            if dropped.exc_value is exception:
                deaf_until = 0.0
                threading.Timer(_RESEND_SECONDS, _thread.interrupt_main, [number]).start()
                return
        report(dropped)

    report, sys.unraisablehook = sys.unraisablehook, resend
    before = {number: signal.signal(number, handle) for number in exceptions}
    try:
        yield
    except Exception:
        if raised:  # an import or a call through ctypes has turned it into an error of its own
            raise raised from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        sys.unraisablehook = report
