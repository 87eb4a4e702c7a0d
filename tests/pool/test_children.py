"""Child processes end with their parent and leave nothing, and a lack of memory or room is called by its name."""

import os
import resource
import shutil
import zipfile
from pathlib import Path

import PIL.Image
import psutil
import pytest
from support.commands import assert_all_end, refused, run, start, wait_for
from support.scenery import save_exr

from kdrender import files

TINY = ("--resolution", 8, "--spp", 1)
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
ROOT = Path(__file__).parents[2]
# For each program that reads something: the library that it imports, and what the command is given.
READERS = {
    "pxr": ["m.usdz"],
    "cascadio": [ROOT / "tests/load/samples/pins.step"],
    "laspy": [ROOT / "scenes/outdoors/island.laz"],
    "OpenEXR": ["t.obj", "--hdri", "sky.exr"],
    "opengl_basisu": ["k.obj"],
}


@pytest.fixture(autouse=True)
def models(in_a_fresh_folder):
    with zipfile.ZipFile("m.usdz", "w") as package:
        package.writestr("m.usda", '#usda 1.0\ndef Cube "c" {}\n' + "# which is large\n" * (1 << 16))
    Path("t.obj").write_text(TRIANGLE)
    Path("k.obj").write_text("mtllib k.mtl\nusemtl a\n" + TRIANGLE)
    Path("k.mtl").write_text("newmtl a\nmap_Kd k.ktx2\n")
    shutil.copy(ROOT / "tests/load/samples/etc1s.ktx2", "k.ktx2")
    save_exr("sky.exr", [[[1, 1, 1]] * 2])


def limiting(kind, size):
    """Return a function that sets one of a new process's resource limits."""
    return lambda: resource.setrlimit(kind, (size, size))


def plant(fault, event, ending, monkeypatch):
    """Make a command's children run the code `fault` at an audit event whose first argument has a given ending."""
    in_a_child = f"os.getppid() != {os.getpid()}"  # the command's own parent is this process
    condition = f"event == {event!r} and str(a[0]).endswith({ending!r}) and {in_a_child}"
    hook = f"def hook(event, a):\n    if {condition}:\n        {fault}\n"
    Path("sitecustomize.py").write_text(f"import ctypes, os, sys\n{hook}sys.addaudithook(hook)\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))


@pytest.mark.parametrize("library", [*READERS, "worker"])
def test_a_child_that_is_stuck_in_native_code_ends_when_its_parent_is_killed(library, monkeypatch):
    stuck = "os.mkdir('stuck'); ctypes.PyDLL(None).sleep(600)"  # which keeps the interpreter's lock
    if library == "worker":
        plant(stuck, "open", "t.obj", monkeypatch)
        process = start("render", "t.obj", "--keep-going", *TINY)
    else:
        plant(stuck, "import", library, monkeypatch)
        process = start("render", *READERS[library], *TINY)
    wait_for(Path("stuck").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    assert family

    # While the command lives, a sweep spares its scratch files.
    scratch = list(Path().glob(".kdrender-*"))
    assert bool(scratch) == (library in ("pxr", "cascadio"))
    files.sweep(Path.cwd(), now=True)
    assert all(path.exists() for path in scratch)

    process.kill()
    assert_all_end(family)

    # The next command clears them away.
    files._next_sweeps.clear()
    run("build", "t.obj")
    assert not list(Path().glob(".kdrender-*"))


def test_ffmpeg_ends_when_its_parent_is_killed(monkeypatch):
    Path("ffmpeg").write_text("#!/bin/sh\nmkdir started\nwhile head -c 64 | grep -qa ''; do sleep 0.02; done\n")
    Path("ffmpeg").chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(Path("ffmpeg").absolute()))
    process = start("render", "t.obj", *TINY, "--turntable", 2, "-o", "a.mp4")
    wait_for(Path("started").exists)
    family = psutil.Process(process.pid).children()
    assert any("pipe" in os.readlink(f"/proc/{child.pid}/fd/0") for child in family)  # noqa: PTH115
    process.kill()
    assert_all_end(family)


def test_a_scratch_folder_is_never_taken_for_models_and_an_old_one_goes():
    for name, age in ((".kdrender-abcd_123.part", 60), (".kdrender-justmade.part", 0)):
        Path("in", name, "0").mkdir(parents=True)
        shutil.copy("t.obj", f"in/{name}/0")
        modified = Path("t.obj").stat().st_mtime - age
        os.utime(f"in/{name}", (modified, modified))
    shutil.copy("t.obj", "in")
    run("render", "in", *TINY, "-o", "out/{model}.png", "--tmp-dir", "in")
    assert [path.name for path in Path("out").rglob("*")] == ["t.png"]
    assert [path.name for path in Path("in").glob(".*")] == [".kdrender-justmade.part"]


@pytest.mark.parametrize("fault", ["raise MemoryError", "os.kill(os.getpid(), 9)"])
@pytest.mark.parametrize("library", READERS)
def test_a_reader_that_runs_out_of_memory_says_so(library, fault, monkeypatch):
    plant(fault, "import", library, monkeypatch)
    process = start("render", *READERS[library], *TINY, "-q")
    (line,) = process.communicate()[1].splitlines()
    assert "memory ran out" in line
    assert process.returncode == 1


def test_a_crash_under_a_memory_cap_names_the_cap(monkeypatch):
    plant("os.abort()", "import", "pxr", monkeypatch)
    process = start("build", "m.usdz", preexec_fn=limiting(resource.RLIMIT_AS, 8 << 30))
    assert "cap of 8.0 GiB" in process.communicate()[1]


@pytest.mark.parametrize(
    "words",
    [
        ["m.usdz"],
        READERS["cascadio"],
        *(["t.obj", "--turntable", 2, "-o", name] for name in ("a.mp4", "{frame}.exr", "a.gif")),
    ],
    ids=str,
)
def test_a_lack_of_room_is_named(words, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or Python would keep bytecode that the limit has cut short
    run("build", "t.obj")
    words = ["t.kdt" if word == "t.obj" else word for word in words]
    process = start(
        "render", *words, "--resolution", 200, "--spp", 1, "-q", preexec_fn=limiting(resource.RLIMIT_FSIZE, 4000)
    )
    (line,) = process.communicate()[1].splitlines()
    assert "room" in line
    assert "damaged" not in line
    assert not list(Path().glob(".kdrender-*"))


def test_a_lock_whose_file_was_deleted_and_made_again_is_not_held_twice(monkeypatch):
    """The second render opens the lock's file, the first then ends, and a third starts before the second locks."""
    first = files.lock_beside(Path("c"))
    third = files.lock_beside(Path("c"))
    try_lock = files.try_lock
    first.__enter__()

    def late(file):
        monkeypatch.setattr(files, "try_lock", try_lock)
        first.__exit__(None, None, None)
        third.__enter__()
        return try_lock(file)

    monkeypatch.setattr(files, "try_lock", late)
    refused("render", "t.obj", *TINY, "--checkpoint", "c", naming=["another render"])
    third.__exit__(None, None, None)
    assert not list(Path().glob(".kdrender-*"))


@pytest.mark.parametrize("megabytes", [200, 330, 450])
def test_a_sound_texture_is_never_called_damaged_under_a_memory_cap(megabytes):
    PIL.Image.new("RGB", (5000, 5000)).save("t.webp", method=0)
    Path("k.mtl").write_text("newmtl a\nmap_Kd t.webp\n")
    run("build", "t.obj")
    process = start("build", "k.obj", "-q", "-j1", preexec_fn=limiting(resource.RLIMIT_AS, megabytes << 20))
    (line,) = process.communicate()[1].splitlines()
    assert f"memory ran out under a cap of {megabytes}.0 MiB" in line
    assert process.returncode == 1


def test_scratch_data_above_the_outputs_folder_is_swept():
    Path("out").mkdir()
    left = Path(".kdrender-0123456789abcdef.part")
    left.touch()
    files._next_sweeps.clear()
    run("render", "t.obj", *TINY, "-o", "out/{model}.png")
    assert not left.exists()
