"""The compile cache. A file's name covers all that went into it, and its content has a checksum.

So no file is ever stale, one that is damaged counts as missing, and reading needs no lock and no leave to write.
"""

import hashlib
import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import platformdirs

_IMPORT = re.compile(rb"\nfrom (kdrender[\w.]*) import (\([^)]*\)|.*)")  # every module opens with a docstring
_ROOT = f"{Path(__file__).parents[2]}{os.sep}"
_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("kdrender"))


def can_keep() -> bool:
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    return os.access(cache_folder(), os.W_OK)


class Cached:
    """The place of one kernel's code for one target."""

    def __init__(self, name: str, sources: str, target: str) -> None:
        """`sources` is a fingerprint. An empty one says that they are unknown, and then nothing is kept."""
        tools = hashlib.sha256(f"{sys.implementation.cache_tag} {llvmlite.__version__} {target}".encode())
        self._file = cache_folder() / tools.hexdigest()[:12] / sources / name if sources else None

    def read(self) -> bytes | None:
        with suppress(OSError):
            data = self._file.read_bytes() if self._file else b""
            if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
                return data[_DIGEST_BYTES:]
        return None

    def write(self, code: bytes) -> None:
        """A folder that is full or read-only costs a later run its time, and no more."""
        if self._file:
            draft = self._file.with_name(f".{os.urandom(8).hex()}")  # another process may be about to read the file
            with suppress(OSError):
                try:
                    self._file.parent.mkdir(parents=True, exist_ok=True)
                    draft.write_bytes(hashlib.sha256(code).digest() + code)
                    draft.replace(self._file)
                finally:
                    draft.unlink(missing_ok=True)


@cache
def fingerprint(module: str) -> str:
    """A hash of a module and all of ours that it imports, or nothing if its source is not there.

    Ask as the module is imported: by the time that it is compiled, an upgrade may have replaced the files.
    """
    reached, waiting = set[str](), {module}
    while waiting:
        reached |= waiting
        waiting = {imported for name in waiting for imported in _imports(name)} - reached
    sources = b"".join(_source(name) for name in sorted(reached))
    return hashlib.sha256(sources).hexdigest()[:16] if _source(module) else ""


@cache
def _source(module: str) -> bytes:
    """Empty for a name that is no module."""
    stem = _ROOT + module.replace(".", os.sep)
    path = f"{stem}/__init__.py" if _is_package(module) else f"{stem}.py"
    return Path(path).read_bytes() if os.path.isfile(path) else b""


@cache
def _is_package(module: str) -> bool:
    return os.path.isdir(_ROOT + module.replace(".", os.sep))


@cache
def _imports(module: str) -> list[str]:
    """By a pattern, since parsing every module would take longer than all the rest of a start."""
    statements = [(package.decode(), names.decode()) for package, names in _IMPORT.findall(_source(module))]
    in_packages = [(package, names) for package, names in statements if _is_package(package)]
    members = {f"{package}.{name}" for package, names in in_packages for name in re.findall(r"\w+", names)}
    return [package for package, _ in statements] + list(filter(_source, members))
