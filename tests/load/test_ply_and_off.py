"""Tests of the parsers of ASCII PLY and of OFF, beyond the stored cases."""

import struct
from pathlib import Path

import numpy as np
import pytest
from support.commands import refused
from support.loading import chunks_of, loaded
from support.shapes import lumpy_ball
from test_cases import BLUE, RED, albedo

import kdrender
from kdrender.load.formats.ply import binary

VERTICES = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n2 0 0\n"
INDICES = "property list uchar int vertex_indices\n"
COLOR = "property uchar red\nproperty uchar green\nproperty uchar blue\n"


def ply(*faces, properties=INDICES, vertices=VERTICES):
    """Write an ASCII PLY that has a line for each face, and return its name."""
    header = f"ply\nformat ascii 1.0\nelement vertex {len(vertices.splitlines())}\n"
    header += "property double x\nproperty double y\nproperty double z\n"
    header += f"element face {len(faces)}\n{properties}end_header\n"
    Path("a.ply").write_text(header + vertices + "\n".join(faces))
    return "a.ply"


def off(*faces, vertices=VERTICES):
    """Write an OFF that has a line for each face, and return its name."""
    Path("a.off").write_text(f"OFF\n{len(vertices.splitlines())} {len(faces)} 0\n" + vertices + "\n".join(faces))
    return "a.off"


def test_ascii_ply_and_off_hold_the_numbers_that_python_reads():
    ball = lumpy_ball(2)
    vertices = "".join(f"{x!r} {y!r} {z!r}\n" for x, y, z in ball.vertices.tolist())
    faces = [f"3 {a} {b} {c}" for a, b, c in ball.faces.tolist()]
    expected = kdrender.build(ball).describe()
    for name in (ply(*faces, vertices=vertices), off(*faces, vertices=vertices)):
        facts = kdrender.build(name).describe()
        assert (facts["bounds"], facts["area"]) == (expected["bounds"], expected["area"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: ply("4 0 1 2 3 255 0 0", "3 1 4 2 0 0 255", properties=INDICES + COLOR),
        lambda: ply("255 0 0 4 0 1 2 3", "0 0 255 3 1 4 2", properties=COLOR + INDICES),
        lambda: off("4 0 1 2 3 255 0 0", "3 1 4 2 0 0 1.0 0.5"),
    ],
)
def test_polygons_of_two_sizes_keep_their_colours(make):
    scene = kdrender.build(make())
    np.testing.assert_allclose([albedo(scene, 0.2, 0.8), albedo(scene, 1.2, 0.2)], [RED, BLUE], atol=1e-3)


@pytest.mark.parametrize(
    ("make", "naming"),
    [
        (lambda: ply("3 0 1 2", "3 0 2"), "its last line stops short"),
        (lambda: ply("3 0 1 2 9 9", "3 0 2 3 9 9 9", properties=INDICES + COLOR), "a line of face stops short"),
        (lambda: ply("3 0 1 x"), "line 15 holds something other than numbers"),
        (lambda: ply("nan 0 1 2"), "does not give the length of its vertex_indices"),
        (lambda: off("3 0 1 2", "3 0 2"), "a face stops short"),
        (lambda: off("3 0 1 2 red 0 0"), "holds something other than numbers: red 0 0"),
        (lambda: off("3 0 1 5"), "index out of range"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(make, naming):
    source = make()
    refused("build", source, naming=[source, naming])


def test_each_line_of_an_ascii_ply_gives_its_own_list_length():
    header = "ply\nformat ascii 1.0\nelement vertex 5\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    Path("a.ply").write_text(header + "0 0 0\n1 0 0\n1 1 0\n0 1 0\n2 0 0\n3 1 4 2 0\n4 0 1 2 3\n")
    assert kdrender.build("a.ply").describe()["area"] == pytest.approx(1.5)


@pytest.mark.parametrize("write", [ply, off])
def test_a_few_lines_past_the_headers_counts_are_ignored_and_many_are_refused(write):
    with pytest.warns(kdrender.KdrenderWarning, match="1 lines follow"):
        assert kdrender.build(write("3 0 1 2\n3 0 2 3")).describe()["triangles"] == 1
    refused("build", write("3 0 1 2\n" * 9), naming=["8 lines follow", "counts are wrong"])


def test_a_binary_ply_may_be_padded_but_may_not_hide_faces():
    data = lumpy_ball(2).export(file_type="ply")
    Path("a.ply").write_bytes(data + bytes(5000))
    assert kdrender.build("a.ply").describe()["triangles"] == 320
    Path("a.ply").write_bytes(data.replace(b"face 320", b"face 100"))
    refused("build", "a.ply", naming=["a.ply", "counts are wrong"])


@pytest.mark.parametrize(("order", "name"), [("<", "little"), (">", "big")])
def test_a_binary_ply_is_the_ascii_one_whether_or_not_a_chunks_polygons_are_alike(order, name, monkeypatch):
    monkeypatch.setattr(binary, "CHUNK", 2)
    polygons = [(0, 1, 2), (1, 4, 2), (0, 1, 2, 3), (3, 0, 1, 2), (1, 4, 2), (0, 1, 2, 3), (), (0, 2, 3), (0, 1, 3)]
    lines = [f"{len(each)} {' '.join(map(str, each))} {number} 0 9" for number, each in enumerate(polygons)]
    text = Path(ply(*lines, properties=INDICES.replace("uchar", "ushort") + COLOR)).read_text()
    data = text[: text.index(VERTICES)].replace("ascii", f"binary_{name}_endian").encode()
    data += np.array(VERTICES.split(), f"{order}f8").tobytes()
    for number, each in enumerate(polygons):
        data += struct.pack(f"{order}H{len(each)}i3B", len(each), *each, number, 0, 9)
    Path("b.ply").write_bytes(data)
    (expected,), chunks = chunks_of(loaded("a.ply")), chunks_of(loaded("b.ply"))
    np.testing.assert_array_equal(np.concatenate([chunk.corners() for chunk in chunks]), expected.corners())
    np.testing.assert_array_equal(
        np.concatenate([chunk.colors.corners() for chunk in chunks]), expected.colors.corners()
    )


def test_a_faces_only_list_holds_its_indices_whatever_its_name():
    (chunk,) = chunks_of(loaded(ply("3 0 1 4", properties="property list uchar uint list\n")))
    assert chunk.corners()[0, :, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("alphas", "drawn"), [((255, 100), (255, 100)), ((0, 0), (255, 255)), ((255, 0), (255, 255)), ((1, 2), (255, 255))]
)
def test_an_alpha_is_an_opacity_only_if_it_is_graded(alphas, drawn):
    color = COLOR + "property uchar alpha\n"
    first, second = (f" 9 8 7 {alpha}" for alpha in alphas)
    by_face = loaded(ply("3 0 1 2" + first, "3 1 4 2" + second, properties=INDICES + color))
    vertices = "".join(line + (second if number else first) + "\n" for number, line in enumerate(VERTICES.splitlines()))
    text = Path(ply("3 0 1 2", "3 1 4 2", vertices=vertices)).read_text()
    Path("a.ply").write_text(text.replace("element face", color + "element face"))
    for model in (by_face, loaded("a.ply")):
        (chunk,) = chunks_of(model)
        assert chunk.colors.corners()[:, 0].tolist() == [[9, 8, 7, alpha] for alpha in drawn]
        assert (model.description.materials[0].alpha == "blend") == (min(drawn) < 255)


@pytest.mark.parametrize("alphas", [(255, 254, 255), (0, 0, 0, 128, 255)], ids=["rounded", "a scan with a patch"])
def test_an_alpha_that_a_filter_has_blurred_is_no_opacity(alphas):
    faces = [f"3 0 1 2 9 8 7 {alpha}" for alpha in alphas]
    model = loaded(ply(*faces, properties=INDICES + COLOR + "property uchar alpha\n"))
    assert model.description.materials[0].alpha != "blend"
