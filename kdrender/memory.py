"""The memory budget. It counts private memory: the pages of a mapped file are the system's to take back."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import psutil

from kdrender.errors import TooLittleMemory, size_text

MIB = 1 << 20
LEAST = 320 * MIB  # builds any ordinary model that is streamed
WORKER = 100 * MIB  # a worker process before its first task
_INTERPRETER = 30 * MIB  # what is there before a budget starts to count
_FOOTPRINT = 9  # where macOS puts ri_phys_footprint

# For each version of Linux's control groups: its root, its limits, its use, and the part of that which can be dropped.
_GROUPS = {
    "": (Path("/sys/fs/cgroup"), ("memory.max", "memory.high"), "memory.current", "inactive_file"),
    "memory": (
        Path("/sys/fs/cgroup/memory"),
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}
_MEMBERSHIP = Path("/proc/self/cgroup")


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *_free_in_containers()])


def _free_in_containers() -> Iterator[int]:
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, own = line.split(":", 2)
        for group in (PurePosixPath(own), *PurePosixPath(own).parents) if controller in _GROUPS else ():
            root, limits, use, cached = _GROUPS[controller]
            for limit in limits:
                with suppress(OSError, ValueError, KeyError):  # it is out of sight, or the limit is "max"
                    folder = root / group.relative_to("/")
                    counts = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                    yield int((folder / limit).read_text()) - int((folder / use).read_text()) + int(counts[cached])


def private_memory(pid: int | None = None) -> int:
    """Each system has its own way to leave out the pages of mapped files."""
    if sys.platform == "darwin":
        usage = (ctypes.c_uint64 * 12)()  # rusage_info_v0
        ctypes.CDLL(None).proc_pid_rusage(pid or os.getpid(), 0, usage)
        return int(usage[_FOOTPRINT])
    memory: Any = psutil.Process(pid).memory_info()
    return int(memory.pagefile if sys.platform == "win32" else memory.rss - getattr(memory, "shared", 0))


def memory_limit(asked: float | None) -> float:
    return asked or max(free_memory() / 2, LEAST)


def flag_for(size: float) -> str:
    """With a little to spare, since no two runs use quite the same."""
    return f"--max-memory {max(math.ceil(size / MIB / 16 + 0.5) * 16, LEAST // MIB)}M"


class Budget:
    """One build's. What a calling program held before the build began is not counted."""

    def __init__(self, asked: float | None, name: object) -> None:
        self.limit, self._before = memory_limit(asked), private_memory()
        self._unchecked = 0.0
        if self.limit < LEAST:
            raise self.too_small(name, "a build", 0)

    @property
    def used(self) -> int:
        return _INTERPRETER + max(private_memory() - self._before, 0)

    def too_small(self, name: object, purpose: str, needed: float, alternative: str = "") -> TooLittleMemory:
        error = TooLittleMemory(
            f"{name}: a memory budget of {size_text(self.limit)} is too small for {purpose}; "
            f"{alternative and f'{alternative}, or '}give at least {flag_for(needed)}"
        )
        error.needed = needed
        return error

    def reserve(self, name: object, purpose: str, size: float, alternative: str) -> None:
        """For what is loaded whole. The budget that is named leaves room for the build that follows."""
        self._unchecked += size
        if self._unchecked < MIB:  # asking the system takes longer than a small step does
            return
        self._unchecked = 0
        if self.used + size > self.limit:
            raise self.too_small(name, purpose, max(self.used + size, LEAST + size / 2), alternative)
