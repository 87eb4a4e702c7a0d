"""Digests of values and of files, and stamps that save reading a file again."""

import hashlib
import os
import sys
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import cast

from kdrender.files import open_regular

_DIGITS = 32
_TREE_END = 1 << 16  # bytes. A `.kdt` ends with its sections' checksums, and its header has the checksum of those


def digest(*values: object) -> str:
    """Return hexadecimal digits that stand for some numbers and texts, or for tuples and lists of those."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:_DIGITS]


def file_digest(path: Path) -> str:
    with open_regular(path) as file:
        if path.suffix.lower() != ".kdt":
            return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()[:_DIGITS]
        start = file.read(_TREE_END)
        file.seek(max(os.fstat(file.fileno()).st_size - _TREE_END, 0))
        return hashlib.sha256(start + file.read()).hexdigest()[:_DIGITS]


def put_stamp(output: Path, subject: str, *facts: object) -> None:
    """Note on one of our own files that a digest was right while some files had these sizes and times.

    The note is an extended attribute, so the file's bytes do not depend on it. Losing it costs only time.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(output, f"user.kdrender.{subject}", digest(*facts).encode())


def has_stamp(output: Path, subject: str, *facts: object) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(output, f"user.kdrender.{subject}") == digest(*facts).encode()
    return False
