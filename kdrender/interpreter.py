"""Runs a module of ours as a program, for work that must not touch the state of the user's process."""

import os
import subprocess
import sys
from collections.abc import Sequence


def run_module(module: str, arguments: Sequence[str], options: Sequence[str] = ()) -> bytes:
    """Returns its output, or raises ChildProcessError with the last line of its errors."""
    search = os.pathsep.join(filter(None, sys.path))
    command = [sys.executable, "-P", *options, "-m", module, *arguments]
    run = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": search}, stdin=subprocess.DEVNULL, capture_output=True
    )
    if run.returncode:
        errors = run.stderr.decode(errors="replace").strip()
        error = ChildProcessError(errors.rpartition("\n")[2] or f"status {run.returncode}")
        error.add_note(errors)
        raise error
    return run.stdout
