"""The kernel that reads an OBJ's vertices and faces. It stops at any other line that may matter, and at a bad one."""

from typing import NamedTuple

import numpy as np

from kdrender.lanes import entry, inline
from kdrender.lanes.layout import Bytes, DoubleRows, Doubles, IntRows, Ints, Longs
from kdrender.lanes.scalars import byte_at
from kdrender.load.formats.obj.numbers import (
    BACKSLASH,
    BAD,
    HASH,
    NEWLINE,
    POWERS_OF_TEN,
    SLASH,
    SPACE,
    ends_word,
    read_integer,
    read_number,
)

ABSENT, OUT_OF_RANGE = -1, (1 << 31) - 1  # in place of an index
# What is counted in a block. `HIGHEST` is the highest index of a vertex, and `HIGHEST_AT` the position of its line.
VERTICES, UVS, NORMALS, CORNERS, POLYGONS, TRIANGLES, COLORED, HIGHEST, HIGHEST_AT = range(9)
_F, _G, _N, _O, _S, _T, _V, _CAPITAL_M = b"fgnostvM"


class Block(NamedTuple):
    """What some lines hold."""

    vertices: DoubleRows  # each with its colour, or with NaNs
    uvs: DoubleRows
    normals: DoubleRows
    corners: IntRows  # of a vertex, a UV and a normal, from 0
    sizes: Ints  # of the polygons
    counts: Longs
    before: Longs  # the counts of all earlier blocks
    powers: Doubles

    @classmethod
    def with_room_for(cls, size: int) -> "Block":
        """For so many bytes of text. Only the pages that get used take memory."""
        tables = [np.empty((size // shortest + 1, width)) for shortest, width in ((8, 6), (5, 2), (9, 3))]
        corners, sizes = np.empty((size // 2 + 1, 3), np.int32), np.empty(size // 8 + 1, np.int32)
        vertices, uvs, normals = tables
        counts, before = np.zeros((2, HIGHEST_AT + 1), np.int64)
        return cls(vertices, uvs, normals, corners, sizes, counts, before, POWERS_OF_TEN)


@inline
def _next_word(text: Bytes, at: int) -> int:
    """Past blanks, and past the end of a line that a backslash continues."""
    while True:
        while byte_at(text, at) <= SPACE and byte_at(text, at) != NEWLINE:
            at += 1
        if byte_at(text, at) != BACKSLASH:
            return at
        end = at + 1
        while byte_at(text, end) <= SPACE and byte_at(text, end) != NEWLINE:
            end += 1
        if byte_at(text, end) != NEWLINE:
            return at
        at = min(end + 1, len(text) - 1)


@inline
def _ends_statement(byte: int) -> bool:
    return (byte == NEWLINE) | (byte == HASH)


@inline
def _read_numbers(text: Bytes, at: int, rows: DoubleRows, row: int, powers: Doubles) -> tuple[int, int]:
    """Up to a row's worth. Returns their count, and the position after them."""
    for count in range(rows.shape[1]):
        at = _next_word(text, at)
        if _ends_statement(byte_at(text, at)):
            return count, at
        rows[row, count], at = read_number(text, at, powers)
        if at == BAD:
            return 0, BAD
    return rows.shape[1], at


@inline
def _read_vertex(text: Bytes, at: int, block: Block, kind: int) -> int:
    rows, row = block.vertices if kind == VERTICES else block.uvs if kind == UVS else block.normals, block.counts[kind]
    count, at = _read_numbers(text, at, rows, row, block.powers)
    if count < (1 if kind == UVS else 3):
        return BAD
    if kind == UVS and count == 1:
        rows[row, 1] = 0
    elif kind == VERTICES and count < 6:
        rows[row, 3] = rows[row, 4] = rows[row, 5] = np.nan
    block.counts[kind] += 1
    block.counts[COLORED] += count == 6
    return at


@inline
def _read_face(text: Bytes, at: int, block: Block) -> int:
    """One of fewer than three corners has no area, and is skipped."""
    counts, line = block.counts, at
    corner, at = counts[CORNERS], _next_word(text, at)
    while not _ends_statement(byte_at(text, at)):
        for kind in range(3):
            index = 0
            if kind == VERTICES or byte_at(text, at) == SLASH:
                at += kind != VERTICES
                if kind == VERTICES or not (ends_word(byte_at(text, at)) or byte_at(text, at) == SLASH):
                    index, at = read_integer(text, at)
                    if at == BAD:
                        return BAD
            index = (
                max(index + block.before[kind] + counts[kind], ABSENT) if index < 0 else min(index - 1, OUT_OF_RANGE)
            )
            if kind == VERTICES:
                index = OUT_OF_RANGE if index == ABSENT else index
                if index > counts[HIGHEST]:
                    counts[HIGHEST], counts[HIGHEST_AT] = index, line
            block.corners[corner, kind] = index
        at += byte_at(text, at) == SLASH
        if not ends_word(byte_at(text, at)):
            return BAD
        corner, at = corner + 1, _next_word(text, at)
    if corner - counts[CORNERS] >= 3:
        block.sizes[counts[POLYGONS]] = corner - counts[CORNERS]
        counts[TRIANGLES] += corner - counts[CORNERS] - 2
        counts[CORNERS], counts[POLYGONS] = corner, counts[POLYGONS] + 1
    return at


@entry
def parse_lines(text: Bytes, start: int, block: Block) -> int:
    """Returns the start of the line that it stops at, or the text's length."""
    while start < len(text):
        at = _next_word(text, start)
        key = byte_at(text, at)
        second = byte_at(text, at + (key != NEWLINE))
        third = byte_at(text, at + 2) if key != NEWLINE and second != NEWLINE else NEWLINE
        if key == _V and second <= SPACE:
            at = _read_vertex(text, at + 1, block, VERTICES)
        elif key == _V and third <= SPACE and (second == _T) | (second == _N):
            at = _read_vertex(text, at + 2, block, UVS if second == _T else NORMALS)
        elif key == _F and (second <= SPACE or (second == _O and third <= SPACE)):
            at = _read_face(text, at + 1 + (second == _O), block)
        elif not (
            key == NEWLINE or (key == HASH and second != _CAPITAL_M) or ((key == _G) | (key == _S) and second <= SPACE)
        ):
            at = BAD
        if at == BAD:
            return start
        while byte_at(text, at) != NEWLINE:
            at += 1
        start = at + 1
    return start
