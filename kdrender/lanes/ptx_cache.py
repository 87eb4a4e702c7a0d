"""The entries' PTX, from the compile cache or else from `ptx.py`. Neither needs a GPU."""

import json
from collections.abc import Sequence
from typing import Any

from kdrender.errors import KdrenderError
from kdrender.interpreter import run_module
from kdrender.lanes.cache import Cached, fingerprint
from kdrender.lanes.compile import Entry, announce
from kdrender.lanes.target import GPU_OPTION
from kdrender.timing import uncounted

_COMPILER = "kdrender.lanes.codegen.cuda"
_COMPILER_SOURCES = fingerprint(_COMPILER)


def ptx_of(entries: Sequence[Entry[..., Any]]) -> list[str]:
    places = {entry: Cached(entry.function, entry.sources, f"ptx {_COMPILER_SOURCES}") for entry in entries}
    texts = {entry: code.decode() for entry, place in places.items() if (code := place.read())}
    if missing := [entry for entry in entries if entry not in texts]:
        for entry, text in zip(missing, _compiled(missing), strict=True):
            texts[entry] = text
            places[entry].write(text.encode())
    return [texts[entry] for entry in entries]


def _compiled(entries: Sequence[Entry[..., Any]]) -> list[str]:
    announce("the GPU")
    try:
        with uncounted():
            answer = json.loads(run_module(_COMPILER, [entry.name for entry in entries], ["-X", GPU_OPTION]))
    except ChildProcessError as error:
        raise KdrenderError(f"the kernels could not be compiled for the GPU ({error}); use --device cpu") from error
    if answer["sources"] != [_COMPILER_SOURCES, *(entry.sources for entry in entries)]:
        raise KdrenderError("kdrender's files have changed since this process started; start it again")
    return list(answer["ptx"])
