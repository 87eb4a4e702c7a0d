"""Checks for values from users. Each returns the value in its one proper form, or raises ValueError with the rule."""

import difflib
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields
from typing import Any

from kdrender.errors import UsageError

Triple = tuple[float, float, float]
Check = Callable[[Any], Any]


OWN_COLORS = "file"  # in place of a colour
LONGEST_SIDE = 32768
MOST_PIXELS = 1 << 27
LARGEST = 1e30  # of any number that ends up as a float32


def number(low: float = -LARGEST, high: float = LARGEST, *, exclusive: bool = False) -> Callable[[Any], float]:
    def check(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise ValueError("must be a finite number")
        if not (low < float(value) < high if exclusive else low <= float(value) <= high):
            lower = f"{'above' if exclusive else 'at least'} {low:g}"
            upper = f"{'below' if exclusive else 'at most'} {high:g}"
            raise ValueError(f"must be {lower if high == LARGEST and float(value) <= low else f'{lower} and {upper}'}")
        return float(value)

    return check


def whole(low: int, high: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
            raise ValueError(f"must be a whole number from {low} to {high}")
        return int(value)

    return check


def one_of(*names: str) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if not isinstance(value, str) or value not in names:
            raise ValueError(f"must be one of {', '.join(names)}")
        return value

    return check


def switch(value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise ValueError("must be true or false")
    return bool(value)


def triple(value: Any, each: Callable[[Any], float] | None = None) -> Triple:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable) or len(parts := list(value)) != 3:
        raise ValueError("must be three numbers")
    x, y, z = map(each or number(), parts)
    return x, y, z


def linear_from_srgb(level: float) -> float:
    return level / 12.92 if level <= 0.04045 else math.pow((level + 0.055) / 1.055, 2.4)


def color(value: Any, brightest: float = LARGEST) -> Triple:
    if not isinstance(value, str):
        return triple(value, number(0, brightest))
    if not re.fullmatch("#[0-9a-fA-F]{6}", value):
        raise ValueError("must be three linear numbers, or sRGB as #rrggbb")
    return triple(linear_from_srgb(level / 255) for level in bytes.fromhex(value[1:]))


def reflectance(value: Any) -> Triple:
    return color(value, brightest=1)


def reflectance_or_file(value: Any) -> Triple | str:
    if isinstance(value, str) and not value.startswith("#") and value != OWN_COLORS:
        raise ValueError(f"must be three linear numbers, sRGB as #rrggbb, or {OWN_COLORS}")
    return value if isinstance(value, str) and value == OWN_COLORS else reflectance(value)


def resolution(value: Any) -> tuple[int, int]:
    sides = value if isinstance(value, Iterable) and not isinstance(value, str) else (value, value)
    try:
        width, height = map(whole(1, LONGEST_SIDE), sides)
    except ValueError:
        raise ValueError(f"must be one whole number, or a width and a height, from 1 to {LONGEST_SIDE}") from None
    if width * height > MOST_PIXELS:
        raise ValueError(f"must have at most {MOST_PIXELS:,} pixels")
    return width, height


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be a name")
    return value


def path_text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not (path := os.fsdecode(value)) or "\0" in path:
        raise ValueError("must be a path")
    return path


def device(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", value):
        raise ValueError("must be cpu, cuda, or cuda:N with a card's number")
    return value


def _with_unit(units: dict[str, int], example: str) -> Callable[[Any], float]:
    def check(value: Any) -> float:
        if isinstance(value, str):
            match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", value.lower())
            if not match or match[2] not in units:
                raise ValueError(f"must be a number with a unit, such as {example}")
            value = float(match[1]) * units[match[2]]
        return positive(value)

    return check


positive = number(1 / LARGEST)


def length_or_auto(value: Any) -> float | str:
    if isinstance(value, str) and value != "auto":
        raise ValueError("must be auto, or a length")
    return value if isinstance(value, str) else positive(value)


_BYTES = {"": 1, "b": 1} | {p + s: 1024**n for n, p in enumerate("kmgt", 1) for s in ("", "b", "ib")}
size = _with_unit(_BYTES, "500M or 2G")


duration = _with_unit({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}, "30s, 5m or 2h")


def _shown(value: Any) -> str:
    text = " ".join(str(value).split())[:60] or "nothing"
    looks_right = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false", text.lower())
    return f'the text "{text}"' if looks_right else text


def checked(given: Mapping[str, Any], checks: Mapping[str, Check], where: str = "") -> dict[str, Any]:
    """The values that were given, each in its one proper form. `where` leads every complaint."""
    values = {}
    for name, value in given.items():
        if name not in checks:
            nearest = difflib.get_close_matches(str(name), checks, n=1, cutoff=0)
            raise UsageError(f"{where}{name} is not known; the nearest known name is {nearest[0]}")
        try:
            if value is not None:
                values[name] = checks[name](value)
        except (ValueError, TypeError, OverflowError) as error:
            raise UsageError(f"{where}{name} {error}, not {_shown(value)}") from None
    return values


def check_one(name: str, value: Any, check: Check) -> Any:
    return checked({name: value}, {name: check}).get(name)


def checked_field(default: Any, check: Check, **metadata: Any) -> Any:
    return field(default=default, metadata={"check": check, **metadata})


def checks_of(record: type) -> dict[str, Check]:
    return {member.name: member.metadata["check"] for member in fields(record) if "check" in member.metadata}
