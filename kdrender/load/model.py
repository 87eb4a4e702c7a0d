"""What every reader produces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import WHITE, Material
from kdrender.description.objects import Objects
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.image.tonemap import srgb
from kdrender.shapes.primitive import KINDS, POINT, TRIANGLE

CHUNK = 1 << 16  # triangles; fixed, so that sums over chunks never depend on the machine
MOST_TRIANGLES = (1 << 31) - 1  # in one tree, and as many points or lines
_BY_FACE = ("materials", "faces", "radius")
_IDENTITY = np.eye(4)

Convert = Callable[[NDArray[Any]], NDArray[Any]]


class Channel(NamedTuple):
    """An attribute's values, and which of them each corner of each triangle takes."""

    values: NDArray[Any]
    indices: NDArray[Any]
    convert: Convert = np.asarray  # so that `values` may be records in a mapped file

    def corners(self) -> NDArray[Any]:
        contiguous = self.values.flags.c_contiguous and self.values.flags.aligned  # or `take` would copy them all
        return self.convert(self.values.take(self.indices, axis=0) if contiguous else self.values[self.indices])


@dataclass(frozen=True)
class Mesh:
    """Triangles, points or lines in the file's order. Nothing is copied or moved until its corners are asked for."""

    positions: Channel
    normals: Channel | None = None  # one that is zero or not finite counts as not given
    uvs: Channel | None = None  # v runs down from an image's top
    second_uvs: Channel | None = None
    colors: Channel | None = None  # RGBA bytes, sRGB
    tangents: Channel | None = None  # the fourth number is the sign of the bitangent
    materials: NDArray[np.int32] | int = 0
    transform: NDArray[np.float64] | None = None  # one for all faces, or one for each
    shading: str = "auto"
    faces: Any = None  # their numbers, where those do not simply count on
    kind: int = TRIANGLE  # a point has one corner, and a line has two
    radius: NDArray[np.float64] | float = 0.0  # of points and lines, which no transform changes

    def __len__(self) -> int:
        return len(self.positions.indices)

    def only(self, rows: slice) -> "Mesh":
        parts: dict[str, Any] = {
            name: value._replace(indices=value.indices[rows])
            for name, value in vars(self).items()
            if isinstance(value, Channel)
        }
        parts |= {name: value[rows] for name, value in vars(self).items() if name in _BY_FACE and np.ndim(value)}
        if self.transform is not None and self.transform.ndim == 3:
            parts["transform"] = self.transform[rows]
        return replace(self, **parts)

    def chunks(self) -> Iterator["Mesh"]:
        return (self.only(slice(first, first + CHUNK)) for first in range(0, len(self), CHUNK))

    def corners(self) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore"):
            corners = np.ascontiguousarray(self.positions.corners(), float)
            if self.transform is None:
                return corners
            return transformed(corners, self.transform) + self.transform[..., None, :3, 3]

    @cached_property
    def mirrored(self) -> NDArray[np.bool_]:
        """Tell for each face whether its transform turns it inside out."""
        with np.errstate(invalid="ignore", over="ignore"):
            mirrors = self.transform is not None and np.linalg.det(self.transform[..., :3, :3]) < 0
        return np.full(len(self), mirrors)


def transformed(vectors: NDArray[Any], matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Apply one matrix, or one for each face, to the vectors at the faces' corners.

    It is spelled out, since BLAS rounds by an element's place in the array and a shared corner must land on one point.
    """
    x, y, z = (matrix[..., None, :3, column] for column in range(3))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(vectors[..., :1] * x + vectors[..., 1:2] * y + vectors[..., 2:] * z)


@dataclass(frozen=True, eq=False)
class Prototype:
    """Meshes of one kind that may be placed many times."""

    meshes: Callable[[], Iterable[Mesh]]  # may be called again for another pass
    count: int
    kind: int = TRIANGLE

    @classmethod
    def of(cls, meshes: list[Mesh]) -> "Prototype":
        return cls(lambda: meshes, sum(map(len, meshes)), meshes[0].kind)

    def changed(self, **changes: Any) -> "Prototype":
        return replace(self, meshes=lambda: (replace(mesh, **changes) for mesh in self.meshes()))

    def chunks(self) -> Iterator[Mesh]:
        """Each has its faces' numbers."""
        first = 0
        for chunk in (chunk for mesh in self.meshes() for chunk in mesh.chunks()):
            yield chunk if chunk.faces is not None else replace(chunk, faces=np.arange(first, first + len(chunk)))
            first += len(chunk)


def prototypes_of(meshes: Iterable[Mesh]) -> list[Prototype]:
    """One for each kind that they have."""
    filled = [mesh for mesh in meshes if len(mesh)]
    return [Prototype.of([m for m in filled if m.kind == kind]) for kind in sorted({mesh.kind for mesh in filled})]


@dataclass(frozen=True)
class Part:
    """A prototype's placements."""

    prototype: Prototype
    transforms: NDArray[np.float64]  # (n, 4, 4)
    first_faces: NDArray[np.int64]  # counted among the model's faces of its kind
    materials: range  # of the model's. The prototype's own numbers count from its start
    radius: float | None = None  # replaces that of its meshes

    def only(self, chosen: NDArray[np.bool_]) -> "Part":
        return (
            self
            if chosen.all()
            else replace(self, transforms=self.transforms[chosen], first_faces=self.first_faces[chosen])
        )


@dataclass
class Model:
    name: str
    parts: list[Part]
    counts: list[int]  # the face numbers that each kind takes
    description: SceneDescription
    objects: Objects = field(default_factory=Objects)

    @classmethod
    def of(cls, name: str, prototypes: list[Prototype], description: SceneDescription) -> "Model":
        """Each is of another kind, and stays where it is."""
        materials, counts = range(len(description.materials)), {p.kind: p.count for p in prototypes}
        parts = [Part(p, _IDENTITY[None], np.zeros(1, np.int64), materials) for p in prototypes if p.count]
        return cls(name, parts, [counts.get(kind, 0) for kind in range(len(KINDS))], description)

    def parts_of(self, kind: int) -> list[Part]:
        return [part for part in self.parts if part.prototype.kind == kind]

    def changed(self, **changes: Any) -> "Model":
        """In every mesh."""
        change = cache(lambda prototype: prototype.changed(**changes))
        return replace(self, parts=[replace(part, prototype=change(part.prototype)) for part in self.parts])


def check_count(name: str, count: int, kind: int = TRIANGLE, remedy: str = "split the model") -> None:
    if count > MOST_TRIANGLES:
        raise KdrenderError(f"{name}: {count:,} {KINDS[kind]} are past the limit of {MOST_TRIANGLES:,}; {remedy}")


def polylines(indices: NDArray[Any], sizes: Any) -> NDArray[Any]:
    """The segments of those that have so many corners each."""
    joined = np.ones(len(indices), bool)
    joined[np.cumsum(sizes, dtype=np.int64)[np.greater(sizes, 0)] - 1] = False
    return np.stack([indices[:-1], indices[1:]], axis=1)[joined[:-1]]


def flipped(uvs: NDArray[Any]) -> NDArray[Any]:
    """Most formats count v up from an image's bottom."""
    return np.stack([uvs[..., 0], 1 - uvs[..., 1]], axis=-1)


def rgba(levels: NDArray[Any], white: float = 1) -> NDArray[np.uint8]:
    """From three or four sRGB numbers a colour."""
    colors = np.full((*levels.shape[:-1], 4), 255, np.uint8)
    colors[..., : levels.shape[-1]] = np.clip(np.nan_to_num(levels * (255 / white)), 0, 255) + 0.5
    return colors


def linear_rgba(levels: NDArray[Any]) -> NDArray[np.uint8]:
    """From three or four linear numbers a colour."""
    return rgba(np.hstack([srgb(levels[:, :3]), levels[:, 3:]]))


def white_level(levels: NDArray[Any]) -> int:
    """For files that may count colours to 1 or to 255."""
    return 255 if (levels >= 2).any() else 1


def plain_material(colored: bool) -> Material:
    """For faces that name none."""
    return Material(color=WHITE) if colored else Material()


def point_cloud(vertices: NDArray[Any], positions: Convert, colors: Convert | None, material: int = 0) -> Prototype:
    """It is streamed. The functions take some rows of `vertices`."""

    def meshes() -> Iterator[Mesh]:
        for first in range(0, len(vertices), CHUNK):
            indices = np.arange(first, min(first + CHUNK, len(vertices)))[:, None]
            painted = Channel(vertices, indices, colors) if colors else None
            yield Mesh(Channel(vertices, indices, positions), colors=painted, materials=material, kind=POINT)

    return Prototype(meshes, len(vertices), POINT)
