"""What a slicer makes of a project: the items that it prints, their holes, and their colours by height."""

import numpy as np
import pytest
import trimesh
from support.loading import loaded, paths_of
from support.models import source_of
from test_3mf import FILAMENTS, moved, package, plate_of, setting, with_two_digits_changed
from test_cases import BLUE, GREEN, RED, albedo

import kdrender
from kdrender.load.mesh_file import read_mesh_file

DOWN = (0, 0, -1)
PLATE = [(0, 0, 0), (4, 4, 2)]
PEG = [(0.5, 0.5, -1), (1.5, 1.5, 3)]
MIXTURE = '{"filament_colour": ["#FF0000"], "mixed_filament_definitions": "1,1,1,1,50"}'
PRUSA_FILAMENTS = {"Metadata/Slic3r_PE.config": "; filament_colour = #FF0000;#00FF00\n; layer_height = 0.4\n"}


def boxes(key, *bounds, paint="", faces=slice(None)):
    """Return an object whose mesh is some boxes. `paint` goes on every triangle."""
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in bounds])
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in mesh.vertices)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}" {paint}/>' for a, b, c in mesh.faces[faces])
    return f'<object id="{key}"><mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh></object>'


def holed(part, negative, placement="1 0 0 0 1 0 0 0 1 0 0 0", role='subtype="negative_part">'):
    """Write a Bambu project in which a green part and a negative one come before a plain box at x = 10."""
    components = f'<component objectid="1"/><component objectid="2" transform="{placement}"/>'
    parts = f'{setting("extruder", 2)}<part id="1"/><part id="2" {role}</part>'
    config = {"Metadata/model_settings.config": f'<config><object id="3">{parts}</object></config>'}
    resources = f'{part}{negative}<object id="3"><components>{components}</components></object>{boxes(4, PLATE)}'
    return package(resources, moved("item", 3) + moved("item", 4, x=10), **FILAMENTS | config)


def side_colors(scene, x, heights):
    """Return the albedo of the wall at y = 0, at some heights."""
    views = ({"eye": (x, -9, z), "target": (x, 0, z), "ortho": 1e-4, "up": "+Z", "ground": False} for z in heights)
    return [kdrender.render(scene, resolution=1, spp=0, aov="albedo", **view).aovs["albedo"][0, 0] for view in views]


@pytest.mark.parametrize(("first", "faces"), [("1", [True, False]), ("0", [True, True])])
def test_an_item_that_is_not_printed_is_left_out_unless_all_are(first, faces):
    build = moved("item", 1).replace("/>", f' printable="{first}"/>')
    build += moved("item", 1, x=10).replace("/>", ' printable="0"/>')
    assert kdrender.build(package(boxes(1, PLATE), build)).occluded([(1, 2, 9), (11, 2, 9)], DOWN).tolist() == faces


def test_a_mirrored_negative_part_cuts_its_hole_and_leaves_the_paint_and_the_other_faces():
    painted = boxes(1, PLATE, paint='paint_color="0C8403"')
    places = [(0.2, 2.3), (3.7, 0.4), (2.1, 1.8), (1.8, 3.6), (0.3, 0.2), (3.1, 3.4), (1.7, 0.9)]
    whole = kdrender.build(holed(painted, boxes(2, PEG), "1 0 0 0 1 0 0 0 1 0 7 0"))
    scene = kdrender.build(holed(painted, boxes(2, PEG), "-1 0 0 0 1 0 0 0 1 2 0 0"))
    assert scene.describe()["area"] == pytest.approx(whole.describe()["area"] - 2 + 8)
    rays = [(1, 1.1, 9), (3, 2, 9), (11, 2, 9)]
    hole, cut, other = scene.intersect(rays, DOWN).face
    assert (hole, other) == (-1, whole.intersect(rays, DOWN).face[2]) and cut >= 36

    before = np.array([albedo(whole, *place) for place in places])
    assert len(np.unique(before.round(), axis=0)) == 3
    np.testing.assert_allclose([albedo(scene, *place) for place in places], before, atol=1e-3)


def test_the_walls_of_a_pocket_have_the_part_s_filament():
    scene = kdrender.build(holed(boxes(1, PLATE, paint='paint_color="4"'), boxes(2, [(1, 1, 1), (2, 2, 3)])))
    np.testing.assert_allclose([albedo(scene, 1.5, 1.4), albedo(scene, 3, 2)], [GREEN, RED], atol=1e-3)


@pytest.mark.parametrize(
    ("paint", "filament", "bounds", "colors"),
    [
        ("", 3, PEG, [BLUE, GREEN]),
        ("", 3, [(0.5, 0.5, 1), (1.5, 1.5, 2)], [BLUE, GREEN]),
        ("", 3, [(-1, -1, -1), (5, 5, 5)], [BLUE, BLUE]),
        ("", 0, PEG, [GREEN, GREEN]),
        ('paint_color="4"', 3, PEG, [RED, RED]),
    ],
    ids=["through", "flush", "around", "no filament", "under paint"],
)
def test_a_modifier_gives_its_filament_to_what_it_overlaps(paint, filament, bounds, colors):
    role = f'subtype="modifier_part">{setting("extruder", filament)}'
    scene = kdrender.build(holed(boxes(1, PLATE, paint=paint), boxes(2, bounds), role=role))
    np.testing.assert_allclose([albedo(scene, 1, 1.1), albedo(scene, 3, 2)], colors, atol=1e-3)
    np.testing.assert_allclose(scene.describe()["bounds"], [(0, 0, 0), (14, 4, 2)])


def test_a_modifier_on_an_open_mesh_gets_a_warning():
    role = f'subtype="modifier_part">{setting("extruder", 3)}'
    with pytest.warns(kdrender.KdrenderWarning, match="a modifier's filament is not shown"):
        loaded(holed(boxes(1, PLATE, faces=slice(1, None)), boxes(2, PEG), role=role))


def test_the_named_parts_of_an_object_lie_inside_it():
    parts = "".join(f'<part id="{key}">{setting("name", name)}</part>' for key, name in ((1, "plate"), (2, "peg")))
    config = f'<config><object id="3">{setting("name", "stand")}{parts}</object></config>'
    stand = '<object id="3"><components><component objectid="1"/><component objectid="2"/></components></object>'
    resources = boxes(1, PLATE) + boxes(2, PEG) + stand
    model = loaded(package(resources, moved("item", 3), **{"Metadata/model_settings.config": config}))
    assert model.objects.names == ["stand"]
    assert paths_of(model) == ["stand/plate", "stand/peg"]


def test_a_negative_part_in_a_gap_changes_no_face():
    part = boxes(1, [(0, 0, 0), (0.5, 4, 2)], [(3, 0, 0), (4, 4, 2)])
    scene = kdrender.build(holed(part, boxes(2, PEG)))
    assert scene.describe()["triangles"] == 36 and scene.intersect((0.2, 1, 9), DOWN).face < 12


def test_a_hole_in_an_open_mesh_is_refused():
    with pytest.raises(kdrender.KdrenderError, match="negative part, but is not a closed solid"):
        kdrender.build(holed(boxes(1, PLATE, faces=slice(1, None)), boxes(2, PEG)))


@pytest.mark.parametrize(
    ("kind", "filaments", "loss"),
    [
        ("modifier_part", {}, "does not give their filaments' colours"),
        ("normal_part", {}, "does not give their filaments' colours"),
        ("normal_part", {"Metadata/project_settings.config": MIXTURE}, "mixed filaments"),
    ],
)
def test_a_filament_that_is_not_shown_gets_a_warning(kind, filaments, loss):
    parts = f'<part id="1"/><part id="1" subtype="{kind}">{setting("extruder", 2)}</part>'
    config = {"Metadata/model_settings.config": f'<config><object id="2">{parts}</object></config>'}
    resources = f'{boxes(1, PLATE)}<object id="2"><components>{moved("component", 1) * 2}</components></object>'
    with pytest.warns(kdrender.KdrenderWarning, match=loss):
        read_mesh_file(source_of(package(resources, moved("item", 2), **filaments | config)))


def bambu_changes(plate, *layers):
    events = "".join(
        f'<layer top_z="{top}" type="{kind}" extruder="{to}" color="#0000FF"/>' for top, kind, to in layers
    )
    changes = f'<custom_gcodes_per_layer><plate><plate_info id="{plate}"/>{events}</plate></custom_gcodes_per_layer>'
    return {"Metadata/custom_gcode_per_layer.xml": changes}


def test_a_plate_changes_its_filament_above_a_height_and_no_face_is_split():
    config = {"Metadata/model_settings.config": f"<config>{plate_of((1, 0))}{plate_of((1, 1))}</config>"}
    changes = bambu_changes(2, (2.2, 2, 3), (1.2, 2, 2), (0.6, 1, 3))  # the last is a pause
    source = package(boxes(1, PLATE), moved("item", 1) + moved("item", 1, x=10), **FILAMENTS | config | changes)
    scene = kdrender.build(source, plate="all")
    assert scene.describe()["triangles"] == 24
    np.testing.assert_allclose(side_colors(scene, 11, [0.9, 1.2]), [RED, GREEN], atol=1e-3)
    np.testing.assert_allclose([albedo(scene, 1, 2), albedo(scene, 11, 2)], [RED, GREEN], atol=1e-3)


def test_a_plate_with_several_filaments_turns_to_no_other():
    resources = boxes(1, PLATE) + boxes(2, PLATE, paint='paint_color="8"')
    source = package(resources, moved("item", 1) + moved("item", 2, x=10), **FILAMENTS | bambu_changes(1, (1, 2, 3)))
    np.testing.assert_allclose(albedo(kdrender.build(source), 1, 2), RED, atol=1e-3)


def prusa_project():
    """Return the parts of a project that is green from 0.4 to 0.8, and blue from 1.2 on."""
    bed = '<custom_gcodes_per_print_z bed_idx="%d"><code print_z="1.6" type="0" extruder="1" color="%s"/>'
    beds = "".join(bed % pair + "</custom_gcodes_per_print_z>" for pair in enumerate(["#0000FF", "#FFFFFF"]))
    heights = '<range min_z="0.4" max_z="0.8"><option opt_key="extruder">2</option></range>'
    return PRUSA_FILAMENTS | {
        "Metadata/Prusa_Slicer_custom_gcode_per_print_z.xml": '<?xml version="1.0" encoding="utf-8"?>\n' + beds,
        "Metadata/Prusa_Slicer_layer_config_ranges.xml": f'<objects><object id="1">{heights}</object></objects>',
    }


def test_prusa_s_colour_changes_and_height_ranges():
    scene = kdrender.build(package(boxes(1, PLATE), **prusa_project()))
    np.testing.assert_allclose(side_colors(scene, 1, [0.3, 0.7, 1.1, 1.5]), [RED, GREEN, RED, BLUE], atol=1e-3)


@pytest.mark.filterwarnings("ignore::kdrender.KdrenderWarning")
def test_damaged_changes_and_negative_parts_load_or_get_our_own_error(rng):
    volumes = '<volume firstid="0" lastid="11"/><volume firstid="12" lastid="23">%s</volume>'
    config = f'<config><object id="1">{volumes % setting("volume_type", "NegativeVolume")}</object></config>'
    whole = prusa_project() | {"Metadata/Slic3r_PE_model.config": config, "mesh": boxes(1, PLATE, PEG)}
    for _ in range(100):
        victim = rng.choice(list(whole))
        parts = whole | {victim: with_two_digits_changed(whole[victim].encode(), rng).decode()}
        try:
            assert read_mesh_file(source_of(package(parts.pop("mesh"), **parts))).counts[0] >= 24
        except kdrender.KdrenderError as error:
            assert str(error).startswith("a.3mf: ")
