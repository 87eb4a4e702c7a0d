"""Clocks and memory gauges."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(__file__).parents[k]) for k in (1, 2))}


def timed(job, clock=time.process_time):
    start = clock()
    result = job()
    return clock() - start, result


def fastest(*jobs, rounds=5, clock=time.process_time):
    """The best time of each job, taken in turn so that drift hits all alike."""
    return np.min([[timed(job, clock)[0] for job in jobs] for _ in range(rounds)], axis=0)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


class Watched(NamedTuple):
    seconds: float
    cpu_seconds: float
    private: int  # the peak of all its processes together
    largest_child: int
    output: str


def watched(*command):
    """Run a command to its end. Private memory is what no file backs."""
    start, before, private, largest = time.perf_counter(), os.times(), 0, 0
    with open("output.txt", "w+") as output:  # noqa: PTH123
        process = psutil.Popen(list(map(str, command)), stdout=output, env=ENVIRONMENT)
        for tick in takewhile(lambda _: process.poll() is None, count()):
            with suppress(psutil.NoSuchProcess):
                if tick % 20 == 0:  # listing them costs enough to slow them down
                    family = [process, *process.children(recursive=True)]
                sizes = [info.rss - info.shared for member in family if (info := member.memory_info())]
                private, largest = max(private, sum(sizes)), max([largest, *sizes[1:]])
            time.sleep(0.03)
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, command)
        seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    return Watched(seconds, cpu, private, largest, Path("output.txt").read_text())


def python(code):
    return watched(sys.executable, "-c", code)


def command(*words):
    return watched(sys.executable, "-m", "kdrender", *words, "-q")


def say(text):
    print(text, flush=True)


def mib(size):
    return f"{size / 2**20:,.0f} MiB"
