"""Every option, with its default and its check. Flags, keywords and scene files all come through here."""

import difflib
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from kdrender.errors import UsageError

Triple = tuple[float, float, float]

UP_AXES = ("+X", "-X", "+Y", "-Y", "+Z", "-Z")
SHADINGS = ("auto", "flat", "smooth")
LOOKS = ("clay", "plastic", "metal", "gold", "glass")
AOVS = ("albedo", "normal", "depth", "distance", "mask", "face", "steps", "tests")
AOV_FORMATS = ("exr", "npy", "png")

# The options that a scene file has in [render] and [camera]. A `.kdt` can set no others.
RENDER_KEYS = (
    "resolution",
    "spp",
    "bounces",
    "seed",
    "filter",
    "clamp",
    "background",
    "ground",
    "exposure",
    "tonemap",
    "denoise",
)
CAMERA_KEYS = ("eye", "target", "fov", "azimuth", "elevation", "zoom", "ortho", "aperture", "focus")

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".off", ".gltf", ".glb", ".3mf", ".dae")

LONGEST_SIDE = 32768
MOST_PIXELS = 1 << 27
MOST_SAMPLES = 1 << 24
MOST_FRAMES = 1_000_000
LARGEST = 1e30  # of any number that ends up as a float32

# The studio's view and colours.
AZIMUTH, ELEVATION, FOV = 30.0, 20.0, 30.0
BACKDROP = "#f4f4f5"
BASE_COLOR = (0.6, 0.6, 0.6)
CREASE_ANGLE = 40.0  # faces that meet more sharply than this keep their edge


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


def background(value: Any) -> Triple | str:
    if isinstance(value, str) and not value.startswith("#"):
        if value not in ("transparent", "sky"):
            raise ValueError("must be transparent, sky, three linear numbers, or sRGB as #rrggbb")
        return value
    return color(value)


def up_axis(value: Any) -> str:
    return one_of(*UP_AXES)(value.upper().rjust(2, "+") if isinstance(value, str) else value)


def resolution(value: Any) -> tuple[int, int]:
    sides = value if isinstance(value, Iterable) and not isinstance(value, str) else (value, value)
    try:
        width, height = map(whole(1, LONGEST_SIDE), sides)
    except ValueError:
        raise ValueError(f"must be one whole number, or a width and a height, from 1 to {LONGEST_SIDE}") from None
    if width * height > MOST_PIXELS:
        raise ValueError(f"must have at most {MOST_PIXELS:,} pixels")
    return width, height


def ortho(value: Any) -> float | str:
    return one_of("auto")(value) if isinstance(value, str) else positive(value)


def path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not (text := os.fsdecode(value)) or "\0" in text:
        raise ValueError("must be a path")
    return text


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


def aov_names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(dict.fromkeys(map(one_of(*AOVS), names)))


positive = number(1 / LARGEST)
_BYTES = {"": 1, "b": 1} | {p + s: 1024**n for n, p in enumerate("kmgt", 1) for s in ("", "b", "ib")}
size = _with_unit(_BYTES, "500M or 2G")
duration = _with_unit({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}, "30s, 5m or 2h")


def _option(default: Any, check: Callable[[Any], Any]) -> Any:
    return field(default=default, metadata={"check": check})


def camera_name(value: Any) -> str | int:
    return value if isinstance(value, str) else whole(0, 1 << 31)(value)


@dataclass(frozen=True)
class CommonOptions:
    workers: int | None = _option(None, whole(1, 4096))
    device: str = _option("cpu", device)
    up: str | None = _option(None, up_axis)
    asset_root: str | None = _option(None, path)
    max_memory: float | None = _option(None, size)
    tmp_dir: str | None = _option(None, path)


@dataclass(frozen=True)
class BuildOptions(CommonOptions):
    offset_bits: int = _option(32, whole(12, 32))


@dataclass(frozen=True)
class RenderOptions(CommonOptions):
    """None leaves the choice to the scene, or to the studio."""

    resolution: tuple[int, int] = _option((800, 600), resolution)
    spp: int = _option(64, whole(0, MOST_SAMPLES))
    bounces: int = _option(12, whole(0, 1024))
    seed: int = _option(0, whole(0, (1 << 64) - 1))
    filter: str = _option("gaussian", one_of("box", "gaussian"))
    clamp: float | None = _option(None, positive)
    time_limit: float | None = _option(None, duration)
    stats: bool = _option(False, switch)

    eye: Triple | None = _option(None, triple)
    target: Triple | None = _option(None, triple)
    fov: float = _option(FOV, number(1e-6, 180, exclusive=True))
    azimuth: float | None = _option(None, number())
    elevation: float | None = _option(None, number(-90, 90))
    zoom: float = _option(1.0, number(1e-6, 1e6))
    ortho: float | str | None = _option(None, ortho)
    aperture: float = _option(0.0, number(0))
    focus: float | None = _option(None, positive)
    file_camera: str | int | None = _option(None, camera_name)

    hdri: str | None = _option(None, path)
    hdri_rotation: float | None = _option(None, number())
    hdri_strength: float | None = _option(None, number(0))
    file_lights: bool = _option(False, switch)
    background: Triple | str | None = _option(None, background)
    ground: bool | None = _option(None, switch)
    material: str | None = _option(None, one_of(*LOOKS))
    color: Triple | None = _option(None, reflectance)
    shading: str = _option("auto", one_of(*SHADINGS))
    wireframe: bool = _option(False, switch)
    exposure: float = _option(0.0, number(-60, 60))
    tonemap: str = _option("neutral", one_of("neutral", "agx", "none"))
    denoise: bool = _option(False, switch)

    aov: tuple[str, ...] = _option((), aov_names)
    turntable: int | None = _option(None, whole(1, MOST_FRAMES))
    views: int | None = _option(None, whole(1, MOST_FRAMES))
    normalize: bool = _option(False, switch)

    checkpoint: str | None = _option(None, path)

    @property
    def building(self) -> BuildOptions:
        return BuildOptions(**{name: getattr(self, name) for name in checks_of(CommonOptions)})


@dataclass(frozen=True)
class FileOptions:
    """Those of `kdrender render` that have no keyword in Python."""

    output: str | None = _option(None, path)
    aov_format: str = _option("exr", one_of(*AOV_FORMATS))
    fps: float = _option(25.0, number(0.01, 240))
    export_cameras: str | None = _option(None, path)
    timeout: float | None = _option(None, duration)
    skip_existing: bool = _option(False, switch)
    keep_going: bool = _option(False, switch)
    report: str | None = _option(None, path)


def checks_of(options: type) -> dict[str, Callable[[Any], Any]]:
    return {option.name: option.metadata["check"] for option in fields(options)}


def _shown(value: Any) -> str:
    text = " ".join(str(value).split())[:60] or "nothing"
    looks_right = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false", text.lower())
    return f'the text "{text}"' if looks_right else text


def checked(given: Mapping[str, Any], checks: Mapping[str, Callable[[Any], Any]], where: str = "") -> dict[str, Any]:
    """The values that were given, each in its one proper form. `where` leads every complaint."""
    values = {}
    for name, value in given.items():
        if name not in checks:
            nearest = difflib.get_close_matches(name, checks, n=1, cutoff=0)
            raise UsageError(f"{where}{name} is not known; the nearest known name is {nearest[0]}")
        try:
            if value is not None:
                values[name] = checks[name](value)
        except (ValueError, TypeError, OverflowError) as error:
            raise UsageError(f"{where}{name} {error}, not {_shown(value)}") from None
    if "eye" in values and values.keys() & {"azimuth", "elevation"}:
        raise UsageError(f"{where}eye already fixes the direction; leave out either it, or azimuth and elevation")
    if "eye" in values and values["eye"] == values.get("target"):
        raise UsageError(f"{where}eye lies on its target; move one of them")
    return values
