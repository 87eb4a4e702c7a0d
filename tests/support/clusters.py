"""A real Dask scheduler and its workers, on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import distributed

from support.commands import wait_for


def unused_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.address, self._folder = unused_address(), folder
        self.scheduler = self._start("scheduler", "--port", self.address.rpartition(":")[2], *self._dashboard)
        self.client = self.enter_context(distributed.Client(self.address, timeout=60, set_as_default=False))

    _dashboard = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")

    def _start(self, *words):
        command = [sys.executable, "-m", "dask", *map(str, words), "--host", "127.0.0.1"]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=self._folder)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def add_worker(self, preload="pass", threads=1):
        before = set(self.client.nthreads())
        options = ("--nthreads", threads, "--no-nanny", "--preload", f"import os\n{preload}", *self._dashboard)
        process = self._start("worker", self.address, *options, "--local-directory", self._folder)
        wait_for(lambda: set(self.client.nthreads()) - before)
        return process

    def drop(self, worker):
        count = len(self.client.nthreads())
        worker.kill()
        wait_for(lambda: len(self.client.nthreads()) < count)
