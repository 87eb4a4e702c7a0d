"""Keeps a mapped file's damage from going unnoticed, without reading much more of a large one than its rays do.

The walks mark the blocks in which they read nodes. After each piece of work, the regions in those blocks are checked.
"""

import os
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from kdrender.errors import KdrenderError
from kdrender.kdt.container import ALIGNMENT, Container, Section

CHECKED_WHOLE = 64 << 20  # bytes of a file that is checked when it is opened
_BULK = ("region", "texels", "hdri", "emitters")


@lru_cache(maxsize=64)
def _unchecked_in(version: object, bulk: frozenset[Section]) -> set[Section]:
    """Shared by all who map one version of one file, so that each section is checked once."""
    return set(bulk)


class Integrity:
    block_bits = 18

    def __init__(self, file: BinaryIO, container: Container, textures_of: Callable[[Section], list[int]]) -> None:
        """`textures_of` gives the positions of the bitmaps that a region's triangles use."""
        self._file, self._container, self._header = file, container, container.mapping[:ALIGNMENT]
        self._sections, self._textures_of = sorted(container.sections, key=lambda section: section.offset), textures_of
        self._starts = np.array([section.offset for section in self._sections])
        self.visits, self._settled = np.zeros((2, (container.size >> self.block_bits) + 1), bool)
        self._begin(os.fstat(file.fileno()))

    def _begin(self, facts: os.stat_result) -> None:
        self._container.verify([section for section in self._sections if section.name not in _BULK])
        self.version, self._settled[:] = (facts.st_dev, facts.st_ino, self._header, facts.st_mtime_ns), False
        large = self._container.size > CHECKED_WHOLE
        self.unchecked = _unchecked_in(self.version, frozenset(s for s in self._sections if large and s.name in _BULK))

    def check_unchanged(self) -> None:
        """A file that is written over in place changes under its mapping. One that is only touched does not."""
        container, facts = self._container, os.fstat(self._file.fileno())
        if (facts.st_size, facts.st_mtime_ns) == (container.size, self.version[-1]):
            return
        if facts.st_size != container.size or container.mapping[:ALIGNMENT] != self._header:
            raise KdrenderError(
                f"{container.name}: the file was cut short or written over while it was in use; "
                "open it again once it is whole, and replace it by renaming"
            )
        container.verify(self._sections if container.size <= CHECKED_WHOLE else [])
        self._begin(facts)

    def check(self, sections: Iterable[Section]) -> None:
        """A region's textures go with it."""
        for section in sections:
            if section in self.unchecked:
                self._container.verify([section])
                if section.name == "region":
                    self.check(s for s in self._sections_at(self._textures_of(section)) if s.name == "texels")
                self.unchecked.discard(section)

    def check_at(self, positions: ArrayLike) -> None:
        if self.unchecked:
            self.check(self._sections_at(positions))

    def _sections_at(self, positions: ArrayLike) -> list[Section]:
        return [self._sections[place - 1] for place in np.unique(np.searchsorted(self._starts, positions, "right"))]

    def check_visited(self) -> None:
        self.check_unchanged()
        if self.unchecked and len(blocks := np.flatnonzero(self.visits > self._settled)):
            self.check_at(blocks << self.block_bits)
            starting = np.flatnonzero(np.isin(self._starts >> self.block_bits, blocks))
            self.check(self._sections[place] for place in starting if self._sections[place].name == "region")
            self._settled[blocks] = True
