"""What the picture with no flags frames, what it cuts away, and from which side it looks."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from support.commands import run
from support.gltfs import with_camera, with_lamp
from support.scenery import save_exr, scene
from support.shapes import lumpy_ball, mesh_of, painted, square
from trimesh.creation import box, icosphere

import kdrender
from kdrender.studio.framing import angles_of

BALL = painted(icosphere(2), (0.8, 0.1, 0.1))
SMALL = {"resolution": (40, 30), "spp": 2}


def level(height, reach):
    """Return a square that faces up."""
    return mesh_of(square(height, reach)[..., [1, 2, 0]])


def picture_of(*meshes, **options):
    return kdrender.render(trimesh.Scene([BALL, *meshes]), aov="object", up="+Y", **SMALL | options)


def share_of_ball(frame):
    return (frame.aovs["object"] == 0).mean()


def brightness_of_ball(frame):
    return frame.color[frame.aovs["object"] == 0].mean()


def azimuth_of(source, **options):
    camera = kdrender.render(source, resolution=4, spp=1, **options).camera
    return round(angles_of("+Y", -camera.world_to_camera[2, :3])[0]) % 360


@pytest.fixture(scope="module")
def alone():
    return picture_of()


SCENERY = {
    "a floor": [painted(level(-1, 500), 0.5)],
    "a floor in many triangles": [painted(level(-1, 20).subdivide().subdivide().subdivide().subdivide(), 0.5)],
    "a slab": [painted(box((20, 0.4, 20)), 0.5, at=(0, -1.2, 0))],
    "a wall behind": [painted(mesh_of(square(-2, 20)), 0.5, two_sided=True)],
    "a wall before": [painted(mesh_of(square(1.5, 20)), 0.5, two_sided=True)],
    "a dome": [painted(icosphere(2, 40), 0.5, inside_out=True)],
    "a solid dome": [painted(icosphere(2, 40), 0.5, two_sided=True)],
    "a floor that pierces its dome": [painted(icosphere(2, 40), 0.5, two_sided=True), painted(level(-1, 40), 0.5)],
    "a floor within its dome": [painted(icosphere(3, 40), 0.5, inside_out=True), painted(level(-1, 20), 0.5)],
    "a hidden part": [painted(box((0.5, 4, 4)), 0.5, at=(1.5, 0, 0), opacity=0.0, alphaMode="BLEND")],
}


@pytest.mark.parametrize("name", SCENERY)
def test_the_subject_fills_the_picture_and_is_lit(name, alone):
    frame = picture_of(*SCENERY[name])
    assert share_of_ball(frame) == pytest.approx(share_of_ball(alone), rel=0.25)
    assert brightness_of_ball(frame) == pytest.approx(brightness_of_ball(alone), rel=0.5)


def test_a_subject_is_found_among_instances_and_on_both_devices(device):
    ball = lumpy_ball(1).triangles
    row = [(0.3 * k, 0, 0) for k in range(10)]
    tiles = [(20 * x, 0, 20 * z) for x in range(-2, 3) for z in range(-2, 3)]
    source = scene({"corners": level(-1, 10).triangles, "places": tiles}, {"corners": ball, "places": row})
    frame = kdrender.render(source, instancing="on", aov="object", **SMALL)
    assert (frame.aovs["object"] >= len(tiles)).mean() > 0.15


@pytest.mark.parametrize("options", [{"azimuth": 100}, {"turntable": 1}, {"lighting": "uniform"}])
def test_the_subject_stays_large_from_a_given_side(options):
    assert share_of_ball(picture_of(*SCENERY["a floor"], **options)) > 0.3


@pytest.mark.parametrize("options", [{"framing": "whole"}, {"views": 1}, {"normalize": True}, {"zoom": 1.1}])
def test_the_whole_is_framed_on_request_and_for_datasets(options):
    frame = picture_of(*SCENERY["a slab"], **options)
    assert np.linalg.norm(frame.camera.world_to_camera[:3, 3]) > (2 if "normalize" in options else 20)
    assert share_of_ball(frame) < 0.03


def test_a_lamp_above_a_small_floor_is_no_case():
    knobs = [painted(icosphere(1, 0.01), 0.5, at=corner) for corner in box((2.2, 2.2, 2.2)).vertices]
    floor = painted(level(-1.2, 4), 0.5)
    lamp = painted(level(6.5, 0.3), 0.5, at=(3.5, 0, 3.5))
    assert share_of_ball(picture_of(*knobs, floor, lamp)) > 0.1


def test_a_stray_line_is_no_subject():
    Path("a.obj").write_text(box((9, 9, 9)).export(file_type="obj") + "\nv 1 1 1\nv 1 1.01 1\nl -1 -2\n")
    usual, whole = (kdrender.render("a.obj", framing=framing, **SMALL).camera for framing in (None, "whole"))
    np.testing.assert_array_equal(usual.world_to_camera, whole.world_to_camera)


def plate_with_a_bump():
    plate = level(0, 20).subdivide().subdivide().subdivide().subdivide()
    plate.merge_vertices()
    plate.vertices[np.linalg.norm(plate.vertices, axis=1) < 1, 1] = 3
    return plate


@pytest.mark.parametrize(
    "model",
    [
        plate_with_a_bump(),
        box((20, 40, 0.8)) + icosphere(1, 0.8).apply_translation((8, 0, 1.2)),
        box((30, 1, 20)) + icosphere(1, 0.4).apply_translation((8, 0.6, 5)),
        box((9, 9, 9)) + icosphere(1).apply_translation((7, -3.5, 0)),
        box((9, 9, 9)) + icosphere(1).apply_translation((0, 5.5, 0)),
        box((60, 3, 40)) + box((8, 8, 8)).apply_translation((0, 5.5, 0)),
        level(1, 9) + icosphere(2),
    ],
    ids=["a bump in a plate", "a door's knob", "a tablet's lens", "beside a cube", "on a cube", "a boss", "a table"],
)
def test_a_detail_is_no_subject(model):
    usual, whole = (kdrender.render(model, framing=framing, up="+Y", **SMALL).camera for framing in (None, "whole"))
    np.testing.assert_array_equal(usual.world_to_camera, whole.world_to_camera)


def test_a_speck_on_a_map_is_no_subject():
    tiles = [painted(level(0, 1), (x + z) % 3 / 3, at=(2 * x, 0, 2 * z)) for x in range(4) for z in range(4)]
    speck = painted(box((0.1, 0.1, 0.1)), 0.5, at=(0, 0.05, 0))
    assert np.linalg.norm(kdrender.render(trimesh.Scene([*tiles, speck]), **SMALL).camera.world_to_camera[:3, 3]) > 8


def room(turn=0, thick=False, two_sided=True):
    walls = box((5, 3, 4)).apply_translation((0, 0.4, 0))
    if thick:
        walls += box((5.5, 3.5, 4.5)).apply_translation((0, 0.4, 0))
    walls.apply_transform(trimesh.transformations.rotation_matrix(np.radians(turn), (0, 1, 0)))
    return painted(walls, 0.5, two_sided=two_sided)


@pytest.mark.parametrize(
    "walls",
    [room(), room(thick=True), room(turn=25), room(two_sided=False)],
    ids=["thin", "thick", "turned", "outwards"],
)
def test_a_room_in_a_plain_box_is_cut_open_only_in_a_view_of_ours(walls, alone):
    frame = picture_of(walls)
    assert share_of_ball(frame) > 0.04
    assert brightness_of_ball(frame) == pytest.approx(brightness_of_ball(alone), rel=0.5)
    assert share_of_ball(picture_of(walls, azimuth=30)) == share_of_ball(picture_of(walls, framing="whole")) == 0


def test_a_house_and_a_hollow_box_stay_closed():
    roof = trimesh.creation.cone(4, 2, sections=4).apply_transform(trimesh.geometry.align_vectors((0, 0, 1), (0, 1, 0)))
    assert share_of_ball(picture_of(room(), painted(roof, 0.3, at=(0, 1.9, 0)))) == 0
    hollow = kdrender.render(box((2, 2, 2)) + box((1.8, 1.8, 1.8)), aov="face", **SMALL)
    assert hollow.aovs["face"].max() < 12
    cavity = icosphere(2, 0.6)
    cavity.invert()
    assert kdrender.render(box((2, 2, 2)) + cavity, aov="face", **SMALL).aovs["face"].max() < 12


@pytest.mark.parametrize(
    ("scale", "places"),
    [(0.03, [(0, 0)]), ((1, 0.15, 1), [(0, 0)]), ((1, 1, 0.25), [(0, 0)]), (1, [(-1.2, 0.4), (1.2, 0.4)])],
    ids=["tiny", "flat", "on edge", "full"],
)
def test_a_case_of_parts_stays_closed(scale, places):
    parts = [icosphere(2).apply_translation((x, y, 0)) for x, y in places]
    model = (sum(parts) + box((5, 3, 4)).apply_translation((0, 0.4, 0))).apply_scale(scale)
    faces = kdrender.render(model, aov="face", up="+Y", **SMALL).aovs["face"]
    assert faces[faces >= 0].min() >= len(model.faces) - 12


def test_a_room_that_is_cut_open_is_named_and_is_exported_whole():
    source = BALL + room()
    source.export("room.ply")
    result = run("render", "room.ply", "--up", "+Y", "--resolution", 8, "--spp", 1, "--export-mesh", "drawn.ply")
    assert "give --framing whole" in result.stderr
    assert trimesh.load_mesh("drawn.ply").area == pytest.approx(source.area)


def test_a_tall_box_is_a_cupboard():
    assert share_of_ball(picture_of(painted(box((2.5, 5, 2.5)), 0.5, two_sided=True))) == 0


def test_a_house_with_a_flat_roof_and_a_door_stays_closed():
    door = painted(box((2, 2, 0.1)), (0.6, 0.1, 0.1), at=(0, 0, 2))
    frame = kdrender.render(trimesh.Scene([painted(box(), 0.2), room(), door]), aov="object", **SMALL)
    assert share_of_ball(frame) == 0


def test_a_cut_shows_the_inside_of_a_single_sided_model():
    frame = picture_of(clip=(0, 0, 1, 0), azimuth=0, elevation=0)
    assert frame.aovs["object"][15, 20] == 0


def test_a_room_is_seen_and_lit_through_its_own_camera(device, alone):
    source = with_camera(trimesh.Scene([BALL, room()]), at=(0, 0, 1.9), yfov=1.5, aspectRatio=3)
    frame = kdrender.render(source, aov="object", **SMALL)
    np.testing.assert_allclose(frame.camera.world_to_camera[:3, 3], (0, 0, 1.9), atol=1e-6)
    assert (frame.aovs["object"] >= 0).all()
    assert brightness_of_ball(frame) > 0.25 * brightness_of_ball(alone)


def test_a_cutaway_resumes_as_it_began():
    source = trimesh.Scene([BALL, room()])
    kdrender.render(source, resolution=12, spp=1, checkpoint="c")
    resumed = kdrender.render(source, spp=2, checkpoint="c")
    np.testing.assert_array_equal(resumed.color, kdrender.render(source, resolution=12, spp=2).color)


@pytest.mark.parametrize("sheet", [mesh_of(square()), level(0, 1)], ids=["facing away", "facing down"])
@pytest.mark.parametrize("has_hdri", [False, True])
def test_a_sheet_that_would_vanish_is_shown(sheet, has_hdri):
    hdri = save_exr("sky.exr", np.ones((4, 8, 3))) if has_hdri else None
    frame = kdrender.render(painted(sheet, 0.5, inside_out=True), hdri=hdri, aov="mask", **SMALL)
    assert frame.aovs["mask"].mean() > 0.1


def turned(mesh, azimuth):
    return mesh.copy().apply_transform(trimesh.transformations.rotation_matrix(np.radians(azimuth), (0, 1, 0)))


HEAD = icosphere(2) + sum(icosphere(2, 0.25).apply_translation(at) for at in [(0.35, 0.3, 0.9), (-0.35, 0.3, 0.9)])
ANIMAL = box((1, 1.5, 3)) + box((0.9, 0.9, 0.9)).apply_translation((0, 1.1, 1.3))
CHAIR = box((1, 0.1, 1)) + box((1, 1, 0.1)).apply_translation((0, 0.5, -0.45))


@pytest.mark.parametrize(
    ("model", "azimuths"),
    [(HEAD, [30, 120, 210, 300]), (CHAIR, [30, 120, 210, 300]), (ANIMAL, [30, 45, 210, 315])],
    ids=["eyes", "a backrest", "a head"],
)
def test_the_front_is_found(model, azimuths):
    assert [azimuth_of(turned(model, front), up="+Y") for front in (0, 90, 180, 270)] == azimuths


@pytest.mark.parametrize(("names", "azimuth"), [(("wheelFront", "tail_1"), 30), (("tail_1", "wheelFront"), 210)])
def test_the_parts_names_tell_the_front(names, azimuth):
    ends = {name: box().apply_translation((0, 0, z)) for name, z in zip(names, (1, -1), strict=True)}
    assert azimuth_of(trimesh.Scene(ends)) == azimuth


def test_a_large_head_does_not_drown_the_eyes():
    head = box().apply_translation((0, 1, 0))
    eyes = box((0.3, 0.3, 0.001)).apply_translation((0, 1, -0.5))
    assert azimuth_of(trimesh.Scene({"body": box(), "head": head, "eyes": eyes}), up="+Y", framing="whole") == 210


def test_a_blank_side_is_the_back():
    door = box((0.9, 1.9, 0.01)).subdivide().apply_translation((0, 0, -0.5))
    assert azimuth_of(box((1, 2, 1)) + door, up="+Y") == 210


def test_a_tall_chair_has_a_backrest():
    chair = box((1, 1, 1.2)) + box((1, 1.4, 0.1)).apply_translation((0, 1.2, 0.55))
    assert azimuth_of(chair, up="+Y") == 210


@pytest.mark.parametrize(("position", "turns"), [((1, 2, 4), False), ((-1, 0, -4), True), ((0, -4, 0), True)])
def test_the_view_keeps_to_a_side_that_the_files_own_lamp_reaches(position, turns):
    def add_lamp(document):
        lamp = with_lamp(position, intensity=100)
        document["extensions"] = lamp["extensions"]
        document["nodes"].append(lamp["nodes"][1])
        document["scenes"][0]["nodes"].append(len(document["nodes"]) - 1)

    Path("a.glb").write_bytes(trimesh.Scene(box()).export(file_type="glb", tree_postprocessor=add_lamp))
    frame = kdrender.render("a.glb", file_lights=True, aov="mask", **SMALL)
    assert (frame.color[frame.aovs["mask"]].max(1) > 0).mean() > 0.15
    assert np.allclose(angles_of("+Y", -frame.camera.world_to_camera[2, :3]), (30, 20)) != turns


def test_a_flat_mesh_with_values_is_seen_squarely():
    sheet = trimesh.Trimesh([[0, 0, 0], [4, 0, 0], [4, 3, 0], [0, 3, 0]], [[0, 1, 2], [0, 2, 3]])
    camera = kdrender.render(sheet, up="+Z", scalar="x", values=np.arange(4), **SMALL).camera
    np.testing.assert_allclose(camera.world_to_camera[[0, 2], :3], [(1, 0, 0), (0, 0, -1)], atol=1e-9)


def test_a_flat_drawing_is_seen_squarely():
    ring = trimesh.load_path(np.array([[0, 0, 0], [4, 0, 0], [4, 0, 3], [0, 0, 3], [0, 0, 0]], float))
    np.testing.assert_allclose(
        kdrender.render(ring, up="+Y", **SMALL).camera.world_to_camera[2, :3], (0, -1, 0), atol=1e-9
    )
