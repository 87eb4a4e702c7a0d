"""Materials, and the images that they use."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Triple

BASE_COLOR = (0.6, 0.6, 0.6)


BLACK, WHITE = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
TEXTURE_SLOTS = ("color", "opacity", "metallic", "roughness", "emission", "normal")
WRAPS = ("repeat", "clamp", "mirror")
MATERIAL_TYPES, ALPHA_MODES = ("diffuse", "pbr", "glass", "thin_glass", "unlit"), ("opaque", "mask", "blend")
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
    maps: dict[str, TextureRef] = field(default_factory=dict)

    @property
    def power(self) -> float:
        """What a unit of its area counts for when an emitter is chosen."""
        return sum(self.emission) / 3 * (1 + self.both_sides)
