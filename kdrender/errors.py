"""The one error and the one warning that users see."""

import errno
import mmap
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

# What Python, the loader, and libraries in C++ and Rust say when they are refused memory or a thread's stack.
NO_MEMORY = re.compile(
    r"(?i)MemoryError|bad_alloc|out ?of ?memory|cannot allocate|memory allocation|failed to map segment"
    r"|cannot map zero-fill|start new thread|pthread_create"
)
_HEADROOM = 128 << 20  # bytes


class KdrenderError(Exception):
    """A failure, told in one line: the file, the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class UsageError(KdrenderError):
    """Options that make no sense, whatever the input holds."""


class Unsupported(KdrenderError):
    """A file that may well be sound, but needs something that this kdrender lacks."""

    cause = ""  # and the remedy, without the file's name

    @classmethod
    def of(cls, path: object, cause: str) -> "Unsupported":
        error = cls(f"{path}: {cause}")
        error.cause = cause
        return error


class TooLittleMemory(KdrenderError):
    """Work that a larger budget would allow."""

    needed = 0.0  # bytes, if that is known


class DeviceError(KdrenderError):
    """A GPU that is not there, or has failed."""


class DeviceFull(DeviceError):
    """Work that a GPU with more memory would allow."""


class KdrenderWarning(UserWarning):
    """Something was lost or looks wrong, and the work went on."""


def printable(text: str) -> str:
    """Text from a file must not steer the terminal or break a message's one line."""
    return "".join(character if character.isprintable() else "?" for character in text)


def issue_warning(message: str) -> None:
    warnings.warn(message, KdrenderWarning, stacklevel=3)


_listener: ContextVar[Callable[[str], object]] = ContextVar("listener", default=issue_warning)


def warning_listener() -> Callable[[str], object]:
    return _listener.get()


def warn(message: str) -> None:
    _listener.get()(printable(message))


@contextmanager
def warnings_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Unlike `warnings.catch_warnings`, this is safe among threads."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def explaining(path: object, action: str, remedy: str) -> Iterator[None]:
    """Turn the operating system's refusal into our one line."""
    try:
        yield
    except OSError as error:
        if is_lack_of_memory(error):
            raise out_of_memory(path) from error
        if error.errno == errno.EMFILE:
            remedy = "raise the limit with `ulimit -n`"
        elif error.errno == errno.EFBIG:
            remedy = f"raise the limit with `ulimit -f`, or {remedy}"
        raise KdrenderError(f"{path}: cannot {action} ({error.strerror or error}); {remedy}") from error


def memory_cap() -> int | None:
    """Return the bytes to which `ulimit` confines each process, if it does."""
    if sys.platform == "win32":
        return None
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def is_lack_of_memory(error: BaseException | None) -> bool:
    """Tell whether memory ran out, as this error says or one that led to it. Libraries give that many names."""
    while error is not None and not isinstance(error, KdrenderError):
        words = error.strerror if isinstance(error, OSError) and error.strerror else str(error)  # without a file's name
        if isinstance(error, MemoryError) or NO_MEMORY.search(words):
            return True
        error = error.__cause__ or error.__context__
    return False


def check_headroom(needed: int = 0) -> None:
    """Raise MemoryError if a cap is near. Call it before believing a library that has found a file damaged."""
    if memory_cap():
        try:
            mmap.mmap(-1, max(needed, _HEADROOM), access=mmap.ACCESS_COPY).close()
        except OSError:
            raise MemoryError from None


def out_of_memory(name: object, remedy: str = "free some, or raise the container's limit") -> TooLittleMemory:
    if cap := memory_cap():
        return TooLittleMemory(f"{name}: memory ran out under a cap of {size_text(cap)}; raise it with `ulimit`")
    return TooLittleMemory(f"{name}: memory ran out; {remedy}")


def writing_scratch(folder: object) -> AbstractContextManager[None]:
    return explaining(folder, "write scratch data there", "free some room, or choose another --tmp-dir")


def missing_extra(module: str, extra: str) -> str | None:
    """What to say, unless the module is there."""
    return None if find_spec(module) else f"needs the extra '{extra}'; run: pip install 'kdrender[{extra}]'"


def require(module: str, extra: str, purpose: str) -> None:
    if need := missing_extra(module, extra):
        raise KdrenderError(f"{purpose} {need}")


def size_text(count: float) -> str:
    unit = next((power for power in range(4) if abs(count) < 1024 ** (power + 1)), 4)
    return f"{count / 1024**unit:.1f} {' KMGT'[unit]}iB" if unit else f"{count:.0f} B"
