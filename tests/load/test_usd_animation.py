"""Tests of a USD stage's clip."""

from pathlib import Path

import numpy as np
import pytest
from support.loading import corners_of, gap_between, loaded, numbered_corners, played
from support.shapes import SHARED, needs_shared
from support.stages import SQUARE, converting_in_this_process, network, prim, shader, sheet, stage

from kdrender import KdrenderError

__all__ = ["converting_in_this_process"]

RANGE = "(\nstartTimeCode = 100\nendTimeCode = 120\ntimeCodesPerSecond = 10\n)\n"
ORDER = 'uniform token[] xformOpOrder = ["xformOp:translate"]'
SLIDE = f"double3 xformOp:translate.timeSamples = {{100: (0, 0, 0), 140: (8, 0, 0)}}\n{ORDER}"
QUAD = "int[] faceVertexCounts = [4]\nint[] faceVertexIndices = [0, 1, 2, 3]"


def clip_of(body):
    return played(stage(body).name).clip


def test_time_runs_from_the_first_time_code_to_the_last():
    clip = clip_of(RANGE + prim("Mesh", "a", SQUARE, SLIDE))
    assert clip.duration == 2
    assert [corners_of(clip.posed(time))[0, 0, 0] for time in (0, 0.25, 2, 3)] == [0, 0.5, 4, 4]
    assert clip_of(RANGE + prim("Mesh", "a", SQUARE)) is None


def test_without_a_range_the_keys_of_samples_and_splines_give_one():
    assert clip_of(prim("Mesh", "a", SQUARE, SLIDE)).duration == 140 / 24
    spline = "double size.spline = { 0: 2; post linear, 48: 4; post held }"
    clip = clip_of(prim("Cube", "a", spline))
    assert (clip.duration, corners_of(clip.posed(1)).max()) == (2, 1.5)


def test_what_is_hidden_for_a_while_keeps_its_numbers():
    blinking = prim("Mesh", "a", SQUARE, 'token visibility.timeSamples = {0: "inherited", 7: "invisible"}')
    copies = ["int[] protoIndices = [0, 0]", "point3f[] positions = [(0, 0, 1), (0, 0, 2)]", "rel prototypes = </b/c>"]
    instancer = prim(
        "PointInstancer", "b", *copies, "int64[] invisibleIds.timeSamples = {0: [], 7: [0]}", prim("Mesh", "c", SQUARE)
    )
    clip = clip_of(blinking + instancer)
    before, after = numbered_corners(clip.posed(0)), numbered_corners(clip.posed(7 / 24))
    assert (list(before), list(after)) == ([0, 1, 2, 3, 4, 5], [2, 3, 4, 5])
    assert not np.ptp(after[2], axis=0).any()
    assert np.array_equal(after[5], before[5])


def test_a_polygon_keeps_its_cut_as_it_folds():
    points = "{0: [(0,0,0), (2,0,0), (2,2,0), (0,2,0)], 24: [(0,0,0), (1,1.5,0), (2,2,0), (0,2,0)]}"
    model = stage(prim("Mesh", "a", QUAD, f"point3f[] points.timeSamples = {points}"), time=1)
    assert corners_of(model)[0, :, :2].tolist() == [[0, 0], [1, 1.5], [2, 2]]


def test_changing_faces_are_posed_but_not_played():
    counts = "int[] faceVertexCounts.timeSamples = {0: [4], 24: [3]}"
    indices = "int[] faceVertexIndices.timeSamples = {0: [0, 1, 2, 3], 24: [0, 1, 2]}"
    body = prim("Mesh", "a", SQUARE, counts, indices)
    assert len(corners_of(stage(body, time=1))) == 1
    with pytest.raises(KdrenderError, match="the faces of /a change; render each moment by itself"):
        clip_of(body).posed(1)


def test_value_clips_are_refused_where_the_stage_uses_them():
    clips = "clips = { dictionary default = { asset[] assetPaths = [@../outside.usda@] } }"
    clipped = prim("Mesh", "a", SQUARE, metadata=clips)
    with pytest.raises(KdrenderError, match="/a has its values in value clips; flatten the stage"):
        stage(clipped)
    hidden = prim("Xform", "hidden", 'token visibility = "invisible"', clipped)
    assert stage(hidden + prim("Mesh", "b", SQUARE)).counts[0] == 2


def test_materials_cameras_and_lights_move():
    surface = shader("s", "UsdPreviewSurface", "float roughness.timeSamples = {100: 0, 120: 1}")
    lens = ["float focalLength.timeSamples = {100: 10, 120: 30}", "float verticalAperture = 40"]
    lamp = ["float inputs:intensity.timeSamples = {100: 0, 120: 2}", "float inputs:radius = 2"]
    body = network(surface) + sheet() + prim("Camera", "eye", SLIDE, *lens) + prim("SphereLight", "lamp", SLIDE, *lamp)
    posed = clip_of(RANGE + body).posed(1).description
    (camera,), (light,) = posed.file_cameras, posed.file_lights
    assert posed.materials[0].roughness == 0.5
    assert (camera.name, camera.eye, camera.ahead, camera.fov) == ("eye", (2, 0, 0), (0, 0, -1), pytest.approx(90))
    assert (light.type, light.position, light.power[0]) == ("point", (2, 0, 0), pytest.approx(4 * np.pi))


@needs_shared
def test_a_skin_agrees_with_three_js():
    folder = Path(SHARED, "models/more/animation")
    with np.load(folder / "gltf/posed-by-threejs.npz") as references:
        vertices = references["CesiumMan_0_0.75"]
    assert gap_between(loaded(folder / "usd/CesiumMan.usdz", time=0.75 - 1 / 24), vertices) < 1e-6


def test_a_skeleton_moves_its_skin_and_rests_without_its_clip():
    identity = "((1,0,0,0), (0,1,0,0), (0,0,1,0), (0,0,0,1))"
    joints = 'uniform token[] joints = ["j"]'
    matrices = [f"uniform matrix4d[] {name}Transforms = [{identity}]" for name in ("bind", "rest")]
    keys = ["float3[] translations.timeSamples = {0: [(1,0,0)], 24: [(3,0,0)]}", "quatf[] rotations = [(1,0,0,0)]"]
    motion = prim("SkelAnimation", "motion", joints, *keys, "half3[] scales = [(1,1,1)]")
    weights = ["int[] primvars:skel:jointIndices = [0]", "float[] primvars:skel:jointWeights = [1]"]
    bound = 'prepend apiSchemas = ["SkelBindingAPI"]'
    bones = prim("Skeleton", "bones", joints, *matrices, "rel skel:animationSource = </r/motion>", metadata=bound)
    skin = prim("Mesh", "skin", SQUARE, *weights, "rel skel:skeleton = </r/bones>", metadata=bound)
    body = prim("SkelRoot", "r", motion, bones, skin)
    poses = [stage(body), stage(body, time=0.3), stage(body, animation="none")]
    assert [corners_of(pose)[0, 0, 0] for pose in poses] == pytest.approx([1, 1.6, 0])
