"""Everything about a scene except its triangles: materials, lights, cameras and preferred options."""

import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from kdrender.settings import BASE_COLOR, CAMERA_KEYS, RENDER_KEYS, UP_AXES, RenderOptions, Triple, checked, checks_of

BLACK, WHITE = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
MAPS = ("color", "opacity", "metallic", "roughness", "emission", "normal")
WRAPS = ("repeat", "clamp", "mirror")
MATERIAL_TYPES, ALPHA_MODES = ("diffuse", "pbr", "glass", "thin_glass", "unlit"), ("opaque", "mask", "blend")
LIGHT_TYPES = ("point", "spot", "sun")
RGB = -1  # in place of one channel


@dataclass(frozen=True, eq=False)
class Bitmap:
    """RGBA bytes, or RGB floats for an HDRI, with row 0 at the top. One in a `.kdt` has an offset instead of pixels."""

    width: int
    height: int
    offset: int = 0
    pixels: NDArray[Any] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> "Bitmap":
        return cls(pixels.shape[1], pixels.shape[0], pixels=pixels)

    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.pixels).data)


@dataclass(frozen=True)
class Map:
    """A bitmap as a material uses it. It multiplies the material's number or colour."""

    bitmap: Bitmap
    channel: int = RGB
    uv_set: int = 0
    transform: tuple[float, float, float, float, float, float] = (
        1,
        0,
        0,
        0,
        1,
        0,
    )  # two rows that take (u, v, 1) to the bitmap's unit square
    wrap: tuple[str, str] = ("repeat", "repeat")
    nearest: bool = False

    def __post_init__(self) -> None:
        if not (RGB <= self.channel <= 3 and 0 <= self.uv_set <= 1):
            raise ValueError("a map's channel or UV set is out of range")


@dataclass(frozen=True)
class Material:
    type: str = "diffuse"
    color: Triple = BASE_COLOR
    metallic: float = 0.0
    roughness: float = 0.5
    ior: float = 1.5
    emission: Triple = BLACK
    both_sides: bool = False  # emit
    alpha: str = "opaque"
    opacity: float = 1.0
    cutoff: float = 0.5
    normal_scale: float = 1.0
    maps: dict[str, Map] = field(default_factory=dict)

    @property
    def power(self) -> float:
        """What a unit of its area counts for when an emitter is chosen."""
        return sum(self.emission) / 3 * (1 + self.both_sides)


@dataclass(frozen=True)
class Light:
    type: str
    power: Triple  # a sun's irradiance, or a lamp's intensity
    direction: Triple = (0.0, -1.0, 0.0)  # of travel
    position: Triple = BLACK
    angle: float = 0.0  # a sun's diameter, or from a spot's axis to its edge
    inner_angle: float | None = None  # where a spot starts to fade


@dataclass(frozen=True)
class Environment:
    color: Triple = BLACK
    hdri: Bitmap | None = None
    rotation: float = 0.0
    strength: float = 1.0


@dataclass(frozen=True)
class FileCamera:
    name: str
    eye: Triple
    ahead: Triple
    upward: Triple
    fov: float | None = None
    ortho: float | None = None
    aspect: float | None = None


@dataclass
class Look:
    up: str = "+Y"
    materials: list[Material] = field(default_factory=list)
    environment: Environment | None = None
    lights: list[Light] = field(default_factory=list)
    file_lights: list[Light] = field(default_factory=list)  # a mesh file's own, which are used only when asked for
    file_cameras: list[FileCamera] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def with_bitmaps(self, change: Callable[[Bitmap, str], Bitmap]) -> "Look":
        """`change` gets each bitmap once, with the name of the section that it belongs in."""
        once, environment = cache(change), self.environment
        materials = [
            replace(m, maps={name: replace(use, bitmap=once(use.bitmap, "texels")) for name, use in m.maps.items()})
            for m in self.materials
        ]
        if environment and environment.hdri:
            environment = replace(environment, hdri=once(environment.hdri, "hdri"))
        return replace(self, materials=materials, environment=environment)

    def stored_options(self) -> dict[str, Any]:
        """A file is data: it says how the picture looks, and never what is read, written or run."""
        allowed = {name: value for name, value in self.options.items() if name in (*RENDER_KEYS, *CAMERA_KEYS)}
        return checked(allowed, checks_of(RenderOptions))

    def unknown_names(self) -> Iterator[str]:
        """What a later release may have written, and this one would draw wrongly."""
        named: list[tuple[str, str, tuple[str, ...]]] = [("up axis", self.up, UP_AXES)]
        named += [("light type", light.type, LIGHT_TYPES) for light in (*self.lights, *self.file_lights)]
        for material in self.materials:
            named += [("material type", material.type, MATERIAL_TYPES), ("alpha mode", material.alpha, ALPHA_MODES)]
            named += [("map", name, MAPS) for name in material.maps]
            named += [("wrap mode", wrap, WRAPS) for use in material.maps.values() for wrap in use.wrap]
        return (f'{kind} "{name[:60]}"' for kind, name, known in named if name not in known)

    def to_json(self) -> bytes:
        return json.dumps(self, separators=(",", ":"), default=_unusual_fields).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Look":
        look: Look = _revived(cls, json.loads(text))
        return look


def _unusual_fields(record: Any) -> dict[str, Any]:
    """A field that is left out has its default, so the defaults above are part of the file format."""
    return {
        f.name: value for f in fields(record) if (value := getattr(record, f.name)) is not None and value != f.default
    }


def _revived(kind: Any, value: Any) -> Any:
    """JSON's value, as the type that an annotation names. Fields that this version does not know are skipped."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _revived(arguments[0], value)
    if origin is dict:
        return {name: _revived(arguments[1], entry) for name, entry in value.items()}
    if origin is list:
        return [_revived(arguments[0], entry) for entry in value]
    if origin is tuple:
        return tuple(_revived(*pair) for pair in zip(arguments, value, strict=True))
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{f.name: _revived(f.type, value[f.name]) for f in fields(kind) if f.name in value})
    return kind(value) if kind in (int, float, str, bool) else value


def upright_axes(up: str) -> NDArray[np.float64]:
    """Rows for right, up and front: the rotation from the model's axes to ones in which +Y is up."""
    x, y, z = np.eye(3)
    upward, front = {"+X": (x, z), "-X": (-x, z), "+Y": (y, z), "-Y": (-y, -z), "+Z": (z, -y), "-Z": (-z, y)}[up]
    return np.array([np.cross(upward, front), upward, front])
