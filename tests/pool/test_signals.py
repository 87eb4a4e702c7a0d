"""A signal ends a process wherever it arrives, even inside a finalizer, where Python drops exceptions."""

from pathlib import Path

import pytest
from support.commands import run_script
from support.shapes import PARTS

# This command signals itself from a finalizer, and would then go on for ten seconds.
COMMAND = """
import signal, time, weakref, click
from kdrender.cli.terminal import reporting

@click.command()
def main():
    with reporting(quiet=True):
        weakref.finalize(set(), signal.raise_signal, signal.{name})
        for _ in range(1000):
            time.sleep(0.01)

main()
"""
# This one gets a second Ctrl-C just as it begins to report the first.
INTERRUPTED_TWICE = """
import os, signal, click
from kdrender.cli import terminal

signal.signal(signal.SIGINT, lambda *_: os._exit(1))
say = terminal.say
terminal.say = lambda line: (signal.raise_signal(signal.SIGINT), say(line))

@click.command()
def main():
    with terminal.reporting(quiet=True):
        signal.raise_signal(signal.SIGINT)

main()
"""
# In a worker that has done one of its tasks, this job takes ten minutes to be finalized.
JOB = """
import pathlib, signal, time

class Lingering:
    name = "lingering"

    def start(self, file):
        return lambda task: setattr(self, "worked", True)

    def __del__(self):
        if hasattr(self, "worked"):
            {prelude}
            pathlib.Path("finalizing").touch()
            time.sleep(600)
"""
# This program ends as soon as its worker has begun to finalize that job.
SCRIPT = """
import os, time, job
from kdrender.pool.processes import running

with running(job.Lingering(), 2) as pool:
    pool.submit(0, None)
    pool.collect()
while not os.path.exists("finalizing"):
    time.sleep(0.01)
"""


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_command_stops(name, status):
    assert run_script(COMMAND.format(name=name), seconds=30) == (status, "", "kdrender: interrupted\n")


def test_a_second_signal_does_not_cut_the_last_line_short():
    assert run_script(INTERRUPTED_TWICE, seconds=30) == (130, "", "kdrender: interrupted\n")


@pytest.mark.parametrize("prelude", ["pass", "signal.signal(signal.SIGTERM, signal.SIG_IGN)"], ids=["late", "deaf"])
def test_a_program_ends_while_a_worker_lets_go_of_its_job(prelude):
    Path("job.py").write_text(JOB.format(prelude=prelude))
    assert run_script(SCRIPT, seconds=30) == (0, "", "")


# This command signals itself just as a worker's process has come into being.
STARTING_A_WORKER = """
import signal, sys
from loky.backend import fork_exec
from kdrender.__main__ import main

start = fork_exec.fork_exec

def start_and_signal(words, *arguments, **options):
    pid = start(words, *arguments, **options)
    if "loky.backend.popen_loky_posix" in words:
        signal.raise_signal(signal.SIGTERM)
    return pid

fork_exec.fork_exec = start_and_signal
sys.argv = ["kdrender", "render", "{model}", "--resolution", "128", "--spp", "100000", "-j2", "-q"]
main()
"""


def test_a_signal_leaves_no_worker_half_started():
    ending = run_script(STARTING_A_WORKER.format(model=PARTS / "cube.ply"), seconds=60)
    assert ending == (143, "", "kdrender: interrupted\n")
