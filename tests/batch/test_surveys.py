"""Joined tiles, true colours, orthophotos, and the cameras of photos."""

import json
import struct
from operator import attrgetter
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import PIL.Image
import pytest
import trimesh
from support.commands import refused, run
from support.scenery import save_texture
from support.shapes import lumpy_ball, mesh_of, square

import kdrender
from kdrender.session import blocks, mosaic

SITE = np.array([512_340.3, 5_412_300.6, 200])
COLORS = np.array([[(200, 30, 10), (1, 2, 3)], [(255, 255, 255), (90, 160, 250)]])
DISTORTION = (-0.25, 0.08, 0.01, -0.02, 0.01)


def write_tile(path, east):
    """Write a textured tile that is ten metres square, and rises by one to the north."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True, parents=True)
    save_texture(path.with_suffix(".tga"), np.kron(COLORS, np.ones((16, 16, 1))))
    path.with_suffix(".mtl").write_text(f"newmtl a\nKd 1 1 1\nmap_Kd {path.stem}.tga\n")
    uvs = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    lines = ["v {} {} {}\nvt {} {}".format(*SITE + np.array([east + 10 * u, 10 * v, v]), u, v) for u, v in uvs]
    path.write_text(f"mtllib {path.stem}.mtl\nusemtl a\n" + "\n".join(lines) + "\nf 1/1 2/2 3/3 4/4\n")


@pytest.fixture
def site():
    for name, east in (("first.obj", 0), ("more/b/tile.obj", 20), ("more/a/tile.obj", 10)):
        write_tile(name, east)
    run("build", "first.obj", "more", "more/a/tile.obj", "-o", "site.kdt", "--up", "+Z")
    return "site.kdt"


def world_file(path):
    return np.loadtxt(path).tolist()


def test_tiles_are_joined_where_they_lie(site):
    scene = kdrender.open(site)
    hits = scene.intersect(SITE + np.array([(8, 1, 9), (18, 1, 9), (28, 1, 9)]), (0, 0, -1))
    assert hits.face.tolist() == [0, 2, 4]
    assert hits.object.tolist() == [0, 1, 2]
    assert scene.objects == ["first", "tile", "tile"]
    np.testing.assert_allclose(scene.describe()["bounds"], [SITE, SITE + np.array([30, 10, 1])], rtol=0, atol=1e-5)
    run("build", "more")
    assert kdrender.open("more.kdt").describe()["triangles"] == 4


def test_what_cannot_be_joined_is_named(site):
    refused("build", "first.obj", "more", naming=["-o"], status=2)
    refused("build", "first.obj", "lost.obj", "-o", "a.kdt", naming=["lost.obj"])
    lumpy_ball(1).export("more/ball.stl")
    assert not run("build", "more", "-q").stderr
    assert kdrender.open("more.kdt").describe()["up"] == "+Z"
    Path("more/other.pcd").touch()
    refused("build", "more", naming=["other.pcd", "PLY"])


@pytest.mark.parametrize("up", ["+Z", "+Y"])
def test_an_orthophoto_lies_where_its_world_file_says(site, up, device):
    if up == "+Y":  # in which north is -Z
        meshes = [{"file": str(path), "rotate": [-90, 0, 0]} for path in Path().rglob("*.obj")]
        kdrender.build({"meshes": meshes}, site)
    words = ("--pixel-size", 0.25, "--material", "unlit", "--background", "transparent", "--device", device, "-q")
    run("render", site, *words, "-o", "a.png", "--aov", "height", "--aov-format", "npy")
    image = imageio.imread("a.png")
    heights = np.load("a.height.npy")
    assert world_file("a.pgw") == [0.25, 0, 0, -0.25, 512_340.375, 5_412_310.625] and image.shape == (41, 121, 4)
    assert np.array_equal(image[10::20, 10::20, :3], np.tile(COLORS, (1, 3, 1))) and (image[2:-2, 2:-2, 3] == 255).all()
    north = 5_412_310.625 - 0.25 * np.arange(1, 41)
    np.testing.assert_allclose(heights[1:, 60], 200 + (north - SITE[1]) / 10, rtol=0, atol=1e-5)
    assert np.isnan(heights[0]).all() and 0 < image[0, 60, 3] < 255 and not list(Path().glob("*.height.*w"))


def test_heights_in_a_png_and_bounds_on_the_grid():
    mesh_of(square() * (0.35, 0.15, 1) + np.array([0.45, -0.25, -7]) + square()[..., :1] * (0, 0, 0.5)).export("a.stl")
    run("render", "a.stl", "--pixel-size", 0.1, "-o", "a.jpg", "--aov", "height", "--aov-format", "png", "--spp", 1)
    with PIL.Image.open("a.height.png") as image:
        heights = float(image.text["height_offset"]) + np.asarray(image) * float(image.text["height_scale"])
    np.testing.assert_allclose(heights, np.tile(-7.5 + (np.arange(7) + 0.5) / 7, (3, 1)), atol=1e-4)
    assert world_file("a.jgw") == world_file("a.height.pgw") == pytest.approx([0.1, 0, 0, -0.1, 0.15, -0.15])


@pytest.mark.parametrize("look", [("--material", "unlit"), ("--edges", "--lighting", "random")], ids=str)
def test_tiles_have_the_pixels_of_the_whole(site, look, device):
    words = ("render", site, "--pixel-size", 0.5, "--spp", 2, *look, "--device", device, "-q")
    run(*words, "-o", "whole.png")
    assert not run(*words, "--tile", 16, "-o", "out/{tile}.png", "--report", "r.jsonl").stderr
    rows = [np.hstack([imageio.imread(path) for path in sorted(Path("out").glob(f"00{row}_*.png"))]) for row in (0, 1)]
    assert np.array_equal(np.vstack(rows), imageio.imread("whole.png"))
    assert np.subtract(world_file("out/001_003.pgw"), world_file("whole.pgw")).tolist() == [0, 0, 0, 0, 24, -8]
    assert sorted(json.loads(Path("r.jsonl").read_text())["outputs"]) == sorted(map(str, Path("out").glob("[!.]*")))

    Path("out/001_002.png").unlink()
    kept = Path("out/000_001.png").stat().st_ino
    run(*words, "--tile", 16, "-o", "out/{tile}.png", "--skip-existing")
    assert Path("out/001_002.png").exists() and Path("out/000_001.png").stat().st_ino == kept


def pillars():
    boxes = [trimesh.creation.box((1, 1, 3)).apply_translation((x, y, 0)) for x in range(0, 19, 3) for y in (0, 3)]
    specks = [trimesh.creation.box((0.03, 0.03, 1)).apply_translation((x + 0.01, 1.5, 0)) for x in range(19)]
    return kdrender.build(trimesh.util.concatenate(boxes + specks), up="+Z")


@pytest.mark.parametrize("look", [{"spp": 2}, {"spp": "auto"}, {"spp": 2, "denoise": True}], ids=str)
def test_tiles_that_are_smoothed_have_the_pixels_of_the_whole(look, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIDE", 64)
    monkeypatch.setattr(mosaic, "_MOST_IN_MEMORY", 1)
    scene = pillars()
    options = {"pixel_size": 0.1, "ground": True, "bounces": 1, "aov": "height", **look}
    whole = kdrender.render(scene, **options)
    tiles = list(kdrender.render_views(scene, tile=27, **options))
    assert whole.alpha.shape == (40, 190) and len(tiles) == 16
    for part in (attrgetter("image"), attrgetter("color"), lambda frame: frame.aovs["height"]):
        rows = [np.hstack([part(tile) for tile in row]) for row in (tiles[:8], tiles[8:])]
        np.testing.assert_array_equal(np.vstack(rows), part(whole))

    monkeypatch.setattr(blocks, "BLOCK_SIDE", 256)
    assert abs(kdrender.render(scene, **options).image.astype(int) - whole.image).max() <= 8  # no block's edge shows


def test_tiles_pass_the_limit_of_pixels(site):
    refused("render", site, "--pixel-size", 0.0004, naming=["75,00", ".tif", "--tile"])
    refused("render", site, "--pixel-size", 1e-9, "--tile", 99, naming=["limit"])
    refused("render", site, "--pixel-size", 1, "--tile", 9, "-o", "a.png", naming=["{tile}"], status=2)
    refused("render", site, "--pixel-size", 1, "--resolution", 9, naming=["resolution"], status=2)
    first = next(kdrender.render_views(site, pixel_size=0.0004, tile=256, material="unlit", spp=1))
    first.save("a.webp")
    assert first.alpha.shape == (256, 256) and first.alpha[9:, 9:].all() and world_file("a.wpw")[0] == 0.0004


def test_unlit_shows_vertex_colours_exactly_and_casts_no_shadow(device):
    ball = lumpy_ball(1)
    ball.visual.vertex_colors = 250, 128, 7
    image = kdrender.render(ball, material="unlit", resolution=24, background="transparent").image
    assert (image[image[..., 3] > 0, :3] == (250, 128, 7)).all() and len(np.unique(image[..., 3])) > 5


def projected(camera, points):
    """Return the pixels at which OpenCV's formulas show these points."""
    x, y, z = (points @ camera.world_to_camera[:3, :3].T + camera.world_to_camera[:3, 3]).T
    k1, k2, p1, p2, k3 = camera.distortion
    x, y = x / z, y / z
    r2 = x * x + y * y
    gain = np.polyval([k3, k2, k1, 1], r2)
    moved = x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * gain + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return (camera.intrinsics @ [*moved, np.ones_like(x)])[:2].T


@pytest.mark.parametrize("distortion", [DISTORTION, (0.3, 0, 0, 0)], ids=str)
def test_a_distorted_camera_sees_each_point_where_opencv_projects_it(distortion, device):
    camera = kdrender.Camera([[30, 1, 21], [0, 28, 14], [0, 0, 1]], np.eye(4), (40, 30), distortion=distortion)
    frame = kdrender.render(mesh_of(square(2, 9)), camera=camera, spp=0, aov="position,depth")
    pixels = projected(frame.camera, frame.aovs["position"].reshape(-1, 3))
    np.testing.assert_allclose(pixels, np.argwhere(np.ones((30, 40)))[:, ::-1] + 0.5, atol=1e-3)
    np.testing.assert_allclose(frame.aovs["depth"], 2, rtol=1e-5)
    assert frame.camera == camera != kdrender.Camera(camera.intrinsics, np.eye(4), (40, 30))


def write_colmap(folder, binary, model=(6, "FULL_OPENCV"), names=("b/DJI.2.JPG", "../a b.jpg")):
    """Write a COLMAP model of two photos, and return the second one's camera."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    pose = trimesh.transformations.euler_matrix(0.3, -2, 1)
    values = (30, 28, 21, 14, *DISTORTION, 0, 0, 0)
    pose[:3, 3] = 0.1, 0.2, 4
    poses = [(1, 0, 0, 0, 0, 0, 5), (*trimesh.transformations.quaternion_from_matrix(pose), *pose[:3, 3])]
    if binary:
        (folder / "cameras.bin").write_bytes(
            struct.pack("<QIiQQ4dIiQQ12d", 2, 1, 8, 9, 9, 9, 4, 4, 1, 7, model[0], 40, 30, *values)
        )
        rows = (
            struct.pack("<I7dI", k, *poses[k], 7) + name.encode() + struct.pack("<xQ", 3 * k) + bytes(72 * k)
            for k, name in enumerate(names)
        )
        (folder / "images.bin").write_bytes(struct.pack("<Q", 2) + b"".join(rows))
    else:
        (folder / "cameras.txt").write_text(f"# list\r\n7 {model[1]} 40 30 {' '.join(map(str, values))}\r\n")
        rows = (f"{k} {' '.join(map(str, poses[k]))} 7 {name}\n{'1.5 2 -1 ' * 4 * k}\n" for k, name in enumerate(names))
        (folder / "images.txt").write_text("# list\n" + "".join(rows))
    return kdrender.Camera([[30, 0, 21], [0, 28, 14], [0, 0, 1]], pose, (40, 30), distortion=DISTORTION)


@pytest.mark.parametrize("binary", [False, True])
def test_colmaps_cameras_are_read_named_and_exported(binary):
    lumpy_ball(1).export("a.ply")
    camera = write_colmap("project/sparse/0", binary)
    words = ("--spp", 2, "-q")
    run("render", "a.ply", "--cameras", "project", *words, "-o", "out/{name}.png", "--export-cameras", "c.json")
    expected = kdrender.render("a.ply", cameras=[camera], spp=2).image[..., :3]
    assert abs(imageio.imread("out/a b.png").astype(int) - expected).mean() < 0.1
    assert [json.loads(Path("c.json").read_text())[name] for name in ("k1", "k2", "p1", "p2", "k3")] == [*DISTORTION]
    run("render", "a.ply", "--cameras", "c.json", *words, "-o", "again/{name}.png")
    assert Path("again/b/DJI.2.png").read_bytes() == Path("out/b/DJI.2.png").read_bytes()

    Path("project/images/b").mkdir(parents=True)
    Path("project/images/b/DJI.2.JPG").write_text("a photo")
    refused("render", "a.ply", "--cameras", "project", "-o", "project/images/{name}.JPG", naming=["destroy"])


@pytest.mark.parametrize("binary", [False, True])
def test_a_wrong_colmap_model_is_refused_with_its_cause(binary, rng):
    write_colmap("fish", binary, (17, "EQUIRECTANGULAR"))
    refused("render", "a.ply", "--cameras", "fish", naming=["17" if binary else "EQUIRECT", "not rendered"])
    refused("render", "a.ply", "--cameras", ".", naming=["no COLMAP model"])
    write_colmap("twice", binary, names=("0002.jpg", "0002"))
    refused("render", "a.ply", "--cameras", "twice", "-o", "{name}.png", naming=["{frame}"], status=2)
    for path in sorted(Path("twice").iterdir()):
        data = np.fromfile(path, np.uint8)
        for attempt in range(60):
            changed = data.copy()
            changed[rng.integers(len(data), size=2)] = rng.choice(list(b"019-e \n\0\xff"), 2)
            (changed if attempt % 3 else data[: rng.integers(len(data))]).tofile(path)
            line = run("render", "lost.ply", "--cameras", "twice", "-q", status=1).stderr.splitlines()[-1]
            assert "lost.ply" in line or "twice" in line
        data.tofile(path)


def test_a_distortion_that_turns_back_leaves_the_corners_empty():
    frame = {"transform_matrix": np.diag([1, -1, -1, 1]).tolist()}
    Path("c.json").write_text(json.dumps({"w": 20, "h": 20, "fl_x": 12, "k1": -0.2, "frames": [frame]}))
    with pytest.warns(kdrender.KdrenderWarning, match="turns back"):
        mask = kdrender.render(mesh_of(square(1, 99)), cameras="c.json", spp=0, aov="mask").aovs["mask"]
    radii = np.hypot(*np.mgrid[:20, :20] - 9.5) / 12
    assert mask[radii < 0.85].all() and not mask[radii > 0.87].any()  # it turns at 0.861


def test_a_photo_that_is_named_without_its_extension_is_spared():
    save_texture("r_0.png", np.zeros((4, 4, 3)))
    frame = {"file_path": "./r_0", "transform_matrix": np.eye(4).tolist()}
    Path("c.json").write_text(json.dumps({"camera_angle_x": 1, "frames": [frame]}))
    refused("render", "a.ply", "--cameras", "c.json", "-o", "{name}.png", naming=["r_0.png", "destroy"])


def test_an_orthophoto_is_solid_to_its_border_and_is_never_a_side_view():
    flat = mesh_of(square() + np.array([500_000, 4_000_000, 20]))
    assert (kdrender.render(flat, pixel_size=0.25, spp=4).alpha == np.ones((8, 8))).all()
    for source, finding in ((kdrender.build(flat, up="+Y"), "northing"), (mesh_of(square()), "edge on")):
        with pytest.raises(kdrender.KdrenderError, match=rf"{finding}.*; give --up \+Z"):
            kdrender.render(source, pixel_size=0.25, spp=4)
    with pytest.warns(kdrender.KdrenderWarning, match="no pixel sees"):
        kdrender.render(flat, pixel_size=0.25, up="+Y", spp=4)


def hillside():
    """Return a slope with +Z up that is too steep to pass for a terrain."""
    return mesh_of(np.array([[(0, 0, 0), (9, 0, 0), (0, 5, 3)], [(9, 0, 0), (9, 5, 0), (0, 5, 3)]], float))


@pytest.mark.parametrize(
    ("model", "finding"),
    [
        (hillside, "faces sideways"),
        (lambda: trimesh.creation.box((9, 8, 3)), "edge on"),
        (lambda: trimesh.PointCloud(np.random.default_rng(0).random((99, 3)) * (900, 6, 30)), "few scans"),
        (lambda: hillside().apply_translation((4_200_000, 700_000, 4_730_000)), "Earth's centre"),
    ],
)
def test_an_orthophoto_is_refused_where_it_may_look_from_the_side(model, finding):
    trimesh.Scene(model()).export("a.glb")  # which states +Y
    refused("render", "a.glb", "--pixel-size", 1, naming=[finding, "--up"])
