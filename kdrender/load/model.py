"""What every reader produces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.scene.look import Look

CHUNK = 1 << 16  # triangles; fixed, so that sums over chunks never depend on the machine
MOST_TRIANGLES = (1 << 31) - 1


class Channel(NamedTuple):
    """An attribute's values, and which of them each corner of each triangle takes."""

    values: NDArray[Any]
    indices: NDArray[Any]

    def corners(self) -> NDArray[Any]:
        return (
            np.take(self.values, self.indices, axis=0) if self.values.flags.c_contiguous else self.values[self.indices]
        )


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
                name: Channel(value.values, value.indices[rows])
                for name, value in vars(self).items()
                if isinstance(value, Channel)
            }
            parts |= {name: value[rows] for name in ("materials", "faces") if np.ndim(value := getattr(self, name))}
            yield replace(self, **parts)

    def placed(self, transform: NDArray[np.float64]) -> "Mesh":
        return replace(self, transform=transform if self.transform is None else transform @ self.transform)


@dataclass
class Model:
    name: str
    meshes: Callable[[], Iterable[Mesh]]  # may be called again for another pass
    triangles: int  # near enough for planning, where a file does not say
    look: Look

    @classmethod
    def of(cls, name: str, meshes: list[Mesh], look: Look) -> "Model":
        return cls(name, lambda: meshes, sum(map(len, meshes)), look)

    def shaded(self, shading: str) -> "Model":
        return replace(self, meshes=lambda: (replace(mesh, shading=shading) for mesh in self.meshes()))

    def chunks(self) -> Iterator[Mesh]:
        for mesh in self.meshes():
            yield from mesh.chunks()


def check_indices(name: str, indices: NDArray[Any], count: int, what: str = "vertex") -> None:
    """Indices here count from 0, whatever the file does."""
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise KdrenderError(
            f"{name}: a face has a {what} index out of range (there are {count:,}); export the file again"
        )
