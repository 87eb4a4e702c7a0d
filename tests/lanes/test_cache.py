"""The compile cache: whatever has happened to it costs only time."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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
    if event in ("os.mkdir", "os.rename") or (event == "open" and "cache" in str(details[0]) and "w" in details[1]):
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


def ran(prelude, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache", "PYTHONDONTWRITEBYTECODE": "1"} | variables
    command = [sys.executable, "-c", PROGRAM.format(prelude)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def answer(prelude="", **variables):
    """The result, and whether it was compiled."""
    ended = ran(prelude, **variables)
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
    assert "start it again" in ran(f"open('kdrender/probe.py', 'w').write({KERNEL.format(99)!r})").stderr
    assert not cached() and answer() == (100, True)


def test_each_cpu_has_code_of_its_own():
    cpus = [{"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features} for features in ("", "+crc32")]
    assert [answer(**cpu) for cpu in cpus * 2] == [(42, True)] * 2 + [(42, False)] * 2


def test_processes_that_share_a_cache_may_fill_it_at_once():
    with ThreadPoolExecutor() as threads:
        assert [result for result, _ in threads.map(answer, [""] * 3)] == [42] * 3
    assert len(cached()) == 1 and answer() == (42, False)
