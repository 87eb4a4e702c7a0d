"""The `Model` that every reader produces.

A model is a list of parts. A part places a prototype, which is a sequence of meshes. A mesh refers to the reader's own
arrays, which may be mapped from the file, so the builder can go through a model of any size one chunk at a time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.cad_faces import CadFaces, bounds_between
from kdrender.description.objects import Objects
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError
from kdrender.shapes.primitive import KINDS, TRIANGLE

MODEL_KINDS = (*KINDS, "splats")  # in the order of their face numbers. No ray hits the last
SPLAT = len(KINDS)
CHUNK = 1 << 16  # triangles; fixed, so that sums over chunks never depend on the machine
MOST_TRIANGLES = (1 << 31) - 1  # in one tree, and as many points or lines
OBJECT_NAME = "the model"  # what messages call a model that has no file
# The fields of a mesh that may have a value for each face.
_BY_FACE = ("materials", "faces", "radius", "most_radius", "rough_radius", "cad_faces")
_IDENTITY = np.eye(4)

Convert = Callable[[NDArray[Any]], NDArray[Any]]


class Radius(NamedTuple):
    """The radius of a part's points or lines.

    An automatic one of points has a `most`. The builder fits each point's own between the two, and a length is measured
    to the scanned surface and not to the spheres.
    """

    least: float
    most: float = 0.0
    rough: float = 0.0  # the most for a point whose neighbours form no smooth surface, as in a tree

    def times(self, factor: float) -> "Radius":
        return Radius(*(length * factor for length in self))


class Channel(NamedTuple):
    """An attribute's values, and which of them each corner of each triangle takes."""

    values: NDArray[Any]
    indices: NDArray[Any]
    convert: Convert = np.asarray  # so that `values` may be records in a mapped file

    def corners(self) -> NDArray[Any]:
        """Return the converted value at each corner of each face."""
        if self.values.flags.c_contiguous and self.values.flags.aligned:
            return self.convert(self.values.take(self.indices, axis=0))
        return self.convert(self.values[self.indices])  # `take` is quicker, but would first copy all the values


@dataclass(frozen=True)
class Mesh:
    """Faces of one kind, in the file's order. Nothing is copied or moved until its corners are asked for."""

    positions: Channel
    normals: Channel | None = None  # one that is zero or not finite counts as not given
    uvs: Channel | None = None  # v runs down from an image's top
    second_uvs: Channel | None = None
    colors: Channel | None = None  # RGBA bytes, sRGB
    tangents: Channel | None = None  # the fourth number is the sign of the bitangent
    materials: NDArray[np.int32] | int = 0
    transform: NDArray[np.float64] | None = None  # one for all faces, or one for each
    shading: str = "auto"  # as the option, or "stored" for normals that come from a `.kdt` and are kept as they are
    faces: Any = None  # their numbers, where those do not simply count on
    kind: int = TRIANGLE  # a point or a splat has one corner, and a line has two
    radius: NDArray[np.float64] | float = 0.0  # of points and lines, which `transform` does not change
    most_radius: NDArray[np.float64] | float = 0.0  # this and the next are as in `Radius`
    rough_radius: NDArray[np.float64] | float = 0.0
    has_own_radius: bool = False  # the file gave it, so no other replaces it, and it is scaled as the mesh is placed
    cad_faces: NDArray[np.int32] | None = None  # a label for each triangle, which changes from one CAD face to the next
    values: Channel | None = None  # of a scalar. They have become colours before the builder gets the mesh
    gaussians: Channel | None = None  # of splats, as `scene/splats.py` has them before `transform`
    degree: int = 0  # of their harmonics

    def __len__(self) -> int:
        return len(self.positions.indices)

    def only(self, rows: slice | NDArray[Any]) -> "Mesh":
        """Return a mesh with some of the faces, which shares this one's values."""
        changes: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Channel):
                changes[name] = value._replace(indices=value.indices[rows])
            elif name in _BY_FACE and np.ndim(value):
                changes[name] = value[rows]
        if self.transform is not None and self.transform.ndim == 3:
            changes["transform"] = self.transform[rows]
        return replace(self, **changes)

    def chunks(self) -> Iterator["Mesh"]:
        """Yield the mesh in pieces of at most `CHUNK` faces."""
        for first in range(0, len(self), CHUNK):
            yield self.only(slice(first, first + CHUNK))

    def corners(self) -> NDArray[np.float64]:
        """Return the position of each corner of each face, after the transform."""
        with np.errstate(invalid="ignore"):
            corners = np.ascontiguousarray(self.positions.corners(), float)
            if self.transform is None:
                return corners
            return transformed(corners, self.transform) + self.transform[..., None, :3, 3]

    @cached_property
    def mirrored(self) -> NDArray[np.bool_]:
        """Tell for each face whether its transform turns it inside out."""
        if self.transform is None:
            return np.full(len(self), False)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.full(len(self), np.linalg.det(self.transform[..., :3, :3]) < 0)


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
    cad_faces: NDArray[np.int64] | None = None  # the face numbers at which those start, and last where they end

    @classmethod
    def of(cls, meshes: list[Mesh]) -> "Prototype":
        """Return a prototype that holds these meshes, which are all of one kind."""
        return cls(lambda: meshes, sum(map(len, meshes)), meshes[0].kind, _cad_faces_of(meshes))

    def changed(self, **changes: Any) -> "Prototype":
        """Return a prototype in which every mesh has these fields replaced."""
        return replace(self, meshes=lambda: (replace(mesh, **changes) for mesh in self.meshes()))

    def only(self, is_kept: NDArray[np.bool_]) -> "Prototype":
        """Return a prototype with only some of the faces, which are chosen by their numbers and keep them."""

        def meshes() -> Iterator[Mesh]:
            return (chunk.only(is_kept[chunk.faces]) for chunk in self.chunks())

        return replace(self, meshes=meshes, count=int(is_kept.sum()))

    def chunks(self) -> Iterator[Mesh]:
        """Yield the meshes in chunks, each with the numbers of its faces."""
        first = 0
        for mesh in self.meshes():
            for chunk in mesh.chunks():
                if chunk.faces is None:
                    yield replace(chunk, faces=np.arange(first, first + len(chunk)))
                else:
                    yield chunk
                first += len(chunk)


def _cad_faces_of(meshes: list[Mesh]) -> NDArray[np.int64] | None:
    """Return the bounds of some meshes' CAD faces, or None if they have none. A mesh without any counts as one."""
    if all(mesh.cad_faces is None for mesh in meshes):
        return None
    bounds = [np.zeros(1, np.int64)]
    for mesh in meshes:
        own = np.array([len(mesh)]) if mesh.cad_faces is None else bounds_between(mesh.cad_faces)[1:]
        bounds.append(bounds[-1][-1] + own)
    return np.concatenate(bounds)


def prototypes_of(meshes: Iterable[Mesh]) -> list[Prototype]:
    """Return one prototype for each kind of primitive that the meshes have."""
    filled = [mesh for mesh in meshes if len(mesh)]
    kinds = sorted({mesh.kind for mesh in filled})
    return [Prototype.of([mesh for mesh in filled if mesh.kind == kind]) for kind in kinds]


@dataclass(frozen=True)
class Part:
    """A prototype with its placements, which all have the same materials."""

    prototype: Prototype
    transforms: NDArray[np.float64]  # (n, 4, 4)
    first_faces: NDArray[np.int64]  # of each placement, counted among the model's faces of its kind
    materials: range  # of the model's. The prototype's own numbers count from its start
    radius: Radius | None = None  # replaces that of its meshes

    def only(self, chosen: NDArray[np.bool_]) -> "Part":
        """Return the part with only the chosen placements."""
        if chosen.all():
            return self
        return replace(self, transforms=self.transforms[chosen], first_faces=self.first_faces[chosen])


class Owners(NamedTuple):
    """The faces as the user counts them, where those may have been cut into several primitives each."""

    face_count: int
    by_kind: dict[int, NDArray[Any]]  # for each primitive, the number of the user's face


@dataclass(frozen=True)
class Clip:
    """The motion of a model that has been read once. Every pose has the same face numbers, objects and bitmaps."""

    duration: float
    posed: Callable[[float], "Model"]  # returns the model at a time. Past the clip's end, its last pose holds
    close: Callable[[], object] = lambda: None  # ends the processes and frees the files that posing needs


@dataclass
class Model:
    """Everything that was read from an input, which is all that the builder needs."""

    name: str  # what messages call it
    parts: list[Part]
    counts: list[int]  # the face numbers that each kind takes
    description: SceneDescription
    objects: Objects = field(default_factory=Objects)
    mirrored: list[int] = field(default_factory=list)  # as in a `.kdt`, for faces whose corners come swapped already
    unit: float | None = None  # of its lengths, in metres, if its file states one
    keeps_uvs: bool = False  # its tree is to have them even if no material reads them
    owners: Owners | None = None
    clip: Clip | None = None  # if it is animated, and is to be posed again

    @classmethod
    def of(cls, name: str, prototypes: list[Prototype], description: SceneDescription) -> "Model":
        """Return a model that leaves each prototype where it is. No two of them may be of the same kind."""
        materials = range(len(description.materials))
        parts = []
        counts = [0] * len(MODEL_KINDS)
        for prototype in prototypes:
            counts[prototype.kind] = prototype.count
            if prototype.count:
                parts.append(Part(prototype, _IDENTITY[None], np.zeros(1, np.int64), materials))
        return cls(name, parts, counts, description)

    def parts_of(self, kind: int) -> list[Part]:
        return [part for part in self.parts if part.prototype.kind == kind]

    def cad_faces(self) -> CadFaces:
        """Return the tables of the CAD faces. The parts that share a prototype share its bounds."""
        first_faces = defaultdict[Prototype, list[NDArray[np.int64]]](list)
        for part in self.parts:
            first_faces[part.prototype].append(part.first_faces)
        return CadFaces.of(
            (prototype.cad_faces, np.concatenate(firsts))
            for prototype, firsts in first_faces.items()
            if prototype.cad_faces is not None
        )

    def changed(self, **changes: Any) -> "Model":
        """Return a model in which every mesh has these fields replaced. Parts still share their prototypes."""
        change = cache(lambda prototype: prototype.changed(**changes))
        return replace(self, parts=[replace(part, prototype=change(part.prototype)) for part in self.parts])


def check_count(name: str, count: int, kind: int = TRIANGLE, remedy: str = "split the model") -> None:
    """Refuse more primitives than one tree can hold."""
    if count > MOST_TRIANGLES:
        raise KdrenderError(f"{name}: {count:,} {MODEL_KINDS[kind]} are past the limit of {MOST_TRIANGLES:,}; {remedy}")
