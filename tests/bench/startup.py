"""From a command to a picture, with and without compiled kernels."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest import mock

from support.commands import KDRENDER
from support.shapes import PARTS

from bench.measure import ENVIRONMENT, command, fastest, say


def main():
    with mock.patch.dict(ENVIRONMENT, NUMBA_CACHE_DIR=str(Path("cache").absolute())):
        say(f"a first picture, with nothing compiled: {command('render', PARTS / 'knot.ply').seconds:.1f} s")
        say(f"compiling the rest: {command('warmup').seconds:.1f} s")
        say(f"the same picture again: {command('render', PARTS / 'knot.ply').seconds:.1f} s")
        command("build", PARTS / "knot.ply", "-o", "a.kdt")
        commands = [*KDRENDER, "render", "a.kdt", "--resolution", "64", "-q"], [sys.executable, "-c", "import numba"]
        runs = [partial(subprocess.run, words, env=ENVIRONMENT, check=True) for words in commands]
        ours, numba = fastest(*runs, clock=time.perf_counter)
    say(f"a 64 x 64 render of a .kdt: {ours:.2f} s, {ours / numba:.1f}x `import numba`")
