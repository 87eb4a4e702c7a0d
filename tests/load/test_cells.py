"""Meshes of cells, which meshio reads: volumes show their boundary, and other files are found under our rules."""

from pathlib import Path

import meshio
import numpy as np
import pytest
from support.commands import refused
from support.loading import colors_of, corners_of, loaded, volume_of
from support.models import source_of

import kdrender
from kdrender.inputs import recording
from kdrender.load.formats.cells import reader
from kdrender.load.formats.cells.nastran import read_nastran
from kdrender.load.formats.cells.surface import CellBlock, visible_primitives
from kdrender.shapes.primitive import LINE, TRIANGLE

CUBE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)], float)
TETRAHEDRA = np.array([(0, 1, 3, 4), (1, 2, 3, 6), (1, 4, 5, 6), (3, 4, 6, 7), (1, 3, 4, 6)])  # wound both ways
NODES = "1, 0, 0, 0\n2, 1, 0, 0\n3, 0, 1, 0\n4, 0, 0, 1\n"
ELEMENT = "*ELEMENT, TYPE=C3D4\n1, 1, 2, 3, 4\n"


@pytest.mark.parametrize("name", ["a.vtk", "a.vtu", "a.msh", "a.mesh", "a.inp", "a.nas", "a.node", "a.xml", "a.dat"])
def test_a_volume_shows_its_boundary(name):
    meshio.write_points_cells(name, CUBE, {"tetra": TETRAHEDRA}, file_format="gmsh22" if name == "a.msh" else None)
    corners = corners_of(loaded(name))
    assert len(corners) == 12 and volume_of(corners) == pytest.approx(1)


def test_mixed_cells_share_their_faces_and_markers_add_nothing():
    points = np.vstack([CUBE, [(0.5, 0.5, 2), (2, 0, 0), (2, 0, 1)]])
    cells = {
        "hexahedron": [range(8)],
        "pyramid": [(4, 5, 6, 7, 8)],
        "wedge": [(1, 9, 2, 5, 10, 6)],
        "quad": [(0, 1, 2, 3)],
        "line": [(1, 0)],
        "vertex": [(0,)],
    }
    red = np.full((len(points), 3), (255, 0, 0), np.uint8)
    meshio.write_points_cells("a.vtu", points, {name: np.array(rows) for name, rows in cells.items()}, {"RGB": red})
    model = loaded("a.vtu")
    assert model.counts == [8 + 4 + 6, 0, 0, 0]
    assert volume_of(corners_of(model)) == pytest.approx(1 + 1 / 3 + 1 / 2)
    assert (colors_of(model) == (255, 0, 0)).all()


def test_a_cell_whose_nodes_lie_off_its_edges_is_drawn_straight_beside_a_beam():
    cells = {"triangle6": np.array([range(6)]), "line": np.array([(0, 7)])}
    meshio.write_points_cells("a.vtu", CUBE, cells)
    with pytest.warns(kdrender.KdrenderWarning, match="higher order"):
        assert [part.prototype.count for part in loaded("a.vtu").parts] == [1, 1]


@pytest.mark.parametrize(
    ("card", "corners", "edges", "triangles"),
    [
        ("CTETRA", [0, 1, 3, 4], "01 12 20 03 13 23", 16),
        ("CPYRAM", [0, 1, 2, 3, 6], "01 12 23 30 04 14 24 34", 22),
        ("CPENTA", [0, 3, 1, 4, 7, 5], "01 12 20 03 14 25 34 45 53", 26),
        ("CHEXA", range(8), "01 12 23 30 04 15 26 37 45 56 67 74", 36),
    ],
)
def test_a_volume_of_the_second_order_is_closed_and_passes_through_its_nodes(card, corners, edges, triangles):
    corners = CUBE[list(corners)]
    middles = corners[[list(map(int, edge)) for edge in edges.split()]].mean(1)
    points = np.vstack([corners, middles + 0.1 * (middles - corners.mean(0))])
    deck = "".join(f"GRID,{number},,{x},{y},{z}\n" for number, (x, y, z) in enumerate(points, 1))
    deck += f"{card},1,1," + ",".join(map(str, range(1, len(points) + 1)))
    source = source_of(written("a.bdf", deck))
    faces = visible_primitives(source, *read_nastran(source, deck))[TRIANGLE]
    sides = set(zip(faces.ravel(), np.roll(faces, 1, axis=1).ravel(), strict=True))
    assert len(sides) == 3 * triangles and sides == {side[::-1] for side in sides}
    assert len(np.unique(faces)) == len(points) and volume_of(points[faces]) > 0


def test_curved_and_straight_cells_may_be_mixed():
    points = np.array([(0, 0, 0), (2, 0, 0), (0, 2, 0), (1, -0.5, 0), (1, 1, 0), (0, 1, 0), (2, 2, 0), (1, 1, 0.2)])
    cells = {"triangle6": range(6), "triangle": (1, 6, 2), "line3": (0, 6, 7), "line": (0, 1)}
    blocks = [CellBlock(name, [list(nodes)]) for name, nodes in cells.items()]
    found = visible_primitives(source_of(written("a.vtu", "")), points, blocks)
    a, b, c = points[found[TRIANGLE]].swapaxes(0, 1)
    assert abs(np.cross(b - a, c - a)).sum() / 2 == 2 + 0.5 + 2
    assert found[LINE].tolist() == [[0, 7], [7, 6]]


def test_a_legacy_grid_shows_a_scalar():
    meshio.write_points_cells("a.vtk", CUBE, {"tetra": TETRAHEDRA}, {"heat": CUBE[:, 0]})
    (scale,) = loaded("a.vtk", scalar="heat").description.color_scales
    assert (scale.low, scale.high) == (0, 1)


def written(name, text):
    Path(name).write_text(text)
    return name


def polydata(is_binary, has_offsets):
    def numbers(values, dtype):
        return (np.array(values, dtype).tobytes() if is_binary else " ".join(map(str, values)).encode()) + b"\n"

    version = b"5.1" if has_offsets else b"3.0"
    data = b"# vtk DataFile Version %s\n\n%s\nDATASET POLYDATA\n" % (version, b"BINARY" if is_binary else b"ASCII")
    data += b"POINTS 8 float\n" + numbers(CUBE.ravel().tolist(), ">f4") + b"METADATA\nINFORMATION 0\n\n"
    for section, cell in ((b"LINES", [0, 6, 1]), (b"POLYGONS", [0, 1, 2, 3]), (b"TRIANGLE_STRIPS", [4, 5, 7, 6])):
        if has_offsets:
            data += b"%s 2 %d\nOFFSETS vtktypeint64\n" % (section, len(cell)) + numbers([0, len(cell)], ">i8")
            data += b"CONNECTIVITY vtktypeint64\n" + numbers(cell, ">i8")
        else:
            data += b"%s 1 %d\n" % (section, len(cell) + 1) + numbers([len(cell), *cell], ">i4")
    return data


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("has_offsets", [False, True])
def test_polydata_is_read(is_binary, has_offsets):
    Path("a.vtk").write_bytes(polydata(is_binary, has_offsets) + b"POINT_DATA 8\n")
    model = loaded("a.vtk", line_radius=0.1)
    a, b, c = corners_of(model).swapaxes(0, 1)
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 1]] * 4 and model.counts[LINE] == 2


@pytest.mark.parametrize(
    ("is_binary", "colors"),
    [(False, b"1 0 0 0 1 0\n0 0 1\n"), (True, bytes([255, 0, 0, 0, 255, 0, 0, 0, 255]))],
    ids=["text", "binary"],
)
def test_polydata_has_the_colours_of_its_cells(is_binary, colors):
    Path("a.vtk").write_bytes(polydata(is_binary, False) + b"CELL_DATA 3\nCOLOR_SCALARS paint 3\n" + colors)
    model = loaded("a.vtk", line_radius=0.1)
    by_height = zip(corners_of(model)[:, 0, 2].tolist(), colors_of(model).tolist(), strict=True)
    assert sorted(by_height) == [(0, [0, 255, 0])] * 2 + [(1, [0, 0, 255])] * 2
    assert colors_of(model, LINE).tolist() == [[255, 0, 0]] * 2


def test_a_legacy_grid_has_the_colours_of_its_points():
    meshio.write_points_cells("a.vtk", CUBE, {"tetra": TETRAHEDRA}, binary=False)
    with Path("a.vtk").open("a") as file:
        print("POINT_DATA 8\nCOLOR_SCALARS paint 3", *CUBE.ravel(), sep="\n", file=file)
    model = loaded("a.vtk")
    assert (colors_of(model) == 255 * corners_of(model)[:, 0]).all()


def test_a_boundary_has_the_colours_of_its_cells():
    levels = np.arange(5).repeat(3).reshape(5, 3) / 255
    meshio.write_points_cells("a.vtu", CUBE, {"tetra": TETRAHEDRA}, cell_data={"RGB": [levels]})
    model = loaded("a.vtu")
    for corners, (cell, _, _) in zip(corners_of(model).tolist(), colors_of(model), strict=True):
        assert all(corner in CUBE[TETRAHEDRA[cell]].tolist() for corner in corners)


def test_a_grid_that_would_lose_its_voxels_is_refused():
    meshio.write_points_cells("a.vtu", CUBE, {"triangle": [(0, 1, 2)], "hexahedron": [range(8)]}, binary=False)
    Path("a.vtu").write_text(Path("a.vtu").read_text().replace("\n12\n", "\n11\n"))
    refused("build", "a.vtu", naming=["a.vtu", "type 11"])


def test_polydata_that_is_cut_short_is_refused():
    Path("a.vtk").write_bytes(polydata(False, False)[:-4])
    refused("build", "a.vtk", naming=["a.vtk", "truncated"])


def test_an_include_is_read_only_from_the_allowed_folders():
    Path("model").mkdir()
    Path("nodes.inp").write_text(NODES)
    Path("model/a.inp").write_text(f"*NODE\n*Include, input=../nodes.inp\n{ELEMENT}")
    refused("build", "model/a.inp", naming=["nodes.inp", "--asset-root"])
    with recording() as inputs:
        assert loaded("model/a.inp", asset_root=".").counts[0] == 4
    assert {path.name for path in inputs.files} == {"a.inp", "nodes.inp"}


def test_what_meshio_would_misread_is_refused():
    Path("a.inp").write_text(f"*NODE\n{NODES}{ELEMENT}" * 2)
    refused("build", "a.inp", naming=["a.inp", "several parts"])
    meshio.write_points_cells("a.vtu", CUBE, {"tetra": TETRAHEDRA})
    before, piece = Path("a.vtu").read_text().split("<Piece")
    piece, after = piece.split("</Piece>")
    Path("a.vtu").write_text(before + f"<Piece{piece}</Piece>" * 2 + after)
    refused("build", "a.vtu", naming=["a.vtu", "several pieces"])


def test_a_parser_that_waits_for_the_rest_of_a_file_is_stopped(monkeypatch):
    monkeypatch.setattr(reader, "_SECONDS", 3)
    Path("a.node").write_text("# and nothing else\n")
    Path("a.ele").write_text("1 4 0\n")
    refused("build", "a.node", naming=["a.node", "truncated"])


@pytest.mark.parametrize(
    ("written", "name"), [("a.nas", "a.dat"), ("a.vtu", "a.vtk"), ("a.vtk", "a.vtu"), ("a.avs", "a.inp")]
)
def test_an_ending_that_serves_several_formats_goes_by_the_content(written, name):
    meshio.write_points_cells(written, CUBE, {"tetra": TETRAHEDRA})
    Path(written).rename(name)
    assert volume_of(corners_of(loaded(name))) == pytest.approx(1)


def test_gmshs_first_version_is_read():
    nodes = "$NOD\n4\n7 0 0 0\n2 1 0 0\n30 0 1 0\n4 0 0 1\n$ENDNOD\n"
    text = f"{nodes}$ELM\n2\n1 1 1 1 2 7 2\n2 4 1 1 4 7 2 30 4\n$ENDELM\n"
    Path("a.msh").write_text(text)
    model = loaded("a.msh")
    assert model.counts == [4, 0, 0, 0] and volume_of(corners_of(model)) == pytest.approx(1 / 6)
    Path("a.msh").write_text(text[:-12])
    refused("build", "a.msh", naming=["a.msh", "truncated"])


def test_nastrans_bulk_data_is_read_in_each_form_of_field_and_needs_no_heading():
    Path("a.bdf").write_text(
        "CORD2C,1,,5.,0.,0.,5.,0.,1.\n,6.,0.,0. $ which no GRID uses\n"
        "grid,1\n"
        "GRID    2       0       2.+1    -5.-1\n"
        f"GRID*   {3:<16}{'':16}{'1.0D0':16}{'2.':16}*A\n*A      3.\n"
        f"CTRIA3* {1:<16}{1:<16}{1:<16}{2:<16}\n*       {3:<16}45.\n"
    )
    assert corners_of(loaded("a.bdf")).tolist() == [[[0, 0, 0], [20, -0.5, 0], [1, 2, 3]]]


def test_nastrans_points_are_placed_by_their_coordinate_systems():
    Path("a.bdf").write_text(
        "CORD2R,1,,10.,0.,0.,10.,0.,2.,+A\n+A,10.,3.,1.\n"  # its x is the basic y, and its y the basic -x
        "CORD2C,2,1,0.,0.,5.,0.,0.,6.\n,1.,0.,5.\n"
        "CORD1S,3,7,8,9\nGRID,7,0,0.,0.,1.\nGRID,8,0,1.,0.,1.\nGRID,9,0,0.,1.,1.\n"  # its z is the basic x
        "GRDSET,,1\nGRID,1,,1.,2.,3.\nGRID,2,2,2.,90.,1.\nGRID,3,3,2.,60.,90.\n"
        "CTRIA3,1,1,1,2,3\n"
    )
    np.testing.assert_allclose(corners_of(loaded("a.bdf")), [[(8, 1, 3), (8, 0, 6), (1, 0, 1 + 3**0.5)]], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.bdf", "GRID,1,4,0.,0.,0.\n", "coordinate system 4"),
        ("a.bdf", "CORD1R,4,1,1,1\nGRID,1,4,0.,0.,0.\n", "itself"),
        ("a.bdf", "BEGIN BULK\nGRID,1\n", "no ENDDATA"),
        ("a.bdf", "GRID,1\nCROD,1,1,1,2\n", "GRID 2"),
        ("a.bdf", "GRID,1\nCHEXCZ,1,1,1\n", "CHEXCZ elements cannot be drawn"),
        ("a.msh", "$NOD\n1\n1 0 0 0\n$ENDNOD\n$ELM\n1\n1 999 1 1 1 1\n$ENDELM\n", "type 999 cannot be drawn"),
        ("a.bdf", "STARTFONT 2.1\n", "no GRID"),
        ("a.inp", "*NODE\n*NGEN\n", "NGEN"),
        ("a.dat", "1 2 3\n", "neither Tecplot"),
        ("a.vtk", '<VTKFile type="PolyData"/>', "PolyData"),
        ("a.mesh", "MFEM mesh v1.0\n", "MFEM"),
    ],
)
def test_a_refusal_gives_the_true_cause(name, text, cause):
    Path(name).write_text(text)
    refused("build", name, naming=[name, cause])
