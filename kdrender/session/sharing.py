"""How a render's work is shared out. None of this changes the picture."""

import os
from typing import NamedTuple

from kdrender.lanes.queue import GPU_BATCH
from kdrender.options import RenderOptions
from kdrender.pool.processes import worker_count

_SMALL, _SHORT = 1 << 19, 1 << 23  # samples that are not worth a second thread, and not worth starting processes
_MOST_THREADS = 4  # more would wait for the interpreter
_GPU_TASK = 4 * GPU_BATCH  # samples: enough waves that few are part full, and that the sums seldom travel
_ADAPTIVE_PIXELS, _ADAPTIVE_GPU_PIXELS = 1 << 15, 1 << 19  # of a task, whose later rounds have few samples in any tile


class Share(NamedTuple):
    workers: int
    in_threads: bool
    task_samples: int
    finishing_threads: int


def share_of_work(options: RenderOptions, pixels: int, samples: int, seconds: float, on_cpu: bool) -> Share:
    """`seconds` is the time limit of all the frames together."""
    # For a few threads a container's quota hardly matters, and loky, which knows of it, is slow to import.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = 1 if samples < _SMALL else min(options.workers or cores, _MOST_THREADS)
    in_threads = options.workers is None and (samples + pixels < _SHORT or seconds < 2)
    workers = 1 if not on_cpu else threads if in_threads else worker_count(options.workers)
    if options.spp != "auto":
        task_samples = 0 if options.device == "cpu" else _GPU_TASK
    elif options.device == "cpu":
        task_samples = min(_ADAPTIVE_PIXELS, pixels if workers == 1 else pixels // (8 * workers))
    else:
        task_samples = _ADAPTIVE_GPU_PIXELS
    return Share(workers, in_threads, task_samples, threads)
