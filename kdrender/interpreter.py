"""Runs a module of ours as a program, for work that must not touch the state of the user's process."""

import os
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from subprocess import PIPE
from typing import BinaryIO


def start_module(
    module: str, arguments: Sequence[str], options: Sequence[str] = (), without: Collection[str] = ()
) -> "subprocess.Popen[bytes]":
    """Its three streams are pipes. `without` names variables of the environment."""
    home = str(Path(__file__).parents[1])  # perhaps found through the current folder, which is otherwise left out
    search = [folder or home for folder in sys.path if folder or home not in sys.path]
    environment = {name: value for name, value in os.environ.items() if name not in without}
    environment |= {"PYTHONPATH": os.pathsep.join(search), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-W", "ignore", *options, "-m", module, *arguments]
    return subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=PIPE)


def run_module(module: str, arguments: Sequence[str], given: bytes = b"") -> bytes:
    """Returns its output, or raises ChildProcessError with the last line of its errors."""
    with start_module(module, arguments) as process:
        try:
            output, errors = process.communicate(given)
        finally:
            process.kill()
    if process.returncode:
        last = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise ChildProcessError(last or f"status {process.returncode}")
    return output


def private_output() -> BinaryIO:
    """For such a program: its standard output, on which no library can print any more."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return output
