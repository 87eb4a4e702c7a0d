"""What a checkpoint remembers, when it takes no more samples, and the picture that it holds."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from support.commands import refused, run
from support.gltfs import panes, pbr, with_lamp
from support.scenery import error_of, pixels_in, save_exr, scene
from support.shapes import lumpy_ball, mesh_of

import kdrender
from kdrender.options import RenderOptions
from kdrender.options.resolve import ResolvedOptions
from kdrender.session.checkpoint import Checkpoint

STORED = Path(__file__).parents[1] / "stored"
FEATURES = json.loads((STORED / "version-2/features/renders.json").read_text())
CAMERA = kdrender.Camera(
    [[20, 0, 6], [0, 20, 5], [0, 0, 1]], np.eye(4) + 4 * np.eye(4, k=1) * [0, 0, 0, 1], (12, 10), distortion=[0.1] * 4
)


@pytest.fixture(autouse=True)
def ball(in_a_fresh_folder):
    lumpy_ball(2).export("a.ply")


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (12, 8), "bounces": 2, "seed": 5, "material": "gold", "azimuth": 70, "up": "+Z"},
        {"resolution": 12, "material": "unlit", "color": "#336699", "exposure": -1, "background": "#102030"},
        {"resolution": 12, "shading": "smooth", "clip": (1, 0, 0, 0.2), "ground_height": -2, "tonemap": "agx"},
        {"resolution": 12, "random_views": 1, "fov": (20, 60), "lighting": "random", "normalize": True},
        {"cameras": [CAMERA], "lighting": "camera"},
        {"pixel_size": 0.2},
        {"resolution": 12, "point_radius": 0.1, "instancing": "off", "background": "transparent"},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_render_resumes_and_shows_its_picture_with_no_option_given(options):
    begun = kdrender.render("a.ply", spp=3, checkpoint="c", **options)
    for frame in (kdrender.render("c"), kdrender.render("a.ply", checkpoint="c")):
        assert frame.spp == 3 and frame.camera == begun.camera
        assert np.array_equal(frame.color, begun.color) and np.array_equal(frame.image, begun.image)
    resumed = kdrender.render("a.ply", spp=7, checkpoint="c")
    whole = kdrender.render("a.ply", spp=7, **options)
    assert np.array_equal(resumed.color, whole.color) and np.array_equal(resumed.image, whole.image)


def test_a_later_change_of_a_default_does_not_reach_a_checkpoint(monkeypatch):
    expected = kdrender.render("a.ply", resolution=12, spp=6)
    kdrender.render("a.ply", resolution=12, spp=2, checkpoint="c")
    defaults = {field.name: field.default for field in fields(RenderOptions)} | {"up": "+Y"}
    later = defaults | {"bounces": 0, "tonemap": "agx", "backfaces": "cull"}
    monkeypatch.setattr(ResolvedOptions.__init__, "__defaults__", (*later.values(), False, False, None, {}))
    assert not np.array_equal(kdrender.render("a.ply", resolution=12, spp=6).image, expected.image)
    assert np.array_equal(kdrender.render("a.ply", spp=6, checkpoint="c").image, expected.image)


def test_a_flag_beats_the_scene_again_but_an_edit_to_the_scene_is_refused():
    settings = {"resolution": [12, 8], "bounces": 3}
    source = scene({"file": "a.ply"}, render=settings)
    kdrender.render(source, spp=2, bounces=12, checkpoint="c")
    resumed = kdrender.render(source, spp=4, checkpoint="c")
    assert np.array_equal(resumed.color, kdrender.render(source, spp=4, bounces=12).color)
    edited = scene({"file": "a.ply"}, render=settings | {"seed": 9})
    refused("render", edited, "--checkpoint", "c", naming=["c:", "seed 0, not 9"])


def test_a_render_of_a_model_resumes_from_its_tree():
    Path("dots.xyz").write_text("0 0 0\n1 0 0\n0 1 1\n")
    kdrender.render("dots.xyz", resolution=12, spp=2, point_radius=0.3, checkpoint="c")
    kdrender.build("dots.xyz", "dots.kdt", point_radius=0.3)
    resumed = kdrender.render("dots.kdt", spp=4, checkpoint="c")
    assert np.array_equal(resumed.color, kdrender.render("dots.kdt", resolution=12, spp=4).color)


def test_a_checkpoint_never_names_a_file_to_read():
    kdrender.render("a.ply", resolution=8, spp=2, hdri=save_exr("sky.exr", np.ones((2, 4, 3))), checkpoint="c")
    assert b"sky.exr" not in Path("c").read_bytes()
    refused("render", "a.ply", "--checkpoint", "c", naming=["c:", "another hdri"])


def test_the_command_writes_a_checkpoints_picture_and_leaves_it_whole():
    run(
        "render",
        "a.ply",
        "--pixel-size",
        0.2,
        "--spp",
        2,
        "--background",
        "#808080",
        "--checkpoint",
        "c",
        "-o",
        "a.png",
    )
    run("render", "a.ply", "--exposure", 1, "--checkpoint", "c", "-o", "bright.png")
    Path("a.ply").unlink()
    before = Path("c").read_bytes()
    run("render", "c", "-o", "held.png")
    run("render", "c", "--exposure", 1, "-o", "held-bright.png")
    assert pixels_in("held.png") == pixels_in("a.png") != pixels_in("held-bright.png") == pixels_in("bright.png")
    assert Path("held.pgw").read_text() == Path("a.pgw").read_text()
    for words in (["--spp", 9], ["--azimuth", 3], ["--aov", "depth"], ["--background", "sky"], ["--denoise"]):
        refused("render", "c", *words, "-o", "b.png", naming=["c:", words[0][2:], "no model"])
    refused("render", "c", "--export-cameras", "c.json", "-o", "b.png", naming=["c:", "one still picture"])
    assert Path("c").read_bytes() == before and not Path("b.png").exists()


@pytest.mark.parametrize("name", FEATURES)
def test_a_stored_checkpoint_needs_only_the_options_that_it_could_not_store(name, glass_as_it_was):
    shutil.copytree(STORED / "version-2/features", ".", dirs_exist_ok=True)
    expected = np.load("expected.npz")
    assert error_of(kdrender.render(f"{name}.checkpoint").color, expected[name]) < 0.01
    if FEATURES[name]["options"].get("edges"):
        return  # it takes no more samples, which `test_stored_version_2.py` checks
    unstored = {"hdri", "cameras", "variant", "point_radius", "line_radius"}
    if name == "scene":
        unstored.add("instancing")
    options = {key: value for key, value in FEATURES[name]["options"].items() if key in unstored}
    resumed = kdrender.render(FEATURES[name]["source"], spp=256, checkpoint=f"{name}.checkpoint", **options)
    assert resumed.spp == 256 and error_of(resumed.color, expected[f"{name}_converged"]) < 0.04


def test_a_checkpoint_of_the_first_release_resumes_with_no_options():
    shutil.copy(STORED / "version-1/varied/model.checkpoint", "c")
    expected = np.load(STORED / "version-1/varied/expected.npz")
    assert error_of(kdrender.render("c").color, expected["model"]) < 1e-6
    resumed = kdrender.render(STORED / "version-1/varied/model.glb", spp=1024, checkpoint="c")
    assert error_of(resumed.color, expected["model_converged"]) < 0.015


def test_a_checkpoint_that_was_begun_without_a_files_lamp_resumes():
    kdrender.render(panes(pbr()), resolution=8, spp=1, checkpoint="c")
    lit = panes(pbr(), **with_lamp((0, 0, 2)))
    assert kdrender.render(lit, spp=2, checkpoint="c").spp == 2
    refused("render", lit, "--file-lights", "--spp", 3, "--checkpoint", "c", naming=["c:", "another scene"])
    refused("render", panes(pbr(roughnessFactor=0.5), **with_lamp((0, 0, 2))), "--checkpoint", "c", naming=["another"])


def test_a_checkpoint_whose_model_is_now_read_otherwise_is_left_whole_and_gives_its_picture():
    """Its model has layers, tangents and a lamp with a range, none of which release 0.1.0 read."""
    folder = STORED / "version-1/layers"
    shutil.copy(folder / "model.checkpoint", "c")
    naming = ["c:", "read", "model.gltf otherwise", "no more samples", "kdrender render c -o"]
    refused("render", folder / "model.gltf", "--spp", 128, "--checkpoint", "c", naming=naming)
    assert Path("c").read_bytes() == (folder / "model.checkpoint").read_bytes()
    assert error_of(kdrender.render("c").color, np.load(folder / "expected.npy")) < 0.05
    assert Checkpoint(Path("c")).read().film.samples.min() == 64


def test_a_stored_checkpoint_with_a_spot_behind_glass_takes_no_more_samples():
    shutil.copy(STORED / "version-2/render.checkpoint", "c")
    naming = ["c:", "other light through glass", "no more samples"]
    refused("render", STORED / "version-2/scene.kdt", "--spp", 512, "--checkpoint", "c", naming=naming)


def test_a_remembered_camera_sees_the_strays_that_it_was_aimed_at():
    stray = np.array([[[900, -1, -1], [900, 1, -1], [900, 0, 1]]])
    source = mesh_of(np.concatenate([lumpy_ball(2).triangles, stray]))
    pose = np.array([[0, 0, -1, 0], [0, 1, 0, 0], [1, 0, 0, -3], [0, 0, 0, 1]])
    options = {"camera": kdrender.Camera([[3000, 0, 4], [0, 3000, 4], [0, 0, 1]], pose, (8, 8)), "ground": False}
    kdrender.render(source, spp=2, checkpoint="c", **options)
    resumed = kdrender.render(source, spp=4, checkpoint="c")
    assert resumed.alpha.max() == 1 and np.array_equal(resumed.color, kdrender.render(source, spp=4, **options).color)


@pytest.mark.parametrize("look", [{"exposure": -2, "tonemap": "none"}, {"background": "transparent"}], ids=str)
def test_a_checkpoints_picture_has_the_look_of_its_scene_file(look):
    begun = kdrender.render(scene({"file": "a.ply"}, render=look), resolution=8, spp=2, checkpoint="c")
    assert np.array_equal(kdrender.render("c").image, begun.image)


def test_a_time_limit_does_not_make_a_checkpoint_forget_its_samples():
    kdrender.render("a.ply", resolution=8, spp=10**7, time_limit=0.01, checkpoint="c")
    kdrender.render("a.ply", time_limit=0.2, checkpoint="c")
    assert Checkpoint(Path("c")).read().options["given"]["spp"] == 10**7


def test_other_ranges_for_a_random_view_are_refused():
    words = ("render", "a.ply", "--resolution", 8, "--spp", 2, "--random-views", 1, "--checkpoint", "c")
    run(*words, "--azimuth", "10:50")
    refused(*words, "--azimuth", "10:300", naming=["c:", "another camera"])


def test_an_early_checkpoints_setting_beats_the_scene_even_if_it_is_the_default():
    source = scene({"file": "a.ply"}, camera={"fov": 50})
    kdrender.render(source, resolution=8, spp=2, fov=30, checkpoint="c")
    checkpoint = Checkpoint(Path("c"))
    checkpoint.save(checkpoint.read()._replace(options={}, release=None))
    resumed = kdrender.render(source, spp=4, checkpoint="c")
    assert np.array_equal(resumed.color, kdrender.render(source, resolution=8, spp=4, fov=30).color)


def test_skipping_does_not_keep_a_picture_with_fewer_samples_than_its_checkpoint():
    words = ("render", "a.ply", "--resolution", 8, "--checkpoint", "c", "--skip-existing")
    run(*words, "-o", "a.exr")
    run(*words, "--time-limit", 0.3, "-o", "more.exr")
    run(*words, "-o", "a.exr")
    assert pixels_in("a.exr") == pixels_in("more.exr")
