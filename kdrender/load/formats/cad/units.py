"""A CAD file's own unit of length, in metres."""

import re
from collections import Counter

_PREFIXES = {b"KILO": 1e3, b"DECI": 0.1, b"CENTI": 0.01, b"MILLI": 1e-3, b"MICRO": 1e-6, b"NANO": 1e-9}
_IGES_UNITS = {1: 0.0254, 2: 1e-3, 4: 0.3048, 5: 1609.344, 6: 1.0, 7: 1e3, 8: 2.54e-5, 9: 1e-6, 10: 0.01, 11: 2.54e-8}
_IGES_NAMES = {"IN": 1, "INCH": 1, "MM": 2, "FT": 4, "MI": 5, "M": 6, "KM": 7, "MIL": 8, "UM": 9, "CM": 10, "UIN": 11}
_UNIT_FLAG = 13  # its place among the global parameters, from 0
_DERIVED = rb"(?:(\d+\.\d*(?:[eE][-+]?\d+)?)\s*\)?|')\s*,\s*#(\d+)"  # a factor or a name, and the unit that it rests on
_USUAL = 1e-3


def step_unit(data: bytes) -> float:
    """An assembly's parts may each have their own. This is the commonest."""
    about_length = re.finditer(
        rb"#(\d+)\s*=\s*([^;'#]*(?:LENGTH_UNIT|MEASURE_WITH_UNIT|CONVERSION_BASED_UNIT)[^;]*);", data
    )
    entities = {found[1]: found[2] for found in about_length}

    def meters(entity: bytes, depth: int = 0) -> float:
        if si := re.search(rb"SI_UNIT\s*\(\s*(?:\.(\w+)\.|\$)\s*,\s*\.METRE", entity):
            return _PREFIXES.get(si[1], 1.0)
        if depth > 4 or not (base := re.search(_DERIVED, entity)):
            return _USUAL
        return float(base[1] or 1) * meters(entities.get(base[2], b""), depth + 1)

    contexts = re.findall(rb"GLOBAL_UNIT_ASSIGNED_CONTEXT\s*\([^;()]*\(([^;()]*)\)", data)
    units = (entities.get(number, b"") for context in contexts for number in re.findall(rb"#(\d+)", context))
    counts = Counter(meters(unit) for unit in units if b"LENGTH_UNIT" in unit)
    return next((unit for unit, _ in counts.most_common() if 1e-12 < unit < 1e12), _USUAL)


def iges_unit(data: bytes) -> float:
    text = "".join(line[:72] for line in data[: 1 << 20].decode("latin-1").splitlines() if line[72:73] == "G")
    comma, at, parameters = text[2] if text.startswith("1H") else ",", 0, list[str]()
    while at < len(text) and len(parameters) <= _UNIT_FLAG + 1:
        string = re.compile(r" *(\d+)H").match(text, at)  # its length comes first
        end = text.find(comma, string.end() + int(string[1]) if string else at) % (len(text) + 1)
        parameters.append(text[string.end() if string else at : end].strip())
        at = end + 1
    flag, name = [*parameters[_UNIT_FLAG:], "", ""][:2]
    number = int(flag) if flag.isdecimal() else 1
    return _IGES_UNITS.get(number) or _IGES_UNITS[_IGES_NAMES.get(name.upper(), 2)]
