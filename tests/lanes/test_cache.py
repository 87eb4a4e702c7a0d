"""The compile cache: whatever has happened to it costs only time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import kdrender

PROGRAM = """
import logging, sys, time
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
from kdrender.probe import answer
{}
print(answer(1))
"""
KERNEL = "from kdrender.lanes import entry\n\n@entry\ndef answer(x: int) -> int:\n    return x + {}\n"
READ_ONLY = """
def refuse(event, details):
    if event in ("os.mkdir", "os.rename") or (event == "open" and "w" in (details[1] or "")):
        raise OSError(30, "Read-only file system")
sys.addaudithook(refuse)
"""
FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"


@pytest.fixture(autouse=True)
def copy_with_a_probe(in_a_fresh_folder):
    Path("kdrender").mkdir()
    for path in Path(kdrender.__file__).parent.iterdir():
        Path("kdrender", path.name).symlink_to(path) if path.name != "__pycache__" else None
    Path("kdrender/probe.py").write_text(KERNEL.format(41))


def answer(prelude=""):
    """The result, and whether it was compiled."""
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache", "PYTHONDONTWRITEBYTECODE": "1"}
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM.format(prelude)], env=environment, capture_output=True, text=True
    )
    assert ended.returncode == 0 and not ended.stderr, ended.stderr
    return int(ended.stdout.split()[-1]), "compiling" in ended.stdout


def cached():
    return [path for path in Path("cache").rglob("*") if path.is_file()]


def test_a_damaged_entry_is_compiled_again():
    assert answer() == (42, True) and answer() == (42, False)
    (file,) = cached()
    whole = file.read_bytes()
    for damaged in (b"", whole[:1000], whole[:-300] + bytes(300)):
        file.write_bytes(damaged)
        assert answer() == (42, True)
    assert answer() == (42, False)


def test_a_full_disk_costs_only_time_and_a_read_only_one_is_used():
    assert answer(FULL) == answer(READ_ONLY) == (42, True) and not cached()
    assert answer() == (42, True) and answer(READ_ONLY) == (42, False)


def test_an_upgrade_under_a_running_process_leaves_no_stale_kernel():
    assert answer(f"open('kdrender/probe.py', 'w').write({KERNEL.format(99)!r})") == (42, True)
    assert answer() == (100, True)
