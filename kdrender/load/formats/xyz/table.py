"""Reads the numbers of a text file's points, a block of lines at a time."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.xyz.dialect import dialect_of, is_number, numbers_in, points_among
from kdrender.load.source import Source
from kdrender.progress import phase

_BLOCK = 1 << 20  # characters
_BLOCK_GROWTH = 12  # bytes of memory for each character of a block
_LONGEST_LINE = 1 << 16  # characters
_SAMPLED_LINES = 256
_MOST_COLUMNS = 1024


class Block(NamedTuple):
    """Whole lines of a file."""

    text: str
    first_line: int


def blocks_of(source: Source) -> Iterator[Block]:
    """Yield the file's text in blocks. Only the last may lack its last newline."""
    source.check_fits(min(source.path.stat().st_size, _BLOCK) * _BLOCK_GROWTH)
    with source.path.open("rb") as file, phase("reading", source.path.stat().st_size, "B") as advance:
        lines = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")
        first_line = 1
        reported = 0
        while text := lines.read(_BLOCK):
            rest_of_line = lines.readline(_LONGEST_LINE)
            text += rest_of_line
            next_line = first_line + text.count("\n")
            if len(rest_of_line) == _LONGEST_LINE:
                raise source.error(f"line {next_line} is far too long for a point", "export it as x y z on each line")
            yield Block(text.replace("\ufeff", "").replace("\x1a", ""), first_line)
            first_line = next_line
            advance(file.tell() - reported)
            reported = file.tell()


class Table:
    """The shape of a file's lines, as its first block shows it, and the reader of all its blocks."""

    def __init__(self, source: Source, first_block: Block) -> None:
        self._source = source
        lines = first_block.text.split("\n")
        filled = [line for line in lines if 0 < len(line) < _LONGEST_LINE and not line.isspace()]
        sampled_lines = filled[:: len(filled) // _SAMPLED_LINES + 1]
        self.dialect = dialect_of(source, sampled_lines)
        self.sample = points_among(self.dialect.rows(sampled_lines))  # the fields of some points
        if not self.sample:
            raise source.error("no line of it has three coordinates", "export it as x y z on each line")
        self.width = Counter(map(len, self.sample)).most_common(1)[0][0]
        if self.width > _MOST_COLUMNS:
            raise source.error(f"its lines have {self.width:,} columns", "export it as x y z on each line")

        header_length = self._header_length(lines)
        self.header = lines[:header_length]
        self.body = Block("\n".join(lines[header_length:]), header_length + 1)
        self.numeric = self._numeric_columns()

        header_rows = self.dialect.rows(self.header)
        self._repeatable = {tuple(row) for row in header_rows}  # files that were joined each bring their header
        self.counts = [int(row[0]) for row in header_rows if _is_count(row)][-1:]  # of each scan's points

    def _header_length(self, lines: list[str]) -> int:
        """Return the count of lines above the first point. Refuse a last one that is a point with a bad coordinate."""
        shared = set.intersection(*(set(numbers_in(row)) for row in self.sample))
        coordinates = sorted(shared)[:3]
        above: list[str] = []
        for length, line in enumerate(lines):
            (row,) = self.dialect.rows([line])
            if set(coordinates) <= set(numbers_in(row)):
                is_aligned = len(above) >= self.width - 1
                if is_aligned and len(shared.intersection(numbers_in(above))) >= len(shared) - 1:
                    cause = f"line {length} looks like a point, but lacks a coordinate"
                    raise self._source.error(cause, "correct it, or take it out")
                return length
            above = row
        raise AssertionError("the sample is among the lines")

    def _numeric_columns(self) -> list[int]:
        """Return the columns of numbers. Points' names and codes are none, though most of them may be numbers."""
        numeric: list[int] = []
        labels = []
        is_ragged = self.dialect.delimiter is None and len(set(map(len, self.sample))) > 1
        for place in range(self.width):
            fields = [row[place] for row in self.sample if place < len(row) and row[place].strip()]
            numbers = list(filter(is_number, fields))
            if 2 * len(numbers) > len(self.sample):
                numeric.append(place)
                if len(numbers) < len(fields) and "." not in "".join(numbers):
                    labels.append(place)
            elif is_ragged and len(numeric) >= 3:
                break  # a description may have any count of words
        return [place for place in numeric if place not in labels or numeric[0] < place < numeric[-1]]

    def fields(self, place: int) -> list[str]:
        """Return the sample's numbers in one column, as they are written."""
        return [row[place].strip() for row in self.sample if place < len(row) and is_number(row[place])]

    def typical(self, place: int) -> float:
        """Return the median size of the numbers in one column."""
        return median(abs(float(field)) for field in self.fields(place))

    def span(self, place: int) -> float:
        """Return how far the sample's greatest number in one column lies from its least."""
        numbers = list(map(float, self.fields(place)))
        return max(numbers) - min(numbers)

    def first_rows(self, columns: list[int]) -> NDArray[np.float64]:
        """Return the numbers in some columns of the first points, passing over any line that lacks one."""
        lines = self.body.text.split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES]
        rows = [row for row in self.dialect.rows(lines) if set(columns) <= set(numbers_in(row))]
        return np.array([[float(row[place]) for place in columns] for row in rows]).reshape(-1, len(columns))

    def read(self, block: Block, columns: list[int]) -> NDArray[np.float64]:
        """Return the numbers in some columns of a block, with a row for each point."""
        text = self.dialect.plain(block.text)
        if not text or text.isspace():
            return np.empty((0, len(columns)))
        lines = text.split("\n")
        needed = sorted(columns)
        if self.dialect.delimiter is None:  # between spaces, a missing value would move the later ones into its place
            needed = sorted({*columns, *(place for place in self.numeric if place > needed[0])})
        with suppress(ValueError):
            usecols = None if len(needed) == self.width else needed
            numbers = np.loadtxt(lines, delimiter=self.dialect.delimiter, usecols=usecols, comments=None, ndmin=2)
            if numbers.shape[1] == len(needed):
                return numbers[:, [needed.index(place) for place in columns]]
        return np.array(list(self._checked_rows(block, lines, columns, needed[-1]))).reshape(-1, len(columns))

    def _checked_rows(self, block: Block, lines: list[str], columns: list[int], last: int) -> Iterator[list[float]]:
        """Yield the numbers of each line that is a point, note the counts, and refuse the lines that are bad.

        A point's line reaches at least to the column `last`.
        """
        for index, line in enumerate(lines):
            row = line.split(self.dialect.delimiter)
            is_unfinished = index == len(lines) - 1  # it has no newline
            is_two_points = len(row) >= 2 * self.width - 1 and all(map(is_number, row))
            if len(row) > last and not is_two_points and (numbers := _numbers_at(row, columns)):
                yield numbers
            elif self.counts and _is_count(row) and not is_unfinished:
                self.counts.append(int(row[0]))
            elif "".join(row).strip() and tuple(row) not in self._repeatable:
                self._refuse(block, index, is_cut=is_unfinished and len(row) <= last)

    def _refuse(self, block: Block, index: int, is_cut: bool) -> NoReturn:
        number = block.first_line + index
        if is_cut:
            raise self._source.truncated(f"line {number} stops short")
        line = block.text.split("\n")[index].strip()[:60]
        cause = f"line {number} does not have the numbers that the other points have: {line!r}"
        raise self._source.error(cause, "correct it, or take it out")


def _numbers_at(row: list[str], columns: list[int]) -> list[float]:
    """Return the numbers in some of a row's fields, or an empty list if one of those is no number."""
    try:
        return [float(row[place]) for place in columns]
    except ValueError:
        return []


def _is_count(row: list[str]) -> bool:
    """Tell whether a row holds one whole number and nothing else."""
    return bool(row) and re.fullmatch(r"\s*[0-9]{1,18}\s*", row[0]) is not None and not "".join(row[1:]).strip()
