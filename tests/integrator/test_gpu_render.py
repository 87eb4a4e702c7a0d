"""Whatever is rendered on a GPU has the CPU's bits."""

import gc
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import trimesh
from PIL import Image
from support import gltfs
from support.clusters import Cluster
from support.commands import run, start, wait_for
from support.devices import ROOT, gpu_kernels
from support.scenery import save_texture, scene
from support.shapes import (
    PARTS,
    SHARED,
    built,
    lumpy_ball,
    needs_shared,
    placings,
    scattered_rays,
    square,
    wall_and_ball,
)

import kdrender
from kdrender.image.aovs import AOVS
from kdrender.integrator.stages import alpha
from kdrender.lanes.target import has_feature
from kdrender.session import pilot, sharing
from kdrender.session.checkpoint import Checkpoint

pytestmark = [
    pytest.mark.usefixtures("gpu"),
    pytest.mark.skipif(not (has_feature("fma") or has_feature("neon")), reason="this CPU rounds more often than a GPU"),
]


@pytest.fixture(autouse=True)
def ball(in_a_fresh_folder):
    return built(lumpy_ball(2), "a.kdt")


def assert_same(frame, expected):
    assert expected.color.std() > 0 and frame.spp == expected.spp and frame.aovs.keys() == expected.aovs.keys()
    np.testing.assert_array_equal(frame.color, expected.color)
    np.testing.assert_array_equal(frame.alpha, expected.alpha)
    for name, values in expected.aovs.items():
        np.testing.assert_array_equal(frame.aovs[name], values, name)


def panes(rng, *more):
    """Maps, a blend that emits, layers, tinted and rough glass, vertex colours and a lamp."""
    pane = trimesh.load(PARTS / "square.obj", process=False)
    bumps = Image.fromarray(rng.integers((90, 90, 220), (166, 166, 256), (8, 8, 3)).astype(np.uint8))
    pane.visual.material = trimesh.visual.material.PBRMaterial(
        normalTexture=bumps, metallicRoughnessTexture=bumps, roughnessFactor=0.5, metallicFactor=0
    )
    thin = {"extensions": {"KHR_materials_transmission": {"transmissionFactor": 1}}}
    pane.export("bumpy.glb")
    pane.export("thin.glb", tree_postprocessor=lambda tree: tree["materials"][0].update(thin))
    first = {"index": 0}
    layers = {
        "clearcoat": {"clearcoatFactor": 1, "clearcoatNormalTexture": first},
        "sheen": {"sheenColorFactor": [1, 0, 0]},
    }
    layers |= {"anisotropy": {"anisotropyStrength": 1}, "iridescence": {"iridescenceFactor": 1}}
    layers |= {"transmission": {"transmissionFactor": 0.5}, "volume": {"thicknessFactor": 1}}
    layered = gltfs.panes(gltfs.extended(**layers), images=[np.asarray(bumps)], tangent=(0, 1, 0, -1))
    ball = trimesh.creation.icosphere(1)
    ball.visual.vertex_colors = ((ball.vertices + 1.2) * 100).astype(np.uint8)
    ball.export("ball.ply")
    blend = {"texture": save_texture("blend.png", rng.integers(256, size=(4, 4, 4))), "emission": [1, 1, 1]}
    return scene(
        {"file": "bumpy.glb", "scale": 2},
        {"file": "ball.ply", "scale": 0.3, "translate": [1, 0.3, 1]},
        {"file": "thin.glb", "translate": [-0.5, 0.3, 0]},
        *({"file": str(PARTS / "square.obj"), "translate": [0.5, y, 0], "material": blend} for y in (0.5, 0.6, 0.7)),
        {
            "corners": square(0.5, 0.4),
            "material": {"type": "glass", "roughness": 0.3, "attenuation_color": [1, 0.5, 0]},
        },
        {"file": layered, "scale": 0.6, "translate": [-1, 0.6, 1]},
        *more,
        lights=[{"type": "point", "position": [1, 3, 1], "intensity": [9, 9, 9]}],
        camera={"eye": [1, 3, 4], "target": [0, 0, 0]},
    )


def with_instances_and_wires(rng):
    Path("wires.obj").write_text("v 0 1 0 1 0 0\nv 1 1 1 0 1 0\nv -1 0.5 1 0 0 1\nl 1 2\n")
    more = {"file": "ball.ply", "places": placings(rng, 9)}, {"file": "wires.obj"}
    return kdrender.build(panes(rng, *more), instancing="on", point_radius=0.2, line_radius=0.1)


def clear_glass():
    """Each BSDF that shadow rays pass, as a sheet or as a slab, over an emitter and under a sun."""
    slab = trimesh.creation.box((2, 2, 0.05)).triangles
    kinds = [{"type": kind, "roughness": roughness} for kind in ("glass", "thin_glass") for roughness in (0, 0.1)]
    kinds.append({"transmission": 0.8, "roughness": 0})
    layers = ({"corners": slab + np.array([0, 0, 0.2 * k]), "material": kind} for k, kind in enumerate(kinds, 1))
    sun = {"type": "sun", "direction": [-0.5, -1, -1], "irradiance": [2] * 3, "angle": 9}
    return scene({"corners": square(), "material": {"emission": [1, 0, 0]}}, *layers, lights=[sun])


def every_aov(source):
    """Return the names of the AOVs that a built scene has. Without textures it has no `uv`."""
    built_scene = kdrender.open(source) if isinstance(source, str) else source
    return [name for name in AOVS if name != "uv" or built_scene._stored.description.textures]


def test_every_stage_and_every_aov(gpu, monkeypatch, rng):
    monkeypatch.setattr(alpha, "_LAYERS_TRACED", 1)
    launched, launch = set(), gpu.launch
    monkeypatch.setattr(gpu, "launch", lambda kernel, arguments: launched.add(kernel) or launch(kernel, arguments))
    lamp = {"type": "point", "position": [1, 3, 2], "intensity": [9] * 3}
    two_cubes = {"meshes": [{"file": str(PARTS / "cube.ply"), "translate": [x, 0, 0]} for x in (0, 3)]}
    sky_and_lamp = {"environment": {"color": [1] * 3}, "lights": [lamp]}
    for source, options in [
        (kdrender.build(ROOT / "scenes/still-life.toml"), {}),
        (kdrender.build(scene({"file": str(PARTS / "cube.ply")}, **sky_and_lamp)), {"ground": True}),
        (kdrender.open(ROOT / "tests/stored/version-1/scene.kdt"), {}),  # extensions and an HDRI
        (kdrender.build(PARTS / "knot.ply"), {"wireframe": True, "denoise": True, "clamp": 2}),
        (kdrender.build(panes(rng)), {"backfaces": "cull"}),
        (built(lumpy_ball(1).triangles[:, ::-1]), {"backfaces": "cull", "resolution": 16}),  # rays leave
        (built(lumpy_ball(1).triangles), {"clip": (0, 0, 1, 0), "material": "glass", "resolution": 8, "spp": 2}),
        (kdrender.build(panes(rng)), {"clip": (1, 0.2, 0.1, 0.3), "lighting": "random", "resolution": (24, 16)}),
        (kdrender.build(panes(rng)), {"spp": "auto", "edges": True, "resolution": (24, 16)}),
        (kdrender.build(clear_glass()), {"ground": True, "resolution": (24, 16), "spp": 2}),
        (with_instances_and_wires(rng), {"wireframe": True, "edges": True, "backfaces": "file"}),
        (kdrender.build(two_cubes, instancing="on"), {"clip": (0, 0, 1, 0), "resolution": 8, "spp": 2}),
        (kdrender.build(trimesh.PointCloud(lumpy_ball(3).vertices)), {"spp": 1}),  # a scan
    ]:
        options = {"resolution": (48, 32), "spp": 8, "aov": every_aov(source)} | options
        assert_same(kdrender.render(source, device="cuda", **options), kdrender.render(source, **options))
    monkeypatch.setattr(pilot, "_FIRST_PATHS", 256)
    room = kdrender.build(scene({"corners": trimesh.creation.box().triangles[1:]}, environment={"color": [9] * 3}))
    guided = {"eye": (0, 0, 0.4), "target": (0, 0, 0), "resolution": 16, "spp": 6}
    assert_same(kdrender.render(room, device="cuda", **guided), kdrender.render(room, **guided))
    assert not [kernel.name for kernel in gpu_kernels() if "integrator" in kernel.name and kernel not in launched]


def test_a_job_compiles_all_its_kernels_together_and_no_others(gpu, monkeypatch, rng):
    launched, launch, compiled = set(), gpu.launch, []
    monkeypatch.setattr(gpu, "launch", lambda kernel, arguments: launched.add(kernel) or launch(kernel, arguments))
    monkeypatch.setattr(gpu, "compile", compiled.append)
    monkeypatch.setattr(alpha, "_LAYERS_TRACED", 1)
    for source in ("a.kdt", kdrender.build(panes(rng)), with_instances_and_wires(rng)):
        culling = {} if source == "a.kdt" else {"backfaces": "cull"}
        given = {"resolution": (48, 32), "spp": 2, "azimuth": 30}
        kdrender.render(source, device="cuda", aov=every_aov(source), stats=True, **given, **culling)
        assert not {kernel.name for kernel in set().union(*compiled) ^ launched}
        assert len(compiled) == (2 if culling else 1)  # hidden faces need previews, and a given view needs none
        compiled.clear()
        launched.clear()


@needs_shared
@pytest.mark.parametrize("name", ["atrium", "box", "glass-and-metal", "lamps", "meadow"])
def test_the_reference_scenes(name):
    source, options = kdrender.build(SHARED / f"scenes/{name}.toml"), {"resolution": 48, "spp": 4}
    assert_same(kdrender.render(source, device="cuda", **options), kdrender.render(source, **options))


@pytest.mark.parametrize("task_samples", [1, 2000, 9000, 40_000])
def test_any_rectangles_of_tiles_in_any_waves(gpu, task_samples, monkeypatch):
    monkeypatch.setattr(sharing, "_WHOLE_FRAMES", task_samples)  # as on a cluster
    monkeypatch.setattr(gpu, "capacity", 5000)
    options = {"resolution": (70, 90), "spp": 3, "bounces": 1, "aov": "face"}
    assert_same(kdrender.render("a.kdt", device="cuda", **options), kdrender.render("a.kdt", **options))


def test_the_default_picture_with_its_chosen_view_and_backdrop():
    wall_and_ball().export("a.ply")
    for device in ("cpu", "cuda"):
        run("render", "a.ply", "--resolution", "70x40", "--color", "1,1,1", "--device", device, "-o", f"{device}.png")
    assert Path("cpu.png").read_bytes() == Path("cuda.png").read_bytes()


def test_stats_count_what_the_cpu_counts_and_the_launches():
    options = {"resolution": (100, 75), "spp": 2, "stats": True}
    ours, cpus = (kdrender.render(ROOT / "scenes/still-life.toml", device=d, **options).stats for d in ("cuda", "cpu"))
    assert ours["rays"] == cpus["rays"] and ours["stages"].keys() == cpus["stages"].keys()
    assert ours["nodes_per_ray"] == pytest.approx(cpus["nodes_per_ray"], rel=0.2)
    assert ours["triangles_per_ray"] == pytest.approx(cpus["triangles_per_ray"], rel=0.3)
    # They are those of one wave, however full it is, and a full one has millions of samples.
    assert 100 < ours["launches"] <= 255 and 0 < ours["waits"] <= 14 and cpus["launches"] == cpus["waits"] == 0
    assert "launches" in run("render", "a.kdt", "--resolution", 8, "--spp", 1, "--stats", "--device", "cuda").stdout


@pytest.mark.parametrize("devices", [("cpu", "cuda", "cpu"), ("cuda", "cpu", "cuda")], ids="-".join)
def test_a_checkpoint_resumes_on_the_other_device(devices):
    lumpy_ball(2).export("a.ply")
    for device, spp in zip(devices, (2, 5, 7), strict=True):
        frame = kdrender.render("a.ply", resolution=40, spp=spp, checkpoint="c", device=device)
    assert_same(frame, kdrender.render("a.ply", resolution=40, spp=7))


def test_a_checkpoint_whose_tiles_are_uneven(rng):
    options, checkpoint, films = {"resolution": (80, 70), "bounces": 1}, Checkpoint(Path("c")), []
    for spp in (1, 2):
        kdrender.render("a.kdt", spp=spp, checkpoint="c", **options)
        films.append(checkpoint.read())
    (behind, *_), (film, *_) = films
    lagging = rng.random(film.samples.shape) < 0.3
    pixels = lagging.repeat(film.side, 0).repeat(film.side, 1)[:70, :80]
    film.samples[lagging], film.sums[:, pixels] = 1, behind.sums[:, pixels]
    checkpoint.save(films[1])
    resumed = kdrender.render("a.kdt", spp=3, checkpoint="c", device="cuda", **options)
    assert_same(resumed, kdrender.render("a.kdt", spp=3, **options))


def test_a_time_limit_gives_the_image_of_the_samples_that_it_names():
    timed = kdrender.render("a.kdt", resolution=20, time_limit=0.5, device="cuda")
    assert_same(timed, kdrender.render("a.kdt", resolution=20, spp=timed.spp))


def test_ctrl_c_keeps_the_checkpoint_and_the_picture():
    process = start("render", "a.kdt", "--resolution", 32, "--spp", 2**24, "--checkpoint", "c", "--device", "cuda")
    wait_for(Path("c").exists)
    first = Path("c").stat().st_mtime
    wait_for(lambda: Path("c").stat().st_mtime > first + 2)
    process.send_signal(signal.SIGINT)
    assert "a.partial.png" in process.communicate()[1] and process.returncode == 130
    assert imageio.imread("a.partial.png").std() > 10 and Checkpoint(Path("c")).read().film.samples.min() >= 64


def test_a_batch_of_turntables(gpu):
    Path("models").mkdir()
    for seed in range(5):
        lumpy_ball(1, seed).export(f"models/{seed}.ply")
    words, before = ("render", "models", "--resolution", 12, "--spp", 2, "--turntable", 2, "-j2"), gpu.launches
    for device in ("cpu", "cuda"):
        run(*words, "--device", device, "-o", device + "/{model}-{frame}.exr")
    assert gpu.launches > before + 500  # in this very process
    assert [path.read_bytes() for path in sorted(Path("cuda").iterdir())] == [
        path.read_bytes() for path in sorted(Path("cpu").iterdir())
    ]


def test_a_scene_goes_up_once_and_leaves_with_its_last_user(gpu, ball, monkeypatch, rng):
    def use(scene):
        list(kdrender.render_views(scene, resolution=8, spp=1, views=3, device="cuda"))
        scene.intersect(*scattered_rays(rng, 10), device="cuda")

    purposes, zeros = [], gpu.zeros
    monkeypatch.setattr(gpu, "zeros", lambda *given: purposes.append(given[2:]) or zeros(*given))
    built(lumpy_ball(3), "b.kdt")
    first, second = kdrender.open("b.kdt"), kdrender.open("b.kdt")
    for opened in (first, second, first):
        use(opened)
    assert purposes.count(("b.kdt: the scene",)) == 1
    del first, second, opened
    gc.collect()
    use(kdrender.open("b.kdt"))
    assert purposes.count(("b.kdt: the scene",)) == 2


def test_any_thread_may_call(rng):
    rays = scattered_rays(rng, 2000)

    def work(seed, device):
        scene = built(lumpy_ball(2, seed), device=device)
        frame = kdrender.render(scene, resolution=16, spp=4, seed=seed, device=device)
        return frame, scene.intersect(*rays, device=device).distance

    with ThreadPoolExecutor(4) as pool:
        for seed, (frame, distances) in enumerate(pool.map(work, range(8), ["cuda"] * 8)):
            expected = work(seed, "cpu")
            assert_same(frame, expected[0])
            np.testing.assert_array_equal(distances, expected[1])


def test_queries_longer_than_a_batch(gpu, ball, monkeypatch, rng):
    monkeypatch.setattr(gpu, "capacity", 300)
    origins, directions = scattered_rays(rng, 1000)
    rays, limits = (origins, directions.astype(float)), {"min_distance": 0.1, "max_distance": rng.random(1000) * 2}
    ours, cpus = (ball.intersect(*rays, **limits, device=name) for name in ("cuda", "cpu"))
    for name in ("distance", "face", "barycentric", "normal"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(cpus, name))
    np.testing.assert_array_equal(ball.occluded(*rays, **limits, device="cuda"), cpus.face >= 0)


def test_a_cluster_renders_on_its_workers_gpus(stand_in, tmp_path):
    lumpy_ball(2).export("a.ply")
    options, before = {"resolution": 24, "spp": 4}, stand_in.launches
    with Cluster(tmp_path) as cluster:
        cluster.add_worker(threads=2)
        frames = list(
            kdrender.render_views("a.ply", views=4, cluster=cluster.client, device="cuda", stats=True, **options)
        )
        with pytest.raises(kdrender.KdrenderError, match="no such card"):
            kdrender.render("a.ply", cluster=cluster.client, device="cuda:3", **options)
    assert stand_in.launches == before and all(frame.stats["launches"] for frame in frames)
    for frame, expected in zip(frames, kdrender.render_views("a.ply", views=4, **options), strict=True):
        assert_same(frame, expected)
