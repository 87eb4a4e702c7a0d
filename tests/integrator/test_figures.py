"""Scenes from Python, a model's own colours under another material, and clipping."""

import imageio.v3 as imageio
import numpy as np
import PIL.Image
import pytest
import trimesh
from support.scenery import from_above, linear, scene
from support.shapes import lumpy_ball, mesh_of, square

import kdrender

SMALL = {"resolution": 16, "spp": 4}


def painted():
    """Return two squares: the left one with vertex colours, and the right one with a texture."""
    left, right = (mesh_of(square(half=0.5) + np.array([x, 0, 0])) for x in (-0.5, 0.5))
    left.visual.vertex_colors = 200, 100, 50
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=PIL.Image.new("RGB", (2, 2), (10, 90, 240)))
    right.visual = trimesh.visual.TextureVisuals(np.zeros((6, 2)), material)
    return left, right


def test_a_dict_is_its_scene_file(device, rng):
    ball = lumpy_ball(1)
    places = rng.uniform(-3, 3, (5, 3))
    ball.vertices = ball.vertices.astype(np.float32)
    ball.export("ball.ply")
    tables = {"camera": {"azimuth": 10}, "lights": [{"type": "sun", "direction": (1, -1, -1), "irradiance": (3, 3, 3)}]}
    gold = {"metallic": 1, "color": "#ffcc66"}
    own = {"scale": (1, 2, 1), "name": "ball"}
    expected = kdrender.render(scene({"file": "ball.ply", "places": places, "material": gold} | own, **tables), **SMALL)
    for file in (ball, "ball.ply"):
        given = tables | {
            "materials": {"gold": gold},
            "meshes": [{"file": file, "instances": places, "material": "gold"} | own],
        }
        assert np.array_equal(kdrender.render(given, **SMALL).color, expected.color)
        assert expected.color.any()
        # The caller's dict is left as it was.
        assert given["meshes"][0]["file"] is file
        assert given["materials"] == {"gold": {"metallic": 1, "color": "#ffcc66"}}


def test_a_list_is_one_model_in_the_studio(device):
    parts = [lumpy_ball(1), lumpy_ball(1, 1).apply_translation((3, 0, 0))]
    joined = kdrender.build(parts)
    assert np.array_equal(kdrender.render(joined, **SMALL).image, kdrender.render(parts[0] + parts[1], **SMALL).image)
    assert joined.intersect([(0, 0, 0), (3, 0, 0)], (0, 0, 1)).object.tolist() == [0, 1]
    assert len(joined.objects) == 2


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "empty"),
        ([1], "int is not a model"),
        ({}, "meshes"),
        ({"ball": lumpy_ball(1)}, "give meshes as a list"),
        ({1: 2}, "1 is not known"),
        (["a.kdt"], "a.kdt"),
        ({"meshs": []}, "nearest known name is meshes"),
        ({"meshes": [{"file": 3}]}, "number 1: file"),
        (
            {"meshes": [{"file": lumpy_ball(1), "instances": np.eye(4)}]},
            r"instances: it holds float64 in the shape \(4, 4\)",
        ),
        ({"meshes": [{"file": lumpy_ball(1), "instances": [[1, 2, 3], [1]]}]}, "instances"),
        ({"meshes": [{"file": lumpy_ball(1), "instances": np.empty((0, 3))}]}, "no instances"),
        ({"materials": {"a": {"color": "file", "texture": "a.png"}}}, "leave out texture"),
    ],
)
def test_a_wrong_list_or_dict_is_named(given, cause):
    with pytest.raises(kdrender.KdrenderError, match=cause):
        kdrender.build(given)


@pytest.mark.parametrize("background", ["transparent", "#336699"])
def test_a_frames_image_is_its_png(background):
    frame = kdrender.render(lumpy_ball(1), background=background, exposure=1, **SMALL)
    frame.save("a.png")
    assert frame.image.dtype == np.uint8
    assert np.array_equal(frame.image, imageio.imread("a.png", mode="RGBA"))


def test_own_colours_stay_under_another_material(device):
    shiny = {"materials": {"a": {"color": "file", "metallic": 1, "roughness": 0.38}}}
    tables = shiny | {"meshes": [{"file": mesh, "material": "a"} for mesh in painted()]}
    options = {"height": 1, "resolution": (2, 1), "aov": "albedo,metallic,roughness"}
    by_flag = from_above(painted(), material="metal", color="file", **options)
    by_key = from_above(tables, **options)
    np.testing.assert_allclose(by_flag.aovs["albedo"][0], linear([(200, 100, 50), (10, 90, 240)]), atol=1e-5)
    assert (by_flag.aovs["metallic"] == 1).all()
    assert np.array_equal(by_flag.color, by_key.color)


def test_unlit_keeps_cut_outs_and_shows_what_only_glows(device):
    holes = PIL.Image.fromarray(np.array([[(255, 0, 0, 255), (255, 0, 0, 0)]], np.uint8).repeat(8, 1))
    front, back = mesh_of(square()), mesh_of(square(-1))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=holes, alphaMode="MASK")
    front.visual = trimesh.visual.TextureVisuals(front.vertices[:, :2] / 2 + 0.5, material)
    glowing = {"materials": {"a": {"color": (0, 0, 0), "emission": (0, 1, 0)}}}
    given = glowing | {"meshes": [{"file": front}, {"file": back, "material": "a"}]}
    assert from_above(given, material="unlit").image[8, [4, 12], :3].tolist() == [[255, 0, 0], [0, 255, 0]]


@pytest.mark.parametrize("instancing", ["off", "on"])
def test_what_is_clipped_is_as_if_it_were_not_there(instancing, device):
    """A lid would shade the floor, and a lamp above the plane would light it."""
    shift = np.array([500_000, 4_000_000, 300])
    normal = np.array([0.2, 0, 2])
    kept = [{"corners": square(half=3)}, {"corners": square(0.3, 0.2)[:, ::-1], "material": {"emission": [9, 0, 0]}}]
    cut = [
        {"corners": square(1.5, 2), "places": np.array([[0, 0, 0], [0, 0, 0.5]])},
        {"corners": square(1, 0.5)[:, ::-1], "material": {"emission": [0, 9, 0]}},
    ]
    options = {
        "eye": shift + np.array([1, -3, 5]),
        "target": shift,
        "up": "+Z",
        "resolution": 8,
        "spp": 256,
        "aov": "depth,face",
    }

    def render(meshes, **more):
        for mesh in meshes:
            mesh["translate"] = shift
        source = scene(*meshes, environment={"color": [0, 0, 1]})
        return kdrender.render(source, instancing=instancing, **options, **more)

    expected = render(kept)
    clipped = render(kept + cut, clip=(*normal, normal @ shift + 1.6))
    assert np.array_equal(clipped.aovs["face"], expected.aovs["face"])
    assert not clipped.color[..., 1].any()
    np.testing.assert_allclose(clipped.color.mean((0, 1)), expected.color.mean((0, 1)), rtol=0.06)


def test_a_clip_cuts_through_triangles_from_either_side_and_keeps_a_face_in_its_plane(device):
    box = trimesh.creation.box((2, 2, 2))
    options = {"spp": 0, "aov": "position", "resolution": 24}
    for elevation in (50, -50):
        heights = kdrender.render(box, clip=(0, 2, 0, 0.5), elevation=elevation, **options).aovs["position"][..., 1]
        assert 0.15 < np.nanmax(heights) < 0.2501
        whole = kdrender.render(box, elevation=elevation, **options)
        kept = kdrender.render(box, clip=(0, 1, 0, 1), elevation=elevation, **options)
        assert np.array_equal(whole.aovs["position"], kept.aovs["position"], equal_nan=True)


def test_a_clip_with_no_offset_halves_the_model_and_one_that_leaves_nothing_is_refused():
    box = kdrender.build(trimesh.creation.box(bounds=[(0, 5, 0), (1, 8, 1)]), up="+Y")
    options = {"spp": 0, "aov": "position", "resolution": 16}
    halved = kdrender.render(box, clip=(0, 2, 0), **options)
    assert np.nanmax(halved.aovs["position"][..., 1]) == pytest.approx(6.5, abs=1e-4)
    for offset in (-1e20, 10):
        with pytest.raises(kdrender.KdrenderError, match=r"between 10 and 16, .* at 13$"):
            kdrender.render(box, clip=(0, 2, 0, offset), **options)
    with pytest.raises(kdrender.KdrenderError, match=r"between -0\.5 and 0\.5, .* at 0$"):
        kdrender.render(box, clip=(0, 1, 0, -1), normalize=True, **options)


def test_the_ground_lies_under_what_is_left(device):
    tall = trimesh.creation.box(bounds=[(0, -3, 0), (1, 1, 1)])
    short = trimesh.creation.box(bounds=[(0, 0, 0), (1, 1, 1)])
    view = {"eye": (3, 3, 4), "target": (0, 0, 0), "resolution": 16, "spp": 16}
    clipped = kdrender.render(tall, clip=(0, -1, 0, 0), **view)
    expected = kdrender.render(short, **view)
    assert abs(clipped.alpha - expected.alpha).mean() < 0.01


def test_a_scaled_model_keeps_the_view_of_its_orthographic_camera():
    def with_camera(tree):
        tree["cameras"] = [{"type": "orthographic", "orthographic": {"xmag": 2, "ymag": 2, "znear": 0, "zfar": 99}}]
        tree["scenes"][0]["nodes"].append(len(tree["nodes"]))
        tree["nodes"].append({"camera": 0, "translation": [0, 0, 5]})

    mesh_of(square()).export("a.glb", tree_postprocessor=with_camera)
    scaled = {"meshes": [{"file": "a.glb", "scale": 10}]}
    assert kdrender.render(scaled, file_camera=0, resolution=8, spp=0, aov="mask").aovs["mask"].mean() == 0.25
