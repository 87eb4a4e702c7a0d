"""How many more samples a time limit allows."""

import time

import numpy as np
from numpy.typing import NDArray


class Deadline:
    """Samples are counted for a pixel, on average. The pace is judged afresh for each pass."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self._pace: float | None = None  # samples a second
        self._judged: tuple[float, float] | None = None  # when, and the samples by then

    def begin(self, task_seconds: float, samples: float) -> None:
        """With the first task that ends, since the workers' start says nothing of their pace."""
        self._judged = self._judged or (time.monotonic() - task_seconds, samples)

    def reachable(self, samples: float, have: NDArray[np.int32], costs: NDArray[np.float64]) -> float:
        """`have` and `costs` are each tile's samples, and its seconds for one more."""
        now = time.monotonic()
        if self._judged and samples - self._judged[1] >= 0.25 and now > self._judged[0]:
            self._pace, self._judged = (samples - self._judged[1]) / (now - self._judged[0]), (now, samples)
        if self._pace is None:
            return int(have.max()) + (now < self._end and have.min() == have.max())
        # One tile's samples follow one another, however many workers there are.
        slowest = (have + (self._end - now) / np.maximum(costs, 1e-9)).min()
        return min(samples + self._pace * (self._end - now), float(slowest))
