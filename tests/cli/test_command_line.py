"""The three commands work, refuse bad input in one line, and end their processes cleanly."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.commands import assert_all_end, refused, run, run_script, start, wait_for, workers_of
from support.scenery import pixels_in
from support.shapes import lumpy_ball, terrain

import kdrender
from kdrender.cli.help import HEADINGS
from kdrender.cli.main import render

QUICK = ("--resolution", "24x16", "--spp", "2")


@pytest.fixture(autouse=True)
def ball(in_a_fresh_folder):
    lumpy_ball(2).export("ball.ply")


def test_build_inspect_render():
    run("build", "ball.ply", "--offset-bits", 12)
    facts = json.loads(run("inspect", "ball.kdt", "--json").stdout)
    assert facts == kdrender.open("ball.kdt").describe()
    assert facts["triangles"] == 320
    assert facts["bytes"] == Path("ball.kdt").stat().st_size
    assert facts["area"] == pytest.approx(lumpy_ball(2).area)
    assert facts["nodes"]["leaves"] == facts["nodes"]["inner"] + 1 == sum(facts["leaf_sizes"].values())
    report = run("inspect", "ball.kdt", "--verify", "--dump", 3).stdout
    assert all(words in report for words in ("SAH cost", "64-bit", "Verified", "children at", "###"))
    run("render", "ball.kdt", *QUICK)
    run("render", "ball.ply", "-o", "direct.png", *QUICK)
    assert pixels_in("ball.png") == pixels_in("direct.png")


@pytest.mark.parametrize(
    ("words", "naming", "status"),
    [
        ("build gone.obj", ["gone.obj", "No such file"], 1),
        ("inspect gone.kdt", ["gone.kdt", "No such file"], 1),
        ("inspect ball.ply", ["ball.ply", "not a .kdt"], 1),
        ("build ball.ply -o ball.ply", ["destroy the input"], 1),
        ("build ball.ply --offset-bits 11", ["12 to 32"], 2),
        ("render gone.obj -o nowhere/a.png", ["nowhere/a.png", "make that folder"], 1),
        ("render ball.ply -o a.bmp", ["a.bmp", ".png"], 1),
        ("render ball.ply -o a.jpg --background transparent", ["JPEG"], 1),
        ("render ball.ply --resolution 900000", ["resolution", "32768"], 2),
        ("render ball.ply --resolution 0x5", ["resolution"], 2),
        ("render ball.ply --eye 1,2,3 --azimuth 3", ["eye", "azimuth"], 2),
        ("render ball.ply --fov nan", ["fov"], 2),
        ("render ball.ply --color red", ["#rrggbb"], 2),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(words, naming, status):
    refused(*words.split(), naming=naming, status=status)
    assert [path.name for path in Path().iterdir()] == ["ball.ply"]


def test_help_has_every_flag_of_render_under_a_heading_of_its_own():
    flags = {parameter.name for parameter in render.params if parameter.param_type_name == "option"}
    assert sorted(" ".join(HEADINGS.values()).split()) == sorted(flags - {"stats", "quiet"})
    shown = run("render", "--help").stdout
    assert all(f"--{name.replace('_', '-')}" in shown for name in flags)


def test_ctrl_c_during_a_build_harms_nothing():
    terrain(1000).export("hills.ply")
    Path("hills.kdt").write_text("older")
    process = start("build", "hills.ply", "-j", 2, start_new_session=True)
    wait_for(lambda: any(path.stat().st_size > 1000 for path in Path().glob(".kdrender-*.part")))
    os.killpg(process.pid, signal.SIGINT)
    _, said = process.communicate()
    assert "Traceback" not in said
    assert process.returncode == 130
    assert {path.name for path in Path().iterdir()} == {"ball.ply", "hills.ply", "hills.kdt"}
    assert Path("hills.kdt").read_text() == "older"


def test_workers_end_when_their_parent_is_killed():
    process = start("render", "ball.ply", "--spp", 100000, "-j", 2)
    workers = workers_of(process)
    process.kill()
    process.communicate()
    assert_all_end(workers)


@pytest.mark.parametrize("daemonic", [False, True])
def test_a_plain_script_needs_no_main_guard(daemonic):
    ending = run_script(
        f"import kdrender, multiprocessing\nmultiprocessing.current_process().daemon = {daemonic}\nprint('once')\n"
        "print(kdrender.render('ball.ply', resolution=40, spp=1, workers=2).color.shape)"
    )
    assert ending == (0, "once\n(40, 40, 3)\n", "")


def test_a_first_run_says_that_it_is_compiling():
    run("build", "ball.ply")
    cold = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}

    def said_by_a_run():
        _, said = start("inspect", "ball.kdt", "--dump", 1, env=cold, stdout=subprocess.DEVNULL).communicate()
        return said

    assert "compiling" in said_by_a_run()
    assert "compiling" not in said_by_a_run()
