"""Models from arrays and from other libraries' objects, and the values, colours and radii that a mesh may have."""

import struct
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import laspy
import meshio
import numpy as np
import pytest
import trimesh
from support.loading import chunks_of, colors_of, corners_of, loaded, material_colors_of

import kdrender
from kdrender.load.assets.finder import Reach
from kdrender.load.assets.named import Assets
from kdrender.load.assets.textures import TextureStore
from kdrender.load.formats.cells.fields import polydata_field
from kdrender.load.formats.cells.polydata import read_polydata
from kdrender.load.radii import Radii
from kdrender.load.source import Source
from kdrender.load.values.scalars import Scalars
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.shapes.primitive import LINE, POINT

VERTICES = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (2, 0, 0)], float)
FACES = np.array([(0, 1, 2), (0, 2, 3), (1, 4, 2)])
POLYGONS = [[0, 1, 2, 3], [1, 4, 2]]
TETRAHEDRON = {"vertices": np.eye(4, 3), "faces": [(0, 1, 2), (0, 3, 1), (1, 3, 2), (2, 3, 0)]}
GREYS = ["#000000", "#ffffff"]


class Tensor:
    def __init__(self, numbers):
        self._numbers = np.asarray(numbers)

    def __array__(self, dtype=None, copy=None):
        return self._numbers


def scene(**keys):
    return {"meshes": [{"vertices": VERTICES, "faces": POLYGONS} | keys]}


def values_of(model):
    """Return the value at each corner of each triangle, as the texture coordinates have it."""
    (scale,) = model.description.color_scales
    shares = np.concatenate([chunk.uvs.corners()[..., 0] for chunk in chunks_of(model)])
    return scale.low + shares * (scale.high - scale.low)


@pytest.mark.parametrize(
    "given",
    [
        (VERTICES, FACES),
        [VERTICES.tolist(), FACES.tolist()],
        (VERTICES.astype(np.float16), FACES.astype(np.uint8)),
        (np.asfortranarray(VERTICES.astype(int)), FACES.astype(float)),
        (Tensor(VERTICES), Tensor(FACES)),
        (VERTICES, POLYGONS),
        [(VERTICES, FACES[:2]), (VERTICES, FACES[2:])],
        scene(),
        SimpleNamespace(points=VERTICES, faces=np.array([4, 0, 1, 2, 3, 3, 1, 4, 2])),
        SimpleNamespace(vertices=memoryview(VERTICES), triangles=memoryview(FACES), vertex_colors=[]),
        SimpleNamespace(vertex={"positions": Tensor(VERTICES)}, triangle={"indices": Tensor(FACES)}),
    ],
)
def test_every_form_of_a_mesh_gives_its_triangles(given):
    assert np.array_equal(corners_of(loaded(given)), VERTICES[FACES])


def test_the_textures_of_open3d_are_warned_of():
    def legacy(is_empty):
        return SimpleNamespace(
            vertices=VERTICES, triangles=FACES, textures=[SimpleNamespace(is_empty=lambda: is_empty)]
        )

    def tensors(maps):
        material = SimpleNamespace(texture_maps=maps)
        return SimpleNamespace(vertex={"positions": VERTICES}, triangle={"indices": FACES}, material=material)

    for textured in (legacy(is_empty=False), tensors({"albedo": object()})):
        with pytest.warns(kdrender.KdrenderWarning, match="its textures are left out"):
            loaded(textured)
    for plain in (legacy(is_empty=True), tensors({})):
        assert np.array_equal(corners_of(loaded(plain)), VERTICES[FACES])


def test_pyvista_has_z_up_as_its_files_do():
    assert loaded(SimpleNamespace(points=VERTICES, faces=np.array([3, 0, 1, 2]))).description.up == "+Z"
    assert loaded((VERTICES, FACES)).description.up == "+Y"


@pytest.mark.parametrize("indexing", ["xy", "ij"])
def test_heights_over_a_grid_have_z_up(indexing):
    def up_of(*coordinates):
        return loaded(np.stack(coordinates, axis=-1).reshape(-1, 3)).description.up

    x, y = np.meshgrid(range(1, 4), range(1, 5), indexing=indexing)
    assert up_of(x, y, x * y) == "+Z"
    assert up_of(x, x * y, y) == up_of(x, y, 0 * x) == "+Y"
    assert up_of(*np.meshgrid(*[range(1, 4)] * 3, indexing=indexing)) == "+Y"


def test_clouds_lines_and_strips():
    for given in (VERTICES, VERTICES.tolist(), [VERTICES[:2], VERTICES[2:]], (VERTICES, None), Tensor(VERTICES)):
        assert np.array_equal(corners_of(loaded(given), POINT)[:, 0], VERTICES)
    cloud = SimpleNamespace(points=VERTICES, colors=np.tile((1, 0.5, 0), (5, 1)))
    assert colors_of(loaded(cloud), POINT).tolist() == [[255, 128, 0]] * 5
    assert np.array_equal(corners_of(loaded((VERTICES, FACES[:, :2])), LINE), VERTICES[FACES[:, :2]])
    strip = SimpleNamespace(points=VERTICES, faces=[], lines=[2, 3, 4], strips=[4, 0, 1, 3, 2], cell_data={"a": [7, 9]})
    model = loaded(strip, scalar="a", line_radius=0.1)
    assert np.array_equal(corners_of(model), VERTICES[[(0, 1, 3), (3, 1, 2)]]) and (values_of(model) == 9).all()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (VERTICES.T, "transpose"),
        (np.empty((0, 3)), "no vertices"),
        (VERTICES.astype(complex), "real numbers"),
        ((VERTICES, FACES + 1), "count them from 0"),
        ((VERTICES, FACES + 0.5), "whole numbers"),
        ((VERTICES, FACES.ravel()), "a row of vertices' indices"),
        ((VERTICES, [[0, 1, 2], [1]]), "face 1 has fewer"),
        ({"vertices": VERTICES}, "meshes"),
        (scene(faces=FACES + 9), "number 1: a face has an index"),
        (scene(file="a.ply"), "both file and vertices"),
        (scene(values=[1, 2, 3]), "number 1: it is given 3 values; give one for each of its 5 vertices or its 2 faces"),
        (scene(values=VERTICES), "single numbers"),
        (scene(values=[np.nan] * 5), "finite"),
        (scene(values=[1, 2], range=(3, 1)), "lower first"),
        (scene(values=[1, 2], colormap="virdis"), "such as viridis"),
        (scene(colors=[(2.0, 0, 0)] * 2), "linear numbers up to 1"),
        (scene(point_radius=[1] * 5), "only a cloud"),
        (scene(faces=None, point_radius=[-1] * 5), "at least 0"),
        (scene(faces=None, point_radius=[0] * 5), "radius of 0"),
        (scene(values="heat"), "must be an array"),
        ([VERTICES, [[1, 2, "a"]]], "real numbers"),
        (scene(scalar="heat"), 'no scalar "heat"'),
        (scene(**TETRAHEDRON, values=[1, 2, 3, 4]), 'values_on="vertices" or values_on="faces"'),
    ],
)
def test_wrong_arrays_are_named(given, cause):
    with pytest.raises(kdrender.KdrenderError, match=cause):
        loaded(given)


def test_values_go_to_vertices_or_faces_by_their_count():
    assert np.allclose(values_of(loaded(scene(values=[5, 6, 7, 8, 9]))), FACES + 5)
    assert np.allclose(values_of(loaded(scene(values=[[5], [6]], range=(0, 1)))).T, (5, 5, 6))
    assert np.allclose(values_of(loaded(scene(**TETRAHEDRON, values=[1, 2, 3, 4], values_on="faces"))).T, (1, 2, 3, 4))
    assert np.allclose(values_of(loaded(scene(values=[3, 3]))), 3)
    np.save("values.npy", [4, 2])
    mesh = trimesh.Trimesh(VERTICES, FACES[1:], process=False)
    assert np.allclose(values_of(loaded({"meshes": [{"file": mesh, "values": "values.npy"}]})).T, (4, 2))
    mesh.export("a.stl")
    assert np.allclose(values_of(loaded({"meshes": [{"file": "a.stl", "values": [4, 2]}]})).T, (4, 2))


def test_meshes_share_a_scale_if_they_say_the_same_of_it():
    tables = [scene(values=[0, 1]), scene(values=[5, 9]), scene(values=[2, 3], label="other"), scene()]
    scales = loaded({"meshes": [each["meshes"][0] for each in tables]}).description.color_scales
    assert [(scale.label, scale.low, scale.high) for scale in scales] == [("", 0, 9), ("other", 2, 3)]


def test_points_have_their_own_values_and_radii():
    values = np.ma.masked_equal([0, 1, 2, 3, 4], 3)
    model = loaded(scene(faces=None, values=values, colormap=GREYS, point_radius=[1, 0, 2, 3, 4], scale=2))
    (chunk,) = chunks_of(model, POINT)
    assert chunk.faces.tolist() == [0, 2, 3, 4] and chunk.radius.tolist() == [2, 4, 6, 8]
    assert colors_of(model, POINT)[:, 0].tolist() == [0, 128, 160, 255]


@pytest.mark.parametrize(
    "keys",
    [
        {"colors": [(1, 1, 1), (0, 0, 0), (1, 1, 1)]},
        {"colors": ["#ffffff", "#000000", "#ffffff"]},
        {"colors": np.uint8([[255] * 4, [0] * 4, [255] * 4])},
        {"values": [8, 2, 8], "colormap": GREYS},
    ],
)
def test_instances_have_their_own_colours_and_share_their_triangles(keys):
    model = loaded(scene(instances=np.eye(3), **keys))
    assert np.allclose(np.array(material_colors_of(model)).T, np.repeat((1, 0, 1), 3))
    assert len({part.prototype for part in model.parts}) == 1


def test_a_scalar_of_a_ply():
    header = "ply\nformat ascii 1.0\nelement vertex 5\n" + "".join(f"property float {name}\n" for name in "xyzq")
    faces = "element face 2\nproperty list uchar int vertex_indices\nproperty short zone\n"
    rows = "".join(f"{x} {y} {z} {number}\n" for number, (x, y, z) in enumerate(VERTICES))
    Path("mesh.ply").write_text(f"{header}{faces}end_header\n{rows}4 0 1 2 3 -5\n3 1 4 2 7\n")
    Path("cloud.ply").write_text(f"{header}end_header\n{rows}")
    assert np.allclose(values_of(loaded("mesh.ply", scalar="Q")), FACES)
    assert np.allclose(values_of(loaded("mesh.ply", scalar="zone")).T, (-5, -5, 7))
    assert colors_of(loaded("cloud.ply", scalar="q", colormap=GREYS), POINT)[:, 0].tolist() == [0, 64, 128, 192, 255]
    with pytest.raises(kdrender.KdrenderError, match='choose one of "x", "y", "z", "q", "zone", "height"'):
        loaded("mesh.ply", scalar="quality")
    with pytest.raises(kdrender.KdrenderError, match="no values to colour"):
        loaded("mesh.ply", colormap="magma")


def test_a_scalar_of_a_las_and_of_a_volume():
    scan = laspy.create(point_format=6)
    scan.add_extra_dim(laspy.ExtraBytesParams("Depth", "i2", scales=[0.5], offsets=[0.0], no_data=[-2]))
    scan.x, scan.y, scan.z = VERTICES.T + 1
    scan.Depth = [0, 1, 2, 3, -1]
    scan.write("a.laz")
    model = loaded("a.laz", scalar="depth", colormap=GREYS, range=(0, 2))
    assert colors_of(model, POINT)[:, 0].tolist() == [0, 128, 255, 255, 160]

    points = [*np.eye(4, 3), (1, 1, 1)]
    flow = {"flow": [np.array([(3.0, 4, 0), (0, 0, 2)])]}
    meshio.write("a.vtu", meshio.Mesh(points, [("tetra", [(0, 1, 2, 3), (0, 1, 2, 4)])], cell_data=flow))
    assert np.allclose(values_of(loaded("a.vtu", scalar="flow")).T, (5, 2) * 3)


@pytest.mark.parametrize("form", ["ASCII", "BINARY"])
def test_the_fields_of_legacy_polydata(form, rng):
    def numbers(code, *row):
        data = struct.pack(f">{len(row)}{code}", *row) if form == "BINARY" else " ".join(map(str, row)).encode()
        return data + b"\n"

    data = f"# vtk DataFile Version 3.0\na\n{form}\nDATASET POLYDATA\nPOINTS 3 float\n".encode()
    data += numbers("f", 0, 0, 0, 1, 0, 0, 0, 1, 0) + b"POLYGONS 1 4\n" + numbers("i", 3, 0, 1, 2)
    start = len(data)
    data += b"CELL_DATA 1\nVECTORS flow double\n" + numbers("d", 3, 0, 4)
    data += b"POINT_DATA 3\nSCALARS heat float 1\nLOOKUP_TABLE default\n" + numbers("f", 1, 2, 3)
    data += b"FIELD FieldData 1\nmy%20zone 1 3 short\n" + numbers("h", 7, 8, 9)
    budget = Budget(None, "the test")
    assets = Assets(Path("a.vtk"), Reach(None), TextureStore(budget, Path()))
    source = Source(Path("a.vtk"), assets, budget, Path(), Radii(), BuildOptions())
    cells = read_polydata(source, data)[2]

    def field(name, data):
        source.scalars = Scalars(name)
        return polydata_field(source, data, 3, cells)

    for name, expected in {"flow": [5], "heat": [1, 2, 3], "my zone": [7, 8, 9]}.items():
        assert field(name, data).values.tolist() == expected
        for place in rng.integers(start, len(data), 40):
            with suppress(kdrender.KdrenderError, ValueError):  # of which a reader's caller makes a refusal
                found = field(name, data[:place] + rng.choice([b"9", b" ", b"\n"]) + data[place + 1 :])
                assert found is None or len(found.values) == (1 if found.cells else 3)
