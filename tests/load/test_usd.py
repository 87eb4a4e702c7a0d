"""Tests of USD's geometry, its instances and its layers."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.loading import chunks_of, colors_of, corners_of, loaded, material_colors_of, paths_of, volume_of
from support.scenery import save_texture
from support.stages import SQUARE, converting_in_this_process, network, prim, shader, sheet, stage

import kdrender
from kdrender.load.geometry import flipped
from kdrender.shapes.primitive import LINE, POINT

__all__ = ["converting_in_this_process"]

BENT = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 1)]
CUBE = """
uniform token subdivisionScheme = "catmullClark"
point3f[] points = [(-1,-1,1), (1,-1,1), (-1,1,1), (1,1,1), (-1,1,-1), (1,1,-1), (-1,-1,-1), (1,-1,-1)]
int[] faceVertexCounts = [4, 4, 4, 4, 4, 4]
int[] faceVertexIndices = [0,1,3,2, 2,3,5,4, 4,5,7,6, 6,7,1,0, 1,7,5,3, 6,0,2,4]
"""


def scaled(factor):
    return f'float3 xformOp:scale = {(factor,) * 3}\nuniform token[] xformOpOrder = ["xformOp:scale"]'


def radii_of(model, kind):
    return np.concatenate([np.full(len(chunk), chunk.radius) for chunk in chunks_of(model, kind)])


def curve(*lines, kind="BasisCurves", points=BENT):
    return stage(prim(kind, "a", f"point3f[] points = {points}", f"int[] curveVertexCounts = [{len(points)}]", *lines))


@pytest.mark.parametrize(
    ("kind", "sizes", "volume"),
    [
        ("Cone", "double radius = 2", np.pi * 8 / 3),
        ("Cylinder_1", "double radiusTop = 2", np.pi * 2 * 7 / 3),
        ("Capsule", 'uniform token axis = "X"', np.pi * (1 / 4 + 1 / 6)),
        ("Capsule_1", "double radiusTop = 3", np.pi * 36),  # the top's sphere holds the bottom's
    ],
)
def test_a_shape_has_its_volume(kind, sizes, volume):
    assert volume_of(corners_of(stage(prim(kind, "a", sizes)))) == pytest.approx(volume, rel=0.015)


def test_a_mesh_of_tetrahedra_shows_its_boundary():
    points = "point3f[] points = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, -1)]"
    corners = corners_of(stage(prim("TetMesh", "a", points, "int4[] tetVertexIndices = [(0, 1, 2, 3), (0, 2, 1, 4)]")))
    assert (len(corners), volume_of(corners)) == (6, pytest.approx(1 / 3))


def test_widths_scale_with_their_prims_and_give_way_to_the_users_radius():
    points = f"point3f[] points = {BENT}"
    body = prim("Points", "own", points, "float[] widths = [1, 0.5, 0, 0.25]", scaled(4)) + prim("Points", "b", points)
    radii = radii_of(stage(body), POINT)
    assert radii[:3].tolist() == [2, 1, 0.5]
    assert len(radii) == 7 and 0 < radii[3] < 0.5
    assert radii_of(stage(body, point_radius=0.125), POINT).tolist() == [0.125] * 8
    assert not stage(body + prim("Mesh", "c", SQUARE), point_radius="alone").parts_of(POINT)


@pytest.mark.parametrize(
    ("basis", "wrap", "spans", "start", "end"),
    [
        ("bezier", "nonperiodic", 1, BENT[0], BENT[3]),
        ("catmullRom", "nonperiodic", 1, BENT[1], BENT[2]),
        ("bspline", "nonperiodic", 1, np.dot((1, 4, 1, 0), BENT) / 6, np.dot((0, 1, 4, 1), BENT) / 6),
        ("bspline", "pinned", 3, BENT[0], BENT[3]),
        ("catmullRom", "periodic", 4, BENT[1], BENT[1]),
    ],
)
def test_a_cubic_curve_runs_unbroken_between_its_ends(basis, wrap, spans, start, end):
    lines = corners_of(curve(f'uniform token basis = "{basis}"', f'uniform token wrap = "{wrap}"'), LINE)
    assert len(lines) == 8 * spans
    np.testing.assert_allclose(np.vstack([start, lines[:, 1]]), np.vstack([lines[:, 0], end]), atol=1e-6)


def test_a_curve_has_its_widths_and_colours():
    colors = f'color3f[] primvars:displayColor = {[(1, 0, 0)] + [(0, 0, 0)] * 3} (interpolation = "varying")'
    closed = 'uniform token type = "linear"', 'uniform token wrap = "periodic"'
    model = curve(*closed, "float[] widths = [1, 3, 5, 7]", colors)
    assert radii_of(model, LINE).tolist() == [1, 2, 3, 2]
    assert chunks_of(model, LINE)[0].colors.corners()[-1, :, :3].tolist() == [[0, 0, 0], [255, 0, 0]]


def test_a_rational_curve_is_a_circle():
    points = [(1, 0, 0), (1, 1, 0), (0, 1, 0), (-1, 1, 0), (-1, 0, 0)]
    shape = "int[] order = [3]", "double[] knots = [0, 0, 0, 1, 1, 2, 2, 2]"
    weights = f"double[] pointWeights = {[1, 0.5**0.5] * 2 + [1]}"
    lines = corners_of(curve(*shape, weights, kind="NurbsCurves", points=points), LINE)
    assert lines[[0, -1], [0, 1], 0].tolist() == [1, -1]
    np.testing.assert_allclose(np.linalg.norm(lines, axis=2), np.ones((16, 2)), atol=1e-6)


def test_a_subdivided_cube_keeps_its_creases_its_corners_and_its_faces_colours():
    creases = "int[] creaseIndices = [0, 1, 3, 2, 0]\nint[] creaseLengths = [5]\nfloat[] creaseSharpnesses = [10]"
    corner = "int[] cornerIndices = [7]\nfloat[] cornerSharpnesses = [10]"
    colors = f'color3f[] primvars:displayColor = {[(1, 0, 0)] + [(0, 0, 1)] * 5} (interpolation = "uniform")'
    model = stage(prim("Mesh", "a", CUBE, creases, corner, colors))
    corners = corners_of(model)
    assert ((corners[..., 2] == 1).all(1) == (colors_of(model)[:, 0] == 255)).all()
    assert (corners == (1, -1, -1)).all(2).any() and not (corners == (-1, -1, -1)).all(2).any()
    assert len(corners_of(stage(prim("Mesh", "a", CUBE.partition('Clark"')[2])))) == 12


def test_a_skin_is_blended_and_then_turned_with_its_normals():
    identity = "[((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))]"
    joints = 'uniform token[] joints = ["hip"]'
    bound = 'prepend apiSchemas = ["SkelBindingAPI"]'
    quarter_turn = f"quatf[] rotations = [({0.5**0.5}, {0.5**0.5}, 0, 0)]"
    pose = joints, quarter_turn, "float3[] translations = [(5, 0, 0)]", "half3[] scales = [(1, 1, 1)]"
    blend = 'uniform token[] blendShapes = ["other", "lift"]', "float[] blendShapeWeights = [1, 0.5]"
    rests = [f"uniform matrix4d[] {name}Transforms = {identity}" for name in ("bind", "rest")]
    skin = (
        'normal3f[] normals = [(0, 0, 1)] (interpolation = "constant")\nrel skel:skeleton = </rig/bones>',
        "int[] primvars:skel:jointIndices = [0]\nfloat[] primvars:skel:jointWeights = [1]",
        'uniform token[] skel:blendShapes = ["lift"]\nrel skel:blendShapeTargets = </rig/lift>',
    )
    parts = (
        prim("SkelAnimation", "pose", *pose, *blend),
        prim("Skeleton", "bones", joints, *rests, "rel skel:animationSource = </rig/pose>", metadata=bound),
        prim("BlendShape", "lift", "uniform vector3f[] offsets = [(0, 0, 2)]\nuniform int[] pointIndices = [0]"),
        prim("Mesh", "a", SQUARE, *skin, scaled(3), metadata=bound),
    )
    model = stage(prim("SkelRoot", "rig", *parts))
    np.testing.assert_allclose(corners_of(model)[0], [(5, -1, 0), (6, 0, 0), (6, 0, 1)], atol=1e-5)
    normal = chunks_of(model)[0].normals.corners()[0, 0]
    np.testing.assert_allclose(normal / np.linalg.norm(normal), (0, -1, 0), atol=1e-5)


def test_instances_in_many_colours_share_one_mesh_and_keep_their_order(rng):
    colors = rng.random((4, 3))[[0, 1, 0, 2, 3, 1]]
    arrays = (
        f"int[] protoIndices = {[0] * 6}\npoint3f[] positions = {[(x, 0, 0) for x in range(6)]}",
        f'color3f[] primvars:displayColor = {list(map(tuple, colors.tolist()))} (interpolation = "vertex")',
    )
    model = stage(prim("PointInstancer", "a", *arrays, "rel prototypes = </a/b>", prim("Mesh", "b", SQUARE)))
    assert len({part.prototype for part in model.parts}) == 1
    assert corners_of(model)[::2, 0, 0].tolist() == list(range(6))
    np.testing.assert_allclose(material_colors_of(model)[::2], colors, atol=1e-6)


def test_an_instance_is_one_object_with_its_parts_inside():
    lamp = 'class "lamp" {\ndef Cube "foot" {}\ndef Cube "shade" {}\n}\n'
    placed = "".join(f'def Xform "{name}" (instanceable = true\nreferences = </lamp>) {{}}\n' for name in "ab")
    Path("room.usda").write_text(f"#usda 1.0\n(metersPerUnit = 0.01)\n{lamp}{placed}")
    model = loaded("room.usda")
    assert model.objects.names == ["a", "b"]
    assert paths_of(model) == ["a/foot", "a/shade", "b/foot", "b/shade"]
    assert model.unit == 0.01


def test_a_layer_outside_the_folder_is_refused_only_if_the_stage_uses_it():
    Path("outside.usda").write_text('#usda 1.0\ndef Cube "box" {}\n')
    variants = 'variantSet "v" = {\n"near" {\n}\n"far" (references = @../outside.usda@</box>) {\n}\n}'

    def choosing(name):
        metadata = f'variants = {{\nstring v = "{name}"\n}}\nprepend variantSets = "v"'
        return stage(prim("Mesh", "own", SQUARE) + prim("", "a", variants, metadata=metadata), "model")

    assert len(corners_of(choosing("near"))) == 2
    with pytest.raises(kdrender.KdrenderError, match=r"outside\.usda.*--asset-root"):
        choosing("far")


def test_colours_are_kept_where_the_opacities_are_too_few():
    colors = f'color3f[] primvars:displayColor = {[(1, 0, 0), (0, 1, 0)] * 2} (interpolation = "vertex")'
    opacities = 'float[] primvars:displayOpacity = [0, 0.5] (interpolation = "vertex")'
    with pytest.warns(kdrender.KdrenderWarning, match="displayOpacity is left out"):
        model = stage(prim("Mesh", "a", SQUARE, colors, opacities))
    assert chunks_of(model)[0].colors.corners()[0, :2].tolist() == [[255, 0, 0, 255], [0, 255, 0, 255]]


def test_the_uvs_of_a_subdivided_sheet_follow_its_points():
    save_texture("t.png", np.zeros((1, 1, 3)))
    texture = shader("t", "UsdUVTexture", "asset file = @t.png@")
    material = network(shader("s", "UsdPreviewSurface", "color3f diffuseColor = t.rgb"), texture)
    rounded = 'uniform token subdivisionScheme = "catmullClark"', 'token interpolateBoundary = "edgeOnly"'
    [mesh] = chunks_of(stage(material + sheet(*rounded)))
    assert len(mesh) > 2
    np.testing.assert_allclose(flipped(mesh.uvs.corners()), mesh.corners()[..., :2], atol=1e-6)


def test_a_refusal_names_the_asset_root_that_suits_all_the_layers():
    Path("kit").mkdir()
    references = "references = [@../near.usda@</a>, @../../far.usda@</a>, @../other.usda@</a>]"
    with pytest.raises(kdrender.KdrenderError, match=r"far\.usda.*--asset-root \.$"):
        stage(prim("", "a", metadata=references), "kit/model")


def test_a_package_reads_its_own_layers_and_no_others():
    Path("part.usda").write_text('#usda 1.0\ndef Cube "box" {}\n')
    for name, reference in (("inside", "parts/part.usda"), ("outside", "../part.usda")):
        with zipfile.ZipFile(f"{name}.usdz", "w") as package:
            package.writestr(f"{name}.usda", f'#usda 1.0\ndef "a" (references = @{reference}@</box>) {{}}')
            package.write("part.usda", f"parts/{'part' if name == 'inside' else 'other'}.usda")
    assert len(corners_of(loaded("inside.usdz"))) == 12
    with pytest.raises(kdrender.KdrenderError, match="outside the archive"):
        loaded("outside.usdz", asset_root=".")


def test_a_primvar_with_a_value_for_each_point_is_not_dealt_out_to_the_faces():
    normals = [(0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 0, -1)]
    model = stage(prim("Mesh", "a", SQUARE, f'normal3f[] primvars:normals = {normals} (interpolation = "uniform")'))
    (chunk,) = chunks_of(model)
    assert set(map(tuple, chunk.normals.corners().reshape(-1, 3).round().tolist())) == set(normals)


def referring(reference, *lines, kind="Xform", arc="references"):
    return prim(kind, "a", *lines, metadata=f"{arc} = {reference}")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (referring("@gone.usda@"), "its layer gone.usda is missing; put it"),
        (referring("@gone.usda@</part>", arc="payload"), "gone.usda is missing"),
        ("(subLayers = [@gone.usda@])\n", "gone.usda is missing"),
        (referring("@https://example.invalid/part.usd@"), "is on the network"),
        (prim("Scope", "Looks", referring("@gone.usda@")) + referring("@gone.usda@"), "gone.usda is missing"),
        (
            prim("Scope", "b", 'token visibility = "invisible"', referring("@gone.usda@"))
            + prim("PointInstancer", "c", "rel prototypes = </b/a>"),
            "gone.usda is missing",
        ),
        (referring("@other.usda@</renamed>"), "/a refers to a prim that other.usda lacks"),
        (referring("@other.usda@", kind=""), "/a refers to a prim that other.usda lacks"),
        (prim("BasisCurves", "a", "int[] curveVertexCounts = [4]"), "the curves /a .* too few points"),
        (
            prim(
                "PointInstancer",
                "a",
                "int[] protoIndices = [0]",
                "point3f[] positions = [(0,0,0)]",
                "rel prototypes = </b>",
            ),
            "/a places a prototype that is not there",
        ),
    ],
)
def test_a_stage_that_may_lack_geometry_is_refused(body, cause):
    Path("other.usda").write_text('#usda 1.0\ndef Cube "part" {}')
    with pytest.raises(kdrender.KdrenderError, match=cause):
        stage(body + prim("Mesh", "whole", SQUARE))


@pytest.mark.parametrize(
    "body",
    [
        referring("@gone.usda@", kind="Material"),
        referring("@gone.usda@", kind="DomeLight"),
        referring("@gone.mtlx@</MaterialX>"),
        prim("Scope", "Looks", referring("@gone.usda@", kind="")),
        prim("Xform", "hidden", 'token visibility = "invisible"', referring("@gone.usda@", kind="")),
        referring("@gone.usda@", 'uniform token purpose = "guide"'),
        referring("</visuals/none>"),
        "(subLayers = [@metrics:UnitsAdjust-1.metricsAssembler@])\n",
    ],
)
def test_a_stage_that_lacks_no_geometry_is_drawn_with_a_warning(body):
    with pytest.warns(kdrender.KdrenderWarning, match="the layer|a part of /a"):
        assert stage(body + prim("Mesh", "whole", SQUARE)).counts[0] == 2
