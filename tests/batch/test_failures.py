"""One bad model never ends a batch, a finished picture is never lost, and no ending is a traceback."""

import errno
import json
import os
import resource
import signal
import struct
import subprocess
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import imageio.v3 as imageio
import numpy as np
import OpenEXR
import psutil
import pytest
from support.commands import KDRENDER, assert_all_end, refused, run, start, wait_for
from support.scenery import pixels_in

import kdrender
from kdrender import files
from kdrender.cli import terminal
from kdrender.film import resolve
from kdrender.image import animation
from kdrender.image.hdr import read_hdri
from kdrender.session.checkpoint import Checkpoint

TINY = ("--resolution", 8, "--spp", 1)
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
BATCH = ("render", "in", "-o", "out/{model}.png", *TINY, "--report", "r.jsonl", "-q")
# For each fault: the statement that causes it, and the words that must report it.
FAULTS = {
    "hangs": ("ctypes.PyDLL(None).sleep(600); ctypes.PyDLL(None).sleep(600)", "timed out after 2 s"),
    "crashes": ("ctypes.string_at(0)", "signal 11"),
    "runs out of memory": ("raise MemoryError", "memory ran out"),
    "meets a bug": ("raise StopAsyncIteration('odd')", "odd"),
}


@pytest.fixture(autouse=True)
def models(in_a_fresh_folder):
    Path("in").mkdir()
    for name in "abmyz":
        Path("in", f"{name}.obj").write_text(TRIANGLE)


def test_a_log_gets_no_bars_and_ends_with_the_counts(monkeypatch):
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=count().__next__))  # so that every bar is due
    Path("in/car.3ds").write_text("x")
    log = run("render", "in", "-o", "out/{model}.png", *TINY, "-j1").stderr
    assert all(line.startswith("kdrender: ") for line in log.splitlines())
    assert log.endswith("kdrender: 5 done, 1 unsupported\n")


def report():
    """Return the report's lines by their models' names."""
    lines = map(json.loads, Path("r.jsonl").read_text().splitlines())
    return {Path(line["input"]).stem: line for line in lines}


def plant(fault, monkeypatch):
    """Have each new process run a statement when it opens the model `m.obj`."""
    hook = f"def hook(event, a):\n    if event == 'open' and str(a[0]).endswith('m.obj'):\n        {fault}\n"
    Path("sitecustomize.py").write_text(f"import ctypes, sys\n{hook}sys.addaudithook(hook)\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))


@pytest.mark.parametrize(("fault", "workers"), [*((fault, 1) for fault in FAULTS), ("hangs", 2)])
def test_a_bad_model_is_one_failed_line(fault, workers, monkeypatch):
    statement, words = FAULTS[fault]
    plant(statement, monkeypatch)
    timeout = ["--timeout", 2] if fault == "hangs" else []
    process = start(*BATCH, "--keep-going", "-j", workers, *timeout)
    failure, total = process.communicate()[1].splitlines()
    assert "in/m.obj" in failure
    assert words in failure
    assert "1 of 5" in total
    assert process.returncode == 1
    assert [name for name, line in sorted(report().items()) if line["status"] == "done"] == list("abyz")
    assert report()["m"]["status"] == "failed"
    assert len(list(Path("out").iterdir())) == 4


def test_a_render_that_times_out_keeps_what_it_has_and_ends_its_workers():
    words = "render", "in/a.obj", "--resolution", 64, "--spp", 10**7, "--checkpoint", "c", "-j2", "--timeout", "6s"
    process = start(*words)
    wait_for(Path("c").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    said = process.communicate()[1]
    assert process.returncode == 1
    assert "a.partial.png holds" in said
    assert "timed out" in said
    assert imageio.imread("a.partial.png").std() > 5
    assert Checkpoint(Path("c")).read().film.samples.min() > 0
    assert_all_end(family)


@pytest.mark.parametrize("more", [[], ["--keep-going"]], ids=["in place", "isolated"])
def test_ctrl_c_held_down_still_keeps_the_picture(more):
    process = start("render", "in/a.obj", "--resolution", 600, "--spp", 10**6, "--checkpoint", "c", "-j1", "-q", *more)
    wait_for(Path("c").exists)
    time.sleep(3)
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.002)
    kept, ending = process.communicate()[1].splitlines()
    assert "a.partial.png" in kept
    assert ending == "kdrender: interrupted"
    assert process.returncode in (130, -signal.SIGINT)


@pytest.mark.parametrize("module", ["click", "numpy", "llvmlite.binding", "PIL.Image"])
def test_ctrl_c_during_an_import_gives_no_traceback(module, monkeypatch):
    hook = f"lambda event, a: event == 'import' and a[0] == {module!r} and signal.raise_signal(2)"
    Path("sitecustomize.py").write_text(f"import signal, sys\nsys.addaudithook({hook})\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    process = start("render", "in/a.obj", *TINY)
    assert process.communicate()[1] in ("", "kdrender: interrupted\n")
    assert process.returncode == 130


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_stream_costs_no_picture():
    Path("in/a.obj").write_text("mtllib lost.mtl\n" + TRIANGLE)
    command = [*KDRENDER, "render", "in/a.obj", "in/b.obj", "-j1", *map(str, TINY)]
    with Path("/dev/full").open("w") as full:
        assert subprocess.run(command, stderr=full).returncode == 0
        assert Path("a.png").exists()
        Path("b.png").unlink()
        for words in ([*command, "--stats"], [*KDRENDER, "--help"]):
            ended = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
            assert ended.returncode == 1
            assert "stdout: cannot write it" in ended.stderr
            assert "Traceback" not in ended.stderr
    assert Path("b.png").exists()


def test_the_picture_outlives_its_denoising(monkeypatch):
    def failing(film):
        raise MemoryError

    run("render", "in/a.obj", *TINY, "-o", "plain.png")
    monkeypatch.setattr(resolve, "denoised", failing)
    refused("render", "in/a.obj", *TINY, "--denoise", naming=["a.obj", "denoising failed"])
    assert pixels_in("a.png") == pixels_in("plain.png")
    refused("render", "in/a.obj", *TINY, "--denoise", "--skip-existing", naming=["denoising failed"])  # not finished
    with pytest.warns(kdrender.KdrenderWarning, match="denoising failed"):
        assert kdrender.render("in/a.obj", resolution=8, spp=1, denoise=True).color.any()


def test_the_picture_outlives_its_checkpoint():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        refused("render", "in/a.obj", "--resolution", 64, "--spp", 4, "--checkpoint", "c", naming=["c:", "too large"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "in"]


@pytest.mark.parametrize("name", ["p.obj", "p.kdt", "p.toml"])
def test_a_pipe_is_no_model(name):
    os.mkfifo(name)
    Path("p.png").touch()
    refused("render", name, naming=[name, "pipe"])


def test_a_pipe_is_no_asset_but_may_be_a_report():
    os.mkfifo("in/p.mtl")
    Path("in/a.obj").write_text("mtllib p.mtl\n" + TRIANGLE)
    os.mkfifo("r.jsonl")
    process = start("render", "in/a.obj", *TINY, "--report", "r.jsonl")
    assert "p.mtl is a pipe" in report()["a"]["warnings"][0]
    process.communicate()
    assert process.returncode == 0


def test_a_report_outlives_a_run_that_fails_to_start():
    run(*BATCH, "-j1")
    before = Path("r.jsonl").read_bytes()
    for words in (
        ["missing.obj"],
        ["in", "--hdri", "missing.hdr"],
        ["in", "--device", "cuda:99"],
        ["in", "-o", "a.xyz"],
        ["in", "--max-memory", "10M"],
        ["in/a.obj", "-o", "nowhere/a.png"],
    ):
        run("render", *words, "--report", "r.jsonl", status=1)
        assert Path("r.jsonl").read_bytes() == before
    run("render", "in/a.obj", *TINY, "--report", "r.jsonl")
    assert list(report()) == ["a"]


def test_a_skipped_model_keeps_its_warnings_and_its_triangles():
    Path("in/a.obj").write_text("mtllib lost.mtl\n" + TRIANGLE)
    for more in ([], ["--skip-existing"], ["--skip-existing"]):
        run(*BATCH, "-j1", *more)
        assert "lost.mtl" in report()["a"]["warnings"][0]
        assert report()["b"]["triangles"] == 1
    assert report()["a"]["status"] == "skipped"


def test_a_report_that_is_in_use_is_refused():
    process = start(
        "render", "in/a.obj", "--spp", 10**7, "--resolution", 32, "--report", "r.jsonl", "--checkpoint", "c"
    )
    try:
        wait_for(Path("c").exists)
        refused(*BATCH, naming=["r.jsonl", "another run"])
    finally:
        process.terminate()
        process.communicate()


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_report_leaves_no_lock_behind(has_locks, monkeypatch):
    if not has_locks:
        monkeypatch.setattr(files, "try_lock", lambda file: None)
    run("render", "in/a.obj", *TINY, "--report", "r.jsonl")
    assert report()["a"]["status"] == "done"
    assert not list(Path().glob(".kdrender-*"))


def test_frames_that_cannot_be_read_back_give_no_shorter_video(monkeypatch):
    def failing(frames, pipe):
        data = frames.read()
        pipe.write(data[: data.rindex(b"\x89PNG")])
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(animation.shutil, "copyfileobj", failing)
    refused("render", "in/a.obj", *TINY, "--turntable", 2, "-o", "a.mp4", naming=["a.mp4", "Input/output error"])
    assert not Path("a.mp4").exists()


def test_an_exr_is_checked_by_its_own_header_whatever_comes_before_its_windows():
    """The comment is stored before the windows, and is longer than a glance at the file's start would cover."""
    OpenEXR.File({"comments": "x" * (2 << 20)}, {"RGB": np.ones((4, 6, 3), np.float32)}).write("sky.exr")
    assert read_hdri(Path("sky.exr")).shape == (4, 6, 3)

    sound = Path("sky.exr").read_bytes()
    huge = sound.replace(struct.pack("<4i", 0, 0, 5, 3), struct.pack("<4i", 0, 0, 99_999, 99_999))
    for data, cause in ((huge, "100000 x 100000 is past the limit"), (sound[:100], "truncated or damaged")):
        Path("sky.exr").write_bytes(data)
        refused("render", "in/a.obj", *TINY, "--hdri", "sky.exr", naming=["sky.exr", cause])
