"""`kdrender.RayMeshIntersector`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdrender.api.building import build
from kdrender.api.scene import Scene

Indices = NDArray[np.int64]


class RayMeshIntersector:
    """Stands in for trimesh's own: `mesh.ray = kdrender.RayMeshIntersector(mesh)`.

    Its tree is built at the first query, and again when the mesh has changed. `scale_to_box` changes nothing.
    """

    def __init__(
        self, geometry: Any, scale_to_box: bool = True, *, workers: int | None = 1, device: str = "cpu"
    ) -> None:
        self.mesh, self._options = geometry, dict[str, Any](workers=workers, device=device)
        self._built: tuple[int, Scene] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": None}

    @property
    def _scene(self) -> Scene:
        from kdrender.load.formats.trimesh_objects import bare

        if (built := self._built) is None or built[0] != hash(self.mesh):
            scene = build({"meshes": [{"file": bare(self.mesh), "shading": "flat"}]}, **self._options)
            self._built = built = hash(self.mesh), scene
        return built[1]

    def intersects_id(
        self,
        ray_origins: ArrayLike,
        ray_directions: ArrayLike,
        multiple_hits: bool = True,
        max_hits: int | None = None,
        return_locations: bool = False,
        **_: Any,
    ) -> tuple[NDArray[Any], ...]:
        """The hits' faces and rays, and their points if asked, ordered by ray and then by distance."""
        query = self._scene.intersect_all if multiple_hits else self._scene.intersect
        hits = query(*_rows(ray_origins, ray_directions), **self._options)
        kept = hits.face >= 0
        if max_hits is not None:
            kept &= np.arange(len(kept)) - np.searchsorted(hits.ray, hits.ray) < max_hits
        return hits.face[kept], hits.ray[kept], *([hits.point[kept]] if return_locations else [])

    def intersects_location(
        self, ray_origins: ArrayLike, ray_directions: ArrayLike, multiple_hits: bool = True, **options: Any
    ) -> tuple[NDArray[np.float64], Indices, Indices]:
        """The hits' points, rays and faces."""
        options["return_locations"] = True
        faces, rays, points = self.intersects_id(ray_origins, ray_directions, multiple_hits, **options)
        return points, rays, faces

    def intersects_first(self, ray_origins: ArrayLike, ray_directions: ArrayLike, **_: Any) -> Indices:
        """Each ray's nearest face, or -1."""
        return self._scene.intersect(*_rows(ray_origins, ray_directions), **self._options).face

    def intersects_any(self, ray_origins: ArrayLike, ray_directions: ArrayLike, **_: Any) -> NDArray[np.bool_]:
        return self._scene.occluded(*_rows(ray_origins, ray_directions), **self._options)

    def contains_points(self, points: ArrayLike) -> NDArray[np.bool_]:
        return self._scene.contains(*_rows(points), **self._options)


def _rows(*arrays: ArrayLike) -> list[NDArray[Any]]:
    return [np.atleast_2d(array) if np.size(array) else np.empty((0, 3)) for array in arrays]
