"""Where a model's assets are found, where they are never looked for, and the kinds of image that they may be."""

import os
import re
import shlex
import struct
import zlib
from pathlib import Path

import numpy as np
import OpenEXR
import PIL.Image
import pytest
from support.commands import run
from support.loading import loaded
from support.scenery import linear, save_texture

import kdrender
from kdrender.load.assets.finder import Finder, MissingAsset, OutsideAsset, Reach
from kdrender.load.assets.udim import Grid

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
MODEL = Path("site/car/meshes/car.obj")


def planted(*names):
    """Make files, by their paths from the model's folder."""
    MODEL.parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        path = Path(os.path.normpath(MODEL.parent / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("content")


def found(name, **reach):
    return Path(os.path.relpath(Finder(MODEL, Reach(**reach)).find(name), MODEL.parent.resolve())).as_posix()


def sheet(path, mtl, width=1, height=1):
    """Write a rectangle whose UVs are its positions, with one material."""
    corners = [(0, 0), (width, 0), (width, height), (0, height)]
    vertices = "".join(f"v {x} {y} 0\nvt {x} {y}\n" for x, y in corners)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"mtllib {path.stem}.mtl\nusemtl a\n{vertices}f 1/1 2/2 3/3 4/4\n")
    path.with_suffix(".mtl").write_text(f"newmtl a\n{mtl}\n")
    return path


def maps_of(source):
    return loaded(source).description.materials[0].maps


def albedo(scene, x, y):
    view = {"eye": (x, y, 10), "target": (x, y, 0), "ortho": 1e-4, "up": "+Y", "ground": False}
    return kdrender.render(scene, resolution=1, spp=0, aov="albedo", **view).aovs["albedo"][0, 0]


@pytest.mark.parametrize(
    ("name", "wanted", "decoys"),
    [
        ("C:\\art\\paint.png", "car.fbm/paint.png", ["a/paint.png"]),
        ("paint.png", "maps/2k/Paint.PNG", []),
        ("/art/wood/paint.png", "maps/wood/paint.png", ["maps/steel/paint.png"]),
        ("paint.tga", "paint.png", ["paint.jpg", "maps/paint.png", "paint.txt"]),
        ("paint.tga", "maps/paint.tga", ["paint.png"]),
        ("old paint.tga", "maps/old_paint.tga.png", []),
        ("paint.png", "obj/paint.png", ["obj/car.stl", "bus/paint.png", "bus/bus.stl"]),
    ],
)
def test_an_asset_is_found_below_the_model(name, wanted, decoys):
    planted(wanted, *decoys)
    assert found(name) == wanted


@pytest.mark.parametrize(
    "files",
    [
        ["bus/bus.obj", "bus/maps/paint.png"],
        ["bus/meshes/bus.dae", "bus/materials/paint.png"],
        ["old/car.obj", "old/paint.png"],
        ["Previews/paint.png"],
        [".git/paint.png"],
        ["paint.mtl"],
    ],
)
def test_what_belongs_to_something_else_is_not_taken(files):
    planted(*files)
    with pytest.raises(MissingAsset, match="is missing"):
        found("paint.tga")


@pytest.mark.parametrize(
    "place", ["../textures/paint.png", "../Materials/Textures/paint.png", "../textures/2k/paint.jpg"]
)
def test_the_folders_beside_a_model_are_open_only_within_what_the_user_gave(place):
    planted(place)
    assert found("paint.png", has_neighbours=True) == place
    assert found("paint.png", root="site") == place
    with pytest.raises(MissingAsset, match="--asset-root site/car if"):
        found("paint.png")


@pytest.mark.parametrize(
    "name", ["../other/paint.png", "../../textures/paint.png", "../paint.png", "{site}/bus/paint.png"]
)
@pytest.mark.parametrize("has_neighbours", [False, True])
def test_nothing_else_outside_is_looked_at_and_the_root_that_is_named_lets_it_in(name, has_neighbours, monkeypatch):
    site = Path("site").resolve()
    name = name.format(site=site)
    planted(name)
    finder = Finder(MODEL, Reach(has_neighbours=has_neighbours))
    touched = []
    with monkeypatch.context() as patch, pytest.raises(OutsideAsset) as raised:
        for call in ("stat", "lstat", "scandir", "listdir"):
            original = getattr(os, call)
            patch.setattr(
                os, call, lambda path, *rest, f=original, **more: touched.append(path) or f(path, *rest, **more)
            )
        finder.find(name)
    allowed = [site / "car" / folder for folder in ("meshes", "textures", "materials")[: 3 if has_neighbours else 1]]
    assert touched
    for path in (Path(path).absolute() for path in touched):
        assert path in allowed[0].parents or any(map(path.is_relative_to, allowed))

    root = shlex.split(re.search(r"--asset-root ([^,]+)", str(raised.value))[1])[0]
    assert (MODEL.parent / found(name, root=root)).samefile(MODEL.parent / name)


def test_a_neighbour_wins_over_a_file_of_that_name_at_the_top_of_the_root():
    planted("../../textures/paint.png")
    assert found("paint.png", root="site") == "../../textures/paint.png"
    planted("../textures/paint.png")
    assert found("paint.png", root="site") == "../textures/paint.png"


def test_a_name_in_another_encoding_is_taken_only_if_one_file_fits_it():
    planted("дуб.png")
    assert found("\ufffd\ufffd\ufffd.png") == "дуб.png"
    planted("лак.png")
    with pytest.raises(MissingAsset):
        found("\ufffd\ufffd\ufffd.png")


def test_a_link_opens_no_other_folder():
    planted("../../secret/paint.png")
    Path("site/car/textures").symlink_to("../secret")
    (MODEL.parent / "maps").symlink_to("../../secret")
    for name in ("paint.png", "paint.tga", "maps/paint.png"):
        with pytest.raises(MissingAsset):
            found(name, has_neighbours=True)


def test_a_folder_that_is_given_opens_the_neighbours_within_it():
    sheet(MODEL, "map_Kd paint.png")
    Path("site/car/textures").mkdir()
    save_texture("site/car/textures/paint.png", [[RED]])
    assert any(material.maps for material in loaded("site/car").description.materials)
    with pytest.warns(kdrender.KdrenderWarning, match="is missing"):
        loaded(MODEL.parent)
    assert not run("render", "site", "-o", "out/{model}.png", "--resolution", 8, "--spp", 1, "-q").stderr


def test_a_model_never_takes_its_own_picture_for_a_lost_texture_and_notices_one_that_turns_up():
    sheet("cow.obj", "map_Kd cow.jpg")
    words = ["render", "cow.obj", "--resolution", 8, "--spp", 1, "--skip-existing"]
    run(*words)
    written = Path("cow.png").stat().st_mtime_ns
    run(*words)
    assert Path("cow.png").stat().st_mtime_ns == written
    assert "cow.jpg is missing" in run(*words[:-1]).stderr
    written = Path("cow.png").stat().st_mtime_ns
    Path("a/b").mkdir(parents=True)
    save_texture("a/b/cow.png", [[RED]])
    run(*words)
    assert Path("cow.png").stat().st_mtime_ns != written


def test_our_picture_is_a_texture_only_for_another_model():
    sheet("cow.obj", "map_Kd cow.png")
    for _ in range(2):
        assert "cow.png is missing" in run("render", "cow.obj", "--resolution", 8, "--spp", 1).stderr
    sheet("poster.obj", "map_Kd cow.png")
    assert loaded("poster.obj").description.textures
    run("render", "poster.obj", "--resolution", 8, "--spp", 1, "-o", "other.png")
    Path("other.png").replace("cow.png")
    assert loaded("cow.obj").description.textures


@pytest.mark.parametrize(
    ("pattern", "tiles"),
    [
        ("<UDIM>", ["1002", "1003", "1012"]),
        ("%3CUDIM%3E", ["1002", "1003", "1012"]),
        ("<UVTILE>", ["u2_v1", "u3_v1", "u2_v2"]),
    ],
)
def test_each_udim_tile_lies_in_its_own_square(pattern, tiles):
    save_texture(f"skin.{tiles[0]}.png", [[RED] * 4] * 2 + [[GREEN] * 4] * 2)
    save_texture(f"skin.{tiles[1]}.png", [[BLUE]])
    save_texture(f"skin.{tiles[2]}.png", [[BLUE, GREEN]] * 2)
    scene = kdrender.build(sheet("m.obj", f"map_Kd skin.{pattern}.png", 3, 2))
    wanted = {(1.5, 0.75): RED, (1.5, 0.25): GREEN, (2.5, 0.5): BLUE, (1.25, 1.5): BLUE, (1.75, 1.5): GREEN}
    for place, color in wanted.items():
        assert albedo(scene, *place) == pytest.approx(np.divide(color, 255), abs=1e-3)


def test_a_square_with_no_tile_does_not_turn_normals_into_heights():
    for tile in (1001, 1012):
        save_texture(f"n.{tile}.png", [[(140, 128, 250)]])
    pixels = maps_of(sheet("m.obj", "map_Bump n.<UDIM>.png"))["normal"].bitmap.pixels
    assert (pixels == (140, 128, 250, 255)).all()


def test_tiles_that_pass_the_limits_together_are_scaled_down():
    tile = np.broadcast_to(np.uint8(0), (8192, 8192, 4))
    grid = Grid.around({(0, 0): tile, (9, 0): tile})
    assert (grid.width, grid.height) == (27300, 2730)


def test_an_exr_is_linear_as_a_colour_and_as_a_number():
    values = np.full((2, 2, 4), (0.1, 0.25, 0.002, 0.5), np.float32)
    OpenEXR.File({}, {"RGBA": values}).write("t.exr")
    maps = maps_of(sheet("m.obj", "map_Kd t.exr\nmap_Pr -imfchan g t.exr"))
    *color, alpha = maps["color"].bitmap.pixels[0, 0]
    assert [linear(level) for level in color] == pytest.approx([0.2, 0.5, 0.004], rel=0.03) and alpha == 128
    assert maps["roughness"].bitmap.pixels[0, 0, 1] == 128


def test_an_avif_is_read():
    PIL.Image.new("RGB", (8, 8), (200, 100, 50)).save("t.avif", quality=100)
    assert maps_of(sheet("m.obj", "map_Kd t.avif"))["color"].bitmap.pixels[4, 4] == pytest.approx(
        (200, 100, 50, 255), abs=3
    )


@pytest.mark.parametrize("start", [b"v/1\x01", b"\0\0\0\x1cftypavif\0\0\0\0avifmif1miaf", b"8BPS\0\1"])
def test_a_damaged_image_is_one_warning(start):
    Path("t.img").write_bytes(start + bytes(range(200)))
    with pytest.warns(kdrender.KdrenderWarning, match="t.img is left out"):
        assert not maps_of(sheet("m.obj", "map_Kd t.img"))


def test_a_png_is_read_whatever_its_notes_hold():
    data = Path(save_texture("t.png", [[RED]])).read_bytes()
    profile = struct.pack(">I4s", 4, b"iCCP") + b"a\0\0\0" + b"bad!"
    text = b"zTXt" + b"a\0\0" + zlib.compress(bytes(1 << 21))
    text = struct.pack(">I", len(text) - 4) + text + struct.pack(">I", zlib.crc32(text))
    Path("t.png").write_bytes(data[:33] + profile + text + data[33:])
    assert maps_of(sheet("m.obj", "map_Kd t.png"))["color"].bitmap.pixels[0, 0].tolist() == [*RED, 255]


def test_a_robots_library_is_the_asset_root_for_its_packages():
    planted("../../suv/materials/wheel.png")
    assert found("model://suv/materials/wheel.png", root="site") == "../../suv/materials/wheel.png"
    with pytest.raises(OutsideAsset, match="holds suv as --asset-root"):
        found("model://suv/materials/wheel.png", has_neighbours=True)


def test_the_root_of_a_disk_is_never_advised():
    planted()
    with pytest.raises(OutsideAsset, match=r"put it in the model's folder$"):
        found("../" * 99 + "paint.png", has_neighbours=True)


def test_a_tile_of_heights_is_as_steep_as_it_would_be_alone():
    for number in (1001, 1002):
        save_texture(f"h.{number}.png", [[[30 * x] * 3 for x in range(8)]] * 8)
    alone, tiled = (maps_of(sheet("m.obj", f"bump h.{name}.png"))["normal"].bitmap for name in (1001, "<UDIM>"))
    assert alone.pixels[4, 4].tolist() == tiled.pixels[4, 4].tolist() != [128, 128, 255, 255]
