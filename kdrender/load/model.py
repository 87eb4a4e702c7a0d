"""What every reader produces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import WHITE, Material
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError

CHUNK = 1 << 16  # triangles; fixed, so that sums over chunks never depend on the machine
MOST_TRIANGLES = (1 << 31) - 1


class Channel(NamedTuple):
    """An attribute's values, and which of them each corner of each triangle takes."""

    values: NDArray[Any]
    indices: NDArray[Any]
    convert: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray  # so that `values` may be records in a mapped file

    def corners(self) -> NDArray[Any]:
        contiguous = self.values.flags.c_contiguous and self.values.flags.aligned  # or `take` would copy them all
        return self.convert(self.values.take(self.indices, axis=0) if contiguous else self.values[self.indices])


@dataclass(frozen=True)
class Mesh:
    """Triangles in the file's order. Nothing is copied or moved until a chunk's corners are asked for."""

    positions: Channel
    normals: Channel | None = None  # one that is zero or not finite counts as not given
    uvs: Channel | None = None  # v runs down from an image's top
    second_uvs: Channel | None = None
    colors: Channel | None = None  # RGBA bytes, sRGB
    materials: NDArray[np.int32] | int = 0
    transform: NDArray[np.float64] | None = None
    shading: str = "auto"
    faces: NDArray[np.int32] | None = None  # their numbers, where those do not simply count on

    def __len__(self) -> int:
        return len(self.positions.indices)

    def chunks(self) -> Iterator["Mesh"]:
        for first in range(0, len(self), CHUNK):
            rows = slice(first, first + CHUNK)
            parts: dict[str, Any] = {
                name: value._replace(indices=value.indices[rows])
                for name, value in vars(self).items()
                if isinstance(value, Channel)
            }
            parts |= {name: value[rows] for name in ("materials", "faces") if np.ndim(value := getattr(self, name))}
            yield replace(self, **parts)

    def placed(self, transform: NDArray[np.float64]) -> "Mesh":
        if np.array_equal(transform, np.eye(4)):
            return self
        return replace(self, transform=transform if self.transform is None else transform @ self.transform)


@dataclass
class Model:
    name: str
    meshes: Callable[[], Iterable[Mesh]]  # may be called again for another pass
    triangles: int  # near enough for planning, where a file does not say
    description: SceneDescription

    @classmethod
    def of(cls, name: str, meshes: list[Mesh], description: SceneDescription) -> "Model":
        return cls(name, lambda: meshes, sum(map(len, meshes)), description)

    def shaded(self, shading: str) -> "Model":
        return replace(self, meshes=lambda: (replace(mesh, shading=shading) for mesh in self.meshes()))

    def chunks(self) -> Iterator[Mesh]:
        for mesh in self.meshes():
            yield from mesh.chunks()


def check_count(name: str, triangles: int) -> None:
    if triangles > MOST_TRIANGLES:
        raise KdrenderError(
            f"{name}: {triangles:,} triangles are past the limit of {MOST_TRIANGLES:,}; split the model"
        )


def flipped(uvs: NDArray[Any]) -> NDArray[Any]:
    """Most formats count v up from an image's bottom."""
    return np.stack([uvs[..., 0], 1 - uvs[..., 1]], axis=-1)


def rgba(levels: NDArray[Any], white: float = 1) -> NDArray[np.uint8]:
    """From three or four sRGB numbers a colour."""
    colors = np.full((*levels.shape[:-1], 4), 255, np.uint8)
    colors[..., : levels.shape[-1]] = np.clip(np.nan_to_num(levels * (255 / white)), 0, 255) + 0.5
    return colors


def white_level(levels: NDArray[Any]) -> int:
    """For files that may count colours to 1 or to 255."""
    return 255 if (levels >= 2).any() else 1


def plain_material(colored: bool) -> Material:
    """For triangles that name none."""
    return Material(color=WHITE) if colored else Material()
