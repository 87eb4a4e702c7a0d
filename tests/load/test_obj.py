"""Tests of the streamed OBJ parser: its numbers, its blocks and its messages."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import trimesh
from support.commands import refused
from support.loading import corners_of, loaded, material_colors_of
from support.scenery import save_texture
from support.shapes import lumpy_ball
from test_cases import albedo

import kdrender
from kdrender.load.formats.obj import blocks, parser
from kdrender.load.parsing import spool
from kdrender.shapes.primitive import LINE

QUAD = "v 0 0 0\nv 2 0 0\nv 2 1 0\nv 0 1 0\nvt 0 0\n"


@pytest.mark.parametrize("style", ["{!r}", "{:.6f}", "{:.17g}", "{:.18e}", "{:+.9E}", "{:.25f}"])
def test_a_number_is_the_one_that_python_reads(style, rng):
    numbers = rng.normal(size=30_000) * 10.0 ** rng.integers(-40, 40, 30_000)
    words = [*map(style.format, numbers.tolist()), "1.", ".5", "-0", "1e22", "9007199254740993", "00012e-003"]
    text = ("v {} {} {}\n" * (len(words) // 3)).format(*words).encode()
    block = parser.Block.with_room_for(len(text))
    assert parser.parse_lines(np.frombuffer(text, np.uint8), 0, block) == len(text)
    assert block.vertices[: len(words) // 3, :3].ravel().tolist() == list(map(float, words))


def test_any_bytes_keep_the_kernel_inside_its_arrays(rng):
    pieces = np.array(
        [*"vvvfff  \n\n\n//-.#\\e0123", "vt ", "vn ", "\nv 1 2 3", "\nf 1 1 1", "\nvt 1", "nan", "\0", "9" * 30]
    )
    for _ in range(3000):
        text = ("".join(rng.choice(pieces, rng.integers(30))) + "\n").encode()
        block = parser.Block.with_room_for(len(text))
        data = np.frombuffer(text + b"7" * 9, np.uint8)[:-9]  # digits lie in wait beyond its end
        at = parser.parse_lines(data, 0, block)
        while at < len(text):
            next_line = text.index(b"\n", at) + 1
            at = parser.parse_lines(data, next_line, block)
        assert at == len(text)
        tables = block.vertices, block.uvs, block.normals, block.corners, block.sizes
        assert all(count <= len(rows) for count, rows in zip(block.counts, tables, strict=False))


def test_no_size_of_block_or_spool_changes_the_file(monkeypatch, rng):
    ball = lumpy_ball(3)
    ball.visual = trimesh.visual.TextureVisuals(rng.random((len(ball.vertices), 2)), image=None)
    ball.export("a.obj", include_normals=True)
    with Path("a.obj").open("a") as file:
        file.write("\no more\nusemtl none\nv 0 0 3 1 0 0\nv 1 0 3\nv 1 1 3\nv 0 1 3\nf -4 -3 \\\n -2 -1\n")
    whole = kdrender.build("a.obj", "whole.kdt")
    monkeypatch.setattr(blocks, "_BLOCK", 50)
    monkeypatch.setattr(spool, "_HELD", 100)
    kdrender.build("a.obj", "parts.kdt")
    assert Path("whole.kdt").read_bytes() == Path("parts.kdt").read_bytes()
    assert whole.describe()["area"] == pytest.approx(ball.area + 1)
    assert whole.objects[-1] == "more"


@pytest.mark.parametrize(
    ("line", "naming"),
    [
        ("f 1 2 9", "line 7 has an index out of range"),
        ("f 1 2 -5", "line 7 has an index out of range"),
        ("f 1 2 x", "line 7 is malformed"),
        ("v 1 2", "line 7 is malformed"),
        ("surf 0 1 0 1 1 2 3 4", "free-form surfaces cannot be drawn"),
        ("v 1 2,5 3", "line 7 has a decimal comma"),
    ],
)
def test_a_message_has_the_line(line, naming, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", 16)
    Path("a.obj").write_text(f"{QUAD}f 1 2 3\n{line}\nf 1 3 4\n")
    refused("build", "a.obj", naming=["a.obj", naming])


def test_an_unknown_keyword_gets_one_warning():
    Path("a.mtl").write_text("newmtl a\nKa 1 1 1\nKd 1 0 0\nshine 3\nnewmtl unused\ngloss 1\n")
    Path("a.obj").write_text(f"mtllib a.mtl\nusemtl a\n{QUAD}s 1\ng a b\nlod 3\nwarp 1\nwarp 2\nf 1 2 3\n")
    with warnings.catch_warnings(record=True, action="always") as caught:
        kdrender.build("a.obj")
    assert [str(warning.message).partition(" is ")[0] for warning in caught] == [
        "a.obj: the keyword warp on line 11",
        "a.obj: the keyword shine of a.mtl on line 4",
    ]


def test_vertex_colours_give_way_only_where_there_is_a_texture():
    Path("a.mtl").write_text(f"newmtl a\nmap_Kd {save_texture('t.png', [[[0, 0, 255]]])}\nnewmtl b\n")
    red = QUAD.replace(" 0\nv", " 0 1 0 0\nv")
    Path("a.obj").write_text(f"mtllib a.mtl\n{red}usemtl a\nf 1/1 2/1 3/1\nusemtl b\nf 1 3 4\n")
    assert np.allclose([albedo("a.obj", 1.5, 0.2), albedo("a.obj", 0.5, 0.8)], [(0, 0, 1), (1, 0, 0)], atol=1e-3)


def material_of(lines):
    save_texture("t.png", [[[128, 128, 255]]])
    Path("a.mtl").write_text(lines.replace("|", "\n") + "\n")
    Path("a.obj").write_text(f"mtllib a.mtl\nusemtl a\n{QUAD}f 1 2 3\n")
    (material,) = loaded("a.obj").description.materials
    return material


@pytest.mark.parametrize(
    ("lines", "slots"),
    [
        ("newmtl a|map_Ka t.png", {"color"}),
        ("newmtl a|map_Ka lost.png|map_Kd t.png", {"color"}),
        ("newmtl a|map_Ks t.png|map_Ns t.png|refl lost.png", {"specular_color", "roughness"}),
        ("newmtl a|illum 1|map_Ks lost.png|map_Ns lost.png", set()),
        ("newmtl a|Pr 1|Kt 1 1 1|map_Ps t.png", {"sheen"}),
        ("newmtl a|disp t.png", {"normal"}),
        ("newmtl a|map_opacity |map_d ", set()),
        ("# Blender 4.0|newmtl a|map_refl t.png", {"metallic"}),
    ],
)
def test_maps_fill_their_slots_with_no_warning(lines, slots):
    assert set(material_of(lines).maps) == slots


@pytest.mark.parametrize("illum", [4, 6, 7])
@pytest.mark.parametrize("lines", ["", "Ks 1 1 1", "d 1|Tr 0|Ni 1"])
def test_an_illumination_model_alone_makes_no_glass(illum, lines):
    material = material_of(f"newmtl a|Kd 0.8 0.8 0.8|illum {illum}|{lines}")
    assert material.type != "glass"
    assert material.alpha == "opaque"


@pytest.mark.parametrize("line", ["d 0.5", "Tr 1", "Ni 1.5", "Tf 1 1 1", "Kt 1 1 1"])
def test_any_sign_of_transparency_makes_a_refracting_model_glass(line):
    assert material_of(f"newmtl a|illum 7|{line}").type == "glass"


def test_materials_share_the_normals_of_one_bump_map():
    Path("a.mtl").write_text("".join(f"newmtl {name}\nbump {save_texture('t.png', [[[9, 9, 9]]])}\n" for name in "ab"))
    Path("a.obj").write_text(f"mtllib a.mtl\n{QUAD}usemtl a\nf 1 2 3\nusemtl b\nf 1 3 4\n")
    first, second = (material.maps["normal"].bitmap for material in loaded("a.obj").description.materials)
    assert first is second


def test_a_map_of_the_exponent_is_one_of_roughness_only_from_blender():
    assert material_of("newmtl a|Ns 30|map_Ns t.png").maps["roughness"].levels == (1, 0.5)
    assert material_of("# Blender MTL File|newmtl a|Ns 30|map_Ns t.png").maps["roughness"].levels == (0, 1)


def test_a_d_of_0_hides_a_material_unless_it_has_a_map_or_would_hide_the_model():
    assert material_of("newmtl a|d 0").opacity == 1
    Path("a.mtl").write_text("newmtl a\nd 0\nnewmtl b\nd 0\nmap_d t.png\n")
    Path("a.obj").write_text(f"mtllib a.mtl\n{QUAD}usemtl a\nf 1 2 3\nusemtl b\nf 1 3 4\n")
    assert [material.opacity for material in loaded("a.obj").description.materials] == [0, 1]


def test_a_face_of_two_corners_is_a_line_that_beside_triangles_must_be_asked_for():
    edges = f"{QUAD}v 5 5 5\nf 1/1 -1/1 # an edge\nf 1\nf 2 5"
    expected = [[[0, 0, 0], [5, 5, 5]], [[2, 0, 0], [5, 5, 5]]]
    Path("a.obj").write_text(edges)
    assert corners_of(loaded("a.obj"), LINE).tolist() == expected
    Path("a.obj").write_text(edges + "\nf 1 2 3\n")
    assert not loaded("a.obj").parts_of(LINE)
    assert corners_of(loaded("a.obj", line_radius=0.1), LINE).tolist() == expected


@pytest.mark.parametrize(
    ("header", "level"),
    [("# 3ds Max Wavefront OBJ Exporter", 1), ("# Alias OBJ\n# Exported from SketchUp", 1), ("# by hand", 0.5)],
)
def test_a_map_replaces_the_color_only_if_the_exporter_means_that(header, level):
    save_texture("t.png", [[(255, 255, 255)]])
    Path("m.mtl").write_text(f"{header}\nnewmtl m\nKd 0.5 0.5 0.5\nmap_Kd t.png\n# not from Blender\n")
    Path("m.obj").write_text(f"mtllib m.mtl\n{QUAD}usemtl m\nf 1/1 2/1 3/1\n")
    assert material_colors_of(loaded("m.obj")) == [(level,) * 3]


@pytest.mark.parametrize("illumination", [3, 6])
def test_blenders_metals_keep_their_color_and_roughness(illumination):
    terms = f"Ns 250\nKa 0.75 0.75 0.75\nKd 0.1 0 0\nKs 0.5 0.5 0.5\nNi 1.45\nillum {illumination}\n"
    Path("m.mtl").write_text(f"# Blender 4.0.1 MTL File\nnewmtl m\n{terms}")
    Path("m.obj").write_text(f"mtllib m.mtl\n{QUAD}usemtl m\nf 1 2 3\n")
    metal = loaded("m.obj").description.materials[0]
    assert (metal.type, metal.color, metal.metallic, metal.roughness) == ("pbr", (0.1, 0, 0), 0.75, 0.5)


def test_the_control_points_of_free_form_curves_are_not_taken_for_a_cloud():
    Path("a.obj").write_text("v 0 0 0\nv 1 1 0\nv 2 0 0\ncstype bezier\ndeg 2\ncurv 0 1 1 2 3\nend\n")
    refused("build", "a.obj", naming=["a.obj", "only free-form curves"])
