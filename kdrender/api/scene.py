"""A built scene, and the queries of its geometry."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdrender.api.hits import Hits
from kdrender.checks import check_one, path_text
from kdrender.errors import KdrenderError, UsageError
from kdrender.migration.opening import open_stored, traceable
from kdrender.options import BuildOptions
from kdrender.scene.mapped import MappedScene
from kdrender.scene.stored import StoredScene
from kdrender.shapes.primitive import KINDS

_ANY_MACHINE = BuildOptions()


class Scene:
    """A model's tree, mapped from a `.kdt` file. `build` and `open` return one, and `render` takes it.

    Its methods answer questions about geometry for whole arrays at once, in the input file's own coordinates. Each
    takes `workers`, the number of cores to use or None for all, and `device`, which is "cpu", "cuda" or "cuda:N".

    Threads may share a scene. A `with` block closes it at its end.
    """

    def __init__(self, stored: StoredScene) -> None:
        self._open: StoredScene | None = stored
        self._name = stored.name
        self._report = stored.report
        self._hits = WeakSet[Hits]()  # that may still read the file

    @property
    def _stored(self) -> StoredScene:
        stored = self._open  # read once, since another thread may close the scene
        if stored is None:
            raise UsageError(f"{self._name}: this scene is closed; open it again")
        return stored

    @property
    def _mapped(self) -> MappedScene:
        """Return the scene that queries trace. For an older file that is its migrated copy."""
        if self._stored.splats:
            cause = "it holds Gaussian splats, which have no surface for a query to meet"
            raise KdrenderError(f"{self._name}: {cause}; build it with point_radius, or without the splats")
        return traceable(self._stored, _ANY_MACHINE)

    def close(self) -> None:
        """Let go of the file. Hits stay usable, and work that other threads have begun runs to its end."""
        self._open = None
        with suppress(KeyError):  # which says that the set is empty, whatever other threads do with it
            while True:
                self._hits.pop()._let_go()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        counts = (f"{self._report[kind]:,} {kind}" for kind in (*KINDS, "splats") if self._report.get(kind))
        return f"<kdrender.Scene {self._name!r}, {', '.join(counts)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a kdrender.Scene is a mapped file; pass the path of its .kdt, and open that")

    def describe(self) -> dict[str, Any]:
        """Return the facts that `kdrender inspect --json` prints, such as `triangles`, `bounds` and `nodes`."""
        guess = self._stored.description.up_guess
        up_guess = {"axis": guess.axis, "evidence": guess.evidence} if guess else None
        pose = self._stored.description.pose
        return self._stored.describe() | {"up_guess": up_guess, "pose": pose and asdict(pose)}

    @cached_property
    def objects(self) -> list[str]:
        """Return the names of the model's parts, which `Hits.object` and the AOV `object` index."""
        return self._stored.objects.listed(Path(self._name).stem)

    def intersect(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        *,
        min_distance: ArrayLike = 0,
        max_distance: ArrayLike = np.inf,
        workers: int | None = 1,
        device: str = "cpu",
    ) -> Hits:
        """Return the nearest hit of each ray with min_distance < distance < max_distance, on either side of a triangle.

        `origins` and `directions` broadcast as (..., 3), and the limits as (...). Distances are in lengths of the ray's
        direction. A ray that is not finite, or has no direction, misses.
        """
        from kdrender.queries.dispatch import rays_of, run_query

        mapped = self._mapped
        rays, shape = rays_of(origins, directions, min_distance, max_distance)
        return self._hits_of(mapped, run_query(mapped, "intersect", rays, workers, device), shape)

    def intersect_all(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        *,
        min_distance: ArrayLike = 0,
        max_distance: ArrayLike = np.inf,
        workers: int | None = 1,
        device: str = "cpu",
    ) -> Hits:
        """Return every hit of each ray, in flat arrays that are ordered by `Hits.ray` and then by distance.

        The arguments are those of `intersect`. A ray that passes through an edge or a vertex crosses the surface there
        once.
        """
        from kdrender.queries.dispatch import rays_of, run_query

        mapped = self._mapped
        rays, _ = rays_of(origins, directions, min_distance, max_distance)
        counts, *columns = run_query(mapped, "intersect_all", rays, workers, device)
        hits = self._hits_of(mapped, columns, (len(columns[0]),))
        hits.ray = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
        return hits

    def occluded(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        *,
        min_distance: ArrayLike = 0,
        max_distance: ArrayLike = np.inf,
        workers: int | None = 1,
        device: str = "cpu",
    ) -> NDArray[np.bool_]:
        """Return whether `intersect` would find a hit for each ray. This is quicker, since any hit will do."""
        from kdrender.queries.dispatch import rays_of, run_query

        mapped = self._mapped
        rays, shape = rays_of(origins, directions, min_distance, max_distance)
        return run_query(mapped, "occluded", rays, workers, device)[0].reshape(shape)

    def closest(
        self, points: ArrayLike, *, max_distance: ArrayLike = np.inf, workers: int | None = 1, device: str = "cpu"
    ) -> Hits:
        """Return the place on the surface that is nearest to each of `points`, which are (..., 3).

        A point that is not finite, or has no surface nearer than `max_distance`, misses.
        """
        from kdrender.queries.dispatch import places_of, run_query

        mapped = self._mapped
        places, shape = places_of(points, max_distance)
        return self._hits_of(mapped, run_query(mapped, "closest", places, workers, device), shape)

    def contains(self, points: ArrayLike, *, workers: int | None = 1, device: str = "cpu") -> NDArray[np.bool_]:
        """Return whether each of `points`, which are (..., 3), lies inside the surface.

        Small holes in the surface do no harm. A point on it may go either way.
        """
        from kdrender.queries.dispatch import places_of, run_query

        mapped = self._mapped
        places, shape = places_of(points)
        return run_query(mapped, "contains", places, workers, device)[0].reshape(shape)

    def _hits_of(self, mapped: MappedScene, columns: Iterable[NDArray[Any]], shape: tuple[int, ...]) -> Hits:
        from kdrender.tree.tracing.arrays import HitArrays

        hits = Hits(mapped, HitArrays(*columns), shape)
        self._hits.add(hits)
        return hits


def open(path: str | os.PathLike[str]) -> Scene:
    """Map a `.kdt` file that `build` wrote, and return it as a `Scene`. No geometry is read until it is needed.

    The first render or query of a file from an earlier release migrates it to a copy in your cache folder.
    """
    name = check_one("path", "" if path is None else path, path_text)  # None would pass for an option's default
    return Scene(open_stored(Path(name)))
