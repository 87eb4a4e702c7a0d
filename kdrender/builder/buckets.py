"""Piles of rows on their way to regions: in memory while there is room, and in a scratch file after that."""

import tempfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from kdrender.builder.records import Rows
from kdrender.errors import explaining
from kdrender.load.model import CHUNK

_OVERHEAD = 200  # bytes for an array, apart from its data


class Pile:
    """Rows of 32-bit words in the order in which they came, wherever they are kept."""

    def __init__(self) -> None:
        self.count = self.width = 0
        self.spilled = array("q")  # an offset and a count of rows, in turn
        self.held: list[Rows] = []


class Yard(ExitStack):
    """Keeps all the piles of one build. Its scratch file has no name, so nothing can leave it behind."""

    def __init__(self, room: float, folder: Path) -> None:
        super().__init__()
        self._room, self._folder = room, folder
        self._holding: dict[Pile, None] = {}
        self._held_bytes = 0
        self._scratch: IO[bytes] | None = None

    def add(self, pile: Pile, rows: Rows) -> None:
        pile.held.append(rows)
        pile.count, pile.width = pile.count + len(rows), rows.shape[1]
        self._holding[pile] = None
        self._held_bytes += rows.nbytes + _OVERHEAD
        if self._held_bytes > self._room:
            self._spill()

    def _spill(self) -> None:
        with explaining(self._folder, "write scratch data there", "free some room, or choose another --tmp-dir"):
            if self._scratch is None:
                self._scratch = self.enter_context(tempfile.TemporaryFile(dir=self._folder, buffering=0))  # noqa: SIM115
            for pile in self._holding:
                pile.spilled.extend((self._scratch.seek(0, 2), sum(map(len, pile.held))))
                for rows in _joined(pile.held):
                    unwritten = rows.data.cast("B")
                    while unwritten:
                        unwritten = unwritten[self._scratch.write(unwritten) :]
                pile.held = []
        self._holding, self._held_bytes = {}, 0

    def chunks(self, pile: Pile) -> Iterator[Rows]:
        """Safe to use while other piles grow, though that may spill this one."""
        spilled, held = pile.spilled[:], pile.held
        for offset, count in zip(spilled[::2], spilled[1::2], strict=True):
            for first in range(0, count, CHUNK):
                assert self._scratch is not None
                self._scratch.seek(offset + 4 * pile.width * first)
                words = np.fromfile(self._scratch, np.float32, min(CHUNK, count - first) * pile.width)
                yield words.reshape(-1, pile.width)
        yield from _joined(held)

    def drain(self, pile: Pile) -> Iterator[Rows]:
        """Its chunks for the last time, for other piles to take up to twice over."""
        if pile.held and self._held_bytes + 3 * 4 * pile.width * pile.count > self._room:
            self._spill()
        yield from self.chunks(pile)
        self.discard(pile)

    def read(self, pile: Pile) -> Rows:
        rows, filled = np.empty((pile.count, pile.width), np.float32), 0
        for chunk in self.chunks(pile):
            rows[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
        return rows

    def discard(self, pile: Pile) -> None:
        self._held_bytes -= sum(rows.nbytes + _OVERHEAD for rows in pile.held)
        self._holding.pop(pile, None)
        pile.held, pile.spilled = [], array("q")


def _joined(parts: list[Rows]) -> Iterator[Rows]:
    """The same rows, in arrays of a chunk or so."""
    first = count = 0
    for end, part in enumerate(parts, 1):
        count += len(part)
        if count >= CHUNK or end == len(parts):
            yield np.concatenate(parts[first:end]) if end - first > 1 else part
            first, count = end, 0
