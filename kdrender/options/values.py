"""The checks of single options. Like those of `checks.py`, each returns its value in a standard form."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kdrender.checks import (
    Triple,
    color,
    number,
    one_of,
    path_text,
    whole,
)
from kdrender.image.aovs import AOVS
from kdrender.optics.camera import Camera

MOST_SAMPLES = 1 << 24


def background(value: Any) -> Triple | str:
    if isinstance(value, str) and not value.startswith("#"):
        if value not in ("transparent", "sky"):
            raise ValueError("must be transparent, sky, three linear numbers, or sRGB as #rrggbb")
        return value
    return color(value)


def samples(value: Any) -> int | str:
    try:
        return one_of("auto")(value) if isinstance(value, str) else whole(0, MOST_SAMPLES)(value)
    except ValueError:
        raise ValueError(f"must be auto, or a whole number from 0 to {MOST_SAMPLES}") from None


def plate(value: Any) -> int | str:
    try:
        return one_of("all")(value) if isinstance(value, str) else whole(1, 1 << 31)(value)
    except ValueError:
        raise ValueError("must be all, or a whole number from 1") from None


def plane(value: Any) -> tuple[float, ...]:
    with suppress(ValueError, TypeError):
        if not isinstance(value, str) and len(terms := tuple(map(number(), value))) == 4 and any(terms[:3]):
            return terms
    raise ValueError("must be four numbers: a normal that is not zero, and an offset")


def shard(value: Any) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(value))) or int(found[1]) >= int(found[2]):
        raise ValueError("must be K/N, with K from 0 to N - 1")
    return int(found[1]), int(found[2])


def aov_names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(dict.fromkeys(map(one_of(*AOVS), names)))


def camera_name(value: Any) -> str | int:
    return value if isinstance(value, str) else whole(0, 1 << 31)(value)


def camera(value: Any) -> Camera:
    if not isinstance(value, Camera):
        raise ValueError("must be a kdrender.Camera")
    return value


def cameras(value: Any) -> tuple[Camera, ...] | str:
    if isinstance(value, str | os.PathLike):
        return path_text(value)
    if not isinstance(value, Iterable) or not (given := tuple(map(camera, value))):
        raise ValueError("must be a camera file, or one or more kdrender.Camera")
    return given


def cluster(value: Any) -> Any:
    if not (value and isinstance(value, str)) and not hasattr(value, "scheduler_info"):
        raise ValueError("must be a scheduler's address, or a distributed.Client")
    return value
