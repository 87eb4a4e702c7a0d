"""Tests of clips: how they are chosen, and how a glTF's pose its model."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.damage import paths_in
from support.gltfs import animated, panes, pbr, with_lamp
from support.loading import corners_of, gap_between, loaded, numbered_corners, played
from support.shapes import SHARED, needs_shared

import kdrender
from kdrender.description.pose import Pose
from kdrender.load.animation.clips import ClipChoice, ClipTitle, Playback

HALF = 0.5**0.5
SLIDE = ("/nodes/0/translation", [1, 3], [(0, 0, 0), (4, 0, 0)])
RISE = ("/nodes/1/translation", [0, 1], [(0, 5, 0), (0, 7, 0)])


def two_clips():
    return animated(panes(pbr(), pbr()), slide=[SLIDE], rise=[RISE])


def centres_of(model):
    """Return the centre of each pane."""
    return corners_of(model).reshape(-1, 6, 3).mean(1).round(6).tolist()


@pytest.mark.parametrize(
    ("interpolation", "values", "places"),
    [
        ("STEP", [2, 6], [2, 2, 2, 6, 6]),
        ("LINEAR", [2, 6], [2, 2, 3, 6, 6]),
        ("CUBICSPLINE", [99, 1, 3, 27, 27, 99], [1, 1, 1.5**3, 27, 27]),  # the cube of the time, with its slopes
    ],
)
def test_each_interpolation_follows_its_formula_and_holds_its_ends(interpolation, values, places):
    keys = [(value, 0, 0) for value in values]
    clip = played(animated(panes(pbr()), a=[("/nodes/0/translation", [1, 3], keys, interpolation)])).clip
    assert clip.duration == 3
    assert [centres_of(clip.posed(time))[0][0] for time in (0, 1, 1.5, 3, 9)] == places


def test_a_rotation_takes_the_shorter_arc_at_an_even_pace():
    name = animated(panes(pbr()), a=[("/nodes/0/rotation", [0, 3], [(0, 0, 0, 1), (0, 0, -HALF, -HALF)])])
    x, y, _ = corners_of(loaded(name, time=1))[0, 0]
    assert np.degrees(np.arctan2(y, x)) == pytest.approx(-135 + 30)


def test_a_step_is_taken_at_its_own_time_and_a_matrix_gives_way():
    matrix = [0, 2, 0, 0, -2, 0, 0, 0, 0, 0, 2, 0, 9, 9, 9, 1]
    step = ("/nodes/0/translation", [0, 0.1], [(0, 0, 0), (1, 0, 0)], "STEP")
    name = animated(panes(pbr(), nodes=[{"mesh": 0, "matrix": matrix}]), a=[step])
    assert corners_of(loaded(name, time=0.1))[0, 0] == pytest.approx((3, -2, 0))


@needs_shared
@pytest.mark.parametrize(("name", "digest"), [("Fox", 2067551301), ("CesiumMan", 2976344711)])
def test_a_skin_at_rest_has_the_digest_that_release_0_2_0_gave_it(name, digest):
    scene = kdrender.build(SHARED / f"models/more/animation/gltf/{name}.glb", animation="none")
    assert scene._stored.digest == digest


def test_a_clip_is_chosen_by_its_action_and_a_wrong_name_gets_the_nearest():
    names = [*(f"Rig|Idle{k}" for k in range(20)), "Rig|Run", "Rig|Walk", "Other|Walk"]
    titles = [ClipTitle(name, 1) for name in names]
    assert ClipChoice("Run").among(titles) == [20]
    ambiguous = Playback(ClipChoice("Walk"))
    ambiguous.note(titles)
    with pytest.raises(kdrender.KdrenderError, match=r'21 "Rig\|Walk".* 22 "Other\|Walk".* its 23 clips') as refusal:
        ambiguous.pose("a.glb")
    assert str(refusal.value).count("|") == 6


def test_a_clip_is_chosen_by_its_name_or_its_index_or_with_all_the_others():
    name = two_clips()
    chosen = {None: (2, 0), "rise": (0, 7), 1: (0, 7), "1": (0, 7), "all": (2, 7), "none": (0, 0)}
    for animation, (x, y) in chosen.items():
        assert centres_of(loaded(name, animation=animation, time=2)) == [[x, 0, 0], [0, y, 0]]
    with pytest.raises(kdrender.KdrenderError, match=r'no animation "run".* 0 "slide" \(3 s\), 1 "rise" \(1 s\)'):
        loaded(name, animation="run")
    assert played(panes(pbr()), time=1).clip is None
    with pytest.raises(kdrender.KdrenderError, match="since it has none"):
        loaded("a.gltf", animation=0)


def test_with_no_flags_only_a_skinned_model_leaves_its_default_pose():
    assert centres_of(loaded(animated(panes(pbr(), pbr()), a=[RISE])))[1] == [0, 0, 0]
    nodes = [{"mesh": 0, "skin": 0}, {"mesh": 1}]
    name = animated(panes(pbr(), pbr(), nodes=nodes, skins=[{"joints": [1]}]), a=[RISE])
    assert centres_of(loaded(name))[1] == [0, 5, 0]
    assert centres_of(loaded(name, animation="none"))[1] == [0, 0, 0]
    animated(name, a=[("/nodes/1/translation", [1, 0], RISE[2])])
    with pytest.warns(kdrender.KdrenderWarning, match="its animation is damaged"):
        assert loaded(name).description.pose is None


def test_pointers_move_materials_lights_and_cameras_and_the_textures_stay():
    more = with_lamp([0, 0, 1])
    more["nodes"][1]["camera"] = 0
    camera = {"type": "perspective", "perspective": {"yfov": 1}}
    tracks = [
        RISE,
        ("/materials/0/pbrMetallicRoughness/baseColorFactor", [0, 1], [(1, 0, 0, 1), (0, 0, 1, 1)]),
        ("/extensions/KHR_lights_punctual/lights/0/intensity", [0, 1], [0, 8]),
        ("/cameras/0/perspective/yfov", [0, 1], [0.5, 1]),
    ]
    name = panes(pbr(baseColorTexture={"index": 0}), images=[[[(9, 9, 9)]]], cameras=[camera], **more)
    model = played(animated(name, a=tracks))
    posed = model.clip.posed(0.25).description
    assert posed.materials[0].color == (0.75, 0, 0.25)
    assert (posed.file_lights[0].power, posed.file_lights[0].position) == ((2, 2, 2), (0, 5.5, 0))
    assert (posed.file_cameras[0].fov, posed.file_cameras[0].eye) == (np.degrees(0.625), (0, 5.5, 0))
    assert posed.textures == model.description.textures


def test_faces_and_objects_keep_their_numbers_past_parts_that_vanish():
    hide = ("/nodes/0/extensions/KHR_node_visibility/visible", [0, 1], [1, 0], "STEP")
    shrink = ("/nodes/1/scale", [0, 1], [(1, 1, 1), (0, 0, 0)])
    nodes = [{"mesh": 0, "translation": [x, 0, 0]} for x in (-30, 30, 0)]
    name = animated(panes(pbr(), nodes=nodes), a=[hide, shrink])
    assert list(numbered_corners(loaded(name, time=1))) == [2, 3, 4, 5]
    for instancing in ("on", "off"):
        scene = kdrender.build(name, time=1, instancing=instancing)
        hits = scene.intersect((0.5, 0.6, 1), (0, 0, -1))
        assert (hits.face, hits.object) == (5, 2)
        assert scene.describe()["bounds"][0] == pytest.approx([-1, -1, 0], abs=1e-3)


def test_a_scene_and_an_archive_are_posed_again_as_they_are_loaded():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(two_clips())
    meshes = [{"file": "a.zip", "translate": [0, 0, 1]}, {"file": panes(pbr(), name="still.gltf")}]
    clip = played({"meshes": meshes}).clip
    for time in (3, 2):
        posed = clip.posed(time)
        assert centres_of(posed) == [[2 * time - 2, 0, 1], [0, 0, 1], [0, 0, 0]]
        assert posed.description.to_json() == loaded({"meshes": meshes}, time=time).description.to_json()
    clip.close()
    assert not list(Path().glob(".kdrender-*"))


def test_a_kdt_says_which_pose_it_holds_and_refuses_another():
    scene = kdrender.build(two_clips(), "a.kdt", animation="rise", time=0.5)
    assert Pose(**scene.describe()["pose"]) == Pose(0.5, "rise", 1)
    assert Pose(0.5, "rise", 1).suits("1", 0.5)
    for other in ({"time": 1}, {"animation": "slide"}, {"animation": "none"}):
        with pytest.raises(kdrender.KdrenderError, match=r'holds only the pose of "rise" at 0\.5 s'):
            kdrender.render("a.kdt", **other)


def test_what_cannot_be_played_is_refused_only_when_it_is_asked_for():
    unknown = animated(panes(pbr()), a=[(*SLIDE, "BEZIER")])
    Path("a.dae").write_text("""<COLLADA><library_animations><animation><channel/></animation></library_animations>
        <library_visual_scenes><visual_scene id="s"/></library_visual_scenes></COLLADA>""")
    for name in (unknown, "a.dae"):
        assert loaded(name).description.pose is None
        assert loaded(name, animation="none", time=1).description.pose.is_still
        with pytest.raises(kdrender.KdrenderError, match="its animation cannot be played"):
            loaded(name, time=0)


def test_a_damaged_animation_is_played_or_refused(rng):
    turn = ("/nodes/0/rotation", [0, 3], [(0, 0, 0, 1), (0, 0, 1, 0)])
    text = Path(animated(panes(pbr()), a=[SLIDE, turn, ("/materials/0/alphaCutoff", [0], [1])])).read_text()
    paths = [path for path in paths_in(json.loads(text)) if path[1:] and path[0] in ("animations", "accessors")]
    refusals = 0
    for *steps, last in paths:
        owner = document = json.loads(text)
        for step in steps:
            owner = owner[step]
        owner[last] = [None, -1, 0, 1, 2**70, "x", "/nodes", "/nodes/0", []][rng.integers(9)]
        Path("a.gltf").write_text(json.dumps(document))
        try:
            loaded("a.gltf", time=2)
        except kdrender.KdrenderError:
            refusals += 1
    assert 0 < refusals < len(paths)


@needs_shared
def test_skins_morphs_and_tracks_agree_with_three_js():
    folder = SHARED / "models/more/animation/gltf"
    with np.load(folder / "posed-by-threejs.npz") as references:
        for key, vertices in references.items():
            name, animation, time = key.split("_")
            assert gap_between(loaded(folder / f"{name}.glb", animation=animation, time=float(time)), vertices) < 1e-6
