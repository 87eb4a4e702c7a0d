"""A signal ends a process even if it arrives inside a finalizer, where Python drops exceptions."""

import subprocess
import sys
from pathlib import Path

import pytest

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
SCRIPT = """
import os, time, job
from kdrender.pool.processes import running

with running(job.Lingering(), 2) as pool:
    pool.submit(0, None)
    pool.collect()
while not os.path.exists("finalizing"):
    time.sleep(0.01)
"""


def ending_of(script):
    Path("script.py").write_text(script)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=30)
    return result.returncode, result.stderr


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_command_stops(in_a_fresh_folder, name, status):
    assert ending_of(COMMAND.format(name=name)) == (status, "kdrender: interrupted\n")


@pytest.mark.parametrize("prelude", ["pass", "signal.signal(signal.SIGTERM, signal.SIG_IGN)"], ids=["late", "deaf"])
def test_a_program_ends_while_a_worker_lets_go_of_its_job(in_a_fresh_folder, prelude):
    Path("job.py").write_text(JOB.format(prelude=prelude))
    assert ending_of(SCRIPT) == (0, "")
