"""The answer to a query of a scene's geometry."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.scene.mapped import MappedScene
from kdrender.shapes.primitive import LINE, POINT, kind_of

if TYPE_CHECKING:
    from kdrender.tree.tracing.arrays import HitArrays

_READ_FROM_THE_FILE = ("barycentric", "normal", "object", "point")  # the arrays of `Hits` that need the scene


class Hits:
    """The places on a scene's surface that a query has found.

    Each array has the shape of the rays or the points that were given, but those from `intersect_all` are flat.
    `distance` is measured along the ray in lengths of its direction, or from the point, and is inf for a miss. `face`
    is the triangle's index in the input, and -1 for a miss. The other arrays are worked out when they are first used.
    """

    distance: NDArray[np.float32]
    """The distance along the ray in lengths of its direction, or from the point. It is inf for a miss."""
    face: NDArray[np.int64]
    """The triangle's index in the input, or -1 for a miss. Points follow the triangles, and lines the points."""

    def __init__(self, mapped: MappedScene, found: "HitArrays", shape: tuple[int, ...]) -> None:
        self._mapped = mapped
        self._found = found
        self.distance = found.distance.reshape(shape)
        self.face = found.face.reshape(shape)

    def __repr__(self) -> str:
        return f"Hits(distance={self.distance!r}, face={self.face!r})"

    @cached_property
    def barycentric(self) -> NDArray[np.float32]:
        """Return the weights of each triangle's second and third corners, as (..., 2).

        On a line they are the weight of its end and 0. On a point and for a miss, both are 0.
        """
        found = self._found
        weights = np.stack([found.u, found.v], axis=-1)
        mirrored = self._mapped.is_mirrored(found.face, found.primitive)
        weights[mirrored] = weights[mirrored, ::-1]

        kind = kind_of(found.primitive)
        on_line = kind == LINE
        # For a line, the length of (u, v) is 1 more than the weight of its end.
        weights[on_line, 0] = np.clip(np.hypot(*weights[on_line].T) - 1, 0, 1)
        weights[on_line, 1] = 0
        weights[kind == POINT] = 0
        return weights.reshape(*self.face.shape, 2)

    @cached_property
    def normal(self) -> NDArray[np.float32]:
        """Return the unit geometric normals as (..., 3), with 0 for a miss.

        A normal is on a triangle's counter-clockwise side, and outside a point or a line.
        """
        from kdrender.queries.rays import normals_of

        return normals_of(self._mapped, self._found).reshape(*self.face.shape, 3)

    @cached_property
    def point(self) -> NDArray[np.float64]:
        """Return the places in the input's coordinates as (..., 3), with NaN for a miss."""
        from kdrender.queries.rays import points_of

        return points_of(self._mapped, self._found).reshape(*self.face.shape, 3)

    @cached_property
    def ray(self) -> NDArray[np.int64]:
        """Return the index of each hit's ray or point among all that were given, counted as if they were flat."""
        return np.arange(self.face.size, dtype=np.int64).reshape(self.face.shape)

    @cached_property
    def object(self) -> NDArray[np.int64]:
        """Return each hit's index into `Scene.objects`, or -1 for a miss."""
        return self._mapped.objects_of(self.face)

    def _let_go(self) -> None:
        """Work out every array that needs the scene's file, and then drop the reference to it."""
        with suppress(KdrenderError):
            for name in _READ_FROM_THE_FILE:
                getattr(self, name)  # which caches it
            del self._mapped

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the arrays, and not the scene."""
        names = "distance", "face", *_READ_FROM_THE_FILE, "ray"
        return object.__new__, (Hits,), {name: getattr(self, name) for name in names}
