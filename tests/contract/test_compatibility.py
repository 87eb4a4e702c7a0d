"""What later releases must keep: stored files, and every flag, name and key. Add to these lists; never take away."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.commands import run
from support.scenery import pixels_in, save_exr, scene
from support.shapes import built, lumpy_ball, square

import kdrender
from kdrender.cli.main import main
from kdrender.kdt.container import VERSION
from kdrender.session.checkpoint import Checkpoint
from kdrender.studio import lighting

STORED = sorted((Path(__file__).parents[1] / "stored").glob("version-*"))
SHARED_FLAGS = "-j --workers --device --up --asset-root --max-memory --tmp-dir -q --quiet -o --output"
SHARED_FLAGS += " --instancing --point-radius --line-radius --variant --plate --tolerance"
SHARED_FLAGS += " --time --animation"
SHARED_FLAGS += " --classes --crs --only --hide --part-color --explode --scalar --colormap --range"
FLAGS = {
    "build": f"{SHARED_FLAGS} --offset-bits",
    "inspect": "--objects --asset-root --json --verify --dump --ray --cells -q --quiet",
    "warmup": "-q --quiet",
    "render": f"""{SHARED_FLAGS} --resolution --spp --samples --bounces --seed --filter --clamp --time-limit --stats
        --view --eye --target --fov --azimuth --elevation --zoom --ortho --aperture --focus --framing --file-camera
        --hdri --hdri-rotation --hdri-strength --file-lights --background --ground --no-ground --material --color
        --ground-height --edges --backfaces --shading --wireframe --exposure --tonemap --denoise
        --aov --aov-format --turntable --fps --views --cameras --export-cameras --normalize
        --distance --lighting --clip --caps --no-caps --random-views --world-up --apply-transform --no-apply-transform
        --pixel-size --tile --overwrite --colorbar --animate --export-mesh
        --inputs --shard --skip-existing --keep-going --timeout --report --checkpoint --cluster""",
}
# Each changes the picture, and does the same as a flag, as a keyword, and in a scene file if it has a table there.
OPTIONS = [
    ("render", {"resolution": [9, 7]}),
    ("render", {"spp": 3}),
    ("render", {"bounces": 0}),
    ("render", {"seed": 5}),
    ("render", {"filter": "box"}),
    ("render", {"clamp": 0.1}),
    ("render", {"background": "#102030"}),
    ("render", {"background": "transparent"}),
    ("render", {"background": "sky"}),
    ("render", {"ground": True}),
    ("render", {"exposure": -1.5}),
    ("render", {"tonemap": "agx"}),
    ("render", {"tonemap": "neutral"}),
    ("render", {"denoise": True}),
    ("camera", {"eye": [0, 0, -5]}),
    ("camera", {"target": [0.5, 0, 0]}),
    ("camera", {"fov": 80}),
    ("camera", {"azimuth": -100}),
    ("camera", {"elevation": -40}),
    ("camera", {"zoom": 2}),
    (None, {"distance": 20}),
    (None, {"lighting": "uniform"}),
    (None, {"lighting": "random"}),
    (None, {"clip": [1, 0, 0, 0]}),
    (None, {"material": "unlit"}),
    (None, {"random_views": 1, "fov": [20, 90]}),
    ("camera", {"ortho": "auto"}),
    ("camera", {"ortho": 3}),
    ("camera", {"aperture": 0.5, "focus": 2}),
    (None, {"up": "-Z"}),
    (None, {"hdri": "sky.exr", "hdri_rotation": 40, "hdri_strength": 0.5}),
    (None, {"color": [1, 0, 0]}),
    (None, {"shading": "flat"}),
    (None, {"wireframe": True}),
    (None, {"scalar": "x", "colormap": "magma", "range": [-1, 2]}),
    (None, {"edges": True}),
    (None, {"ground_height": -1.2}),
    ("render", {"spp": "auto"}),
    *((None, {"material": look}) for look in ("clay", "plastic", "metal", "gold", "glass")),
]


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_stored_files_keep_their_hits_and_their_image(folder, request):
    if folder.name in ("version-1", "version-2"):
        request.getfixturevalue("glass_as_it_was")
    stored, expected = kdrender.open(folder / "scene.kdt"), np.load(folder / "expected.npz")
    hits = stored.intersect(expected["origins"], expected["directions"])
    assert stored.describe()["nodes"]["extensions"] > 0 and (hits.face >= 0).sum() > 50
    assert np.array_equal(hits.face, expected["face"]) and np.allclose(hits.distance, expected["distance"], 1e-5)
    shutil.copy(folder / "render.checkpoint", "c")
    resumed = (kdrender.render(stored, spp=spp, checkpoint="c") for spp in (256, 512))
    for frame in (*resumed, kdrender.render(stored, spp=256)):
        assert abs(frame.color - expected["image"]).mean() < 0.03 * expected["image"].mean()


VARIED, SMALL = STORED[0] / "varied", {"resolution": (24, 16), "bounces": 4}


def assert_near(color, expected, share):
    assert abs(color - expected).mean() < share * expected.mean()


def test_a_stored_tree_with_every_material_keeps_its_image(device):
    stored, expected = kdrender.open(VARIED / "scene.kdt"), np.load(VARIED / "expected.npz")
    assert stored.describe()["regions"] > 5 and {"colors", "second_uvs"} < stored.describe()["region_bytes"].keys()
    assert_near(kdrender.render(stored, spp=256, **SMALL).color, expected["scene_converged"], 0.02)


@pytest.mark.parametrize("source", ["studio.ply", "model.glb", "scene.toml"])
def test_a_stored_checkpoint_resumes_from_its_source(source, monkeypatch, glass_as_it_was):
    name, expected = Path(source).stem, np.load(VARIED / "expected.npz")
    shutil.copy(VARIED / f"{name}.checkpoint", "c")
    options = SMALL | {"checkpoint": "c", "denoise": name == "studio"}
    monkeypatch.setattr(lighting, "studio_lights", lambda up: ())  # as if the studio had changed since
    assert_near(kdrender.render(VARIED / source, spp=64, **options).color, expected[name], 0.01)
    kdrender.render(VARIED / source, spp=1024, **options)
    film = Checkpoint(Path("c")).read().film
    assert film.channels == Checkpoint(VARIED / f"{name}.checkpoint").read().film.channels
    assert_near(film.resolve()[0], expected[f"{name}_converged"], 0.015)


def test_a_version_is_stored():
    assert STORED[-1].name == f"version-{VERSION}"


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_is_there_and_in_the_manual(command):
    options = [option for option in main.commands[command].params if option.param_type_name == "option"]
    assert {name for option in options for name in option.opts + option.secondary_opts} == set(FLAGS[command].split())
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text()
    assert not [flag for flag in FLAGS[command].split() if f"`{flag}" not in manual]


@pytest.mark.parametrize(("table", "options"), OPTIONS, ids=str)
def test_an_option_acts_alike_wherever_it_is_given(table, options):
    lumpy_ball(1).export("a.ply")
    save_exr("sky.exr", np.arange(24).reshape(2, 4, 3) / 10)
    small = {"resolution": [12, 8], "spp": 4}
    source, words = scene({"file": "a.ply"}, render=small), []
    for name, value in options.items():
        text = ("x" if name == "resolution" else ",").join(map(str, np.ravel(value)))
        words.append(f"--{name.replace('_', '-')}" + f"={text}" * (value is not True))
    run("render", source, *words, "-o", "flag.png")
    run("render", source, "-o", "plain.png")
    kdrender.render(source, **options).save("keyword.png")
    assert pixels_in("keyword.png") == pixels_in("flag.png") != pixels_in("plain.png")
    if table:
        tables = {"render": small | options} if table == "render" else {"render": small, table: options}
        run("render", scene({"file": "a.ply"}, **tables), "-o", "key.png")
        assert pixels_in("key.png") == pixels_in("flag.png")


def test_the_python_names():
    def parameters(function):
        return " ".join(inspect.signature(function).parameters)

    public = "Camera Frame Hits KdrenderError KdrenderWarning RayMeshIntersector Scene build open render render_views"
    assert dir(kdrender) == public.split() and all(getattr(kdrender, name) for name in public.split())
    assert parameters(kdrender.build) == "source target options" and parameters(kdrender.open) == "path"
    assert parameters(kdrender.render) == parameters(kdrender.render_views) == "source options"
    assert parameters(kdrender.Camera) == "intrinsics world_to_camera resolution projection distortion"
    ball = kdrender.build(lumpy_ball(1), "a.kdt", workers=1, up="+Z", asset_root=".", max_memory="1G", tmp_dir=".")
    for query in (ball.intersect, ball.intersect_all, ball.occluded):
        assert parameters(query) == "origins directions min_distance max_distance workers device"
    hits = ball.intersect(np.zeros((2, 1, 3)), np.eye(3))
    shapes = [getattr(hits, name).shape for name in ("distance", "face", "barycentric", "normal")]
    assert shapes == [(2, 3), (2, 3), (2, 3, 2), (2, 3, 3)] and hits.face.dtype == np.int64

    facts = ball.describe()
    keys = "format_version bytes triangles bounds area regions nodes depth references_per_triangle sah_cost"
    keys += " stored_triangles instances points lines"
    assert facts.keys() >= set(keys.split()) and facts == json.loads(run("inspect", "a.kdt", "--json").stdout)
    assert facts["nodes"].keys() >= {"inner", "leaves", "empty_leaves", "extensions"}
    assert facts["depth"].keys() >= {"max", "mean"}

    kinds = dict.fromkeys(("albedo", "normal", "depth", "distance"), "float32")
    kinds |= {"mask": "bool", "face": "int64", "object": "int64", "steps": "int32", "tests": "int32"}
    frame = kdrender.render(ball, resolution=(6, 4), samples=2, aov=list(kinds), stats=True)
    assert {name: str(values.dtype) for name, values in frame.aovs.items()} == kinds
    assert (frame.color.shape, frame.alpha.shape, frame.spp, frame.camera.resolution) == ((4, 6, 3), (4, 6), 2, (6, 4))
    assert frame.stats.keys() >= {"rays", "seconds", "rays_per_second", "nodes_per_ray", "triangles_per_ray", "stages"}


def test_an_open_tree_is_not_a_model_to_build():
    with pytest.raises(kdrender.KdrenderError, match="built already"):
        kdrender.build(built(square()))


def test_every_other_key_of_a_scene_file_loads():
    pbr = {"type": "pbr", "color": "#808080", "metallic": 0.5, "roughness": 0.3, "ior": 1.4, "emission": [1, 1, 1]}
    placing = {"shading": "smooth", "scale": [1, 2, 3], "rotate": [0, 0, 90], "translate": [5, 0, 0]}
    lamp = {"position": [0, 0, 9], "intensity": [1, 1, 1]}
    lights = [
        {"type": "point"} | lamp,
        {"type": "spot", "direction": [0, 0, -1], "angle": 20} | lamp,
        {"type": "sun", "direction": [0, 0, -1], "irradiance": [1, 1, 1], "angle": 2},
    ]
    materials = [pbr, *({"type": kind} for kind in ("diffuse", "glass", "unlit"))]
    sky = {"hdri": save_exr("sky.exr", np.ones((2, 4, 3))), "rotation": 10, "strength": 2}
    source = Path(
        scene(*({"corners": square(), "material": m} | placing for m in materials), lights=lights, environment=sky)
    )
    source.write_text('up = "+Z"\n' + source.read_text())
    facts = kdrender.build(source).describe()
    assert facts["up"] == "+Z" and np.allclose(facts["bounds"], [(3, -1, 0), (7, 1, 0)])


@pytest.mark.parametrize(
    ("typed", "offer"), [("ren", "render"), ("render --tone", "--tonemap"), ("render --material g", "gold")]
)
def test_the_shell_completes(typed, offer):
    asking = {
        "_KDRENDER_COMPLETE": "bash_complete",
        "COMP_WORDS": f"kdrender {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    script = Path(sys.executable).with_name("kdrender")
    assert f"plain,{offer}\n" in subprocess.run(script, env=os.environ | asking, capture_output=True, text=True).stdout
