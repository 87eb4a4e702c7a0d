"""Digests of values and of files, and stamps that save reading a file again."""

import hashlib
import mmap
import os
import sys
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, cast

from kdrender.files import open_regular

_DIGITS = 32
_MARKED_END = 1 << 16  # bytes at each end of a `.kdt`, which are few since every render of one waits for them


def digest(*values: object) -> str:
    """Return hexadecimal digits that stand for some numbers and texts, or for tuples and lists of those."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:_DIGITS]


def file_digest(path: Path) -> str:
    """Return a digest of a file's content. Only the ends of a `.kdt` are read."""
    with open_regular(path) as file:
        if path.suffix.lower() == ".kdt":
            return tree_digest(file, _MARKED_END)
        return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()[:_DIGITS]


def tree_digest(file: BinaryIO, each_end: int = 32 << 20) -> str:
    """Return a digest of a `.kdt` from its size and from `each_end` bytes at each end.

    That tells such files apart, since the checksums of the middle are stored at the end.
    """
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data, memoryview(data) as view:
        ends = hashlib.sha256(view[:each_end])
        ends.update(view[each_end:][-each_end:])
        return f"{len(view)}-{ends.hexdigest()}"


def put_stamp(output: Path, subject: str, *facts: object) -> None:
    """Note some facts on one of our own files, such as the sizes and times for which a digest was right.

    The note is an extended attribute, so the file's bytes do not depend on it. Not every system keeps one.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(output, f"user.kdrender.{subject}", digest(*facts).encode())


def has_stamp(output: Path, subject: str, *facts: object) -> bool:
    """Tell whether `put_stamp` last noted these same facts on this file."""
    return _stamp_of(output, subject) == digest(*facts).encode()


def has_other_stamp(output: Path, subject: str, *facts: object) -> bool:
    """Tell whether this file has a stamp, and that is of other facts than these."""
    return _stamp_of(output, subject) not in (None, digest(*facts).encode())


def _stamp_of(output: Path, subject: str) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(output, f"user.kdrender.{subject}")
    return None
