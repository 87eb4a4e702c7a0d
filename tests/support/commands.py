"""Running the command line, in this process or in a real one."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from click.testing import CliRunner

from kdrender.cli.main import main

KDRENDER = [sys.executable, "-m", "kdrender"]
started = []  # by the test that is running


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refused(*words, naming, status=1):
    """The command fails with one line that has every word."""
    (line,) = run(*words, "-q", status=status).stderr.splitlines()
    assert all(word in line for word in naming), line
    assert "; " in line or status == 2, f"no remedy in: {line}"


def start(*words, **options):
    started.append(subprocess.Popen([*KDRENDER, *map(str, words)], stderr=subprocess.PIPE, text=True, **options))
    return started[-1]


def run_script(source, seconds=120):
    """A user's program, in a real process. Returns its status, its output and its errors."""
    Path("script.py").write_text(source)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=seconds)
    return result.returncode, result.stdout, result.stderr


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def workers_of(process, count=2):
    """Once that many have mapped a scene, or are well into a build."""

    def busy():
        with suppress(psutil.NoSuchProcess):
            found = [
                child for child in psutil.Process(process.pid).children() if "popen_loky" in " ".join(child.cmdline())
            ]
            return len(found) >= count and all(child.cpu_times().user > 0.3 for child in found) and found

    return wait_for(busy)


def assert_all_end(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(ended, processes)), 10)
