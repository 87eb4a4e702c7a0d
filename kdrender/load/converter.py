"""Runs a reader that is built on a native library as a program of its own, where it may print, crash or grow."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from kdrender.errors import KdrenderError, warn, warnings_to, writing_scratch
from kdrender.interpreter import private_output, start_module
from kdrender.load.assets import Assets
from kdrender.load.graph import DEEPEST
from kdrender.load.radii import Radii
from kdrender.load.source import Source
from kdrender.load.textures import TextureStore
from kdrender.memory import Budget, private_memory
from kdrender.options import BuildOptions

_GLANCE = 0.05  # seconds between two looks at its memory


def converted(source: Source, module: str, growth: float, *arguments: Any) -> Any:
    """What the module's program makes of the file. `growth` is about how many bytes it takes for each of the file's."""
    source.check_fits(source.path.stat().st_size * growth)
    with writing_scratch(source.scratch):
        scratch = tempfile.TemporaryDirectory(".part", ".kdrender-", source.scratch)
    with scratch as folder, start_module(module, []) as process:
        try:
            output = _output_of(
                source, process, pickle.dumps((source.path, source.asset_root, Path(folder).absolute(), arguments))
            )
        finally:
            process.kill()
    if process.returncode:
        raise source.error("the file is truncated or damaged, and its reader gave up", "copy or export it again")
    source.check_fits(len(output))
    result, warnings = pickle.loads(output)
    for message in warnings:
        warn(message)
    if isinstance(result, KdrenderError):
        raise result
    return result


def _output_of(source: Source, process: "subprocess.Popen[bytes]", request: bytes | None) -> bytes:
    while True:
        try:
            return process.communicate(request, _GLANCE)[0]
        except subprocess.TimeoutExpired:
            request = None
        with suppress(psutil.Error):
            if (needed := source.budget.used + private_memory(process.pid)) > source.budget.limit:
                raise source.budget.too_small(source.path, "reading it", 2 * needed)


def serve(convert: Callable[..., Any]) -> NoReturn:
    """The program's side. `convert` takes a `Source`, whose scratch folder is its own, and then the arguments."""
    output, warnings = private_output(), list[str]()
    path, asset_root, scratch, arguments = pickle.load(sys.stdin.buffer)
    budget, options = Budget(sys.maxsize, path), BuildOptions(asset_root=asset_root)
    source = Source(
        path, Assets(path, asset_root, TextureStore(budget, scratch)), budget, scratch, Radii(None, None), options
    )
    sys.setrecursionlimit(10 * DEEPEST)
    try:
        with warnings_to(warnings.append):
            result = convert(source, *arguments)
    except KdrenderError as error:
        result = error
    with output:
        pickle.dump((result, warnings), output)
    os._exit(0)  # a library may crash as it cleans up
