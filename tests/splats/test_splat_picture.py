"""The picture of Gaussian splats, against a plain statement of the trainers' rule and answers known by hand."""

from dataclasses import replace
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
from support.commands import refused, run
from support.scenery import scene
from support.shapes import square
from support.splat_rule import C0, Cloud, drawn, psnr, random_cloud, saved

import kdrender
from kdrender.film.splats import SPLAT_AOVS
from kdrender.image.tonemap import linear_of
from kdrender.scene import integrity
from kdrender.scene.mapped import MappedScene
from kdrender.splats import ordering, painter
from kdrender.splats.frustum import PLANES, Sight

GREY = 0x80 / 255
ALONG_Z = {"eye": (0, 0, 4), "target": (0, 0, 0), "up": "+Y", "resolution": 24}


def camera_at(distance, focal=70, size=(90, 70), **lens):
    """Return a camera that looks askew at the origin."""
    pose = np.eye(4)
    pose[:3, :3] = [[0.6, 0, -0.8], [0.48, 0.8, 0.36], [0.64, -0.6, 0.48]]
    pose[2, 3] = distance
    return kdrender.Camera([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]], pose, size, **lens)


CAMERAS = {
    "outside": camera_at(3),
    "inside": camera_at(0.3),
    "orthographic": camera_at(3, 30, projection="orthographic"),
    "distorted": camera_at(1, distortion=(-0.3, 0.08, 0.01, 0.01)),
    "fisheye": camera_at(0.3, 28, projection="fisheye", distortion=(0.02, 0, 0, 0)),
}


def discs(*rows, quaternion=(1, 0, 0, 0)):
    """Each row has a centre, a size, an opacity and a colour. They face +Z unless they are turned."""
    centres, sizes, opacities, colors = (np.array(column, float) for column in zip(*rows, strict=True))
    scales = np.outer(sizes, (1, 1, 1e-4))
    return Cloud(centres, scales, np.tile(quaternion, (len(rows), 1)), opacities, (colors[:, None] - 0.5) / C0)


def levels(frame):
    return frame.image[..., :3] / 255


@pytest.mark.parametrize("name", ["outside", "inside", "orthographic", "fisheye"])
def test_every_camera_shows_what_the_trainer_saw(name, rng):
    cloud = random_cloud(rng, 300)
    frame = kdrender.render(saved(cloud), camera=CAMERAS[name], background="#808080", tonemap="agx", lighting="uniform")
    expected, alpha = drawn(cloud, CAMERAS[name], GREY)
    assert alpha.mean() > 0.1
    assert psnr(levels(frame), expected, alpha) > 52
    np.testing.assert_allclose(frame.alpha, alpha, atol=0.01)


def test_distortion_bends_the_picture_that_the_trainer_saw(rng):
    cloud = random_cloud(rng, 300, size=0.1)
    pinhole = CAMERAS["outside"]
    expected, _ = drawn(cloud, pinhole)
    frame = kdrender.render(saved(cloud), camera=replace(pinhole, distortion=(0.5, 0, 0, 0)), background="#000000")

    shown = (np.mgrid[:70, :90] + 0.5 - [[[35]], [[45]]]) / 70
    ideal = shown
    for _ in range(30):
        ideal = shown / (1 + 0.5 * (ideal**2).sum(0))
    (down, across), whole = np.modf(ideal[..., None] * 70 + [[[[34.5]]], [[[44.5]]]])
    row, column = whole[..., 0].astype(int)
    upper, lower = (expected[at, column] * (1 - across) + expected[at, column + 1] * across for at in (row, row + 1))
    assert psnr(levels(frame), upper * (1 - down) + lower * down, frame.alpha) > 35  # interpolating blurs a little


@pytest.mark.parametrize("name", ["inside", "orthographic", "distorted", "fisheye"])
def test_no_bit_depends_on_the_device_or_on_the_cells(name, device, rng, monkeypatch):
    built = kdrender.build(saved(random_cloud(rng, 200, size=0.1)))
    options = {"camera": CAMERAS[name], "aov": SPLAT_AOVS}
    expected = kdrender.render(built, **options, device="cpu")
    if device == "cpu":
        monkeypatch.setattr(painter, "_MOST_AT_ONCE", 23**2)
        monkeypatch.setattr(painter, "_MOST_LISTED", 1000)
    frame = kdrender.render(built, **options)
    np.testing.assert_array_equal(frame.color, expected.color)
    for aov in SPLAT_AOVS:
        np.testing.assert_array_equal(frame.aovs[aov], expected.aovs[aov])


def test_a_crowded_cell_is_blended_in_slabs_with_the_same_bits(rng, monkeypatch):
    crowded = scene({"file": saved(random_cloud(rng, 600, size=0.1))}, {"corners": square() - 0.5})
    built = kdrender.build(crowded)
    expected = kdrender.render(built, **ALONG_Z, spp=1)
    held = []
    hold = ordering.FrontToBack._hold_slab
    monkeypatch.setattr(
        ordering.FrontToBack, "_hold_slab", lambda self, after: hold(self, after) or held.append(len(self._slab))
    )
    monkeypatch.setattr(ordering, "_MOST_HELD", 100)
    np.testing.assert_array_equal(kdrender.render(built, **ALONG_Z, spp=1).color, expected.color)
    assert len(held) > 6 and max(held) <= 100


@pytest.mark.parametrize("name", CAMERAS)
def test_the_hierarchy_culls_no_splat_that_shows(name, rng, monkeypatch):
    built = kdrender.build(saved(random_cloud(rng, 1500, size=0.02, degree=0)))
    options = {"camera": CAMERAS[name], "aperture": 0.01, "focus": 1}
    frame = kdrender.render(built, **options)
    frustum = Sight.frustum
    everywhere = np.zeros((5, PLANES), np.float32)
    monkeypatch.setattr(Sight, "frustum", lambda *given: frustum(*given)._replace(planes=everywhere))
    np.testing.assert_array_equal(frame.color, kdrender.render(built, **options).color)


def test_a_narrow_view_gathers_few_splats(rng, monkeypatch):
    projected = []
    project = painter.project_splats
    monkeypatch.setattr(
        painter, "project_splats", lambda count, *rest: projected.append(count) or project(count, *rest)
    )
    monkeypatch.setattr(painter.Painter, "compile", lambda _: None)
    kdrender.render(saved(random_cloud(rng, 5000, size=0.003, degree=0)), camera=camera_at(3, 300, (16, 16)))
    assert 0 < sum(projected) < 500


def test_splats_alone_trace_nothing_whatever_the_options(rng, monkeypatch):
    built = kdrender.build(saved(random_cloud(rng, 50)))
    expected = kdrender.render(built, resolution=24)
    monkeypatch.setattr("kdrender.integrator.renderer.RenderContext", None)
    options = {"spp": 500, "bounces": 2, "denoise": True, "edges": True, "material": "glass", "filter": "box"}
    np.testing.assert_array_equal(kdrender.render(built, resolution=24, **options).image, expected.image)


def test_equal_depths_keep_the_order_of_the_file():
    rows = [((0, 0, 0), 9, 0.999, color) for color in [(1, 0, 0), *[(0, 0, 1)] * 20]]
    assert kdrender.render(saved(discs(*rows)), **ALONG_Z, ortho=0.1).image[12, 12].tolist() == [252, 0, 3, 255]


def test_the_linear_picture_and_a_clear_background_have_the_stored_colour():
    frame = kdrender.render(saved(discs(((0, 0, 0), 99, 0.5, (0.2, 0.4, 1)))), **ALONG_Z, background="transparent")
    np.testing.assert_allclose(frame.image[12, 12], (51, 102, 255, 127.5), atol=0.6)
    np.testing.assert_allclose(frame.color[12, 12], linear_of(np.array([0.2, 0.4, 1])) / 2, atol=1e-3)


def test_the_aovs_lie_on_a_tilted_disc():
    turn = np.radians(15)
    cloud = discs(((0, 0, 0), 0.5, 0.99, (0.2, 0.4, 1)), quaternion=(np.cos(turn), 0, np.sin(turn), 0))
    frame = kdrender.render(saved(cloud), **ALONG_Z | {"resolution": 64}, ortho=2, aov=SPLAT_AOVS)
    mask = frame.aovs["mask"]
    np.testing.assert_array_equal(mask, frame.alpha >= 0.5)
    x, y, z = frame.aovs["position"][mask].T
    assert np.ptp(x) > 0.9 and np.isinf(frame.aovs["depth"][~mask]).all()
    np.testing.assert_allclose(z, -x * np.tan(2 * turn), atol=2e-3)
    np.testing.assert_allclose([frame.aovs["depth"][mask], frame.aovs["height"][mask]], [4 - z, y], atol=1e-5)
    np.testing.assert_allclose(frame.aovs["albedo"][32, 32], linear_of(np.array([0.2, 0.4, 1])), atol=1e-3)
    refused("render", "splats.ply", "--aov", "normal", naming=["splats.ply", "no AOV normal", "depth"])


@pytest.mark.parametrize("lens", [{}, {"ortho": 2}])
def test_clip_cuts_through_a_splat_and_shows_what_it_hid(lens):
    built = kdrender.build(saved(discs(((0.5, 0, 1), 99, 0.999, (1, 0, 0)), ((0, 0, -1), 99, 0.999, (0, 0, 1)))))
    halved = kdrender.render(built, **ALONG_Z, **lens, clip=(1, 0, 0, 0)).alpha
    assert halved[:, :12].min() > 0.99 and not halved[:, 12:].any()
    opened = kdrender.render(built, **ALONG_Z, **lens, clip=(0, 0, 1, 0), background="#000000")
    np.testing.assert_allclose(levels(opened)[12, 12], (0, 0, 0.99), atol=0.005)


def test_an_aperture_spreads_a_splat_by_its_circle_of_confusion():
    built = kdrender.build(saved(discs(((0, 0, 0), 0.1, 0.9, (1, 1, 1)))))
    camera = ALONG_Z | {"resolution": 64, "fov": 20}
    sharp, blurred = (kdrender.render(built, **camera, aperture=0.2, focus=focus).alpha for focus in (4, 2))
    assert blurred.sum() == pytest.approx(sharp.sum(), rel=0.02)
    assert blurred.max() == pytest.approx(sharp.max() / 2, rel=0.02)  # a radius of 0.2 doubles the variance


def sandwich(**material):
    """Return a half-clear red splat, a green square that covers the left of the view, and a blue splat behind both."""
    saved(discs(((0, 0, 1), 99, 0.5, (1, 0, 0)), ((0, 0, -1), 99, 0.999, (0, 0, 1))))
    pane = square() * 9
    pane[..., 0] -= pane[..., 0].max()
    green = {"type": "unlit", "color": [0, 1, 0]} | material
    return scene({"file": "splats.ply"}, {"corners": pane, "material": green})


@pytest.mark.parametrize("spp", [64, "auto"])
def test_a_mesh_hides_splats_and_is_hidden_by_them(spp):
    options = ALONG_Z | {"resolution": 25, "tonemap": "none", "background": "#000000", "filter": "box"}
    frame = kdrender.render(sandwich(), **options, spp=spp, aov=["depth"])
    np.testing.assert_allclose(levels(frame)[12, [2, 22]], [(0.5, 0.5, 0), (0.5, 0, 0.5)], atol=0.01)
    np.testing.assert_allclose(levels(frame)[12, 12], (0.5, 0.25, 0.25), atol=0.04)  # the edge halves this pixel
    np.testing.assert_allclose(frame.aovs["depth"][2, [2, 22]], (4, 5), atol=1e-4)


def test_splats_show_through_a_blended_mesh():
    frame = kdrender.render(sandwich(opacity=0.25), **ALONG_Z, spp=256, tonemap="none", background="#000000")
    np.testing.assert_allclose(levels(frame)[:, :8].mean((0, 1)), (0.5, 0.125, 0.375), atol=0.01)


def test_glass_among_splats_is_refused_until_it_is_hidden():
    source = sandwich(type="thin_glass")
    with pytest.raises(kdrender.KdrenderError, match="glass would hide the splats"):
        kdrender.render(source, **ALONG_Z, spp=1)
    assert kdrender.render(source, **ALONG_Z, spp=1, hide="part1").alpha.min() > 0.9


def test_a_checkpoint_holds_the_splats():
    source = sandwich()
    expected = kdrender.render(source, **ALONG_Z, spp=8)
    kdrender.render(source, **ALONG_Z, spp=4, checkpoint="a.ckpt")
    np.testing.assert_array_equal(kdrender.render(source, **ALONG_Z, spp=8, checkpoint="a.ckpt").color, expected.color)
    np.testing.assert_array_equal(kdrender.render("a.ckpt").image, expected.image)


def test_tiles_have_the_pixels_of_the_whole_orthophoto(rng):
    saved(random_cloud(rng, 100, size=0.1))
    run("render", "splats.ply", "--pixel-size", 0.05, "-o", "whole.png")
    whole = imageio.imread("whole.png")
    tiles = list(kdrender.render_views("splats.ply", pixel_size=0.05, tile=30))
    across = -(-whole.shape[1] // 30)
    rows = [np.hstack([tile.image for tile in tiles[first : first + across]]) for first in range(0, len(tiles), across)]
    assert len(tiles) > 1
    np.testing.assert_array_equal(np.vstack(rows)[: len(whole), : whole.shape[1], : whole.shape[2]], whole)


def test_a_ground_and_a_sky_come_only_when_they_are_asked_for(rng):
    built = kdrender.build(saved(random_cloud(rng, 300, size=0.1, degree=0)))
    plain = kdrender.render(built, resolution=24)
    grounded = kdrender.render(built, resolution=24, ground=True)
    added = grounded.alpha - plain.alpha
    assert added.min() > -1e-6 and added[:8].max() < 0.02 and added[16:].max() > 0.1
    assert plain.alpha.min() == 0
    assert kdrender.render(built, resolution=24, background="sky", spp=1).alpha.min() == 1


def test_damage_that_the_walk_meets_is_refused(rng, monkeypatch):
    kdrender.build(saved(random_cloud(rng, 100, degree=1)), "a.kdt", offset_bits=12)
    sound = Path("a.kdt").read_bytes()
    (region,) = MappedScene.open(Path("a.kdt")).container.named("region")
    monkeypatch.setattr(integrity, "CHECKED_WHOLE", 0)
    camera = replace(CAMERAS["outside"], resolution=(48, 48))
    for number in range(30):
        words = np.frombuffer(sound, np.int32).copy()
        wrong = [rng.integers(-(2**31), 2**31, 20), rng.integers(-40, 40, 20) * 8, 0x7FC00000][number % 3]
        words[rng.integers(region.offset // 4, region.end // 4, 20)] = wrong
        Path(f"{number}.kdt").write_bytes(words.tobytes())
        with pytest.raises(kdrender.KdrenderError, match="damaged"):
            kdrender.render(f"{number}.kdt", camera=camera)


def test_an_exported_mesh_says_that_it_lacks_the_splats():
    words = ["render", sandwich(), "--resolution", 4, "--spp", 1, "-o", "a.png", "--export-mesh", "drawn.ply"]
    assert "without its splats" in run(*words).stderr
