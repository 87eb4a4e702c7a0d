"""XYZ and PTS as surveyors save them, and the lost returns of any scan."""

from pathlib import Path

import laspy
import numpy as np
import pytest
import trimesh
from support.damaged_clouds import refusals_of_damaged
from support.loading import chunks_of, colors_of, corners_of, loaded

import kdrender
from kdrender.shapes.primitive import POINT

SITE = np.array(
    [(500_001.25, 4_100_002.5, 120.75), (500_003.5, 4_100_001.25, 99.5), (500_002.75, 4_100_004.5, 1001.125)]
)
SITE = np.concatenate([SITE, SITE + 7])
TOWER = SITE - (500_000, 4_100_000, 0)


def saved(text, name="a.xyz"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def lines(row, points=SITE):
    """Return a line for each point. `row` is formatted with its number `n`, with `x`, `y` and `z`, and with `i`."""
    return "".join(row.format(n=n, x=x, y=y, z=z, i=100 * n - 2000) + "\n" for n, (x, y, z) in enumerate(points, 1))


def cloud(name):
    return loaded(name, point_radius=1.0)


def points_in(name):
    return corners_of(cloud(name), POINT)[:, 0]


def continental(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "text",
    [
        lines("{x} {y} {z}").replace("\n", ' 12" pipe, 4 m\n', 2),
        "Job 17, 3 May 2024\n\nPoint,Northing,Easting,Elevation,Description\n" + lines('{n},{y},{x},{z},"a, b"'),
        "P,N,E,Z,D\n" + lines("{n},{y},{x},{z},#5 rebar") + ",,,,\n",
        "Point No  Northing (m)  Easting (m)  Ortho_Height (m)\n" + lines("{n}  {y}  {x}  {z}"),
        "Lat,Lon,y_coord,x_coord,z_coord\n" + lines("37.1,9.2,{y},{x},{z}"),
        '"Normals:0","Points:0","Points:1","Points:2"\n' + lines("0.5,{x},{y},{z}"),
        "x y z\n" + lines("{n} {x} {y} {z}"),
        "X,Y,Top of kerb\n" + lines("{x},{y},{z}"),
        "# This file has x y z on each line\n" + lines("{x} {y} {z} 4"),
        "X,Y,Z\n" + lines('"{x:,}","{y:,}","{z:,}"'),
        lines("{x:,}\t{y:,}\t{z:,}"),
        lines("{x:,};{y:,};{z:,}").replace(",", "'"),
        "Nr;Hochwert;Rechtswert;Höhe\n" + continental(lines("{n};{y};{x};{z};Baum")),
        continental(lines("{x:,.3f};{y:,.3f};{z:,.3f}")),
        continental(lines("{x:,};{y:,};{z:,}")).replace(".", " "),
        continental(lines("{x} {y} {z}")),
        continental(lines('"{x}"."{y}"."{z}"')),
        lines("{x},{y},{z};"),
        "//X,Y,Z\n3\n" + lines("{x},{y},{z}", SITE[:3]) + "//X,Y,Z\n3\n" + lines("{x},{y},{z}", SITE[3:]),
    ],
)
def test_a_survey_is_read_however_it_was_saved(text):
    assert points_in(saved(text)).tolist() == SITE.tolist()


@pytest.mark.parametrize(
    "text",
    [
        lines("{n} {x} {y} {z}", TOWER),
        lines("{n},{x},{y},{z},fence post", TOWER),
        lines("{n}.0 {x} {y} {z} 1 2 3", TOWER),
        lines("BM{n}\t{x}\t{y}\t{z}\toak 12", TOWER),
        lines("{n},{x},{y},{z},777", TOWER).replace("777", "", 1).replace("777", "TREE", 1).replace("\n3,", "\nCP3,"),
    ],
)
def test_labels_are_passed_over_in_a_list_that_is_no_survey(text):
    assert points_in(saved(text)).tolist() == TOWER.tolist()


def test_a_scan_without_labels_may_have_the_greater_easting():
    state_plane = TOWER + np.array([6_400_000, 1_800_000, 0])
    assert points_in(saved(lines("{x} {y} {z}", state_plane))).tolist() == state_plane.tolist()


def test_a_whole_x_is_not_taken_for_a_number(rng):
    grid = np.column_stack([np.tile(np.arange(20), 3), np.arange(60) // 20, rng.random((60, 2))])
    voxels = rng.integers(256, size=(60, 6))
    row_on_a_map = np.column_stack([500_000 + np.arange(60), np.full(60, 4e6), rng.random((60, 2))])
    for table in (grid, voxels, row_on_a_map):
        np.savetxt("a.xyz", table)
        assert points_in("a.xyz").tolist() == table[:, :3].tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{n},{y},{x},{z}"), "4100006 may be an easting or a northing; name each column"),
        (lines("{n},{x},{y},{z}"), "may be an easting or a northing"),
        (lines("{n},{x},{y},{z}", TOWER + 5000), "may be an easting or a northing"),
        (lines("{n},{x},{y},{z}", TOWER / (1, 1, 1000)), "may be an easting or a northing"),
        (lines("{y} {x} {z}"), "may be an easting or a northing"),
        (lines("{n}.5 {x} {y} {z}"), "may be a time"),
        (lines("{n} 0.5 0.25 255 0 9"), "number or its x"),
        ("1 7 3 9\n4 2 8 1\n9 5 5 2\n", "number or its x"),
        ("a,b,c,d\n" + lines("0.5,{x},{y},{z}"), "names no coordinates"),
        ("N,E,u,v\n" + lines("{y},{x},{z},1"), "names no height"),
        ("Our key Northing Easting Z\n" + lines("{n} {y} {x} {z}"), "5 names for 4 columns"),
        (lines("{n},{x},{y}"), "but no height"),
        (lines("{n},{x},{y},{z}", TOWER).replace("99.5", "n/a"), "line 2"),
        (lines("{x},{y},{z}").replace("500003.5", "#DIV/0!"), "line 2"),
        (lines("{n} 7 0.5 0.25"), "number or its x"),
        (lines("{x:,},{y:,},{z}"), "within its numbers"),
        ("X,Y,Z\n1,5,2,5,3,5\n", "within its numbers"),
        (lines("48.000{n} 9.000{n} {z}"), "degrees"),
        ('"1,001","2,002",10\n', "1,001 may be a decimal comma"),
        ("1,5;2,5;3,5\n1,5;2,5;3,5\n1.5;2.5;3.5\n", "line 3"),
        (lines("{x} {y} {z} 9 9 9") + "1 2 9 9 9\n", "line 7"),
        (lines("{x} {y} {z}") + "1 2 3 4 5 6\n", "line 7"),
        (lines("{n},{x},{y},{z}", TOWER) + "7,1.5,2.5,\n", "line 7"),
    ],
)
def test_columns_in_doubt_are_refused_with_the_reason(text, cause):
    with pytest.raises(kdrender.KdrenderError, match=cause):
        cloud(saved(text))


def test_longitudes_and_latitudes_are_drawn_in_proportion():
    east, north, _ = np.ptp(points_in(saved("lat,lon,alt\n60,9,5\n60.001,9.001,6\n")), axis=0)
    assert (east, north) == pytest.approx((55.8, 111.4), abs=0.1)


def test_a_pts_has_several_scans_and_shows_its_intensity_where_it_has_no_colours(monkeypatch):
    monkeypatch.setattr("kdrender.load.formats.xyz.table._BLOCK", 100)

    def scans(row):
        return saved("6\n" + lines(row) + "9\n" + lines(row, np.r_[SITE + 1, np.zeros((3, 3))]), "a.pts")

    model = cloud(scans("{x} {y} {z} {i} 200 40 {n}"))
    assert corners_of(model, POINT)[:, 0].tolist() == [*SITE.tolist(), *(SITE + 1).tolist()]
    assert colors_of(model, POINT)[7].tolist() == [200, 40, 2] and model.description.up == "+Z"
    for row in ("{x} {y} {z} {i}", "{x} {y} {z} {i} 0 0 0"):
        greys = colors_of(cloud(scans(row)), POINT)[:6, 0].astype(int)
        assert (np.diff(greys) > 30).all()
    with pytest.raises(kdrender.KdrenderError, match=r"truncated .* 7 points, and it has 6"):
        cloud(saved("7\n" + lines("{x} {y} {z}"), "a.pts"))


def test_lost_returns_are_left_out_of_any_cloud_and_the_rest_keep_their_numbers():
    points = np.insert(SITE, 2, 0, axis=0)
    data = laspy.create(point_format=0)
    data.header.scales, data.header.offsets = [0.01] * 3, [500_123.37, 4_100_456.11, 0]
    data.x, data.y, data.z = points.T
    data.write("a.las")
    trimesh.PointCloud(points).export("a.ply")
    for given in ("a.las", "a.ply", trimesh.PointCloud(points), saved(lines("{x},{y},{z}", points))):
        (chunk,) = chunks_of(cloud(given), POINT)
        assert chunk.faces.tolist() == [0, 1, 3, 4, 5, 6]


def test_an_origin_among_the_points_is_lost_only_if_it_alone_is_repeated():
    cube = np.indices((2, 2, 2)).reshape(3, -1).T
    for points, kept in ((cube, 8), (cube.repeat(6, axis=0), 48), (np.r_[cube, np.zeros((3, 3))], 7)):
        assert len(points_in(saved(lines("{x} {y} {z}", points)))) == kept


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xyz", "Point,Northing,Easting,Z,Code\n" + lines('{n},"{y:,}","{x:,}",{z},tree')),
        ("a.xyz", continental(lines("{n};{x};{y};{z}", TOWER))),
        ("a.pts", 2 * ("6\n" + lines("{x} {y} {z} {i} 200 40 {n}"))),
    ],
)
def test_damaged_text_loads_or_is_refused(name, text, rng):
    assert refusals_of_damaged(saved(text, name), rng, 40, b'019-.,;e"# \t\n\0\xff')


@pytest.mark.parametrize("name", ["site/a.csv", "site/a.TXT"])
def test_a_table_is_read_if_it_is_named_and_not_if_it_is_found(name):
    Path("site").mkdir()
    saved("P,N,E,Z\n" + lines("{n},{y},{x},{z}"), name)
    np.testing.assert_array_equal(points_in(name), SITE)
    saved(lines("{x} {y} {z}", SITE[:2]), "site/b.xyz")
    np.testing.assert_array_equal(points_in("site"), SITE[:2])
