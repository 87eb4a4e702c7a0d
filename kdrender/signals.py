"""Signals become exceptions, so that a process unwinds and leaves nothing behind."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

# These signals stop a run. Windows has no SIGHUP.
ENDINGS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_RESEND_SECONDS = 0.01  # enough to leave the finalizer that dropped a signal
_SAVING_SECONDS = 20  # for which further signals are ignored


@contextmanager
def raising(exceptions: Mapping[signal.Signals, BaseException]) -> Iterator[None]:
    """Have each of these signals raise its exception during the block.

    Python drops an exception that is raised inside a finalizer, and Numba has many. Such a signal is sent again.
    A signal that follows another at once is ignored, or it would cut short the saving that the first began. That holds
    after the block too, while the process says its last words.
    """
    raised: BaseException | None = None
    deaf_until = 0.0

    def handle(number: int, _: Any) -> None:
        nonlocal raised, deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _SAVING_SECONDS
            raised = exceptions[signal.Signals(number)]
            raise raised

    def resend(dropped: "sys.UnraisableHookArgs") -> None:
        nonlocal deaf_until
        for number, exception in exceptions.items():
            if dropped.exc_value is exception:
                deaf_until = 0.0
                threading.Timer(_RESEND_SECONDS, _thread.interrupt_main, [number]).start()
                return
        earlier_hook(dropped)

    earlier_hook = sys.unraisablehook
    sys.unraisablehook = resend
    earlier_handlers = {}
    for number in exceptions:
        earlier_handlers[number] = signal.signal(number, handle)
    try:
        yield
    except Exception:
        if raised:  # an import or a call through ctypes has turned it into an error of its own
            raise raised from None
        raise
    finally:
        if raised is None:
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)
        sys.unraisablehook = earlier_hook


@contextmanager
def deferred() -> Iterator[None]:
    """Put off Python's handlers of the `ENDINGS` until after the block, which an exception must not leave half done."""
    is_main_thread = threading.current_thread() is threading.main_thread()  # no other thread runs handlers
    handled = [number for number in ENDINGS if is_main_thread and callable(signal.getsignal(number))]
    arrived: list[int] = []

    def note(number: int, _: Any) -> None:
        arrived.append(number)

    earlier_handlers: dict[int, Any] = {number: signal.signal(number, note) for number in handled}
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
        for number in arrived:
            earlier_handlers[number](number, None)
