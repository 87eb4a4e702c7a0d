"""Tests of subdivision surfaces, against the textbook's rules and against shapes that are known."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from support.loading import volume_of

from kdrender.load.subdivision import levels
from kdrender.load.subdivision.cage import Cage
from kdrender.load.subdivision.levels import levels_for
from kdrender.load.subdivision.seams import LINEAR_RULES
from kdrender.load.subdivision.surface import Surface

CUBE_POINTS = list(product((-1, 1), repeat=3))
CUBE = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
TETRAHEDRON_POINTS = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
TETRAHEDRON = [(0, 1, 2), (0, 3, 1), (0, 2, 3), (1, 3, 2)]


def cage_of(points, polygons, **more):
    arrays = {name: np.array(value) if isinstance(value, list) else value for name, value in more.items()}
    sizes = np.array([len(polygon) for polygon in polygons], int)
    vertices = np.array([vertex for polygon in polygons for vertex in polygon], int)
    return Cage(np.array(points, float), sizes, vertices, **arrays)


def edges_of(polygon):
    return list(zip(polygon, [*polygon[1:], polygon[0]], strict=True))


def creased_cube(sharpness, polygons=CUBE):
    creases = [edge for polygon in polygons for edge in edges_of(polygon)]
    return cage_of(CUBE_POINTS, CUBE, creases=creases, crease_sharpness=[sharpness] * len(creases))


def grid(count, **more):
    """Return a flat square of `count` quads a side."""
    side = count + 1
    firsts = [row * side + column for row, column in product(range(count), repeat=2)]
    quads = [(first, first + side, first + side + 1, first + 1) for first in firsts]
    return cage_of([(x, y, 0) for x, y in product(range(side), repeat=2)], quads, **more)


def points_of(cage, level):
    return Surface(cage, level).positions.corners().reshape(-1, 3)


def assert_same_points(ours, theirs):
    distances = np.linalg.norm(np.unique(ours, axis=0)[:, None] - theirs, axis=2)
    assert max(distances.min(0).max(), distances.min(1).max()) < 1e-9


def textbook_level(points, polygons):
    """Split a closed mesh as Catmull and Clark's paper says. `points` is a dict, and so is what is returned."""
    centres = {polygon: np.mean([points[vertex] for vertex in polygon], 0) for polygon in polygons}
    new = {("face", polygon): centre for polygon, centre in centres.items()}
    edges = {frozenset(edge) for polygon in polygons for edge in edges_of(polygon)}
    for edge in edges:
        beside = [centre for polygon, centre in centres.items() if edge <= set(polygon)]
        new[edge] = np.mean([*beside, *(points[end] for end in edge)], 0)
    for vertex, point in points.items():
        faces = np.mean([centre for polygon, centre in centres.items() if vertex in polygon], 0)
        middles = [np.mean([points[end] for end in edge], 0) for edge in edges if vertex in edge]
        new["vertex", vertex] = (faces + 2 * np.mean(middles, 0) + (len(middles) - 3) * point) / len(middles)
    quads = [
        (("vertex", vertex), frozenset((vertex, after)), ("face", polygon), frozenset((polygon[place - 1], vertex)))
        for polygon in polygons
        for place, (vertex, after) in enumerate(edges_of(polygon))
    ]
    return new, quads


def test_mixed_polygons_follow_catmull_and_clark(rng):
    pyramid = [(4, 3, 2, 1, 0), (0, 1, 6, 5), (1, 2, 6), (2, 5, 6), (2, 3, 5), (3, 4, 5), (4, 0, 5)]
    given = rng.normal(size=(7, 3))
    points, polygons = dict(enumerate(given)), pyramid
    for level in (1, 2):
        points, polygons = textbook_level(points, polygons)
        assert_same_points(points_of(cage_of(given, pyramid), level), np.array(list(points.values())))


def test_loop_takes_a_tetrahedron_to_its_known_limit():
    cage = cage_of(TETRAHEDRON_POINTS, TETRAHEDRON, scheme="loop")
    assert_same_points(points_of(cage, 1), np.vstack([cage.points / 4, np.eye(3) / 2, -np.eye(3) / 2]))
    surface = Surface(cage, 5)
    assert len(surface.polygons) == 4 * 4**5
    assert surface.positions.values[:4] == pytest.approx(cage.points / 5, abs=1e-3)
    assert volume_of(surface.positions.corners()) > 0
    assert len(Surface(cage_of(CUBE_POINTS, CUBE, scheme="loop"), 1).polygons) == 48


def test_linear_values_on_a_quad_are_a_saddle():
    corners = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 1), (0, 1, 0)])
    x, y, z = Surface(cage_of(corners, [range(4)]), 3).per_corner(corners, "all").values.T
    assert z == pytest.approx(x * y)
    assert len(set(x)) == 9


def test_a_crease_is_sharp_for_its_count_of_levels_and_a_fraction_blends():
    assert volume_of(Surface(creased_cube(2), 2).positions.corners()) == pytest.approx(8)
    assert 7.5 < volume_of(Surface(creased_cube(2), 3).positions.corners()) < 7.99
    blend = 0.75 * points_of(creased_cube(0), 1) + 0.25 * points_of(creased_cube(1), 1)
    assert points_of(creased_cube(0.25), 1) == pytest.approx(blend)
    pointed = cage_of(CUBE_POINTS, CUBE, sharp_points=[7, 99], point_sharpness=[10, 10])
    assert points_of(pointed, 3).sum(1).max() == 3


@pytest.mark.parametrize("is_clockwise", [False, True])
def test_normals_are_smooth_but_for_creases(is_clockwise):
    surface = Surface(replace(creased_cube(10, CUBE[-1:]), is_clockwise=is_clockwise), 3)
    corners = surface.positions.corners()
    normals = surface.normals.corners()
    outwards = -1 if is_clockwise else 1
    assert np.sign(volume_of(corners)) == outwards
    is_lid = surface.polygons == 5
    assert (normals[is_lid] == (0, 0, outwards)).all()
    assert (outwards * normals[~is_lid, :, 2] < 0.1).all()
    assert len(surface.normals.values) == len(surface.positions.values) + 4 * 8  # a second one along the rim


def test_boundary_rules_and_holes():
    assert points_of(grid(3), 2).sum(1).min() == 0
    assert points_of(grid(3, boundary="edgeOnly"), 1).sum(1).min() == 1 / 4
    assert set(Surface(grid(3, boundary="none"), 1).polygons) == {4}
    whole = Surface(cage_of(CUBE_POINTS, CUBE), 2)
    holed = Surface(cage_of(CUBE_POINTS, CUBE, holes=[2, 99]), 2)
    assert np.array_equal(holed.positions.corners(), whole.positions.corners()[whole.polygons != 2])


@pytest.mark.parametrize("linear", LINEAR_RULES)
def test_values_at_corners_keep_their_seams(linear, rng):
    cage = grid(4)
    surface = Surface(cage, 2)
    jumps = np.repeat(np.arange(16) >= 8, 4)[:, None] * 100
    expected = surface.positions.corners() + (surface.polygons >= 8)[:, None, None] * 100
    carried = surface.per_corner(cage.points[cage.vertices] + jumps, linear).corners()
    assert abs(carried - expected).max() == (5 / 32 if linear == "none" else 0)  # which rounds the islands' corners

    closed = cage_of(CUBE_POINTS, CUBE)
    values = rng.random((8, 2))
    alike = Surface(creased_cube(10) if linear == "all" else closed, 2).per_point(values)
    assert Surface(closed, 2).per_corner(values[closed.vertices], linear).corners() == pytest.approx(alike.corners())


def test_each_linear_rule_holds_more_values_in_place(rng):
    cage = grid(4, boundary="edgeOnly")
    values = rng.random((25, 1))[cage.vertices]
    values[:4] += 2  # an island of one quad, in a corner
    values[40:44] += 4  # and one within
    channels = [Surface(cage, 1).per_corner(values, linear) for linear in LINEAR_RULES]
    held = [np.isin(values.astype(np.float32), channel.values).sum() for channel in channels]
    # The corners of the islands and of the square; then those across from them; then all that lie on the boundary.
    assert held == [0, 4 + 4 + 5, 13, 13 + 5 * 3, 13 + 15 + 10 * 2, 64]


def test_a_fin_and_a_pinch_are_sharp_and_repeated_corners_change_nothing():
    cube = cage_of(CUBE_POINTS, CUBE)
    untidy = cage_of(CUBE_POINTS, [(), (0, 0, 1), (0, 1, 1, 3, 2, 0), *CUBE[1:], (5,)])
    assert np.array_equal(points_of(untidy, 2), points_of(cube, 2))
    assert set(Surface(untidy, 2).polygons) == set(range(2, 8))

    finned = cage_of([*CUBE_POINTS, (2, 2, 0)], [*CUBE, (6, 7, 8)])
    assert Surface(finned, 2).positions.values[6:8].tolist() == [[1, 1, -1], [1, 1, 1]]
    second = [tuple(vertex + 7 for vertex in polygon) for polygon in CUBE]
    pinched = cage_of([*CUBE_POINTS, *(3 * cube.points[1:] + 4)], [*CUBE, *second])
    assert Surface(pinched, 2).positions.values[7].tolist() == [1, 1, 1]


def test_any_polygons_give_a_surface_within_their_hull(rng):
    for trial in range(60):
        scheme = ("catmullClark", "loop")[trial % 2]
        polygons = [rng.integers(7, size=3 if scheme == "loop" else rng.integers(7)) for _ in range(trial % 10)]
        creases = {"creases": rng.integers(-1, 9, (4, 2)), "crease_sharpness": np.array([np.nan, -1, 0.5, np.inf])}
        cage = cage_of(
            rng.random((7, 3)), polygons, scheme=scheme, boundary=rng.choice(["none", "edgeOnly"]), **creases
        )
        surface = Surface(cage, min(*levels_for(None, [cage]), trial % 4))
        uvs = surface.per_corner(rng.integers(2, size=(len(cage.vertices), 2)), rng.choice(LINEAR_RULES))
        for channel in (surface.positions, uvs):
            assert len(channel.indices) == len(surface.polygons)
            assert (abs(channel.corners() - 0.5) < 0.5001).all()


def test_the_level_is_the_stated_one_or_the_first_that_looks_smooth():
    cube = cage_of(CUBE_POINTS, CUBE)
    broken = cage_of([*CUBE_POINTS, (np.nan, 0, np.inf)], [*CUBE, (6, 7, 8)])
    cages = [cube, creased_cube(2), broken, replace(cube, level=2), creased_cube(10), grid(3)]
    assert levels_for(None, cages) == [5, 5, 5, 2, 0, 0]
    assert levels_for(None, [grid(1, boundary="edgeOnly")]) == [4]


def test_the_largest_meshes_give_up_levels_first(monkeypatch):
    warnings = []
    source = SimpleNamespace(warn_once=warnings.append)
    monkeypatch.setattr(levels, "MOST_TRIANGLES", 4000)
    assert (levels_for(source, [grid(10, level=10**9), grid(1, level=3)]), warnings) == ([2, 3], [])
    assert levels_for(source, [grid(30, level=1), grid(1, level=3)]) == [0, 3]
    assert "limit of 4,000 triangles" in warnings[0]
