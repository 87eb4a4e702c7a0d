"""The checks that only options need.

Like those of `checks.py`, each returns its value in a standard form, or raises a `ValueError` that says what it must
be.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

from kdrender.checks import LARGEST, Check, Triple, color, number, one_of, path_text, reflectance, whole
from kdrender.image.aovs import AOVS
from kdrender.optics.camera import Camera

MOST_SAMPLES = 1 << 24
_NARROWEST = 1e-14  # of a range, as a share of its ends. Within that, they differ only by rounding


def background(value: Any) -> Triple | str:
    """Return a linear colour, or the word `transparent` or `sky`."""
    if isinstance(value, str) and not value.startswith("#"):
        if value not in ("transparent", "sky"):
            raise ValueError("must be transparent, sky, three linear numbers, or sRGB as #rrggbb")
        return value
    return color(value)


def count_or(word: str, low: int, high: int) -> Check:
    """Return a check for one word, or for a whole number from `low` to `high`."""

    def check(value: Any) -> int | str:
        try:
            return one_of(word)(value) if isinstance(value, str) else whole(low, high)(value)
        except ValueError:
            raise ValueError(f"must be {word}, or a whole number from {low} to {high}") from None

    return check


def classes(value: Any) -> tuple[int, ...]:
    """Return the classes of a scan's points in order, from one number, from several, or from text with commas."""
    with suppress(ValueError, TypeError):
        if isinstance(value, str):
            value = map(int, value.split(","))
        if chosen := set(map(whole(0, 255), value if isinstance(value, Iterable) else [value])):
            return tuple(sorted(chosen))
    raise ValueError("must be one or more whole numbers from 0 to 255, such as 2,6")


def crs(value: Any) -> str:
    """Return a coordinate system as text. It may also be a bare EPSG code, or an object of pyproj or rasterio."""
    if hasattr(value, "to_wkt"):
        value = value.to_wkt()
    if isinstance(value, Integral) or (isinstance(value, str) and value.isdigit()):
        return f"EPSG:{value}"
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be a code such as EPSG:32632, or WKT")
    return value.strip()


def patterns(value: Any) -> tuple[str, ...] | None:
    """Return the patterns for parts' names, from one or from several. None stands for none."""
    given = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(pattern, str) and pattern for pattern in given):
        raise ValueError("must be a part's name or a pattern such as 'bolt*', or a list of those")
    return given or None


def part_colors(value: Any) -> tuple[tuple[str, Triple], ...] | None:
    """Return pairs of a pattern and a colour, from a dict, from such pairs, or from texts of the form PATTERN=COLOR."""
    if isinstance(value, Mapping):
        value = value.items()
    try:
        return tuple(map(_part_color, [value] if isinstance(value, str) else value)) or None
    except (ValueError, TypeError):
        raise ValueError("must be PATTERN=COLOR, with a colour as #rrggbb or as linear R,G,B from 0 to 1") from None


def _part_color(value: Any) -> tuple[str, Triple]:
    pattern, paint = value.rsplit("=", 1) if isinstance(value, str) else value  # a name may hold an equals sign
    if not isinstance(pattern, str) or not pattern:
        raise ValueError("it has no pattern")
    if isinstance(paint, str) and not paint.startswith("#"):
        paint = map(float, paint.split(","))
    return pattern, reflectance(paint)


def value_range(value: Any) -> tuple[float, float]:
    """Return the ends of a range, from a pair, or from text with a colon or a comma."""
    with suppress(ValueError, TypeError):
        low, high = map(number(), map(float, re.split("[:,]", value)) if isinstance(value, str) else value)
        if high - low > _NARROWEST * max(abs(low), abs(high), 1 / LARGEST):
            return low, high
    raise ValueError("must be two numbers with the lower first, such as 0:100")


def plane(value: Any) -> tuple[float, ...]:
    """Return a plane as three or four numbers: its normal, and then any offset."""
    terms: tuple[float, ...] = ()
    if not isinstance(value, str):
        with suppress(ValueError, TypeError):
            terms = tuple(map(number(), value))
    if len(terms) not in (3, 4) or not any(terms[:3]):
        raise ValueError("must be three or four numbers: a normal that is not zero, and any offset")
    return terms


def shard(value: Any) -> tuple[int, int]:
    """Return a shard's number and the count of shards, from the text K/N."""
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(value))
    if not found or int(found[1]) >= int(found[2]):
        raise ValueError("must be K/N, with K from 0 to N - 1")
    return int(found[1]), int(found[2])


def aov_names(value: Any) -> tuple[str, ...]:
    """Return the names of AOVs without repeats, from a list or from text with commas."""
    names: Iterable[Any]
    if isinstance(value, str):
        names = value.split(",")
    elif isinstance(value, Iterable):
        names = value
    else:
        names = [value]  # which the check refuses
    return tuple(dict.fromkeys(map(one_of(*AOVS), names)))


def name_or_index(value: Any) -> str | int:
    """Return the name or the index of a camera or a clip in a mesh file."""
    return value if isinstance(value, str) else whole(0, 1 << 31)(value)


def camera(value: Any) -> Camera:
    if not isinstance(value, Camera):
        raise ValueError("must be a kdrender.Camera")
    return value


def cameras(value: Any) -> tuple[Camera, ...] | str:
    """Return the path of a camera file, or a tuple of cameras."""
    if isinstance(value, str | os.PathLike):
        return path_text(value)
    given = tuple(map(camera, value)) if isinstance(value, Iterable) else ()
    if not given:
        raise ValueError("must be a camera file, or one or more kdrender.Camera")
    return given


def cluster(value: Any) -> Any:
    is_address = isinstance(value, str) and value != ""
    is_client = hasattr(value, "scheduler_info")  # `distributed` is slow to import, and may be missing
    if not is_address and not is_client:
        raise ValueError("must be a scheduler's address, or a distributed.Client")
    return value
