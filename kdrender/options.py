"""Every option, with its default and its check. Flags, keywords and scene files all come through here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from kdrender.checks import (
    Triple,
    color,
    device,
    duration,
    number,
    one_of,
    path_text,
    positive,
    reflectance,
    resolution,
    size,
    switch,
    triple,
    whole,
)
from kdrender.description.axes import up_axis

SHADINGS = ("auto", "flat", "smooth")
PRESET_NAMES = ("clay", "plastic", "metal", "gold", "glass")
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

MOST_SAMPLES = 1 << 24
MOST_FRAMES = 1_000_000

# The studio's view and colours.
AZIMUTH, ELEVATION, FOV = 30.0, 20.0, 30.0
BACKDROP = "#f4f4f5"


def background(value: Any) -> Triple | str:
    if isinstance(value, str) and not value.startswith("#"):
        if value not in ("transparent", "sky"):
            raise ValueError("must be transparent, sky, three linear numbers, or sRGB as #rrggbb")
        return value
    return color(value)


def ortho(value: Any) -> float | str:
    return one_of("auto")(value) if isinstance(value, str) else positive(value)


def aov_names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(dict.fromkeys(map(one_of(*AOVS), names)))


def _option(default: Any, check: Callable[[Any], Any]) -> Any:
    return field(default=default, metadata={"check": check})


def camera_name(value: Any) -> str | int:
    return value if isinstance(value, str) else whole(0, 1 << 31)(value)


@dataclass(frozen=True)
class CommonOptions:
    workers: int | None = _option(None, whole(1, 4096))
    device: str = _option("cpu", device)
    up: str | None = _option(None, up_axis)
    asset_root: str | None = _option(None, path_text)
    max_memory: float | None = _option(None, size)
    tmp_dir: str | None = _option(None, path_text)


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

    hdri: str | None = _option(None, path_text)
    hdri_rotation: float | None = _option(None, number())
    hdri_strength: float | None = _option(None, number(0))
    file_lights: bool = _option(False, switch)
    background: Triple | str | None = _option(None, background)
    ground: bool | None = _option(None, switch)
    material: str | None = _option(None, one_of(*PRESET_NAMES))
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

    checkpoint: str | None = _option(None, path_text)

    @property
    def building(self) -> BuildOptions:
        return BuildOptions(**{name: getattr(self, name) for name in checks_of(CommonOptions)})


@dataclass(frozen=True)
class FileOptions:
    """Those of `kdrender render` that have no keyword in Python."""

    output: str | None = _option(None, path_text)
    aov_format: str = _option("exr", one_of(*AOV_FORMATS))
    fps: float = _option(25.0, number(0.01, 240))
    export_cameras: str | None = _option(None, path_text)
    timeout: float | None = _option(None, duration)
    skip_existing: bool = _option(False, switch)
    keep_going: bool = _option(False, switch)
    report: str | None = _option(None, path_text)


def checks_of(options: type) -> dict[str, Callable[[Any], Any]]:
    return {option.name: option.metadata["check"] for option in fields(options)}
