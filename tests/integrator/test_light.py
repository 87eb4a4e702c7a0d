"""Scenes whose answer is known."""

import math
import warnings
from pathlib import Path

import numpy as np
import pytest
import trimesh
from references import by_mitsuba
from support.commands import refused
from support.scenery import from_above, save_exr, save_texture, scene
from support.shapes import SHARED, built, needs_shared, soup, square, terrain, unit

import kdrender
from kdrender.image.hdr import read_hdri
from kdrender.integrator.shading import Shading
from kdrender.optics.bsdfs import MATERIAL_TYPES
from kdrender.optics.lights import environment_map
from kdrender.session.checkpoint import Checkpoint

WHITE_SKY, NIGHT = {"color": [1, 1, 1]}, {"color": [0, 0, 0]}
FLOOR = {"corners": square(half=4), "material": {"type": "diffuse", "color": [0.5, 0.5, 0.5]}}
BALL = trimesh.creation.icosphere(2)


def furnace(material, corners=BALL.triangles, shading="auto", **options):
    source = scene(
        {"corners": corners, "material": {"color": [1, 1, 1]} | material, "shading": shading}, environment=WHITE_SKY
    )
    return kdrender.render(source, **{"resolution": 16, "spp": 256, "bounces": 300, "zoom": 1.4} | options).color


@pytest.mark.parametrize("shading", ["auto", "flat"])
@pytest.mark.parametrize(
    "material",
    [{"type": name} for name in MATERIAL_TYPES]
    + [{"type": bsdf.type, "roughness": 0.3} for bsdf in MATERIAL_TYPES.values() if bsdf.transmits]
    + [{"type": "glass", "roughness": 1, "ior": 2}],
    ids=str,
)
def test_a_white_furnace_stays_white(material, shading, device):
    assert furnace(material, shading=shading).mean() == pytest.approx(1, abs=0.006)


def test_a_white_tangle_stays_white(rng, device):
    assert furnace({"type": "diffuse"}, soup(rng, 200, 0.3)).mean() == pytest.approx(1, abs=0.004)


def metal_albedo(roughness, elevation):
    """Return the albedo of white GGX with Smith's separable masking, by quadrature over the facets."""
    alpha = max(roughness**2, 1e-4)
    u, turn = (np.mgrid[:4000, :256] + 0.5) / [[[4000]], [[256]]]
    slope = alpha * np.sqrt(u / (1 - u))  # so that the facets are spread as D(m) times m.z
    facet = unit(np.stack([slope * np.cos(turn * np.pi), slope * np.sin(turn * np.pi), np.ones_like(u)], -1))
    outgoing = np.array([math.cos(math.radians(elevation)), 0, math.sin(math.radians(elevation))])
    cosine = np.maximum(facet @ outgoing, 0)

    def masking(z):
        return 2 * z / (z + np.sqrt(alpha**2 + (1 - alpha**2) * z * z))

    rise = np.maximum(2 * cosine * facet[..., 2] - outgoing[2], 0)
    return (masking(outgoing[2]) * masking(rise) * cosine / facet[..., 2] / outgoing[2]).mean()


def test_the_quadrature_gives_the_known_albedos_of_rough_metal():
    assert [metal_albedo(r, 90) for r in (0.15, 0.5, 1)] == pytest.approx([0.999, 0.916, 0.307], abs=0.001)


@pytest.mark.parametrize("elevation", [90, 30, 3])
@pytest.mark.parametrize("roughness", [0, 0.15, 0.5, 1])
@pytest.mark.parametrize("metallic", [0, 0.5, 1])
def test_a_white_dielectric_loses_no_energy_and_a_metal_only_what_its_facets_hide(
    metallic, roughness, elevation, device
):
    material = {"type": "pbr", "metallic": metallic, "roughness": roughness}
    albedo = furnace(material, square(), up="+Z", elevation=elevation, ortho=0.01, spp=128).mean()
    # The half of a half metal that is not metal loses nothing, but for the dimmer Fresnel term that the two share.
    if metallic == 0.5:
        assert (1 + metal_albedo(roughness, elevation)) / 2 - 0.02 < albedo < 1.008
    else:
        assert albedo == pytest.approx(metal_albedo(roughness, elevation) if metallic else 1, abs=0.008)


@pytest.mark.parametrize("shift", [0, 1000])
def test_no_surface_shadows_itself(shift, fast_device):
    """The surface is long slivers in one tilted plane, far from the origin of the tree's own coordinates."""
    x = np.linspace(-1, 1, 2001)
    a, b, c, d = (
        np.stack([edge, np.full(2000, y), np.zeros(2000)], 1)
        for edge, y in ((x[:-1], -1), (x[1:], -1), (x[1:], 1), (x[:-1], 1))
    )
    slivers = {
        "corners": np.stack([a, b, c, a, c, d], 1),
        "material": FLOOR["material"],
        "rotate": [20, 30, 40],
        "shading": "flat",
    }
    speck = {"corners": square(-5 - shift, 1e-3)}
    lights = [{"type": "sun", "direction": [0, 0, -1], "irradiance": [math.pi] * 3}]
    image = from_above(scene(slivers, speck, lights=lights), 0.5, eye=(0, 0, 2), resolution=64, bounces=1).color
    np.testing.assert_allclose(
        image, 0.5 * math.cos(math.radians(20)) * math.cos(math.radians(30)), rtol=0.03 if shift else 1e-3
    )


def floor_points(side=16):
    y, x = (np.mgrid[:side, :side] + 0.5) / side * 2 - 1
    return x, -y


def test_point_lights_fall_off_with_the_square(fast_device):
    lamps = [
        {"type": "point", "position": [0.3, 0.2, 1], "intensity": [6, 0, 1]},
        {"type": "point", "position": [-1, 0, 2], "intensity": [0, 9, 1]},
    ]
    x, y = floor_points()
    expected = 0
    for lamp in lamps:
        a, b, c = lamp["position"]
        expected += 0.5 / np.pi * (c / ((x - a) ** 2 + (y - b) ** 2 + c * c) ** 1.5)[..., None] * lamp["intensity"]
    np.testing.assert_allclose(from_above(scene(FLOOR, lights=lamps), spp=4096).color, expected, rtol=0.03)


def test_a_spot_is_a_point_light_inside_its_cone(device):
    lamp = {"type": "point", "position": [0, 0, 1], "intensity": [1, 1, 1]}
    point, spot = (
        from_above(scene(FLOOR, lights=[lamp | more])).color
        for more in ({}, {"type": "spot", "direction": [0, 0, -3], "angle": 30})
    )
    radius = np.hypot(*floor_points())
    np.testing.assert_allclose(spot[radius < 0.48], point[radius < 0.48], rtol=1e-5)
    assert not spot[radius > 0.67].any()


@pytest.mark.parametrize("angle", [0, 0.01, 40])
def test_a_sun_gives_its_irradiance_times_the_cosine(angle, device):
    lights = [{"type": "sun", "direction": [3, 0, -4], "irradiance": [5, 5, 5], "angle": angle}]
    assert from_above(scene(FLOOR, lights=lights)).color.mean() == pytest.approx(0.5 / np.pi * 4, rel=0.003)


@pytest.mark.parametrize(("angle", "least", "most"), [(0, 1, 1), (60, 0.01, 0.2)])
def test_a_metal_traces_few_shadow_rays_to_a_wide_light_outside_its_lobe(angle, least, most, monkeypatch):
    counts = []
    queue = Shading.queue_shadow_rays

    def counting(shading, hits, *rest):
        counts.append((hits, queue(shading, hits, *rest)))
        return counts[-1][1]

    monkeypatch.setattr(Shading, "queue_shadow_rays", counting)
    metal = {"corners": square(half=4), "material": {"type": "pbr", "metallic": 1, "roughness": 0.3}}
    sun = {"type": "sun", "direction": [1, 0, -0.7], "irradiance": [1, 1, 1], "angle": angle}
    from_above(scene(metal, lights=[sun], environment=NIGHT), 1, resolution=8, spp=64, bounces=1, workers=1)
    sampled, traced = np.sum(counts, axis=0)
    assert least <= traced / sampled <= most


def test_a_panel_gives_its_form_factor_from_its_front_alone(device):
    panel = {"corners": square(1)[:, ::-1], "material": {"color": [0, 0, 0], "emission": [2, 2, 2]}}
    form_factor = 4 / np.pi / math.sqrt(2) * math.atan(1 / math.sqrt(2))
    assert from_above(scene(FLOOR, panel, environment=NIGHT), 0.01).color.mean() == pytest.approx(
        0.5 * 2 * form_factor, rel=0.005
    )
    assert not from_above(scene(FLOOR, panel | {"corners": square(1)}, environment=NIGHT)).color.any()


@pytest.mark.parametrize("bounces", [0, 1, 3])
def test_bounces_count_scattering_events(bounces, device):
    room = {
        "corners": trimesh.creation.box((2, 2, 2)).triangles[:, ::-1],
        "material": {"color": [0.5] * 3, "emission": [1] * 3},
    }
    image = from_above(scene(room, environment=NIGHT), 1, bounces=bounces, spp=128).color
    assert image.mean() == pytest.approx(2 - 0.5**bounces, rel=0.006)


def test_an_emitter_that_crosses_regions_counts_once():
    terrain(330).export("hills.ply")
    lamp = {"corners": square(0.0, 3)[..., [0, 2, 1]], "material": {"emission": [1, 1, 1]}}
    kdrender.build(scene({"file": "hills.ply"}, lamp), "a.kdt")
    facts = kdrender.open("a.kdt").describe()
    assert facts["regions"] > 2 and facts["sections"]["emitters"] == 2 * 16


@pytest.mark.parametrize(
    "material", [{"type": "diffuse"}, {"type": "pbr", "roughness": 0.5}, {"type": "glass", "roughness": 0.6}], ids=str
)
@pytest.mark.parametrize("light", ["panel", "sun", "hdri"])
def test_each_technique_alone_converges_to_the_same_image(light, material, monkeypatch, rng):
    meshes = [{"corners": square(), "material": material}]
    lights = []
    sky = NIGHT
    if light == "panel":
        meshes.append({"corners": square(3, 2)[:, ::-1], "material": {"emission": [3, 2, 1]}})
    elif light == "sun":
        lights.append({"type": "sun", "direction": [1, 0, -2], "irradiance": [3, 2, 1], "angle": 70})
    else:
        sky = {"hdri": save_exr("sky.exr", rng.random((8, 16, 3)) ** 3)}
        monkeypatch.setattr(environment_map, "_LEFT_TO_DIM", 0.25)  # or light samples alone would take very long
    source = kdrender.build(scene(*meshes, lights=lights, environment=sky))
    queue_shadow_rays = Shading.queue_shadow_rays
    extend_paths = Shading.extend_paths

    # The ratio of the two densities counts only in the weights of the techniques, so any multiple of it is unbiased.
    def with_lower_densities(shading, hits, *rest):
        shading._state.light_sample.pdf.to_numpy(hits)[:] /= factor
        return queue_shadow_rays(shading, hits, *rest)

    def with_higher_densities(shading, *rest):
        rays = extend_paths(shading, *rest)
        shading._state.path.pdf.to_numpy(rays)[:] *= factor
        return rays

    monkeypatch.setattr(Shading, "queue_shadow_rays", with_lower_densities)
    monkeypatch.setattr(Shading, "extend_paths", with_higher_densities)
    means = []
    for factor in (1, 1e-12, 1e12):  # noqa: B007
        means.append(from_above(source, 1, resolution=8, spp=4096, bounces=1).color.mean())
    assert len(set(means)) == 3
    np.testing.assert_allclose(means, means[0], rtol=0.025)


@pytest.mark.parametrize(
    ("up", "towards", "rotation", "u"),
    [
        ("+Y", (0, 0, -1), 0, 0.5),
        ("+Y", (1, 0, 0), 0, 0.75),
        ("+Y", (0, 0, -1), 45, 0.625),
        ("+Z", (0, 1, 0), 0, 0.5),
        ("+Z", (-1, 0, 0), 30, 1 / 3),
    ],
)
def test_an_hdri_is_read_by_the_convention(up, towards, rotation, u, device):
    v, across = np.mgrid[:64, :128] + 0.5
    save_exr("sky.exr", np.dstack([across / 128, v / 64, v]))
    options = {
        "hdri": "sky.exr",
        "hdri_rotation": rotation,
        "hdri_strength": 2,
        "up": up,
        "eye": (0, 0, 9),
        "target": np.add((0, 0, 9), towards),
    }
    with warnings.catch_warnings(action="ignore"):
        image = kdrender.render(built(square(half=1e-3)), resolution=9, spp=4, fov=20, **options).color / 2
    np.testing.assert_allclose(image[4, 4, :2], (u, 0.5), atol=0.005)
    assert image[0, 4, 1] < 0.47 and image[4, 0, 0] < u - 0.01


@pytest.mark.parametrize("coded", [False, True])
def test_radiance_files_decode(coded):
    row = (
        b"\2\2\0\x08\x88\x80\x08" + bytes(range(0, 256, 32)) + b"\x88\0\x88\x82"
        if coded
        else b"".join(bytes([128, g, 0, 130]) for g in range(0, 256, 32))
    )
    Path("a.hdr").write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 2 +X 8\n" + row * 2)
    np.testing.assert_array_equal(read_hdri(Path("a.hdr")), [[(2, g / 2, 0) for g in range(8)]] * 2)


@pytest.mark.parametrize("name", ["a.hdr", "a.exr", "a.png"])
def test_a_bad_hdri_gets_one_line(name, capfd):
    built(square(), "a.kdt")
    whole = {
        "a.hdr": b"#?RADIANCE\n\n-Y 20 +X 8\n" + bytes(640),
        "a.exr": Path(save_exr("a.exr", np.random.default_rng(0).random((64, 64, 3)))).read_bytes(),
    }
    Path(name).write_bytes(whole.get(name, bytes(900))[:-300])
    refused("render", "a.kdt", "--hdri", name, "-o", "out.png", naming=[name, "HDRI"])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "material",
    [{"type": "diffuse"}, {"type": "pbr", "roughness": 0}, {"type": "glass", "roughness": 0.2, "ior": 1.02}],
    ids=str,
)
def test_nothing_that_is_not_finite_reaches_the_film(material, rng, device):
    odd = [0, 1, -1, np.nan, np.inf, -np.inf, 1e38, 1e-40]
    lines = [f"v {x} {y} {z}" for x, y, z in rng.integers(-2, 3, (60, 3))]
    lines += [f"vn {x} {y} {z}\nvt {y} {z}" for x, y, z in rng.choice(odd, (60, 3))]
    Path("odd.obj").write_text(
        "\n".join(lines + ["f " + " ".join(f"{k}/{k}/{k}" for k in face) for face in rng.integers(1, 61, (80, 3))])
    )
    material = material | {"texture": save_texture("t.png", rng.integers(0, 256, (3, 5, 4))), "emission": [1e30, 0, 1]}
    frame = kdrender.render(
        scene(
            {"file": "odd.obj", "material": material},
            environment={"hdri": save_exr("sky.exr", rng.choice(odd, (4, 8, 3)))},
        ),
        resolution=24,
        spp=16,
        checkpoint="c",
    )
    frame.save("a.png")
    assert np.isfinite(Checkpoint(Path("c")).read().film.sums).all() and frame.color.min() >= 0 and frame.color.any()


def test_a_coarse_ball_has_a_smooth_shadow_edge_and_no_black_patch(device):
    ball = {"corners": trimesh.creation.icosphere(1).triangles, "material": {"color": [1, 1, 1]}}
    view = {"eye": (0, 0, 3), "resolution": 64, "bounces": 1, "aov": ["normal", "mask"]}
    light = unit(np.array([1, 0.3, 0.2]))
    frame = from_above(
        scene(ball, lights=[{"type": "sun", "direction": -light, "irradiance": [math.pi] * 3}]), 1.4, **view
    )
    inner = np.hypot(*floor_points(64)) < 1
    assert abs(frame.color[..., 0] - np.maximum(frame.aovs["normal"] @ light, 0))[inner].max() < 0.05
    frame = from_above(scene(ball, environment=WHITE_SKY), 2.1, **view | {"bounces": 8, "spp": 64})
    assert frame.color[frame.aovs["mask"]].min() > 0.8


def test_a_doubled_face_does_not_chequer(device):
    front = {"corners": square(), "material": {"color": [0.8, 0, 0]}, "rotate": [20, 30, 40]}
    back = front | {"corners": square()[::-1, ::-1], "material": {"color": [0, 0.8, 0]}}
    image = from_above(
        scene(front, back, lights=[{"type": "sun", "direction": [0, 0, -1], "irradiance": [1, 1, 1]}]),
        0.5,
        resolution=64,
    ).color
    assert np.ptp(image[..., 0]) < 1e-4 < image[..., 0].min() and not image[..., 1].any()


def assert_agrees(ours, theirs, block_tolerance):
    """Compare the means of 4 x 4 parts of two images, and then the means of the whole."""
    ours = by_mitsuba.block_means(ours, 4)
    theirs = by_mitsuba.block_means(theirs, 4)
    np.testing.assert_allclose(ours, theirs, rtol=block_tolerance, atol=0.002)
    np.testing.assert_allclose(ours.mean((0, 1)), theirs.mean((0, 1)), rtol=0.01)


@pytest.mark.parametrize("name", by_mitsuba.NAMES)
def test_our_own_scenes_agree_with_mitsuba(name, fast_device):
    ours = kdrender.render(by_mitsuba.scene_file(name), spp=64, workers=1).color
    theirs = by_mitsuba.image(name)
    assert_agrees(ours, theirs, block_tolerance=0.03)
    for wrong in (ours * 1.02, ours * 0.98):  # the comparison must be sharp enough to see these
        with pytest.raises(AssertionError):
            assert_agrees(wrong, theirs, block_tolerance=0.03)


@needs_shared
@pytest.mark.parametrize("name", ["atrium", "meadow"])
def test_scenes_of_public_models_agree_with_mitsuba(name, fast_device):
    ours = kdrender.render(SHARED / f"scenes/{name}.toml", spp=64, workers=1).color
    assert_agrees(ours, np.load(SHARED / f"scenes/{name}.npy"), block_tolerance=0.06)
