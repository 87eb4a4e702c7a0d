"""Output files appear whole or not at all, and never in an input's place."""

import hashlib
import mmap
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from kdrender.errors import KdrenderError, explaining

_REMEDY = "choose a folder that exists, may be written to and has room"
_HASHED = 32 << 20  # bytes at each end of a file
_inputs: ContextVar[list[Path] | None] = ContextVar("inputs", default=None)


def real(path: Path) -> Path:
    """`Path.resolve`, which before Python 3.13 raises for a loop of links."""
    return Path(os.path.realpath(path))


def _beside(target: Path, tag: str | None = None) -> Path:
    if not target.name or (target.exists() and not target.is_file()):
        raise KdrenderError(f"{target}: is a folder or a device; give the output a file's name")
    return real(target).with_name(f".kdrender-{tag or secrets.token_hex(6)}.part")


def nearest_folder(target: Path) -> Path:
    """The last one on the way to `target` that exists."""
    return next(folder for folder in target.absolute().parents if os.path.lexists(folder))


def check_writable(target: Path, making_folders: bool = False) -> None:
    """Fail now rather than after the work."""
    with explaining(target, "write it", _REMEDY):
        probe = _beside(target)
        probe = nearest_folder(probe) / probe.name if making_folders else probe
        probe.touch()
        probe.unlink()


def make_folders(target: Path) -> Path:
    with explaining(target, "write it", _REMEDY):
        target.parent.mkdir(parents=True, exist_ok=True)
    return target


@contextmanager
def replacing(target: Path, tag: str | None = None) -> Iterator[BinaryIO]:
    """A new file that takes `target`'s place once the block ends well. Readers of the old one are not disturbed.

    A writer that holds a lock may `tag` its unfinished file, and so clear away that of one that was killed.
    """
    with explaining(target, "write it", _REMEDY):
        partial = _beside(target, tag)
        try:
            partial.unlink(missing_ok=True)
            with partial.open("x+b") as file:
                yield file
            partial.replace(real(target))
        finally:
            partial.unlink(missing_ok=True)


def note_input(path: Path) -> Path:
    if (inputs := _inputs.get()) is not None:
        inputs.append(path)
    return path


@contextmanager
def sparing_inputs(outputs: Iterable[Path]) -> Iterator[None]:
    """Refuses outputs that would replace what the block reads: `cow.png` may well be the texture of `cow.obj`."""
    inputs = [] if (outer := _inputs.get()) is None else outer
    token = _inputs.set(inputs)
    try:
        yield
    finally:
        _inputs.reset(token)
    check_spared(outputs, inputs)


def check_spared(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    read = set(map(real, inputs))
    for output in outputs:
        if real(output) in read:
            raise KdrenderError(f"{output}: writing it would destroy the input; choose another name for the output")


def duplicate(file: BinaryIO) -> BinaryIO:
    """The same file, whatever happens to its name, open until the copy is closed."""
    file.flush()
    return os.fdopen(os.dup(file.fileno()), "rb")


def content_mark(file: BinaryIO) -> str:
    """Tells files apart without reading all of a huge one. A `.kdt` has the checksums of its middle at its end."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data, memoryview(data) as view:
        mark = hashlib.sha256(view[:_HASHED])
        mark.update(view[_HASHED:][-_HASHED:])
        return f"{len(view)}-{mark.hexdigest()}"
