"""Hands out tiles as workers free up. Where one image has none to give, the next one starts."""

from collections.abc import Iterator

from kdrender.pool.executor import Executor
from kdrender.progress import Advance
from kdrender.session.scheduler import Exposure

_PIXELS_AT_ONCE = 1 << 23


def expose(executor: Executor, exposures: Iterator[Exposure], advance: Advance) -> Iterator[Exposure]:
    """Each exposure as it is finished, in order."""
    active, finished = list[Exposure](), set[Exposure]()
    while True:
        for exposure in active:
            while exposure not in finished and executor.has_room and (taken := exposure.take(executor.task_seconds)):
                executor.submit((exposure, *taken), taken[1])
            if executor.has_room and exposure.idle:
                finished.add(exposure)
        if executor.has_room and _may_overlap(active) and (following := next(exposures, None)):
            active.append(following)
        elif not active:
            return
        elif active[0] in finished:
            finished.remove(active[0])
            yield active.pop(0)
        else:
            (exposure, places, task), result = executor.collect()
            advance(exposure.receive(places, task, result))


def _may_overlap(active: list[Exposure]) -> bool:
    """An image with a time limit has the workers to itself."""
    return not active or (
        not active[0].plan.time_limit and not active[0].idle and sum(e.pixels for e in active) < _PIXELS_AT_ONCE
    )
