"""`kdrender.RayMeshIntersector`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdrender.api.building import build
from kdrender.api.scene import Scene

Indices = NDArray[np.int64]
Points = NDArray[np.float64]

_GRAZING = 1e-4  # of the mesh's size. Only a ray along a face meets its plane farther from the hit than this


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
        origins, directions = np.broadcast_arrays(*_rows(ray_origins, ray_directions))
        hits = query(origins, directions, **self._options)
        kept = hits.face >= 0
        if max_hits is not None:
            kept &= np.arange(len(kept)) - np.searchsorted(hits.ray, hits.ray) < max_hits
        faces, rays = hits.face[kept], hits.ray[kept]
        if not return_locations:
            return faces, rays
        return faces, rays, self._on_planes(faces, origins[rays], directions[rays], hits.point[kept])

    def _on_planes(self, faces: Indices, origins: Points, directions: Points, points: Points) -> Points:
        """In the mesh's own float64. trimesh knows the face that a ray starts on only by a distance under 1e-5."""
        a, b, c = np.asarray(self.mesh.vertices)[np.asarray(self.mesh.faces)[faces].T]
        normals = np.cross(b - a, c - a)
        with np.errstate(all="ignore"):
            distances = ((a - origins) * normals).sum(1) / (directions * normals).sum(1)
            exact = origins + distances[:, None] * directions
            agrees = np.linalg.norm(exact - points, axis=1) < _GRAZING * self.mesh.scale
        return np.where(agrees[:, None], exact, points)

    def intersects_location(
        self, ray_origins: ArrayLike, ray_directions: ArrayLike, multiple_hits: bool = True, **options: Any
    ) -> tuple[Points, Indices, Indices]:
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
