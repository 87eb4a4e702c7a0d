"""The entries' PTX, from the compile cache or else from `ptx.py`. Neither needs a GPU."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

from kdrender.errors import KdrenderError
from kdrender.lanes.compile import Entry, announce, cache_folder, fingerprint
from kdrender.lanes.target import GPU_OPTION

_COMPILER = "kdrender.lanes.ptx"


def ptx_of(entries: Sequence[Entry[..., Any]]) -> list[str]:
    texts = {}
    for entry in entries:
        with suppress(OSError):
            texts[entry] = _file_of(entry).read_text()
    if missing := [entry for entry in entries if entry not in texts]:
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
        announce("the GPU", kept=os.access(cache_folder(), os.W_OK))
        for entry, text in zip(missing, _compiled(missing), strict=True):
            texts[entry] = text
            with suppress(OSError):  # no folder can be written to, so this run compiles for itself
                _keep(_file_of(entry), text)
    return [texts[entry] for entry in entries]


def _file_of(entry: Entry[..., Any]) -> Path:
    folder = cache_folder() / f"ptx-{numba.__version__}-{fingerprint(_COMPILER)}"
    return folder / fingerprint(entry.function.__module__) / f"{entry.function.__name__}.ptx"


def _keep(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{secrets.token_hex(8)}")  # another process may be about to read the file
    draft.write_text(text)
    draft.replace(file)


def _compiled(entries: Sequence[Entry[..., Any]]) -> list[str]:
    command = [sys.executable, "-P", "-X", GPU_OPTION, "-m", _COMPILER, *(entry.name for entry in entries)]
    search = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": search}, capture_output=True, text=True)
    if run.returncode:
        cause = run.stderr.strip().rpartition("\n")[2] or f"status {run.returncode}"
        error = KdrenderError(f"the kernels could not be compiled for the GPU ({cause}); use --device cpu")
        error.add_note(run.stderr)
        raise error
    texts: list[str] = json.loads(run.stdout)
    return texts
