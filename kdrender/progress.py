"""Long work reports its phases here, and whoever has a terminal listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], object]
Reporter = Callable[[str, int, str], AbstractContextManager[Advance]]


@contextmanager
def silent(name: str, total: int, unit: str) -> Iterator[Advance]:
    yield lambda _: None


reporter: ContextVar[Reporter] = ContextVar("reporter", default=silent)


def phase(name: str, total: int, unit: str) -> AbstractContextManager[Advance]:
    return reporter.get()(name, total, unit)
