"""Opens a PLY file as its elements, whatever they describe."""

import re

from kdrender.load.formats.ply.binary import locate_element
from kdrender.load.formats.ply.header import Ply, parse_header
from kdrender.load.formats.ply.text import read_text_elements
from kdrender.load.source import Source
from kdrender.text import decoded

_LONGEST_HEADER = 1 << 20  # bytes
_BINARY_HEADER = re.compile(rb"[\r\n][ \t]*format\s+binary.*?[\r\n]end_header[ \t]*(\r?\n|\r)", re.DOTALL)
_TEXT_GROWTH = 30  # bytes of memory for each byte of an ASCII file
_HARMLESS_TAIL = 64  # bytes after the last element


def read_elements(source: Source) -> Ply:
    """Return a file's elements. A binary file is mapped, and an ASCII one is read whole."""
    data = source.mapped()
    start = data[:_LONGEST_HEADER].tobytes()
    binary_header = _BINARY_HEADER.search(start)
    if not binary_header:
        text = decoded(start)
        if "end_header" in text:  # or else its start is enough to refuse it
            text = decoded(source.whole(_TEXT_GROWTH))
        return read_text_elements(source, text)

    position = binary_header.end()
    ply = parse_header(source, decoded(start[:position]))
    for name, element in ply.elements.items():
        position = locate_element(source, name, element, data, position)
    left_over = len(data) - position
    if left_over > _HARMLESS_TAIL and data[position:].any():  # zeros are padding
        source.check_surplus(left_over, "bytes")
    return ply
