"""Chooses who works on each model of a batch.

If there are enough models, each worker takes whole ones. Those that are left then get all the workers, one by one.
"""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from kdrender.batch.finding import Input
from kdrender.batch.job import Action, ModelJob, collect, spread
from kdrender.batch.order import Order
from kdrender.batch.outputs import JobResult
from kdrender.errors import DeviceError, warning_listener
from kdrender.options.files import FileOptions
from kdrender.pool.processes import Processes, dismiss_workers, running, worker_count

_LARGE = 100 << 20  # bytes of a model that one worker would keep the others waiting for
_FEWEST_A_WORKER = 2  # models, for it to pay that each worker takes whole ones


def dispatched(
    action: Action, waiting: list[Input], order: Order, files: FileOptions
) -> Generator[JobResult, None, None]:
    """Perform an action on each input, and yield its result as it ends. A cluster's action must be to render."""
    request = order.request
    timeout = files.timeout
    job = ModelJob(action, replace(order))  # a copy has none of the caches, so it can be sent to a worker
    are_several = len(waiting) > 1
    is_on_our_cpu = not request.cluster and request.options.device == "cpu"
    uses_pool = are_several and is_on_our_cpu and worker_count(request.options.workers) > 1

    with ExitStack() as stack:
        job_here = job
        if request.cluster is not None:
            from kdrender.batch.cluster import on_cluster
            from kdrender.pool.cluster import connected

            client = stack.enter_context(connected(request.cluster))
            job_here = replace(job, order=replace(order, request=replace(request, cluster=client)))
            if are_several and not timeout:  # nothing can stop a task of Dask's
                waiting = yield from on_cluster(job_here.order, waiting)
        elif uses_pool:
            waiting = yield from _on_this_machine(job, waiting, timeout)

        if uses_pool or timeout or files.keep_going:
            yield from _isolated(job, waiting, timeout)
        else:
            job_here.open_device()
            for source in waiting:
                yield job_here.perform(action, source, warning_listener())


def _on_this_machine(
    job: ModelJob, sources: list[Input], timeout: float | None
) -> Generator[JobResult, None, list[Input]]:
    """Hand whole models to workers that each have a core and a share of the memory, and yield their results.

    Return the inputs that are left: the large ones and those that need more memory, or all if this would not pay.
    """
    from kdrender.memory import LEAST, WORKER, memory_limit

    request = job.order.request
    limit = memory_limit(request.options.max_memory) - WORKER
    cores = worker_count(request.options.workers)
    workers = min(cores, int(limit // (LEAST + WORKER)))
    small = [source for source in sources if not _is_large(source.path)]
    if workers < max(2, cores / 2) or len(small) < _FEWEST_A_WORKER * workers:
        return sources

    request = request.overridden(workers=1, max_memory=limit / workers - WORKER)
    shared = replace(job, order=replace(job.order, request=request), folder=Path.cwd())
    with running(shared, workers, timeout=timeout) as executor:
        ended = yield from spread(executor, job.order, small)
    if len(ended) < len(sources):
        dismiss_workers()  # what they still hold is outside the next build's budget
    return [source for source in sources if source not in ended]


def _is_large(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size >= _LARGE


def _isolated(job: ModelJob, sources: list[Input], timeout: float | None) -> Iterator[JobResult]:
    """Yield the result of one model after another, from a process that may hang or crash without harming this one."""
    lone_job = replace(job, folder=Path.cwd(), alone=True)
    with closing(Processes(lone_job, None, 1, timeout)) as pool:
        for source in sources:
            pool.submit(source, source)
            _, result = collect(pool, job.order)
            if isinstance(result.error, DeviceError):
                pool.close()  # a process cannot use a GPU that has failed in it
            yield result
