"""Work that a model's time limit does not count, such as compiling."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

stopping_the_clock: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar("clock", default=nullcontext)


def uncounted() -> AbstractContextManager[None]:
    return stopping_the_clock.get()()
