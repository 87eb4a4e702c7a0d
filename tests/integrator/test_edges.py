"""The lines of `edges`, on white unlit shapes whose lines are known by hand."""

import numpy as np
import pytest
import trimesh
from support.commands import run
from support.scenery import from_above, pixels_in, scene
from support.shapes import mesh_of, square

from kdrender.description.cad_faces import BODY_ROW, BOUND, CadFaces
from kdrender.film.channels import LINE_COLOR
from kdrender.integrator.edges import drawing
from kdrender.load.formats.cad.faces import unjoined_faces, with_cad_faces
from kdrender.load.model import Channel, Mesh

WHITE = {"type": "unlit", "color": [1, 1, 1]}
WIDTH = 1.4


def part(*corners, **more):
    return {"corners": np.concatenate(corners), "material": WHITE} | more


def ink(*parts, **options):
    """Return the share of each pixel that lines cover. The picture is 4 wide, and a pixel is a twelfth."""
    options = {"resolution": 48, "spp": 1, "eye": (0, 0, 3), "edges": True} | options
    frame = from_above(scene(*parts), 4, **options)
    return (frame.alpha - frame.color[..., 0]) / (1 - LINE_COLOR)


def lines_across(row):
    """Return the middle of each line that crosses a row, in pixels."""
    runs = np.split(np.arange(len(row)), np.flatnonzero(row < 0.01))
    return [np.average(run + 0.5, weights=row[run]) for run in runs if row[run].sum() > 0.1]


def turned(corners, angle):
    return corners @ trimesh.transformations.rotation_matrix(angle, (0, 0, 1))[:3, :3].T


@pytest.mark.parametrize("depth", [1, 0.005])
def test_a_step_has_a_line_however_shallow_and_a_diagonal_has_none(depth):
    row = ink(part(square(-depth, 1.5), square(0, 0.5)))[20]
    assert lines_across(row) == pytest.approx([6, 18, 30, 42], abs=0.05)


@pytest.mark.parametrize("instancing", ["on", "off"])
def test_flush_parts_have_a_line_between_them_and_one_part_has_none(instancing):
    places = np.array([trimesh.transformations.translation_matrix((x, 0, 0)) for x in (-0.75, 0.75)])
    row = ink(part(square(0, 0.75), places=places), instancing=instancing)[20]
    assert lines_across(row) == pytest.approx([6, 24, 42], abs=0.05)
    joined = part(*(square(0, 0.75) + place[:3, 3] for place in places))
    assert lines_across(ink(joined)[20]) == pytest.approx([6, 42], abs=0.05)


def test_the_parts_inside_a_placed_file_have_lines_between_them():
    halves = {name: mesh_of(square(0, 0.5) + np.array([x, 0, 0])) for name, x in (("left", -0.5), ("right", 0.5))}
    trimesh.Scene(halves).export("pair.glb")
    places = np.array([trimesh.transformations.translation_matrix((x, 0, 0)) for x in (-1, 1)])
    row = ink({"file": "pair.glb", "material": WHITE, "places": places})[20, 6:42]
    assert lines_across(row) == pytest.approx([6, 18, 30], abs=0.05)


def test_a_crease_has_a_line_and_a_ball_has_only_its_outline():
    roof = trimesh.creation.box((2, 2, 2), trimesh.transformations.rotation_matrix(np.pi / 4, (0, 1, 0)))
    assert lines_across(ink(part(roof.triangles))[20, 10:38]) == pytest.approx([14], abs=0.05)
    ball = ink(part(trimesh.creation.icosphere(3, 1.5).triangles))
    radii = np.hypot(*np.mgrid[-23.5:24, -23.5:24])
    assert ball[radii < 16.5].max() < 1e-6
    assert ball.sum() == pytest.approx(2 * np.pi * 18 * WIDTH, rel=0.06)


@pytest.mark.parametrize("angle", [0, 0.1, 0.5, np.pi / 4])
def test_a_line_has_one_width_in_every_direction(angle):
    halves = (part(turned(square(0, 4) + np.array([x + 0.02, 0, 0]), angle)) for x in (-4, 4))
    widths = ink(*halves)[8:40].sum(1) * np.cos(angle)
    assert widths == pytest.approx(WIDTH, abs=0.15)


def test_faces_that_coincide_and_a_receding_floor_have_no_speckle():
    twins = (part(turned(square(0.1, 9), angle)) for angle in (0, 0.7))
    assert ink(*twins, eye=(1, 2, 3), target=(2, -3, 0)).max() < 1e-6
    floor = ink(part(square(0, 50)), eye=(0, -40, 1), up="+Z", ortho=None)
    assert floor[27:].max() < 1e-6 < floor[:27].max()


def test_a_fine_mesh_s_pits_are_no_lines():
    x, y = np.mgrid[-2.5:2.5:41j, -2.5:2.5:41j]
    z = np.zeros_like(x)
    z[::8, ::8] = -0.2
    grid = np.stack([x, y, z], axis=-1)
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    corners = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)
    assert ink(part(corners)).max() < 1e-6


@pytest.mark.parametrize("opacity", [0.2, 0.7])
def test_a_transparent_cover_has_lines_and_so_has_what_it_covers(opacity, device):
    cover = part(square(1, 1.5), material=WHITE | {"opacity": opacity})
    row = ink(part(square(-1, 3), square(0, 0.5)), cover, device=device, resolution=24)[10]
    assert lines_across(row) == pytest.approx([3, 9, 15, 21], abs=0.05)
    assert row[6:12].sum() == pytest.approx(row[:6].sum() * (1 - opacity / 2), rel=0.02)


def test_balls_are_outlined_but_not_the_points_of_a_scan():
    x, y = np.mgrid[-3:3.1:0.75, -3:3.1:0.75].reshape(2, -1)
    trimesh.PointCloud(np.column_stack([x, y, 0 * x])).export("cloud.ply")
    cloud = {"file": "cloud.ply", "material": WHITE}
    assert ink(cloud).max() < 1e-6
    assert lines_across(ink(cloud, point_radius=0.3)[24, 19:29]) == pytest.approx([1.4, 8.6], abs=0.2)


def test_a_section_outlines_each_part_s_cap():
    boxes = (part(trimesh.creation.box((1.5, 2, 2)).triangles + np.array([x, 0, 0])) for x in (-0.75, 0.75))
    drawn = ink(*boxes, clip=(0, 0, 1, 0.2))
    assert lines_across(drawn[20]) == pytest.approx([6, 24, 42], abs=0.05)
    assert lines_across(drawn[:, 15]) == pytest.approx([12, 36], abs=0.05)


def test_lines_depend_on_no_blocks_and_a_checkpoint_keeps_them(monkeypatch):
    source = scene(part(trimesh.creation.torus(1, 0.4, 12, 6).triangles))
    words = "render", source, "--edges", "--resolution", 40, "--elevation", 30
    run(*words, "--spp", 4, "-o", "whole.png")
    monkeypatch.setattr(drawing, "_BLOCK", 14)
    for spp in (2, 4):
        run(*words, "--spp", spp, "--checkpoint", "a.checkpoint", "-o", "resumed.png")
    run("render", "a.checkpoint", "-o", "held.png")
    assert pixels_in("whole.png") == pixels_in("resumed.png") == pixels_in("held.png")


def test_faces_with_their_own_vertices_are_told_apart_but_not_mere_facets():
    indices = np.array([(0, 1, 2), (3, 4, 5), (2, 1, 3), (6, 7, 8)])
    mesh = Mesh(Channel(np.zeros((9, 3)), indices))
    assert with_cad_faces(mesh, unjoined_faces(mesh)).cad_faces.tolist() == [0, 0, 0, 1]
    facets = Mesh(Channel(np.zeros((3, 3)), indices[:1].repeat(100, axis=0)))
    assert with_cad_faces(facets, np.arange(100)).cad_faces is None


def test_any_tables_of_cad_faces_give_an_answer(rng):
    for size in [0, 1, 2, 30] * 20:
        most = rng.choice([2, 256])
        tables = (
            rng.integers(most, size=size * kind.itemsize, dtype=np.uint8).view(kind) for kind in (BOUND, BODY_ROW)
        )
        faces = CadFaces(*tables)
        assert faces.first_triangles(np.arange(-1, 99)).shape == (100,)
        bounds = faces.bounds_within(0, 1 << 30)
        assert bounds is None or 0 == bounds[0] <= bounds[-1] <= 1 << 30
