"""`--report`: a line of JSON as each input ends."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kdrender.batch.outputs import JobResult
from kdrender.errors import KdrenderError, explaining
from kdrender.files import try_lock

_OPENING = b'{"input"'


class ReportFile:
    """An earlier report stays until this run has a line to put in its place. A pipe is simply written to."""

    def __init__(self, path: Path, inputs: list[Path]) -> None:
        self._path, self._earlier = path, dict[str, dict[str, Any]]()
        with explaining(path, "write it", "choose a folder that exists and may be written to"):
            regular = (path.is_file() or not path.exists()) and not _is_a_standard_stream(path)
            self._file = path.open("a+b" if regular else "ab", buffering=0)
            try:
                self._stale = regular and self._read_earlier()
            except KdrenderError:
                self._file.close()
                raise
        self._silent = self._stale and not any(map(os.path.exists, inputs))  # a slip, and no run to report on

    def _read_earlier(self) -> bool:
        if try_lock(self._file) is False:
            raise KdrenderError(f"{self._path}: another run is writing this report; wait for it, or name another")
        self._file.seek(0)
        if (start := self._file.read(len(_OPENING))) not in (b"", _OPENING):
            raise KdrenderError(f"{self._path}: it holds something other than a report; choose another name")
        for line in (start + self._file.read()).splitlines():
            with suppress(ValueError, KeyError, TypeError):  # a line may have been cut short
                fields = json.loads(line)
                self._earlier[_key(fields["input"])] = {"warnings": list(fields["warnings"])} | {
                    name: fields.get(name) for name in ("triangles", "coverage")
                }
        return bool(start)

    def write(self, result: JobResult) -> None:
        if self._silent:
            return
        if result.status == "skipped" and (earlier := self._earlier.get(_key(result.input))):
            result = replace(result, **earlier)
        with explaining(self._path, "write it", "free some room"):
            if self._stale:
                self._stale = bool(self._file.truncate(0))
            unwritten = _line(result)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]

    def close(self) -> None:
        self._file.close()


def _is_a_standard_stream(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False


def _key(path: Any) -> str:
    return os.path.normpath(Path(path).absolute())


def _line(result: JobResult) -> bytes:
    fields = {
        "input": str(result.input),
        "status": result.status,
        "outputs": list(map(str, result.outputs)),
        "message": str(result.error or result.cause),
        "warnings": result.warnings,
        "triangles": result.triangles,
        "coverage": result.coverage and float(f"{result.coverage:.4g}"),
        "seconds": round(result.seconds, 3),
    }
    return json.dumps(fields).encode() + b"\n"
