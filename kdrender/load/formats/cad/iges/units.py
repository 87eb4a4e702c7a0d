"""Finds an IGES file's own unit of length, in metres."""

import re

from kdrender.load.formats.cad.iges import SECTION_COLUMN
from kdrender.load.parsing.words import padded

_MILLIMETER = 1e-3  # the unit of a file that names none that is known

# An IGES file gives its unit as a flag or, where that is 3, as a name.
_IGES_UNITS = {1: 0.0254, 2: 1e-3, 4: 0.3048, 5: 1609.344, 6: 1.0, 7: 1e3, 8: 2.54e-5, 9: 1e-6, 10: 0.01, 11: 2.54e-8}
_IGES_FLAGS = {"IN": 1, "INCH": 1, "MM": 2, "FT": 4, "MI": 5, "M": 6, "KM": 7, "MIL": 8, "UM": 9, "CM": 10, "UIN": 11}
_DEFAULT_FLAG = 1
_FLAG_PLACE = 13  # among the global parameters, from 0. The name comes next
_HOLLERITH = re.compile(r" *(\d+)H")  # starts a string with its length


def iges_unit(data: bytes) -> float:
    """Return the unit of an IGES file."""
    parameters = _global_parameters(data, _FLAG_PLACE + 2)
    flag_text, name = padded(parameters[_FLAG_PLACE:], 2, "")
    flag: int | None = int(flag_text) if flag_text.isdecimal() else _DEFAULT_FLAG
    if flag not in _IGES_UNITS:
        flag = _IGES_FLAGS.get(name.upper())
    return _MILLIMETER if flag is None else _IGES_UNITS[flag]


def _global_parameters(data: bytes, count: int) -> list[str]:
    """Return up to `count` parameters from the start of an IGES file's global section."""
    lines = data[: 1 << 20].decode("latin-1").splitlines()
    text = "".join(line[:SECTION_COLUMN] for line in lines if line.startswith("G", SECTION_COLUMN))
    delimiter = text[2] if text.startswith("1H") else ","  # the first parameter may choose another
    parameters: list[str] = []
    start = 0
    while start < len(text) and len(parameters) < count:
        length = 0
        if string := _HOLLERITH.match(text, start):  # which may have the delimiter in it
            start = string.end()
            length = int(string[1])
        end = text.find(delimiter, start + length)
        if end < 0:
            end = len(text)
        parameters.append(text[start:end].strip())
        start = end + 1
    return parameters
