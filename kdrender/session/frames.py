"""Hands out tiles as workers free up. Where one image has none to give, the next one starts."""

from collections.abc import Iterator

from kdrender.pool.executor import Executor
from kdrender.progress import Advance
from kdrender.session.scheduler import FrameScheduler

_PIXELS_AT_ONCE = 1 << 23


def render_frames(
    executor: Executor, schedulers: Iterator[FrameScheduler], advance: Advance
) -> Iterator[FrameScheduler]:
    """Each scheduler as it is finished, in order."""
    active, finished = list[FrameScheduler](), set[FrameScheduler]()
    while True:
        for scheduler in active:
            while scheduler not in finished and executor.has_room and (taken := scheduler.take(executor.task_seconds)):
                executor.submit((scheduler, *taken), taken[1])
            if executor.has_room and scheduler.idle:
                finished.add(scheduler)
        if executor.has_room and _may_overlap(active) and (following := next(schedulers, None)):
            active.append(following)
        elif not active:
            return
        elif active[0] in finished:
            finished.remove(active[0])
            yield active.pop(0)
        else:
            (scheduler, places, task), result = executor.collect()
            advance(scheduler.receive(places, task, result))


def _may_overlap(active: list[FrameScheduler]) -> bool:
    """An image with a time limit has the workers to itself."""
    return not active or (
        not active[0].plan.time_limit and not active[0].idle and sum(other.pixels for other in active) < _PIXELS_AT_ONCE
    )
