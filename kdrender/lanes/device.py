"""Where entries run. Code that works through a `Device` need not know which it has."""

import os
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from kdrender.lanes.cpu import load_kernels
from kdrender.lanes.entries import Kernel
from kdrender.lanes.queue import BATCH, Queue, allocate


class Device:
    """This class is the CPU, where most of these steps are nothing. `cuda/gpu.py` has the other."""

    capacity = BATCH  # of its queues
    launches = waits = 0  # so far

    def held(self) -> AbstractContextManager[None]:
        """Surrounds each piece of work. A GPU does one thread's at a time."""
        return nullcontext()

    def compile(self, kernels: Iterable[Kernel]) -> None:
        """Each would be compiled when it is first called, but together is quicker."""
        load_kernels(kernels)

    def queue(self, annotation: Any, purpose: str) -> Queue[Any]:
        """A GPU has one for each purpose, so its entries last only while the device is held."""
        return allocate(annotation)

    def upload(self, array: NDArray[Any]) -> NDArray[Any]:
        """The array as this device's entries take it."""
        return array

    def lent(self, array: NDArray[Any]) -> AbstractContextManager[NDArray[Any]]:
        """Likewise for one array at a time, whose changes come back when the block ends."""
        return nullcontext(array)

    def exact(self, count: int) -> int:
        """A count that an entry returns on a GPU stays there, and Python has only a bound on it. This waits for it."""
        return count

    def timestamp(self) -> int:
        """The moment when the work that was started so far is done. It does not wait."""
        return time.perf_counter_ns()

    def intervals(self, timestamps: Sequence[int]) -> list[int]:
        """The nanoseconds from each to the next. This uses them up."""
        return [end - start for start, end in pairwise(timestamps)]


CPU = Device()
_gpus: dict[int, Device] = {}
_opening = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_gpus.clear)  # so that the driver is asked again, and says why it refuses


def open_device(name: str) -> Device:
    """`name` is cpu, cuda or cuda:N. A GPU stays open for as long as the process lives."""
    if name == "cpu":
        return CPU
    from kdrender.lanes.cuda.gpu import Gpu

    number = int(name.partition(":")[2] or 0)
    with _opening:
        if number not in _gpus:
            _gpus[number] = Gpu(number)
        return _gpus[number]
