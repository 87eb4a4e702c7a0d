"""Reads the elements of an ASCII PLY, which has a record on each line.

All its numbers are parsed at once, as doubles, whatever types the header declares. Each property is then gathered from
all its element's lines at once.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.ply.header import Column, Columns, Ply, PlyElement, parse_header
from kdrender.load.source import Source
from kdrender.text import MICROSOFT_NAN, are_numbers, line_of

_END_OF_HEADER = re.compile(r"(?m)^\s*end_header.*\n?")


class _Lines(NamedTuple):
    """Lines of data. Those of line k are `numbers[starts[k] : ends[k]]`."""

    numbers: NDArray[np.float64]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def only(self, rows: slice) -> "_Lines":
        return _Lines(self.numbers, self.starts[rows], self.ends[rows])


def read_text_elements(source: Source, text: str) -> Ply:
    """Return the elements in the text of a whole file."""
    end_of_header = _END_OF_HEADER.search(text)
    data_start = end_of_header.end() if end_of_header else len(text)
    ply = parse_header(source, text[:data_start])
    source.check_commas(text[data_start:], first_line=line_of(text, data_start))

    texts = [line for line in text[data_start:].split("\n") if line.strip() and not line.startswith("comment")]
    with_data = {name: element for name, element in ply.elements.items() if element.count and element.properties}
    promised = sum(element.count for element in with_data.values())
    if len(texts) < promised:
        raise source.truncated(f"its header promises {promised:,} lines of data, and it has {len(texts):,}")
    if len(texts) > promised:
        source.check_surplus(len(texts) - promised, "lines")

    try:
        lines = _parse_lines(texts)
    except ValueError:
        for line in texts:
            if not are_numbers(MICROSOFT_NAN.sub("nan", line)):
                number = line_of(text, text.index(line, data_start))
                raise source.error(f"line {number} holds something other than numbers: {line.strip()[:40]}") from None
        raise

    first = 0
    for name, element in with_data.items():
        end = first + element.count
        columns = _columns(source, name, element, lines.only(slice(first, end)), ends_the_file=end == promised)
        element.chunks = partial(_one_chunk, columns)
        first = end
    return ply


def _parse_lines(texts: list[str]) -> _Lines:
    """Return the numbers on some lines, or raise a ValueError if a word is no number."""
    joined = "\n".join(texts)
    if "#" in joined or "(" in joined:  # which is far quicker to ask than the pattern
        joined = MICROSOFT_NAN.sub("nan", joined)
    numbers = np.fromstring(joined, sep=" ")
    widths = np.array([len(line.split()) for line in texts], np.int64)
    if len(numbers) != widths.sum():
        raise ValueError("its words are not one to a number")
    ends = np.cumsum(widths)
    return _Lines(numbers, ends - widths, ends)


def _columns(source: Source, name: str, element: PlyElement, lines: _Lines, ends_the_file: bool) -> Columns:
    """Return all the columns of an element, from its lines.

    Numbers after a line's last property are ignored. A last list that has too few numbers is taken as it is, except on
    the file's last line, where it shows that the file was cut off.
    """
    columns = {}
    at = lines.starts  # where the next property starts, on each line
    for key, declared in element.properties.items():
        if (at >= lines.ends).any():
            raise source.truncated(f"a line of {name} stops short")
        first_numbers = lines.numbers[at]
        at = at + 1
        if not declared.is_list:
            columns[key] = Column(first_numbers, np.ones(element.count, np.int64))
            continue

        lengths = np.trunc(first_numbers)
        left_on_line = lines.ends - at
        if ends_the_file and lengths[-1] > left_on_line[-1]:
            raise source.truncated("its last line stops short")
        if not np.isfinite(lengths).all():
            raise source.error(f"a line of {name} does not give the length of its {key}")
        sizes = np.clip(lengths, 0, left_on_line).astype(np.int64)
        places_in_column = np.cumsum(sizes) - sizes
        places_in_numbers = np.arange(sizes.sum()) + np.repeat(at - places_in_column, sizes)
        columns[key] = Column(lines.numbers[places_in_numbers], sizes)
        at = at + sizes
    return columns


def _one_chunk(columns: Columns, keys: Iterable[str]) -> Iterator[Columns]:
    yield {key: columns[key] for key in keys}
