"""Tests of COLLADA's skins, morphs, hidden nodes and other files, and of what exporters have of their own."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.loading import chunks_of, corners_of, loaded
from support.scenery import save_texture

import kdrender
from kdrender.description.material import ALPHA, GREEN

TRIANGLE = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)])
DRAWN = '<instance_geometry url="#g"/>'
POSED = '<instance_controller url="#c"><skeleton>#hip</skeleton></instance_controller>'


def source(name, values, kind="float", stride=1):
    text = " ".join(map(str, np.ravel(values)))
    accessor = f'<technique_common><accessor stride="{stride}"/></technique_common>'
    return f'<source id="{name}"><{kind}_array>{text}</{kind}_array>{accessor}</source>'


def inputs(**sources):
    rows = enumerate(sources.items())
    return "".join(f'<input semantic="{key}" source="#{name}" offset="{offset}"/>' for offset, (key, name) in rows)


def geometry(name="g", corners=TRIANGLE):
    sources = source("p", corners, stride=3) + source("n", (0, 0, 1), stride=3)
    triangles = f'<triangles material="m">{inputs(VERTEX="v", NORMAL="n")}<p>0 0 1 0 2 0</p></triangles>'
    vertices = f"<vertices>{inputs(POSITION='p')}</vertices>"
    return f'<geometry id="{name}"><mesh>{sources}{vertices}{triangles}</mesh></geometry>'


def moved(x, y, z):
    matrix = np.eye(4)
    matrix[:3, 3] = x, y, z
    return matrix


def skin(counts="1 1 1", pairs="0 0 0 0 0 0", joints="a b", of="g"):
    """A skin whose mesh was bound at x = 1, with its second joint at y = 2. Its weights are 1 and 3."""
    sources = source("j", joints, "Name") + source("b", [np.eye(4), moved(0, -2, 0)]) + source("w", (1, 3))
    return (
        f'<controller id="c"><skin source="#{of}"><bind_shape_matrix>{" ".join(map(str, moved(1, 0, 0).ravel()))}'
        f"</bind_shape_matrix>{sources}<joints>{inputs(JOINT='j', INV_BIND_MATRIX='b')}</joints><vertex_weights>"
        f"{inputs(JOINT='j', WEIGHT='w')}<vcount>{counts}</vcount><v>{pairs}</v></vertex_weights></skin></controller>"
    )


def morph(method="NORMALIZED", name="c"):
    sources = source("t", "high", "IDREF") + source("mw", 0.25)
    targets = f"<targets>{inputs(MORPH_TARGET='t', MORPH_WEIGHT='mw')}</targets>"
    controller = f'<controller id="{name}"><morph source="#g" method="{method}">{sources}{targets}</morph></controller>'
    return geometry("high", TRIANGLE + np.array((0, 0, 8))) + controller


def skeleton(transform="<translate>0 0 10</translate>", name="hip", extra=""):
    knee = '<node sid="b"><translate>0 6 0</translate></node>'
    return f'<node id="{name}" sid="a">{transform}{knee}{extra}</node>'


def dae(nodes, library="", name="a.dae", asset="", shape=None):
    Path(name).parent.mkdir(exist_ok=True)
    body = f"<library>{shape or geometry()}{library}</library><visual_scene>{nodes}</visual_scene>"
    Path(name).write_text(f"<COLLADA><asset>{asset}</asset>{body}</COLLADA>")
    return name


def offsets(name, **options):
    """Return how far each corner of each placed triangle lies from where its geometry has it."""
    return (corners_of(loaded(name, **options)) - TRIANGLE).round(9).tolist()


@pytest.mark.parametrize("own", ["", "<translate>7 7 7</translate>", "<scale>1 0 1</scale>"])
def test_a_skin_blends_its_joints_whatever_its_own_node_does(own):
    nodes = f"{skeleton('', 'decoy')}{skeleton()}<node>{own}{POSED}</node>"
    name = dae(nodes, skin("1 2 1", "0 0  0 0 1 1  -1 0"))
    assert offsets(name) == [[[1, 0, 10], [1, 3, 10], [1, 0, 0]]]


def test_the_names_of_joints_may_have_spaces():
    nodes = skeleton().replace('"a"', '"left leg"').replace('"b"', '"left leg 2"') + f"<node>{POSED}</node>"
    name = dae(nodes, skin(pairs="0 0 1 0 1 0", joints="left leg left leg 2"))
    assert offsets(name) == [[[1, 0, 10], [1, 4, 10], [1, 4, 10]]]


def test_a_skin_turns_its_normals():
    (mesh,) = chunks_of(loaded(dae(f"{skeleton('<rotate>0 1 0 90</rotate>')}<node>{POSED}</node>", skin())))
    np.testing.assert_allclose(mesh.normals.corners(), [[(1, 0, 0)] * 3], atol=1e-9)


def test_a_rig_may_be_placed_twice():
    rig = f'<node id="rig">{skeleton()}<node>{POSED}</node></node>'
    nodes = "".join(f'<node><translate>{x} 0 0</translate><instance_node url="#rig"/></node>' for x in (10, 20))
    assert offsets(dae(nodes, skin() + rig)) == [[[11, 0, 10]] * 3, [[21, 0, 10]] * 3]


def test_a_skin_without_its_skeleton_keeps_its_bind_shape_and_one_without_a_joint_warns():
    assert offsets(dae(f"<node>{POSED}</node>", skin())) == [[[1, 0, 0]] * 3]
    with pytest.warns(kdrender.KdrenderWarning, match="some joints"):
        loaded(dae(f"{skeleton()}<node>{POSED}</node>", skin(joints="lost b")))


@pytest.mark.parametrize(("method", "expected"), [("NORMALIZED", TRIANGLE), ("RELATIVE", 1.25 * TRIANGLE)])
def test_a_morph_blends_its_targets(method, expected):
    corners = corners_of(loaded(dae(f"<node>{POSED}</node>", morph(method))))
    np.testing.assert_allclose(corners, [expected + np.array((0, 0, 2))])


def test_a_skin_of_a_morph_follows_hidden_joints_and_a_hidden_mesh_is_not_drawn():
    hidden = f"<node>{DRAWN}</node><extra><technique><visibility>0</visibility></technique></extra>"
    name = dae(f"{skeleton(extra=hidden)}<node>{POSED}</node>", morph(name="blend") + skin(of="blend"))
    assert offsets(name) == [[[1, 0, 12]] * 3]


@pytest.mark.filterwarnings("ignore::kdrender.KdrenderWarning")
def test_a_damaged_controller_is_read_or_refused(rng):
    text = Path(dae(f"{skeleton()}<node>{POSED}</node>", morph(name="blend") + skin(of="blend"))).read_text()
    words = re.split(r"(-?[\d.]+|(?<=\")#?\w+(?=\"))", text)
    refusals = 0
    for _ in range(200):
        changed = list(words)
        for place in rng.integers(len(words) // 2, size=4):
            changed[2 * place + 1] = rng.choice(["", "-1", "0", "7", "nan", "1e308", "9" * 18, "#c", "#g"])
        Path("a.dae").write_text("".join(changed))
        try:
            loaded("a.dae")
        except kdrender.KdrenderError:
            refusals += 1
    assert 0 < refusals < 200


def test_other_files_are_read_in_their_own_units_but_only_inside_the_allowed_folders():
    dae("", name="parts/shape.dae", asset='<unit meter="2"/>')
    dae("", '<node id="n"><instance_geometry url="shape.dae#g"/></node>', name="parts/wheel.dae")
    name = dae('<node><instance_node url="../parts/wheel.dae#n"/></node>', name="car/car.dae")
    np.testing.assert_allclose(corners_of(loaded(name, asset_root=".")), [2 * TRIANGLE])
    with pytest.raises(kdrender.KdrenderError, match=r"lies in another file.*--asset-root"):
        loaded(name)


def material_of(inputs, shader="lambert", extra="", tool=""):
    """The effect may name two images: `solid`, and `holed`, which has an alpha."""
    technique = f"<technique><{shader}>{inputs}</{shader}>{extra}</technique>"
    library = f'<effect id="e"><profile_COMMON>{technique}</profile_COMMON></effect>'
    library += '<material id="m"><instance_effect url="#e"/></material>'
    for name, alpha in (("solid", 255), ("holed", 0)):
        image = save_texture(f"{name}.png", [[[128, 128, 255, alpha]]])
        library += f'<image id="{name}"><init_from>{image}</init_from></image>'
    asset = f"<contributor><authoring_tool>{tool}</authoring_tool></contributor>"
    (material,) = loaded(dae(f"<node>{DRAWN}</node>", library, asset=asset)).description.materials
    return material


def test_a_bump_map_is_used():
    bump = '<extra><technique><bump><texture texture="solid"/></bump></technique></extra>'
    assert list(material_of("", extra=bump).maps) == ["normal"]


@pytest.mark.parametrize(
    ("tool", "diffuse", "mode", "transparent", "channel"),
    [
        ("SketchUp 23", "holed", None, None, ALPHA),
        ("SketchUp 23", "solid", None, None, None),
        ("Blender", "holed", None, None, None),
        ("Blender", "solid", "A_ONE", "solid", ALPHA),
        ("3ds Max", "holed", "A_ONE", "solid", GREEN),
        ("Maya", "holed", "RGB_ZERO", "holed", ALPHA),
        ("Maya", "solid", "RGB_ZERO", "solid", None),
    ],
)
def test_the_channel_that_cuts_holes_is_the_one_that_the_exporter_meant(tool, diffuse, mode, transparent, channel):
    inputs = f'<diffuse><texture texture="{diffuse}"/></diffuse>'
    if transparent:
        inputs += f'<transparent opaque="{mode}"><texture texture="{transparent}"/></transparent>'
    mask = material_of(inputs, tool=tool).maps.get("opacity")
    assert (mask and (mask.channel, mask.levels)) == (channel and (channel, (0, 1)))


def test_sketchup_has_srgb_colours_and_its_own_words_for_glass_and_for_edges():
    grey = "<color>0.5 0.5 0.5 1</color>"
    glass = (
        f"<diffuse>{grey}</diffuse><transparent>{grey}</transparent><transparency><float>0.75</float></transparency>"
    )
    old, other = material_of(glass, tool="Google SketchUp 6.0.515"), material_of(glass)
    assert (old.color[0], old.opacity, other.color[0], other.opacity) == pytest.approx((0.214, 0.25, 0.5, 0.75), 1e-3)
    edge = material_of(f'<transparent opaque="A_ONE">{grey}</transparent>', "constant", tool="SketchUp 23")
    assert (edge.color, edge.opacity) == (old.color, 1)


def test_a_model_is_never_wholly_invisible():
    assert material_of('<transparent opaque="RGB_ZERO"><color>1 1 1 1</color></transparent>').opacity == 1


def test_a_shape_that_is_not_defined_is_refused():
    for tag in ("geometry", "node", "controller"):
        with pytest.raises(kdrender.KdrenderError, match=f"the {tag} #gone on line 1 is not defined"):
            loaded(dae(f'<node>{DRAWN}<instance_{tag} url="#gone"/></node>'))
    with pytest.raises(kdrender.KdrenderError, match="has the target high, which is absent"):
        loaded(dae(f"<node>{POSED}</node>", morph().replace('id="high"', 'id="low"')))
