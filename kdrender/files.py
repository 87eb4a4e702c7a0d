"""Output files appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kdrender.errors import KdrenderError, explaining

_REMEDY = "choose a folder that exists, may be written to and has room"


def _beside(target: Path) -> Path:
    if target.exists() and not target.is_file():
        raise KdrenderError(f"{target}: is a folder or a device; give the output a file's name")
    return target.resolve().with_name(f".kdrender-{secrets.token_hex(6)}.part")


def check_writable(target: Path) -> None:
    """Fail now rather than after the work."""
    with explaining(target, "write it", _REMEDY):
        probe = _beside(target)
        probe.touch()
        probe.unlink()


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A new file that takes `target`'s place once the block ends well. Readers of the old one are not disturbed."""
    with explaining(target, "write it", _REMEDY):
        partial = _beside(target)
        try:
            with partial.open("x+b") as file:
                yield file
            partial.replace(target.resolve())
        finally:
            partial.unlink(missing_ok=True)


def duplicate(file: BinaryIO) -> BinaryIO:
    """The same file, whatever happens to its name, open until the copy is closed."""
    file.flush()
    return os.fdopen(os.dup(file.fileno()), "rb")
