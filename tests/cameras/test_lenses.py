"""Each of COLMAP's lenses, against its published formula, and through both kinds of camera file."""

import json
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import trimesh
from support.commands import refused, run
from support.shapes import mesh_of, square

import kdrender
from kdrender.cameras.reading import read_cameras
from kdrender.optics.distortion import lens_row

# Each has a picture of 40 x 30 pixels. The fisheyes see well behind themselves.
LENSES = {
    "PINHOLE": "30 28 21 14",
    "OPENCV": "30 28 21 14 -0.2 0.05 0.01 -0.02",
    "FULL_OPENCV": "24 23 21 14 5.1 3.2 0.002 -0.001 0.16 5.4 4.8 0.86",
    "OPENCV_FISHEYE": "11 12 21 14 0.04 -0.01 0.002 -0.0001",
    "SIMPLE_RADIAL_FISHEYE": "11 21 14 0.03",
    "RADIAL_FISHEYE": "11 21 14 -0.03 0.004",
    "SIMPLE_FISHEYE": "10 21 14",
    "FISHEYE": "10 11 21 14",
    "THIN_PRISM_FISHEYE": "11 12 21 14 0.04 -0.01 0.003 -0.002 0.002 -0.0001 0.004 -0.005",
    "RAD_TAN_THIN_PRISM_FISHEYE": "11 12 21 14 0.04 -0.01 0.002 -1e-4 1e-5 -1e-6 0.003 -0.002 0.004 -3e-4 -0.005 2e-4",
    "FOV": "13 14 21 14 0.93",
    "SIMPLE_DIVISION": "13 21 14 -0.4",
    "DIVISION": "30 28 21 14 0.3",
    "EUCM": "14 15 21 14 0.6 1.1",
}
SEEING_BEHIND = set(LENSES) - {"PINHOLE", "OPENCV", "FULL_OPENCV", "DIVISION"}
PIXELS = np.argwhere(np.ones((30, 40)))[:, ::-1] + 0.5


def radial(terms, point):
    return np.polyval([*terms[::-1], 1], (point**2).sum(0))


def tangential(p1, p2, point):
    x, y = point
    return np.array([2 * p1 * x * y + p2 * (3 * x * x + y * y), 2 * p2 * x * y + p1 * (x * x + 3 * y * y)])


def shown(model, terms, xy, z):
    """Return where a model shows points of the camera's space, in focal lengths."""
    rho = np.hypot(*xy)
    angles = xy / rho * np.arctan2(rho, z)
    if model == "THIN_PRISM_FISHEYE":
        k1, k2, p1, p2, k3, k4, *prism = terms
        shift = tangential(p1, p2, angles) + np.outer(prism, (angles**2).sum(0))
        return angles * radial([k1, k2, k3, k4], angles) + shift
    if model == "RAD_TAN_THIN_PRISM_FISHEYE":
        point = angles * radial(terms[:6], angles)
        r2 = (point**2).sum(0)
        return point + tangential(terms[7], terms[6], point) + np.reshape(terms[8:], (2, 2)) @ [r2, r2**2]
    if "FISHEYE" in model:
        return angles * radial(terms, angles)
    if model == "FOV":
        return xy / rho * np.arctan2(2 * rho * np.tan(terms[0] / 2), z) / terms[0]
    if "DIVISION" in model:
        return 2 * xy / (z + np.sqrt(z * z - 4 * terms[0] * rho**2))
    if model == "EUCM":
        alpha, beta = terms
        return xy / (alpha * np.sqrt(beta * rho**2 + z * z) + (1 - alpha) * z)
    k1, k2, p1, p2, k3, *below = [*terms, *[0] * (8 - len(terms))]
    return xy / z * radial([k1, k2, k3], xy / z) / radial(below, xy / z) + tangential(p1, p2, xy / z)


def projected(model, points):
    values = [float(word) for word in LENSES[model].split()]
    if model.startswith(("SIMPLE", "RADIAL")):
        values.insert(0, values[0])
    return shown(model, values[4:], points[:, :2].T, points[:, 2]).T * values[:2] + values[2:4]


def write_colmap(models):
    """Write a COLMAP model with a photo for each lens. Their turns have each part of a quaternion as the largest."""
    lenses = (f"{k} {model} 40 30 {LENSES[model]}\n" for k, model in enumerate(models))
    turns = (" ".join(map(str, np.roll([0.9, 0.1, -0.3, 0.3], k))) for k in range(len(models)))
    images = (f"{k} {turn} 0.1 0.2 0.3 {k} {k:02}.jpg\n\n" for k, turn in enumerate(turns))
    Path("in").mkdir(exist_ok=True)
    Path("in/cameras.txt").write_text("".join(lenses))
    Path("in/images.txt").write_text("".join(images))
    return read_cameras(Path("in"), None).cameras


@pytest.fixture
def room():
    kdrender.build(trimesh.creation.box((4, 4, 4)), "room.kdt")
    return "room.kdt"


def test_each_pixel_sees_the_point_that_its_lens_projects_to_it(room, device):
    write_colmap(LENSES)
    frames = kdrender.render_views(room, cameras="in", spp=0, aov="position,depth,distance,mask")
    for model, frame in zip(LENSES, frames, strict=True):
        is_seen = frame.aovs["mask"].ravel()
        pose = frame.camera.world_to_camera
        points = frame.aovs["position"].reshape(-1, 3)[is_seen] @ pose[:3, :3].T + pose[:3, 3]
        assert is_seen.all(), model
        np.testing.assert_allclose(projected(model, points), PIXELS[is_seen], atol=2e-3, err_msg=model)
        np.testing.assert_allclose(frame.aovs["depth"].ravel(), points[:, 2], atol=1e-4)
        np.testing.assert_allclose(frame.aovs["distance"].ravel(), np.linalg.norm(points, axis=1), atol=1e-4)
        assert (points[:, 2].min() < 0) == (model in SEEING_BEHIND), model


def round_lens(focal, projection="fisheye", distortion=(0,), side=40):
    intrinsics = [[focal, 0, side / 2], [0, focal, side / 2], [0, 0, 1]]
    return kdrender.Camera(intrinsics, np.eye(4), (side, side), projection, distortion)


@pytest.mark.parametrize(
    ("camera", "rim"),
    [
        (round_lens(6), 6 * np.pi),
        (round_lens(12, distortion=(-1 / 12, 0, 0, 0)), 16),  # it turns back at 2 radians
        (round_lens(12, distortion=(-0.2, 0.015, 0, 0)), 10.97),  # and this rises again, farther out
        (round_lens(12, "eucm", (0.75, 1)), 12 * 2**0.5),
        (round_lens(12, "division", (0.5,)), 12 * 2**0.5),
        (round_lens(20, "perspective", (-4.0001, 0, 0, 0, 0, -4, 0, 0)), np.inf),  # a zero all but cancels its pole
    ],
)
def test_a_lens_sees_all_within_its_rim_and_nothing_beyond(room, camera, rim):
    mask = kdrender.render(room, camera=camera, spp=0, aov="mask").aovs["mask"]
    radii = np.hypot(*np.mgrid[:40, :40] - 19.5)
    assert mask[radii < rim - 0.1].all() and not mask[radii > rim + 0.1].any()


def test_no_sky_shows_beyond_the_rim():
    color = kdrender.render(
        mesh_of(square(2)), camera=round_lens(3, side=24), background="sky", ground=False, spp=1
    ).color
    assert not color[:3, :3].any() and color[7:17, 7:17].all()


def test_a_fisheyes_wireframe_has_its_width_behind_the_camera(device):
    """The lens shows the square's diagonal as a straight line through the centre, at every angle."""
    flat = mesh_of(square(1, 99))
    turned = np.diag([1.0, -1, -1, 1])
    look = {"wireframe": True, "material": "unlit", "color": (1, 1, 1), "spp": 16, "filter": "box"}
    pinhole = kdrender.render(flat, camera=round_lens(12, "perspective", (0, 0, 0, 0)), **look)
    fisheye = round_lens(7)
    behind = kdrender.render(flat, camera=kdrender.Camera(fisheye.intrinsics, turned, (40, 40), "fisheye"), **look)
    part = np.s_[6:9, 28:35]  # where the line lies from 125 to 160 degrees off the axis

    ink = (behind.alpha - behind.color[..., 0])[part].sum()
    assert ink == pytest.approx((1 - pinhole.color[6:9, :, 0]).sum(), rel=0.1) and ink > 1


def test_a_fisheye_is_sharp_on_a_sphere(device):
    ball = trimesh.creation.icosphere(2)
    ball.visual.vertex_colors = np.repeat(np.random.default_rng(1).integers(256, size=(162, 1)), 3, axis=1)
    look = {"camera": round_lens(8, side=24), "material": "unlit", "spp": 8}
    sharp = kdrender.render(ball, **look).color
    errors = [abs(kdrender.render(ball, aperture=0.2, focus=focus, **look).color - sharp).mean() for focus in (1, 0.5)]
    assert errors[0] < errors[1] / 10


@pytest.mark.parametrize("name", ["transforms.json", "cameras.txt"])
def test_every_lens_comes_back_from_an_export(room, name):
    given = write_colmap(LENSES)
    words = ("render", room, "--cameras", "in", "--spp", 0, "--aov", "mask", "-o", "out/images/{name}.png")
    assert not run(*words, "--export-cameras", f"out/{name}", "-q").stderr
    found = read_cameras(Path("out", name), None)
    assert found.names == tuple(f"{k:02}" for k in range(len(LENSES)))
    for one, other in zip(given, found.cameras, strict=True):
        assert (one.projection, one.distortion) == (other.projection, other.distortion)
        assert np.array_equal(one.intrinsics, other.intrinsics)
        np.testing.assert_allclose(one.world_to_camera, other.world_to_camera, atol=1e-12)


def test_a_colmap_export_spares_the_files_of_a_reconstruction(room):
    words = ("render", room, "--spp", 0, "--aov", "mask", "--resolution", 4, "--export-cameras", "cameras.txt")
    refused(*words, "--ortho", 2, naming=["orthographic"], status=2)
    Path("points3D.txt").write_text("1 0 0 0 9 9 9 0.5\n")
    refused(*words, naming=["points3D.txt", "--overwrite"])
    run(*words, "--overwrite")
    Path("images.txt").unlink()
    run(*words, "--skip-existing")
    assert len(read_cameras(Path(), None).cameras) == 1


@pytest.mark.parametrize("name", ["transforms.json", "cameras.txt"])
def test_a_skew_that_shows_is_refused_before_any_rendering(room, name):
    def skewed_by(skew):
        frame = {"K": [[30, skew, 20], [0, 30, 15], [0, 0, 1]], "world_to_camera": np.eye(4).tolist()}
        Path("in.json").write_text(json.dumps({"w": 40, "h": 30, "frames": [frame]}))
        return "--cameras", "in.json"

    words = ("render", room, "--spp", 0, "--aov", "mask", "-o", "a.png", "--export-cameras", name)
    refused(*words, *skewed_by(0.2), naming=[name, "skew"])
    assert not Path("a.mask.exr").exists()
    assert not run(*words, *skewed_by(0.01), "-q").stderr


def test_colmap_is_given_no_name_with_a_space(room):
    words = ("render", room, "--spp", 0, "--aov", "mask", "--resolution", 4, "--export-cameras", "cameras.txt")
    refused(*words, "-o", "a b.png", naming=["a b.png", "space"])
    assert not Path("a b.mask.exr").exists()
    run(*words, "-o", "a b/{frame}.png")
    assert read_cameras(Path(), None).names == ("0000",)


def exported(room, models, *words):
    write_colmap(models)
    outputs = ("-o", "{frame}.png", "--export-cameras", "t.json", "--overwrite", "-q")
    assert not run("render", room, "--cameras", "in", "--spp", 0, "--aov", "depth,distance", *outputs, *words).stderr
    return json.loads(Path("t.json").read_text())


def test_nerfstudio_is_given_nothing_that_it_misreads(room):
    """It takes the model from the top alone, and all terms from there if it finds any."""
    top = exported(room, ["PINHOLE", "OPENCV"], "--aov-format", "npy")
    assert top["camera_model"] == "OPENCV" and not top.keys() & {"k1", "k2", "k3", "p1", "p2"}
    assert [frame["k1"] for frame in top["frames"]] == [0, -0.2]
    assert not any("depth_file_path" in frame for frame in top["frames"])

    top = exported(room, ["OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV"], "--aov-format", "png")
    assert top["camera_model"] == "MIXED"
    assert [frame["depth_file_path"].split(".")[1] for frame in top["frames"]] == ["depth", "distance", "depth"]
    fisheye = top["frames"][1]
    assert fisheye["is_fisheye"] and "p1" not in fisheye  # which Instant-NGP would put in the place of k3
    depths, distances = (imageio.imread(fisheye["aovs"][name]) for name in ("depth", "distance"))
    assert depths[0, 0] == 0 < depths[14, 21] and distances.all()

    top = exported(room, ["RAD_TAN_THIN_PRISM_FISHEYE"])
    assert top["camera_model"] == "FISHEYE624" and len(top["distortion_params"]) == 12


@pytest.mark.parametrize(
    ("fields", "projection", "distortion"),
    [
        ({"is_fisheye": True, "k1": 0.1, "k4": 0.01, "p1": 0}, "fisheye", (0.1, 0, 0, 0.01)),
        ({"camera_model": "OPENCV_FISHEYE", "distortion_params": [1, 2, 3, 4, 0, 0]}, "fisheye", (1, 2, 3, 4)),
        ({"camera_model": "OPENCV_FISHEYE", "k3": 1, "p2": 0.1}, "thin_prism_fisheye", (0, 0, 0, 0.1, 1, 0, 0, 0)),
        ({"camera_model": "OPENCV", "k4": 0.1, "k6": -0.01}, "perspective", (0, 0, 0, 0, 0, 0.1, 0, -0.01)),
    ],
)
def test_other_programs_ways_to_give_a_lens_are_read(fields, projection, distortion):
    frames = [{"transform_matrix": np.eye(4).tolist()}]
    Path("c.json").write_text(json.dumps({"w": 8, "h": 8, "fl_x": 9, **fields, "frames": frames}))
    (camera,) = read_cameras(Path("c.json"), None).cameras
    assert (camera.projection, camera.distortion) == (projection, distortion)


def test_a_damaged_lens_is_read_or_refused(rng):
    names = ["camera_model", "is_fisheye", "distortion_params", "k1", "k4", "k6", "p1", "omega", "k", "alpha", "beta"]
    names += ["fl_x", "cx", "applied_transform", "applied_scale", "ply_file_path"]
    values = [*LENSES, "FISHEYE624", None, True, 0, 0.5, -3, 1e6, 1e-300, 10**400, np.nan, "\0", {}, [[1]], [0.1] * 12]
    frames = [{"transform_matrix": np.eye(4).tolist()}]
    outcomes = set()
    for _ in range(300):
        top = {"camera_model": rng.choice(list(LENSES)), "w": 8, "h": 8, "fl_x": 9, "frames": frames}
        top |= {name: values[rng.integers(len(values))] for name in rng.choice(names, 2)}
        Path("c.json").write_text(json.dumps(top))
        try:
            (camera,) = read_cameras(Path("c.json"), None).cameras
            assert lens_row(camera)["rim"] > 0
            outcomes.add("read")
        except (kdrender.KdrenderError, kdrender.KdrenderWarning) as error:
            assert "c.json" in str(error)
            outcomes.add("refused")
    assert len(outcomes) == 2


def test_a_checkpoint_keeps_its_fisheye(room):
    camera = round_lens(3, "eucm", (0.6, 1.1), side=8)
    kdrender.render(room, camera=camera, material="unlit", spp=1, checkpoint="a.checkpoint")
    assert kdrender.render(room, spp=2, checkpoint="a.checkpoint").camera == camera
