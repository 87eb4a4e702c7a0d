"""The progress bar of a render."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kdrender.film.film import Film
from kdrender.progress import Advance, phase
from kdrender.session.scheduler import SamplingPlan


@contextmanager
def showing_progress(
    plan: SamplingPlan, pixels: int, views: int, resumed: Film | None, adaptive: bool
) -> Iterator[Advance]:
    """Show a progress bar, and yield the function that tells it of samples. Under a time limit it shows seconds."""
    if not plan.time_limit:
        left = plan.spp - (resumed.samples.mean() if resumed else 0)
        with phase("rendering", round(pixels * left), "pixels" if adaptive else "samples") as advance:
            yield advance
        return
    start = time.monotonic()
    total = math.ceil(plan.time_limit * views)
    shown = 0
    with phase("rendering", total, "seconds") as advance:

        def tick(_samples: int) -> None:
            nonlocal shown
            passed = min(int(time.monotonic() - start), total)
            advance(passed - shown)
            shown = passed

        yield tick
