"""Endings that would otherwise be a traceback or a crash: a full stream, and a mapped file that is cut short."""

import ctypes
import errno
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from kdrender import files
from kdrender.errors import printable


class _LenientFile(io.FileIO):
    """What cannot be written is dropped, so that the work goes on."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


def _lenient(stream: TextIO | None) -> tuple[TextIO, _LenientFile | None]:
    if stream is not None and stream.isatty():
        return stream, None
    file = _LenientFile(os.devnull, "w") if stream is None else _LenientFile(stream.fileno(), "w", closefd=False)
    encoding = stream.encoding if stream else None
    return io.TextIOWrapper(io.BufferedWriter(file), encoding, "backslashreplace", line_buffering=True), file


@contextmanager
def lenient_streams() -> Iterator[None]:
    """Output that was lost makes the exit status 1. Lost progress and warnings do not."""
    (sys.stdout, output), (sys.stderr, _) = _lenient(sys.stdout), _lenient(sys.stderr)
    try:
        yield
    except SystemExit as ending:
        sys.stdout.flush()
        if ending.code or not (failure := output and output.failure):
            raise
        if failure.errno != errno.EPIPE:  # as after `| head`
            print(f"kdrender: error: stdout: cannot write it ({failure.strerror}); free some room", file=sys.stderr)
        sys.exit(1)


def _on_bus_error(_: int) -> None:
    """Python's own handlers wait for the kernel to return, which it never would. Nor can this one."""
    mapped = [(name, mapping.size() < len(mapping)) for mapping, name in files.mappings.items() if not mapping.closed]
    names = [name for name, short in mapped if short] or [name for name, _ in mapped] or ["a mapped file"]
    for path in list(files.temporaries):
        with suppress(OSError):
            path.unlink()
    cause = "the file was cut short or lost while it was in use; run again once it is whole, and replace it by renaming"
    print(printable(f"kdrender: error: {names[-1]}: {cause}"), file=sys.stderr, flush=True)
    os._exit(1)


_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)(_on_bus_error)


def catch_bus_errors() -> None:
    if sys.platform != "win32":  # which lets nobody shorten a mapped file
        ctypes.CDLL(None).signal(int(signal.SIGBUS), _HANDLER)
