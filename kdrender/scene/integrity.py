"""Keeps a mapped file's damage from going unnoticed, without reading much more of a large one than its rays do.

The walks mark the blocks in which they read nodes and triangles. After each piece of work those are checked, with the
triangles' attributes and textures. What is checked at once is a span: a whole section, or a piece of a large region.
"""

import os
import zlib
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache, reduce
from operator import xor
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.kdt.container import ALIGNMENT, Container, Section, damaged
from kdrender.scene.regions import ATTRIBUTES
from kdrender.shapes.triangle import TRIANGLE_BYTES

CHECKED_WHOLE = 64 << 20  # bytes of a file that is checked when it is opened
PIECE = 1 << 16  # bytes of a region that have a checksum of their own
_PAST_A_MARK = 384  # bytes that may be read: a leaf of lines, or a block of a BVH with its extensions
_BULK = ("region", "texels", "hdri", "emitters", "checksums")
Positions = NDArray[np.int64]


def piece_checksums(parts: Iterable[NDArray[Any]]) -> list[int]:
    """Of a region that is made of these, with its padding."""
    data = [np.ascontiguousarray(part).reshape(-1).view(np.uint8) for part in parts]
    checksums, size = list[int](), 0
    for part in (*data, np.zeros(-sum(map(len, data)) % ALIGNMENT, np.uint8)):
        while len(piece := part[: PIECE - size % PIECE]):
            checksums.append(zlib.crc32(piece.data, checksums.pop() if size % PIECE else 0))
            part, size = part[len(piece) :], size + len(piece)
    return checksums


def _past_zeros(crc: int, size: int) -> int:
    """What the checksum of some bytes adds, by exclusive or, to that of the `size` bytes after them."""
    return zlib.crc32(bytes(size), crc) ^ zlib.crc32(bytes(size))


@cache
def _bits_past_zeros(size: int) -> list[int]:
    return [_past_zeros(1 << bit, size) for bit in range(32)]


def joined_checksum(checksums: list[int], size: int) -> int:
    """Of a region of `size` bytes, from those of its pieces. A CRC is linear, so the bytes need not be read again."""
    crc = 0
    for checksum in checksums[:-1]:
        crc = reduce(xor, (word for bit, word in enumerate(_bits_past_zeros(PIECE)) if crc >> bit & 1), checksum)
    return _past_zeros(crc, (size + -size % ALIGNMENT - 1) % PIECE + 1) ^ checksums[-1] if checksums else 0


class _Progress:
    """Shared by all who map one version of one file, so that each span is checked once."""

    def __init__(self) -> None:
        self.checked, self.complete = set[int](), False


@lru_cache(maxsize=64)
def _progress_of(version: object) -> _Progress:
    return _Progress()


class Integrity:
    block_bits = 14

    def __init__(
        self, file: BinaryIO, container: Container, description: SceneDescription, regions: NDArray[Any]
    ) -> None:
        self._regions = regions
        self._file = file
        self._container = container
        self._description = description
        self._header = container.mapping[:ALIGNMENT]
        self.visits, self._settled = np.zeros((2, (container.size >> self.block_bits) + 1), bool)
        self._begin(os.fstat(file.fileno()))

    def _begin(self, facts: os.stat_result) -> None:
        self._container.verify([section for section in self._container.sections if section.name not in _BULK])
        self.version, self._settled[:] = (facts.st_dev, facts.st_ino, self._header, facts.st_mtime_ns), False
        self._progress = _progress_of(self.version)

    @property
    def watching(self) -> bool:
        """Whether anything is still to be checked."""
        return self._container.size > CHECKED_WHOLE and not self._progress.complete

    def trust(self) -> None:
        self._progress.complete = True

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
        container.verify(container.sections if container.size <= CHECKED_WHOLE else [])
        self._begin(facts)

    def check_all(self) -> None:
        if self.watching:
            self._container.verify(self._container.sections)
            self.trust()

    def check_at(self, positions: Any) -> None:
        if self.watching:
            starts = np.unique(np.asarray(positions, np.int64) >> self.block_bits) << self.block_bits
            self._check_blocks(starts)

    def check_visited(self) -> None:
        self.check_unchanged()
        if self.watching and len(blocks := np.flatnonzero(self.visits > self._settled)):
            self._check_blocks(blocks << self.block_bits)
            self._settled[blocks] = True

    @cached_property
    def _spans(self) -> tuple[Positions, Positions, Positions, list[str]]:
        """Their starts, ends, checksums and names. A file without `checksums` has whole sections alone."""
        container, rows = self._container, list[tuple[int, int, int, str]]()
        container.verify([section for section in container.sections if section.name == "checksums"])
        listed = container.section("checksums", "<u4").tolist()
        pieces = iter(listed)
        for section in (section for section in container.sections if section.name in _BULK):
            if section.name == "region" and listed:
                starts = range(section.offset, section.end, PIECE)
                rows += [(start, min(start + PIECE, section.end), next(pieces, -1), section.name) for start in starts]
            else:
                rows.append((section.offset, section.end, section.crc, section.name))
        *numbers, names = zip(*sorted(rows), strict=True) if rows else ((), (), (), ())
        first, end, crc = (np.array(column, np.int64) for column in numbers)
        return first, end, crc, list(names)

    def _check(self, starts: Positions, ends: Positions) -> None:
        (first, end, crc, names), checked = self._spans, self._progress.checked
        lows, highs = np.searchsorted(end, starts, "right").tolist(), np.searchsorted(first, ends).tolist()
        for span in sorted(
            {span for low, high in zip(lows, highs, strict=True) for span in range(low, high)} - checked
        ):
            self._container.verify([Section(names[span], int(first[span]), int(end[span] - first[span]), crc[span])])
            checked.add(span)

    def _check_blocks(self, starts: Positions) -> None:
        ends = starts + (1 << self.block_bits) + _PAST_A_MARK
        self._check(starts, ends)
        if self._container.version > 1:  # instances and points choose materials too, so any texture may be wanted
            texels = np.array([s.offset for s in self._container.sections if s.name == "texels"], np.int64)
            self._check(texels, texels + 1)
        regions = self._regions
        lows = np.searchsorted(
            regions["start"] + regions["triangles"].astype(np.int64) * TRIANGLE_BYTES, starts, "right"
        )
        highs = np.searchsorted(regions["start"], ends)
        for number in sorted({n for low, high in set(zip(lows, highs, strict=True)) for n in range(low, high)}):
            inside = (lows <= number) & (number < highs)
            self._check_attributes(regions[number], starts[inside], ends[inside])

    def _check_attributes(self, region: Any, starts: Positions, ends: Positions) -> None:
        """Those of a region's triangles that lie in these stretches of the file."""
        start, count = int(region["start"]), int(region["triangles"])
        firsts, lasts = (
            np.clip((places - start) // TRIANGLE_BYTES + k, 0, count) for k, places in enumerate((starts, ends))
        )
        for name, words in ATTRIBUTES.items():
            if array := int(region[name]):
                self._check(start + array + 4 * words * firsts, start + array + 4 * words * lasts)
        used = {int(region["material"])}
        if array := int(region["materials"]):
            if not 0 < start + array <= self._container.size - 4 * count:
                raise damaged(self._container.name, "a region lies outside it")
            numbers = np.frombuffer(self._container.mapping, "<i4", count, start + array)
            used = set(np.unique(np.concatenate([numbers[a:b] for a, b in zip(firsts, lasts, strict=True)])).tolist())
        materials = (
            self._description.materials[number] for number in used if 0 <= number < len(self._description.materials)
        )
        bitmaps = np.array([use.bitmap.offset for material in materials for use in material.maps.values()], np.int64)
        self._check(bitmaps, bitmaps + 1)
