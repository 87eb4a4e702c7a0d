"""A join never lacks a tile in silence, and never mixes units."""

import os
import shutil
from pathlib import Path

import pytest
import trimesh
from support.loading import corners_of, loaded

import kdrender

POINTS = "0.5 0 0\n1.5 0 1\n0 1.5 0\n"


@pytest.fixture
def site():
    Path("site").mkdir()
    Path("site/tile_1.xyz").write_text(POINTS)
    return Path("site")


def joined(given):
    return loaded(given, point_radius=0.1).objects.listed("")


def packed(name, members):
    """Write a ZIP with these texts."""
    Path("members").mkdir()
    for member, text in members.items():
        Path("members", member).write_text(text)
    shutil.make_archive(name, "zip", "members")
    shutil.rmtree("members")
    return f"{name}.zip"


@pytest.mark.parametrize(
    ("name", "text"),
    [("tile_2.csv", "x,y,z\n" + POINTS.replace(" ", ",")), ("north.txt", POINTS * 400)],
    ids=["by its name", "by its length"],
)
def test_a_table_that_may_be_a_tile_is_refused_until_it_is_named(site, name, text):
    (site / name).write_text(text)
    with pytest.raises(kdrender.KdrenderError, match=f"{name}: it may be a tile"):
        joined(site)
    assert joined([site, site / name]) == ["tile_1", Path(name).stem]

    archive = packed("all", {"tile_0.xyz": POINTS, "tile_1.xyz": POINTS, name: text})
    with pytest.raises(kdrender.KdrenderError, match=f"{name}: it may be a tile"):
        joined(archive)
    assert joined([archive, f"{archive}/{name}"]) == ["tile_0", "tile_1", Path(name).stem]


def test_what_is_plainly_no_tile_is_left_out_in_silence(site):
    texts = {
        "tile_1.pcd": "",
        "tile_1.txt": POINTS * 400,
        "tile_1.blend": "",
        "tile_2.txt": "Flown on 3 May, from 9 to 11\n",
        "control points.csv": POINTS,
        "photos.txt": "a.jpg 1 2 3\n" * 2000,
        "points3D.txt": POINTS * 400,
    }
    for name, text in texts.items():
        (site / name).write_text(text)
    packed("site/backup", {"tile_1.xyz": POINTS})
    packed("site/photos", {"a.jpg": ""})
    assert joined(site) == ["tile_1"]


def test_a_document_is_left_out_with_a_warning_and_another_unreadable_model_is_refused(site):
    (site / "site.blend").touch()
    with pytest.warns(kdrender.KdrenderWarning, match="site.blend"):
        assert joined(site) == ["tile_1"]
    (site / "tile_2.pcd").touch()
    with pytest.raises(kdrender.KdrenderError, match=r"tile_2.pcd.*convert to PLY"):
        joined(site)


@pytest.mark.parametrize("member", ["tile_1.xyz", "tile_2.xyz"])
def test_an_archive_with_a_model_of_its_own_is_refused_until_it_is_named(site, member):
    archive = packed("site/more", {member: POINTS.replace("1.5", "2.5")})
    with pytest.raises(kdrender.KdrenderError, match=f"more.zip: its {member} may be a tile"):
        joined(site)
    assert joined([site, archive]) == ["tile_1", "more"]


def test_a_folder_that_cannot_be_listed_is_refused(site, monkeypatch):
    def scandir(path, real_scandir=os.scandir):
        if str(path).endswith(("locked", "lost+found")):
            raise PermissionError(13, "Permission denied", path)
        return real_scandir(path)

    tiles = joined(site)
    (site / "lost+found").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.warns(kdrender.KdrenderWarning, match="found: this folder is left out"):
        assert joined(site) == tiles
    (site / "locked").mkdir()
    with pytest.raises(kdrender.KdrenderError, match="locked: this folder may hold tiles"):
        joined(site)


def box(name, size, x=0):
    trimesh.creation.box([size] * 3).apply_translation((x, 0, 0)).export(name)
    return name


@pytest.mark.parametrize("size", [1000, 25.4, 0.001])
def test_a_file_that_seems_to_have_another_unit_is_refused(size):
    with pytest.raises(kdrender.KdrenderError, match=r"b.stl: its unit is in doubt.*a.glb.*scale"):
        loaded([box("a.glb", 1), box("c.ply", 1), box("b.stl", size)], up="+Y")


def test_small_parts_and_markers_keep_their_places_in_a_large_whole():
    marker = trimesh.creation.box([0.001] * 3)
    files = [box("a.glb", 1), box("screw.stl", 0.002, x=0.4), box("pin.stl", 0.002)]
    corners = corners_of(loaded([*files, marker], up="+Y"))
    assert corners[..., 0].reshape(4, -1).max(1) == pytest.approx([0.5, 0.401, 0.001, 0.0005])
