"""Materials, and the images that they use."""

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender import checks
from kdrender.checks import Triple, checked_field, number, reflectance

BASE_COLOR = (0.6, 0.6, 0.6)


BLACK, WHITE = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


class TextureSlot(NamedTuple):
    is_color: bool = False  # three channels of sRGB, rather than linear numbers
    is_parameter: bool = False  # it multiplies the field of `MaterialPoint` that has its name


TEXTURE_SLOTS = {
    "color": TextureSlot(is_color=True, is_parameter=True),
    "opacity": TextureSlot(),
    "metallic": TextureSlot(is_parameter=True),
    "roughness": TextureSlot(is_parameter=True),
    "emission": TextureSlot(is_color=True),
    "normal": TextureSlot(),
}
WRAPS = ("repeat", "clamp", "mirror")
ALPHA_MODES = ("opaque", "mask", "blend")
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
class TextureRef:
    """A bitmap as a material uses it. It multiplies the material's number or colour."""

    bitmap: Bitmap
    channel: int = RGB
    uv_set: int = 0
    # Two rows that take (u, v, 1) to the bitmap's unit square.
    transform: tuple[float, float, float, float, float, float] = (1, 0, 0, 0, 1, 0)
    wrap: tuple[str, str] = ("repeat", "repeat")
    nearest: bool = False

    def __post_init__(self) -> None:
        if not (RGB <= self.channel <= 3 and 0 <= self.uv_set <= 1):
            raise ValueError("a map's channel or UV set is out of range")


@dataclass(frozen=True)
class Material:
    """A field that has a check is a key of a scene file's materials."""

    type: str = "diffuse"
    color: Triple = checked_field(BASE_COLOR, reflectance)
    metallic: float = checked_field(0.0, number(0, 1))
    roughness: float = checked_field(0.5, number(0, 1))
    ior: float = checked_field(1.5, number(1, 10))
    emission: Triple = checked_field(BLACK, checks.color)
    both_sides: bool = False  # emit
    alpha: str = "opaque"
    opacity: float = 1.0
    cutoff: float = 0.5
    normal_scale: float = 1.0
    maps: dict[str, TextureRef] = field(default_factory=dict)

    @property
    def power(self) -> float:
        """What a unit of its area counts for when an emitter is chosen."""
        return sum(self.emission) / 3 * (1 + self.both_sides)
