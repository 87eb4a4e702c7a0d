"""Users' arrays to ray queries, in this process or shared among workers."""

from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdrender.checks import checked, checks_of
from kdrender.errors import UsageError
from kdrender.lanes import dry_run
from kdrender.lanes.device import CPU, Device, open_device
from kdrender.options import BuildOptions
from kdrender.pool.executor import Work, in_order
from kdrender.pool.processes import running, worker_count
from kdrender.scene.mapped import MappedScene
from kdrender.scene.queries import Rays, borrowed
from kdrender.tree.tracing.arrays import HitArrays

_TASK = 1 << 17
_SMALL = 1 << 22


@dataclass(frozen=True)
class _QueryJob:
    name: str
    any_hit: bool
    rays: int  # in all

    def start(self, file: BinaryIO | None) -> Work:
        assert file is not None
        scene, one_ray = MappedScene(file, self.name), Rays(*np.ones((2, 1, 3)), *np.ones((2, 1)))
        with dry_run() as kernels, borrowed(scene, CPU) as queries:
            queries.intersect(one_ray)
        CPU.compile(kernels)
        return lambda rays: self.answer(scene, rays, CPU)

    def answer(self, scene: MappedScene, rays: Rays, device: Device) -> tuple[NDArray[Any], ...]:
        scene.expect(self.rays)
        with borrowed(scene, device) as queries:
            answer = (queries.occluded(rays),) if self.any_hit else queries.intersect(rays)
        scene.integrity.check_visited()
        return answer


def run_query(
    scene: MappedScene,
    origins: ArrayLike,
    directions: ArrayLike,
    t_min: ArrayLike,
    t_max: ArrayLike,
    workers: int | None,
    device_name: str | None,
    any_hit: bool,
) -> tuple[Any, tuple[int, ...]]:
    """The answer's flat columns, and the shape that the rays had."""
    rays, shape = _flattened(origins, directions, t_min, t_max)
    scene.integrity.check_unchanged()
    job = _QueryJob(scene.name, any_hit, total := len(rays.origins))
    options = checked({"workers": workers, "device": device_name}, checks_of(BuildOptions))
    device = open_device(options.get("device", "cpu"))
    workers = worker_count(workers, small=total < _SMALL)
    if workers == 1 or total == 0 or device is not CPU:
        return job.answer(scene, rays, device), shape
    with running(job, workers, scene.file) as executor:
        parts = in_order(executor, (rays.part(first, _TASK) for first in range(0, total, _TASK)), 2 * workers)
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return columns if any_hit else HitArrays(*columns), shape


def _flattened(origins: Any, directions: Any, t_min: Any, t_max: Any) -> tuple[Rays, tuple[int, ...]]:
    try:
        vectors = [
            v if v.dtype == np.float32 else v.astype(float, casting="same_kind", copy=False)
            for v in map(np.asarray, (origins, directions))
        ]
        limits = [np.asarray(limit, float) for limit in (t_min, t_max)]
        if any(v.shape[-1:] != (3,) for v in vectors):
            raise ValueError(f"their shapes are {vectors[0].shape} and {vectors[1].shape}")
        shape = np.broadcast_shapes(*(v.shape[:-1] for v in vectors), *(limit.shape for limit in limits))
    except (ValueError, TypeError) as error:
        raise UsageError(
            f"origins and directions must be numbers that broadcast as (..., 3), and limits as (...): {error}"
        ) from None
    rows = [np.broadcast_to(v, (*shape, 3)).reshape(-1, 3) for v in vectors]
    columns = [limit.flatten() if limit.size == 1 else np.broadcast_to(limit, shape).ravel() for limit in limits]
    return Rays(*rows, *columns), shape
