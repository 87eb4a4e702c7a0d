"""Archives of models, and which of a folder's files count as models."""

import gzip
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.commands import refused, run
from support.loading import corners_of, loaded
from support.scenery import save_texture
from support.shapes import lumpy_ball

import kdrender
from kdrender.batch.finding import find_inputs
from kdrender.inputs import recording
from kdrender.load.assets.packed import Archive
from kdrender.load.contents import models_in
from kdrender.load.formats import MESH_FORMATS, models_below

OBJ = "mtllib m.mtl\nusemtl a\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n"
MTL = "newmtl a\nmap_Kd t.png\n"
RED, GREEN = [255, 0, 0], [0, 255, 0]


def png(color):
    return Path(save_texture("made.png", [[color]])).read_bytes()


def color_in(source):
    return loaded(source).description.materials[0].maps["color"].bitmap.pixels[0, 0, :3].tolist()


def zipped(members, name="a.zip"):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def test_a_model_finds_its_textures_anywhere_in_its_archive_and_only_the_archive_is_an_input():
    red = Path(save_texture("red.png", [[[255, 0, 0]]])).read_bytes()
    name = zipped({"source\\m.obj": OBJ, "source/m.mtl": "newmtl a\nmap_Kd ../maps/t.png\n", "maps/t.png": red})
    with recording() as inputs:
        model = loaded(name)
    assert model.name == name and model.description.materials[0].maps
    assert list(inputs.files) == [Path(name)] and not inputs.searches
    assert sorted(path.name for path in Path().iterdir()) == ["a.zip", "red.png"]


def test_an_archive_reads_nothing_outside_itself():
    save_texture("red.png", [[[255, 0, 0]]])
    name = zipped({"m.obj": OBJ, "m.mtl": "newmtl a\nmap_Kd ../../red.png\n"})
    with pytest.warns(kdrender.KdrenderWarning, match=r"^a\.zip.m\.obj: the texture .* outside the archive") as caught:
        assert not loaded(name, asset_root=".").description.materials[0].maps
    assert "--asset-root" not in str(caught[0].message)


@pytest.mark.parametrize("suffix", ["stl", "ply", "obj"])
def test_a_streamed_model_outlives_its_unpacked_file(suffix):
    name = f"ball.{suffix}"
    lumpy_ball(5).export(name)
    model = loaded(zipped({name: Path(name).read_bytes()}))
    assert np.array_equal(corners_of(model), corners_of(loaded(name)))


@pytest.mark.parametrize(
    ("files", "models"),
    [
        ("m.stl obj/m.obj", "obj/m.obj"),
        ("m.stl m.step m.iges", "m.step"),
        ("M/FBX_format/a.fbx M/OBJ_format/a.obj M/OBJ_format/b.obj", "M/FBX_format/a.fbx M/OBJ_format/b.obj"),
        ("a_obj.obj a.gltf.glb a.blend", "a.gltf.glb"),
        ("1/a.glb 2/a.obj", "1/a.glb 2/a.obj"),
        ("on.stl light_on.stl light_off.stl light.stl", "light.stl light_off.stl light_on.stl on.stl"),
        ("a-b.stl a_b.stl A_B.stl", "A_B.stl a-b.stl a_b.stl"),
        ("cow_obj/m.obj pig_obj/m.obj pig_stl/m.stl", "cow_obj/m.obj pig_obj/m.obj"),
        ("step_1/m.stl step_2/m.stl", "step_1/m.stl step_2/m.stl"),
        ("cow_fbx/cow.fbx OBJ/cow.obj glTF/cow.gltf glTF-Draco/cow.gltf", "glTF/cow.gltf"),
        ("meshes/collision/arm.stl meshes/visual/arm.stl", "meshes/visual/arm.stl"),
        ("a.obj __MACOSX/._a.obj", "a.obj"),
    ],
)
def test_each_model_of_an_archive_counts_once_in_its_richest_format(files, models):
    archive = Archive(Path(zipped(dict.fromkeys(files.split(), ""))))
    assert list(map(str, models_in(archive))) == models.split()


@pytest.mark.parametrize(
    "members",
    [
        {"z.usda": "(references = @./geo/part.usda@)", "geo/part.usda": ""},
        {"z.usda": "(references = @./geo/z.usdc@ payload = @parts/z.usda@)", "geo/z.usdc": "", "parts/z.usda": ""},
        {"z.stp": "#1=DOCUMENT_FILE('PART.stp','',$,#2,'',$);", "part.stp": ""},
        {"z.stp": "#1=EXTERNAL_SOURCE(IDENTIFIER('parts/part.stp'));", "parts/part.stp": ""},
        {"z.dae": "", "other.dae": "", "manifest.xml": "<dae_root>./z.dae#scene</dae_root>"},
    ],
)
def test_the_parts_of_a_model_are_no_models_of_their_own(members):
    assert list(map(str, models_in(Archive(Path(zipped(members)))))) == [next(iter(members))]


def test_a_binary_usd_names_its_layers_and_a_damaged_one_raises_nothing():
    from pxr import Sdf

    paths = [f"./props/{'o' * 40 * number}{number}.usd" for number in range(9)]
    layer = Sdf.Layer.CreateAnonymous()
    layer.subLayerPaths = paths
    layer.Export("z.usdc")
    whole = Path("z.usdc").read_bytes()
    members = {"z.usd": whole, "other.usd": ""} | dict.fromkeys(paths, "")
    assert list(map(str, models_in(Archive(Path(zipped(members)))))) == ["other.usd", "z.usd"]

    random = np.random.default_rng(0)
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(len(whole), size=8)] = random.integers(256, size=8)
        assert "z.usd" in map(str, models_in(Archive(Path(zipped({"z.usd": damaged.tobytes(), "a.stl": ""})))))


def test_a_model_may_have_the_name_of_a_part_in_another_folder():
    members = {"a/z.usda": "(references = @seat.usda@)", "a/seat.usda": "", "b/seat.usda": ""}
    assert list(map(str, models_in(Archive(Path(zipped(members)))))) == ["a/z.usda", "b/seat.usda"]


def test_an_archive_of_several_models_is_a_folder():
    mtl = {"kit/m.mtl": "newmtl a\nKd 1 0 0\n"}
    zipped({"kit/a.obj": OBJ, "kit/b.obj": OBJ.replace("v 1 0 0", "v 2 0 0"), **mtl})
    assert loaded("a.zip").objects.listed("") == ["a", "b"]
    assert np.ptp(corners_of(loaded("a.zip/kit/b.obj"))[..., 0]) == 2
    assert np.ptp(corners_of(loaded({"meshes": [{"file": "a.zip/kit/b.obj"}]}))[..., 0]) == 2
    refused("build", "a.zip/kit/c.obj", naming=["c.obj", "no such file"])

    words = ["render", "a.zip", "-o", "out/{model}.png", "--resolution", 8, "--spp", 1, "-j1", "--skip-existing"]
    words += ["--report", "r.jsonl"]
    run(*words)
    pictures = [Path("out/kit/a.png"), Path("out/kit/b.png")]
    written = [path.stat().st_mtime_ns for path in pictures]
    run(*words)
    assert [path.stat().st_mtime_ns for path in pictures] == written
    assert Path("r.jsonl").read_text().count('"skipped"') == 2
    zipped({"kit/a.obj": OBJ, "kit/b.obj": OBJ, **mtl})
    run(*words)
    assert pictures[1].stat().st_mtime_ns != written[1]


def test_an_archive_in_an_archive_finds_the_textures_of_both():
    red = Path(save_texture("red.png", [[[255, 0, 0]]])).read_bytes()
    inner = zipped({"m.obj": OBJ, "m.mtl": "newmtl a\nmap_Kd C:\\maps\\old wood.tga\n"}, "m.zip")
    model = loaded(zipped({"source/m.zip": Path(inner).read_bytes(), "textures/old_wood.tga.png": red}))
    assert model.description.materials[0].maps["color"].bitmap.pixels[0, 0].tolist() == [255, 0, 0, 255]


def test_the_archives_beside_a_model_are_opened_too():
    maps = Path(zipped({"t.png": png(RED)})).read_bytes()
    assert color_in(zipped({"m.obj": OBJ, "m.mtl": MTL, "textures.zip": maps})) == RED
    download = Path(zipped({"source/cow.zip": Path(zipped({"cow.obj": ""})).read_bytes()})).read_bytes()
    archive = Archive(Path(zipped({"a.stl": "", "b.stpZ": gzip.compress(b"ISO"), "c.zip": download})))
    models = models_in(archive)
    assert list(map(str, models)) == ["a.stl", "b.stpZ/b.stp", "c.zip/source/cow.zip/cow.obj"]
    assert archive.start_of(models[1], 9) == archive.start_of(models[1], 9) == b"ISO"


@pytest.mark.parametrize("decoy", ["t.png", "textures/t.png"])
def test_a_models_own_texture_wins_over_one_at_the_top_of_its_archive(decoy):
    own = {"cow/source/m.obj": OBJ, "cow/source/m.mtl": MTL, "cow/textures/t.png": png(RED)}
    assert color_in(zipped({**own, decoy: png(GREEN)})) == RED


def test_a_model_takes_no_texture_from_another_download_in_its_archive():
    own = {"cow/source/m.obj": OBJ, "cow/source/m.mtl": MTL, "cow/textures/t.tga.png": png(RED)}
    other = {"pig/source/m.obj": OBJ, "pig/textures/t.png": png(GREEN)}
    assert color_in(zipped(own | other) + "/cow/source/m.obj") == RED


@pytest.mark.parametrize(("code_page", "wanted", "other"), [("cp866", "лак", "дуб"), ("cp936", "木纹", "金属")])
def test_names_in_a_code_page_of_windows_are_told_apart(code_page, wanted, other):
    name = zipped(
        {"m.obj": OBJ, "m.mtl": f"newmtl a\nmap_Kd {wanted}.png\n"}
        | {
            "W" * len(wanted.encode(code_page)) + ".png": png(RED),
            "O" * len(other.encode(code_page)) + ".png": png(GREEN),
        }
    )
    data = Path(name).read_bytes()
    for letter, word in ((b"W", wanted.encode(code_page)), (b"O", other.encode(code_page))):
        data = data.replace(letter * len(word) + b".png", word + b".png")  # zipfile writes only ASCII and UTF-8
    Path(name).write_bytes(data)
    assert color_in(name) == RED


def test_a_path_into_an_archive_from_macos_is_spelt_as_it_is_typed():
    assert loaded(zipped({"tu\u0308r.obj": OBJ, "m.mtl": "newmtl a\n"}) + "/t\u00fcr.obj").counts[0] == 1


def test_a_join_lists_its_archive_as_often_for_many_models_as_for_two(monkeypatch):
    listed = []
    infolist = zipfile.ZipFile.infolist
    monkeypatch.setattr(zipfile.ZipFile, "infolist", lambda self: listed.append(self) or infolist(self))
    counts = []
    for count in (2, 6):
        listed.clear()
        loaded(zipped({f"{number}.obj": OBJ for number in range(count)} | {"m.mtl": "newmtl a\n"}))
        counts.append(len(listed))
    assert counts[0] == counts[1]


def test_a_kit_that_lies_unpacked_beside_its_archive_counts_once():
    Path("in/kit").mkdir(parents=True)
    Path("in/kit/a.obj").write_text(OBJ)
    zipped({"a.obj": OBJ, "b.obj": OBJ}, "in/kit.zip")
    with pytest.warns(kdrender.KdrenderWarning, match="kit.zip.*unpacked"):
        assert [source.path.as_posix() for source in find_inputs([Path("in")])] == ["in/kit/a.obj", "in/kit.zip/b.obj"]


def test_a_reader_in_another_process_finds_its_files_in_the_archive():
    layers = {"a/m.usda": '#usda 1.0\ndef "a" (references = @../geo/Cube.usda@</cube>) {}\n'}
    layers["geo/cube.usda"] = '#usda 1.0\ndef Cube "cube" {}\n'
    assert loaded(zipped(layers)).counts[0] == 12


def test_a_step_file_may_be_packed_by_gzip_or_by_zip():
    Path("a.stpZ").write_bytes(gzip.compress(b"ISO-10303-21;"))
    zipped({"ISO-10303.p21": "ISO-10303-21;"}, "b.stpZ")
    for archive in map(Archive, sorted(Path().glob("*.stpZ"))):
        (member,) = models_in(archive)
        assert MESH_FORMATS[member.suffix].extra == "cad" and archive.start_of(member, 20) == b"ISO-10303-21;"


def test_no_name_in_an_archive_leads_out_of_it():
    names = ["../../a.obj", "/b.obj", "C:\\c.obj", "d/.././e.obj"]
    archive = Archive(Path(zipped(dict.fromkeys(names, ""))))
    assert list(map(str, archive.members)) == ["a.obj", "b.obj", "C_/c.obj", "d/e.obj"]


def test_a_damaged_archive_loads_or_is_refused():
    inner = zipped({"m.obj": OBJ, "m.mtl": "newmtl a\n"}, "m.zip")
    whole = np.frombuffer(Path(zipped({"source/m.zip": Path(inner).read_bytes(), "n.txt": ""})).read_bytes(), np.uint8)
    random = np.random.default_rng(0)
    refusals = 0
    for data in [whole] * 150 + [np.frombuffer(Path(inner).read_bytes(), np.uint8)] * 150:
        damaged = data.copy()
        damaged[random.integers(len(data), size=2)] = random.integers(256, size=2)
        Path("a.zip").write_bytes(damaged.tobytes())
        try:
            with warnings.catch_warnings(action="ignore", category=kdrender.KdrenderWarning):
                assert loaded("a.zip").counts[0] == 1
        except kdrender.KdrenderError as error:
            assert str(error).startswith("a.zip")
            refusals += 1
    assert 50 < refusals < 300


@pytest.mark.parametrize(
    ("members", "naming"),
    [
        ({"notes.txt": ""}, ["no model"]),
        ({"a.blend": ""}, [".blend", "GLB"]),
        ({"in/a.obj": "v 0 0 0\nf 1 2 3\n"}, [str(Path("a.zip/in/a.obj"))]),
    ],
)
def test_an_archive_without_a_sound_model_is_refused(members, naming):
    refused("build", zipped(members), naming=["a.zip", *naming])


def test_an_archive_past_the_limit_is_not_unpacked():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.obj", OBJ)
        archive.filelist[0].file_size = 1 << 40
    refused("build", "a.zip", naming=["unpacks to", "limit"])


def test_a_join_takes_drawings_and_archives_only_when_they_are_named():
    Path("site").mkdir()
    lumpy_ball(1).export("site/tile.stl")
    backup = zipped({"tile.stl": Path("site/tile.stl").read_bytes()}, "site/backup.zip")
    assert loaded("site").objects.listed("") == ["tile"]
    assert loaded(["site", backup]).objects.listed("") == ["tile", "backup"]
    Path("site/plan.dxf").touch()
    with pytest.warns(kdrender.KdrenderWarning, match="plan.dxf.*name those"):
        assert loaded(["site", backup]).objects.listed("") == ["tile", "backup"]


def test_a_batch_renders_an_archive_once_and_is_not_failed_by_one_without_a_model():
    Path("in").mkdir()
    zipped({"m.obj": OBJ, "m.mtl": "newmtl a\nKd 1 0 0\n"}, "in/a.zip")
    zipped({"notes.txt": ""}, "in/b.zip")
    words = ["render", "in", "-o", "{model}.png", "--resolution", 8, "--spp", 1, "--workers", 1, "--skip-existing"]
    assert "holds no model" in run(*words).stderr
    written = Path("a.png").stat().st_mtime_ns
    run(*words)
    assert Path("a.png").stat().st_mtime_ns == written


def test_a_font_in_a_folder_is_no_model():
    Path("site").mkdir()
    lumpy_ball(1).export("site/tile.stl")
    Path("site/fixed.bdf").write_text("STARTFONT 2.1\nENDFONT\n")
    assert loaded("site").objects.listed("") == ["tile"]
    assert not run("render", "site", "-o", "{model}.png", "--resolution", 8, "--spp", 1, "-j1", "-q").stderr


def test_a_folder_is_not_searched_for_endings_that_other_files_have_too():
    for suffix in ("bdf", "dxf", "msh", "zip", "xaml", "mesh", "dat", "xml", "inp", "node"):
        Path(f"a.{suffix}").touch()
    assert [path.suffix for path in models_below(Path())] == [".bdf", ".dxf", ".msh", ".zip"]


@pytest.mark.parametrize("command", ["render", "build"])
def test_a_folder_with_no_other_model_tells_of_the_files_that_are_read_when_named(command):
    Path("decks").mkdir()
    Path("decks/a.inp").touch()
    Path("decks/b.dat").touch()
    refused(
        command,
        "decks",
        "-o",
        {"render": "{model}.png", "build": "a.kdt"}[command],
        naming=[".dat, .inp", "named", "a.inp"],
    )
