"""Clips, 4D datasets, the AOVs `flow` and `uv`, and exported meshes."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import trimesh
from support.commands import refused, run
from support.gltfs import animated, panes, pbr
from support.measure import ROOT

import kdrender
from kdrender.builder import bitmaps
from kdrender.optics.camera import Camera

STARFISH = ROOT / "scenes/animation/starfish.glb"
SMALL = ("--resolution", 16, "--spp", 1, "-q")
FRONT = {"eye": (0, 0, 9), "target": (0, 0, 0), "ortho": 8, "resolution": 32}  # four pixels to a unit


def moving(tracks, name="a.gltf", **more):
    """A pane, with tracks from the two values of each (node, path), which are two seconds apart."""
    clip = [(f"/nodes/{node}/{path}", [0, 2], values) for (node, path), values in tracks.items()]
    return animated(panes(pbr(), name=name, **more), clip=clip)


SLIDE = {(0, "translation"): [(0, 0, 0), (2, -1, 0)]}


def frames_of(source, **options):
    return list(kdrender.render_views(source, **options))


def test_each_moment_is_the_picture_of_its_time_and_textures_are_stored_once(device, monkeypatch):
    stored = []
    add_levels = bitmaps._BitmapWriter._add_levels
    monkeypatch.setattr(bitmaps._BitmapWriter, "_add_levels", lambda *given: stored.append(1) or add_levels(*given))
    options = FRONT | {"ortho": 3, "resolution": 16, "spp": 2, "ground": False, "aov": "face,albedo"}
    frames = frames_of(STARFISH, animate=3, **options)
    assert len(stored) == 2  # the finest level, and the mipmaps
    assert [frame.time for frame in frames] == pytest.approx([0, 0.4, 0.8])
    for frame in frames[1:]:
        still = kdrender.render(STARFISH, time=frame.time, **options)
        assert np.array_equal(frame.color, still.color) and np.array_equal(frame.aovs["face"], still.aovs["face"])
        assert still.time == frame.time and not np.array_equal(frame.color, frames[0].color)


def test_workers_change_no_moment(monkeypatch):
    monkeypatch.setattr("kdrender.session.sharing._SMALL", 0)
    monkeypatch.setattr("kdrender.session.sharing._cores", lambda: 2)
    options = {"animate": 3, "views": 2, "resolution": 16, "spp": 2, "aov": "flow"}
    for alone, shared in zip(*(frames_of(STARFISH, workers=count, **options) for count in (1, None)), strict=True):
        assert np.array_equal(alone.color, shared.color)
        assert np.array_equal(alone.aovs["flow"], shared.aovs["flow"], equal_nan=True)


def test_one_framing_and_one_ground_hold_the_whole_clip():
    falling = moving({(0, "translation"): [(0, 0, 0), (4, -8, 0)], (0, "scale"): [(0, 0, 0), (2, 2, 2)]})
    frames = frames_of(falling, animate=4, resolution=48, spp=4, azimuth=0, aov="mask")
    for frame in frames[1:]:
        mask = frame.aovs["mask"]
        assert frame.camera == frames[0].camera and 0 < mask.sum() == mask[1:-1, 1:-1].sum()
    lowest = -6 - 1.5
    explicit = frames_of(falling, animate=4, resolution=48, spp=4, azimuth=0, ground_height=lowest)
    assert np.allclose(frames[1].alpha, explicit[1].alpha, atol=1e-3)


def test_a_part_that_is_scaled_to_nothing_takes_no_room():
    source = moving(SLIDE, nodes=[{"mesh": 0}, {"mesh": 0, "scale": [0, 0, 0], "translation": [99, 0, 0]}])
    assert kdrender.build(source)._stored.bounds[1].tolist() == [1, 1, 0]
    words = ["--export-cameras", "t.json", "--export-mesh", "{moment:d}.ply", "-o", "a.gif"]
    run("render", source, "--animate", 2, *words, *SMALL)
    assert np.allclose(json.loads(Path("t.json").read_text())["aabb"], [(-1, -1.5, 0), (2, 1, 0)])
    assert len(trimesh.load("0.ply", process=False).faces) == 4


@pytest.mark.parametrize(
    ("options", "faces"), [({"explode": 1}, [{0, 1}, {0, 1, 2, 3}, {0, 1}]), ({"only": "b"}, [set(), {2, 3}, set()])]
)
def test_parts_are_arranged_even_if_they_come_and_go(options, faces):
    late = {"mesh": 0, "name": "b", "translation": [2, 0, 0], "extensions": {"KHR_node_visibility": {}}}
    blink = ("/nodes/1/extensions/KHR_node_visibility/visible", [0, 1, 2, 3], [0, 1, 0, 0], "STEP")
    source = animated(panes(pbr(), nodes=[{"mesh": 0}, late]), clip=[blink])
    frames = frames_of(source, animate=3, spp=0, aov="face", **FRONT, **options)
    assert [set(frame.aovs["face"].flat) - {-1} for frame in frames] == faces


@pytest.mark.parametrize("plane", [(-1, 0, 0), (-1, 0, 0, -2.5)])
def test_a_cut_stands_still_and_may_hide_all_of_a_moment(plane):
    source = moving({(0, "translation"): [(0, 0, 0), (4, 0, 0)]})
    with warnings.catch_warnings(action="ignore"):
        first, second = frames_of(source, animate=2, spp=0, aov="mask", clip=plane, **FRONT)
    assert first.aovs["mask"].sum() < second.aovs["mask"].sum()


def test_a_subject_is_followed_over_its_floor():
    floor = {"mesh": 0, "rotation": [-(0.5**0.5), 0, 0, 0.5**0.5], "scale": [80] * 3, "translation": [0, -1, 0]}
    source = moving({(0, "translation"): [(0, 0, 0), (8, 0, 0)]}, nodes=[{"mesh": 0}, floor])
    for frame in frames_of(source, animate=2, resolution=48, spp=0, azimuth=0, aov="face"):
        is_pane = np.isin(frame.aovs["face"], (0, 1))
        assert 60 < is_pane.sum() == is_pane[:, 1:-1].sum()


@pytest.mark.parametrize(("turntable", "times"), [(4, [0, 1, 0, 1]), (2, [0, 1])])
def test_a_turntable_turns_as_the_clip_plays(turntable, times):
    frames = frames_of(moving(SLIDE), animate=2, turntable=turntable, backfaces="keep", resolution=8, spp=1)
    assert [frame.time for frame in frames] == times
    assert len({frame.camera.world_to_camera.tobytes() for frame in frames}) == turntable


def test_flow_is_a_surfaces_known_motion(device):
    source = moving(SLIDE | {(0, "scale"): [(1, 1, 1), (3, 1, 1)]})
    for frame in frames_of(source, animate=2, spp=0, aov="flow,position", **FRONT):
        flow, x = frame.aovs["flow"], frame.aovs["position"][..., 0]
        stretching = (x - frame.time) / (1 + frame.time)
        expected = 4 * np.dstack([1 + stretching, 0.5 + 0 * x])
        assert np.isnan(x).any() and np.allclose(flow, expected, atol=1e-4, equal_nan=True)
        assert list(frame.aovs) == ["flow", "position"]


def test_flow_does_not_depend_on_the_worlds_axes_or_its_scale():
    plain, turned = (
        frames_of(moving(SLIDE), animate=2, views=2, backfaces="keep", resolution=16, spp=0, aov="flow", **world)
        for world in ({"normalize": True}, {"normalize": True, "world_up": "+Z"})
    )
    assert [frame.time for frame in plain] == [0, 0, 1, 1] and np.nanmax(abs(plain[3].aovs["flow"])) > 1
    assert np.allclose(plain[3].aovs["flow"], turned[3].aovs["flow"], atol=1e-4, equal_nan=True)


def test_a_files_camera_moves_with_the_clip():
    lens = {"type": "orthographic", "orthographic": {"xmag": 4, "ymag": 4, "znear": 0.1, "zfar": 99}}
    tracks = {(1, "translation"): [(0, 0, 9), (2, 0, 9)]}
    source = moving(tracks, nodes=[{"mesh": 0}, {"camera": 0}], cameras=[lens])
    for frame in frames_of(source, animate=2, file_camera=0, resolution=32, spp=0, aov="flow"):
        assert frame.camera.world_to_camera[0, 3] == pytest.approx(-frame.time)
        assert np.nanmax(abs(frame.aovs["flow"] - (-4, 0))) < 1e-4


@pytest.mark.parametrize(
    ("projection", "distortion"),
    [("perspective", [0] * 4), ("perspective", [-0.2, 0.05, 0.01, 0.02]), ("fisheye", [0.1, 0, 0, 0]), ("fov", [0.9])],
)
def test_a_cameras_flow_leads_to_the_same_point_in_the_next_frame(projection, distortion):
    pose = np.diag([1.0, -1, -1, 1])
    pose[2, 3] = 1
    first = Camera([[60, 0, 24], [0, 60, 24], [0, 0, 1]], pose, (48, 48), projection, distortion)
    step = trimesh.transformations.compose_matrix(angles=(0.03, -0.05, 0.1), translate=(0.02, 0.01, 0.1))
    cameras = [first, replace(first, world_to_camera=step @ pose)]
    before, after = frames_of(panes(pbr()), cameras=cameras, spp=0, aov="flow,position")
    rows, columns = np.mgrid[10:38, 10:38]
    places = np.dstack([columns, rows]) + before.aovs["flow"][rows, columns]
    (left, top), (across, down) = (np.moveaxis(part, -1, 0) for part in np.divmod(places, 1))
    found = sum(
        after.aovs["position"][top.astype(int) + y, left.astype(int) + x] * (of_x * of_y)[..., None]
        for x, of_x in enumerate([1 - across, across])
        for y, of_y in enumerate([1 - down, down])
    )
    assert abs(found - before.aovs["position"][rows, columns]).max() < 2e-4  # a hundredth of a pixel
    assert not after.aovs["flow"].any()


def test_uvs_run_up_from_the_bottom_left_even_without_a_texture(device):
    aovs = kdrender.render(panes(pbr()), spp=0, aov="uv,position", **FRONT).aovs
    assert np.allclose(aovs["uv"], (aovs["position"][..., :2] + 1) / 2, atol=1e-6, equal_nan=True)
    assert np.isnan(kdrender.render(trimesh.creation.box(), spp=0, aov="uv", **FRONT).aovs["uv"]).all()


def test_uvs_that_were_not_kept_are_refused():
    model = panes(pbr())
    for source, options in [(kdrender.build(model), {}), (model, {"scalar": "height"})]:
        with pytest.raises(kdrender.KdrenderError, match="texture coordinates; ask for uv"):
            kdrender.render(source, spp=0, aov="uv", **options)


def test_a_converted_model_without_a_texture_keeps_its_uvs():
    pytest.importorskip("pxr")
    Path("a.usda").write_text("""#usda 1.0
        def Mesh "pane" {
            int[] faceVertexCounts = [4]
            int[] faceVertexIndices = [0, 1, 2, 3]
            point3f[] points = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
            texCoord2f[] primvars:st = [(0, 0), (1, 0), (1, 1), (0, 1)] (interpolation = "vertex")
        }""")
    aovs = kdrender.render("a.usda", spp=0, aov="uv,position", **FRONT).aovs
    assert np.allclose(aovs["uv"], aovs["position"][..., :2], atol=1e-6, equal_nan=True)


@pytest.mark.parametrize("kind", ["exr", "png", "tif"])
def test_pairs_are_written_in_every_format(kind):
    frame, _ = frames_of(moving({(0, "translation"): [(0, 0, 0), (0.5, 1, 0)]}), animate=2, spp=0, aov="flow", **FRONT)
    frame.save(f"flow.{kind}", aov="flow")
    if kind == "png":
        image = PIL.Image.open("flow.png")
        read = (np.asarray(image) - 128.0) * float(image.text["flow_scale"])
    elif kind == "tif":
        read = pytest.importorskip("tifffile").imread("flow.tif")
    else:
        read = pytest.importorskip("OpenEXR").File("flow.exr").channels()["RGB"].pixels
    assert np.allclose(read[16, 16, :2], (1, -2))


def test_a_4d_dataset_is_consistent_and_resumes():
    words = ["render", moving(SLIDE), "--animate", 2, "--views", 3, "--normalize", "--world-up", "+Z", *SMALL]
    words += ["--backfaces", "keep", "--aov", "position,face", "--aov-format", "npy", "--skip-existing"]
    words += ["-o", "{moment:d}/{frame:d}.png", "--export-cameras", "t.json", "--export-mesh", "{moment:d}/mesh.ply"]
    run(*words)
    cameras = json.loads(Path("t.json").read_text())
    assert [(each["file_path"], each["time"]) for each in cameras["frames"][2:4]] == [("0/2.png", 0), ("1/0.png", 1)]
    meshes = [trimesh.load(f"{moment}/mesh.ply", process=False) for moment in range(2)]
    bounds = (meshes[0] + meshes[1]).bounds
    assert np.allclose(bounds, cameras["aabb"]) and np.allclose(bounds[1], np.divide((1.5, 0, 1.25), 3))
    assert len(meshes[1].vertices) == 4 and np.array_equal(meshes[0].faces, meshes[1].faces)
    faces, points = np.load("1/1.face.npy"), np.load("1/1.position.npy")
    weights = trimesh.triangles.points_to_barycentric(meshes[1].triangles[faces[faces >= 0]], points[faces >= 0])
    assert len(weights) > 9 and weights.min() > -1e-5

    written = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path().glob("[01]/[!.]*")}
    lost = [Path("1/1.png"), Path("1/mesh.ply")]
    for path in lost:
        path.unlink()
    run(*words)
    assert all(path.read_bytes() == data for path, (_, data) in written.items())
    assert {path for path, (stamp, _) in written.items() if path.stat().st_mtime_ns != stamp} == set(lost)


def test_a_batch_in_real_time_gives_each_camera_an_animation():
    inputs = moving(SLIDE), moving(SLIDE, "b.gltf")
    words = ["render", *inputs, "--animate", "auto", "--views", 2, "--backfaces", "keep", "-j", 1, *SMALL]
    words += ["-o", "{model}/{frame}.gif", "--skip-existing", "--report", "report.jsonl"]
    for fps, status in [(1.5, "done"), (1.5, "skipped"), (2, "done")]:
        run(*words, "--fps", fps)
        assert {json.loads(line)["status"] for line in Path("report.jsonl").read_text().splitlines()} == {status}
        assert [PIL.Image.open(path).n_frames for path in Path().glob("?/*.gif")] == [2 * fps] * 4


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "off", "glb"])
def test_an_exported_mesh_is_closed_and_faces_outwards(suffix):
    boxes = trimesh.Scene()
    boxes.add_geometry(trimesh.creation.box([1e-3] * 3), geom_name="box")
    boxes.graph.update("mirrored", matrix=np.diag([-2, 2, 2, 1]), geometry="box")
    boxes.export("boxes.glb")
    run("render", "boxes.glb", "--instancing", "on", "--export-mesh", f"mesh.{suffix}", *SMALL)
    mesh = trimesh.load_mesh(f"mesh.{suffix}")
    assert mesh.is_watertight and mesh.volume == pytest.approx(9e-9, rel=1e-5)


def test_an_exported_mesh_is_cut_and_a_cloud_keeps_its_points():
    run("render", panes(pbr()), "--clip", "1,0,0,0.5", "--export-mesh", "cut.ply", *SMALL)
    assert trimesh.load("cut.ply").area == pytest.approx(3)
    np.savetxt("cloud.xyz", points := np.eye(3))
    run("render", "cloud.xyz", "--point-radius", 0.2, "--export-mesh", "points.ply", *SMALL)
    assert np.allclose(trimesh.load("points.ply").vertices, points)


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        ("--animate 0", "auto, or a whole number"),
        ("--animate 2 --time 1", "animate and time"),
        ("--animate 2 -o a.png", "several frames"),
        ("--animate auto -o a.png", "several frames"),
        ("--animate 2 --turntable 4 -o {moment}.png", "several frames"),
        ("--animate 2 --views 2 -o {frame}.png", "{moment}"),
        ("--animate 2 --views 2 -o a.gif", "{frame}"),
        ("--animate 2 --export-mesh a.ply", "{moment}"),
        ("--animate 2000 --views 2000", "1,000,000"),
        ("--export-mesh a.fbx", ".ply"),
    ],
)
def test_options_that_do_not_suit_a_clip_are_refused(words, naming):
    refused("render", "a.gltf", *words.split(), naming=[naming], status=2)


def test_what_cannot_be_played_is_refused():
    refused("render", panes(pbr()), "--animate", 2, naming=["a.gltf", "no animation"])
    kdrender.build(moving(SLIDE), "a.kdt")
    refused("render", "a.kdt", "--animate", 2, naming=["a.kdt", "one pose"])
