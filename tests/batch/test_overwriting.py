"""Users' files are never replaced by an output whose name we chose, and our own leftovers are cleared."""

import json
import os
import shutil
import signal
import stat
import zipfile
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.PngImagePlugin
import pytest
from support.commands import refused, run, start, wait_for
from support.scans import write_terrain
from support.scenery import pixels_in, save_exr, save_texture, scene
from support.shapes import PARTS, lumpy_ball

import kdrender
from kdrender import files, marks
from kdrender.batch import outputs

TINY = ("--resolution", 8, "--spp", 1)
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
ORTHOPHOTO = ("--pixel-size", 0.1, "--up", "+Z", "--spp", 1)
MADE_UP = {
    "cow.png": TINY,
    "cow.jpg": (*TINY, "-o", "{model}.jpg"),
    "cow.webp": (*TINY, "-o", "{model}.webp"),
    "cow.exr": (*TINY, "-o", "{model}.exr"),
    "cow.gif": (*TINY, "-o", "{model}.gif", "--turntable", 2),
    "cow.mp4": (*TINY, "-o", "{model}.mp4", "--turntable", 2),
    "turn.obj.webp": (*TINY, "-o", "turn.{ext}.webp", "--turntable", 2),
    "cow-0002.png": (*TINY, "--turntable", 3),
    "cow-001_001.png": (*ORTHOPHOTO, "--tile", 6),
    "cow.json": (*TINY, "--export-cameras", "{model}.json"),
    "a.pgw": (*ORTHOPHOTO, "-o", "a.png"),
    **{
        f"a.depth.{kind}": (*TINY, "-o", "a.png", "--aov", "depth", "--aov-format", kind)
        for kind in ("exr", "npy", "png")
    },
}


@pytest.fixture(autouse=True)
def cow(in_a_fresh_folder):
    Path("cow.obj").write_text(TRIANGLE)


def listing():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def textured(name, texture):
    Path(name).with_suffix(".mtl").write_text(f"newmtl a\nmap_Kd {texture}\n")
    Path(name).write_text(f"mtllib {Path(name).stem}.mtl\nusemtl a\n{TRIANGLE}")


@pytest.mark.parametrize("name", MADE_UP)
def test_a_name_that_we_make_up_replaces_only_our_own_file(name):
    words = ("render", "cow.obj", *MADE_UP[name])
    Path(name).write_text("a surveyor's own")
    before = listing()
    refused(*words, naming=[name, "--overwrite"])
    assert listing() == before
    run(*words, "--overwrite")
    ours = Path(name).stat().st_ino
    assert marks.read_mark(Path(name)).recipe
    run(*words, "--seed", 1)
    assert Path(name).stat().st_ino != ours
    with Path(name).open("ab") as edited:
        edited.write(Path(name).read_bytes()[-12:])
    refused(*words, naming=[name, "--overwrite"])


def test_a_partial_picture_has_a_made_up_name_too():
    refused("render", "cow.obj", *TINY, naming=[save_texture("cow.partial.png", [[[1, 2, 3]]]), "--overwrite"])


def test_only_formats_without_metadata_get_a_record_and_all_still_open():
    for words in MADE_UP.values():
        run("render", "cow.obj", *words)
    assert {path.name.split(".")[-2] for path in Path().glob(".*")} == {"npy", "pgw"}
    for path in Path().glob("[!.]*"):
        if path.suffix in (".png", ".jpg", ".webp", ".gif"):
            with PIL.Image.open(path) as image:
                assert any(b"kdrender mark" in ascii(value).encode() for value in image.info.values())
                image.verify()


def test_a_mark_is_found_after_a_long_index_and_among_long_trails():
    Path("m.mtl").write_text(
        "".join(f"newmtl m{k}\nmap_Kd {save_texture(f't{k}.png', [[[k] * 3]])}\n" for k in range(99))
    )
    Path("cow.obj").write_text("mtllib m.mtl\n" + "".join(f"usemtl m{k}\n{TRIANGLE}" for k in range(99)))
    for name, frames in (("a.mp4", 1200), ("a.gif", 40), ("a.webp", 40)):
        side = 2 if frames > 40 else 64
        run("render", "cow.obj", "--resolution", side, "--spp", 1, "--turntable", frames, "-o", name)
        assert Path(name).stat().st_size > 8192 and marks.read_mark(Path(name)).trails.count("r") == 100


def test_an_edited_output_is_the_users_though_its_editor_kept_the_metadata():
    run("render", "cow.obj", *TINY, "--aov", "depth", "--aov-format", "npy")
    with PIL.Image.open("cow.png") as image:
        kept = PIL.PngImagePlugin.PngInfo()
        kept.add_text("kdrender", image.info["kdrender"])
        image.resize((30, 30)).save("cow.png", pnginfo=kept)
    refused("render", "cow.obj", *TINY, naming=["cow.png", "--overwrite"])
    np.save("cow.depth.npy", np.nan_to_num(np.load("cow.depth.npy"), posinf=0))
    refused("render", "cow.obj", *TINY, "-o", "cow.png", "--aov", "depth", "--aov-format", "npy", naming=["depth.npy"])


def test_an_edit_that_keeps_an_outputs_size_is_noticed():
    run("render", "cow.obj", *MADE_UP["cow.json"])
    Path("cow.json").write_text(Path("cow.json").read_text().replace('"cx": 4.0', '"cx": 4.5'))
    refused("render", "cow.obj", *MADE_UP["cow.json"], naming=["cow.json", "edited"])


def test_a_long_name_has_a_record_too():
    for _ in range(2):
        run("render", "cow.obj", *TINY, "-o", "n" * 240 + ".png", "--aov", "mask", "--aov-format", "npy")


def test_a_file_and_its_record_are_never_out_of_step(monkeypatch):
    words = ("render", "cow.obj", *MADE_UP["a.depth.npy"])
    run(*words)
    replace = Path.replace
    for survived in range(3):
        left = iter(range(survived))

        def stopping(path, target, left=left):
            if "npy" in target.name and next(left, None) is None:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stopping)
            run(*words, "--azimuth", 10 + survived, status=130)
        assert marks.read_mark(Path("a.depth.npy"))


def test_a_name_that_is_given_in_full_is_replaced():
    for name in ("a.png", "a.json", "cow.kdt"):
        Path(name).write_text("old")
    run("render", "cow.obj", *TINY, "-o", "a.png", "--export-cameras", "a.json")
    run("build", "cow.obj")
    assert b"old" not in listing().values()


def test_a_file_that_comes_during_the_render_is_kept(monkeypatch):
    write = outputs.FrameWriter.write

    def write_too_late(writer):
        Path("cow.png").write_text("new")
        write(writer)

    monkeypatch.setattr(outputs.FrameWriter, "write", write_too_late)
    refused("render", "cow.obj", *TINY, naming=["cow.png", "--overwrite"])
    assert Path("cow.png").read_text() == "new"


@pytest.mark.parametrize("is_ours", [False, True])
@pytest.mark.parametrize("reader", ["a.obj", "cow.obj", "z.obj", "z.toml"])
def test_what_any_model_of_the_run_reads_is_kept_even_with_the_flag(reader, is_ours):
    if is_ours and reader == "cow.obj":  # which would not take a picture of itself for its texture
        run("render", PARTS / "cube.ply", *TINY, "-o", "cow.png")
    elif is_ours:
        run("render", "cow.obj", *TINY)
    else:
        save_texture("cow.png", [[[255, 0, 0]]])
    if reader.endswith(".toml"):
        scene({"file": "cow.obj", "material": {"texture": "cow.png"}}, name=reader)
    else:
        textured(reader, "C:\\scans\\COW.PNG")
    before = Path("cow.png").read_bytes()
    for _ in range(2):  # the second time, a reader that came first has a mark
        refused("render", ".", reader, *TINY, "-j1", "--overwrite", naming=["cow.png", "destroy the input"])
    assert Path("cow.png").read_bytes() == before


@pytest.mark.parametrize(("reader", "more"), [("a.obj", ["--shard", "1/2"]), ("cow.obj", [])])
def test_a_texture_is_kept_though_this_run_passes_over_its_model(reader, more):
    textured(reader, save_texture("cow.png", [[[255, 0, 0]]]))
    if reader == "cow.obj":
        lumpy_ball(1).export("cow.glb")
    assert "destroy the input" in run("render", ".", *TINY, "-j1", "--overwrite", *more, status=1).stderr


@pytest.mark.parametrize("reader", ["a.obj", "cow.obj"])
def test_a_map_that_is_never_read_is_kept_even_with_the_flag(reader):
    textured(reader, save_texture("red.png", [[[255, 0, 0]]]))
    with Path(reader).with_suffix(".mtl").open("a") as library:
        library.write("newmtl unused\nmap_ao -s 2 2 cow.png\n")
    for _ in range(2):  # a missing one is no obstacle, nor is our own picture under its name
        run("render", ".", *TINY, "-j1", "--overwrite")
    save_texture("cow.png", [[[1, 2, 3]]])
    before = Path("cow.png").read_bytes()
    refused("render", ".", *TINY, "-j1", "--overwrite", naming=["cow.png", "destroy the input"])
    assert Path("cow.png").read_bytes() == before


def test_two_inputs_never_share_a_later_frame_or_the_report():
    shutil.copy("cow.obj", "cow1.obj")
    words = ("render", ".", *TINY, "-j1")
    for more in ([], ["--overwrite"]):
        refused(*words, "--turntable", 11, "-o", "out/{model}{frame:d}.png", *more, naming=["out/cow10.png"])
    refused(*words, "--export-cameras", "{model}.json", "--report", "cow1.json", "--overwrite", naming=["cow1.json"])


def test_old_outputs_with_photos_names_may_be_overwritten_outside_the_project():
    for folder in ("project/sparse/0", "project/images", "project/input", "out"):
        Path(folder).mkdir(parents=True)
        save_texture(f"{folder}/a.png", [[[1, 2, 3]]])
    Path("project/sparse/0/cameras.txt").write_text("1 PINHOLE 8 8 9 9 4 4\n")
    Path("project/sparse/0/images.txt").write_text("1 1 0 0 0 0 0 3 1 a.png\n\n")
    words = ("render", "cow.obj", "--spp", 1, "--cameras", "project", "--overwrite", "-o")
    refused(*words, "project/input/{name}.png", naming=["photo"])
    run(*words, "out/{name}.png")


def test_no_map_of_a_folder_is_replaced():
    Path("skies").mkdir()
    for number in range(3):
        save_exr(f"skies/{number}.exr", np.ones((2, 4, 3)))
    for number in range(3):
        refused("render", "cow.obj", *TINY, "--hdri", "skies", "-o", f"skies/{number}.exr", naming=["destroy"])


@pytest.mark.parametrize(
    ("fields", "name", "pattern"),
    [
        ({"file_path": "0000.png"}, "0000.png", "{frame}.png"),
        ({"file_path": "./r"}, "r.jpg", "{name}.jpg"),
        ({"file_path": "a.jpg", "depth_file_path": "d\\a.png"}, "d/a.png", "d/{name}.png"),
        ({"mask_path": "m.png"}, "m.png", "m.png"),
        ({"aovs": {"depth": "x.depth.png"}}, "x.depth.png", "x.png"),
    ],
)
def test_what_a_camera_file_names_is_kept_even_with_the_flag(fields, name, pattern):
    Path("d").mkdir()
    frame = {"transform_matrix": np.eye(4).tolist()} | fields
    Path("t.json").write_text(json.dumps({"w": 4, "h": 4, "fl_x": 4, "frames": [frame]}))
    save_texture(name, [[[1, 2, 3]]])
    words = ("--cameras", "t.json", "-o", pattern, "--aov", "depth", "--aov-format", "png", "--overwrite")
    refused("render", "cow.obj", *words, naming=[name, "cameras"])


@pytest.mark.parametrize("folder", ["project/images", "project/input", "elsewhere"])
def test_a_colmap_photo_is_kept_wherever_it_lies(folder):
    for made in ("project/sparse/0", f"{folder}/left"):
        Path(made).mkdir(parents=True)
    Path("project/sparse/0/cameras.txt").write_text("1 PINHOLE 8 8 9 9 4 4\n")
    Path("project/sparse/0/images.txt").write_text("1 1 0 0 0 0 0 3 1 left/DJI_1.jpg\n\n")
    photo = save_texture(f"{folder}/left/DJI_1.jpg", [[[1, 2, 3]]])
    words = ("render", "cow.obj", "--spp", 1, "--cameras", "project")
    refused(*words, "-o", f"{folder}/{{name}}.jpg", "--overwrite", naming=[photo, "cameras"])
    refused(*words, "-o", "a.png", "--export-cameras", "project/sparse/0/images.txt", naming=["images.txt"])
    for _ in range(2):
        run(*words, "-o", "out/{name}.jpg")


@pytest.mark.parametrize("other", ["b/cow.obj", "cow.stl"])
@pytest.mark.parametrize("more", [[], ["--skip-existing"], ["--spp", 0, "--aov", "mask", "--aov-format", "npy"]])
def test_one_models_outputs_never_replace_anothers(other, more):
    Path("b").mkdir()
    shutil.copy("cow.obj", "b")
    lumpy_ball(1).export("cow.stl")
    words = (*TINY, "-o", "out/{model}.png", *more)
    run("render", "cow.obj", *words)
    refused("render", other, *words, naming=["out/cow", other, "--overwrite"])
    run("render", Path("b/../cow.obj").absolute(), *words)
    run("render", other, *words, "--overwrite")


@pytest.mark.parametrize("name", ["cow.zip", "cow.zae"])
@pytest.mark.parametrize("holds", ["another model", "no model", "no archive"])
def test_an_archive_beside_its_model_neither_fails_the_batch_nor_replaces_the_picture(name, holds):
    run("render", "cow.obj", *TINY, "-o", "alone.png")
    with zipfile.ZipFile(name, "w") as archive:
        if holds == "another model":
            archive.writestr("cow.stl", lumpy_ball(1).export(file_type="stl"))
    if holds == "no archive":
        Path(name).write_text("a download that broke off")

    for flags, status in (([], "done"), (["--overwrite"], "done"), (["--skip-existing"], "skipped")):
        warnings = run("render", ".", *TINY, "-j1", "--report", "r.jsonl", *flags).stderr
        lines = map(json.loads, Path("r.jsonl").read_text().splitlines())
        assert {line["input"]: line["status"] for line in lines} == {"cow.obj": status, name: "skipped"}
        assert f"{name}: it is left out, since cow.obj writes cow.png" in warnings
        assert pixels_in("cow.png") == pixels_in("alone.png")


def test_a_tree_may_replace_its_models_picture_and_any_model_numbered_frames():
    run("build", "cow.obj")
    lumpy_ball(1).export("ball.stl")
    for source in ("cow.obj", "cow.kdt", "cow.obj"):
        run("render", source, *TINY)
    for source in ("cow.obj", "ball.stl"):
        run("render", source, *TINY, "-o", "{frame}.png")


def test_a_tree_of_the_default_name_is_replaced_only_by_its_own_model():
    lumpy_ball(1).export("cow.stl")
    run("build", "cow.obj")
    if not os.listxattr("cow.kdt"):
        pytest.skip("this disk keeps no extended attributes")
    Path("cow.obj").write_text(TRIANGLE + "v 1 1 1\nf 2 4 3\n")
    run("build", Path("cow.obj").absolute())
    Path("cow.obj").unlink()
    refused("build", "cow.stl", naming=["cow.kdt", "cow.stl", "-o"])
    assert kdrender.open("cow.kdt").describe()["triangles"] == 2
    run("build", "cow.stl", "-o", "cow.kdt")
    run("build", "cow.stl")
    assert kdrender.open("cow.kdt").describe()["triangles"] == 80


def test_python_spares_what_it_read_and_a_world_file_that_is_not_ours():
    textured("a.obj", save_texture("t.png", [[[255, 0, 0]]]))
    Path("a.pgw").write_text("a surveyor's own")
    frame = kdrender.render(kdrender.build("a.obj"), pixel_size=0.1, up="+Z", spp=1)
    before = listing()
    for name, cause in (("t.png", "destroy the input"), ("a.png", "overwrite=True")):
        with pytest.raises(kdrender.KdrenderError, match=cause):
            frame.save(name)
    assert listing() == before
    frame.save("a.png", overwrite=True)
    frame.save("a.png")
    run("render", "a.obj", *ORTHOPHOTO)


def test_earlier_outputs_are_written_again_beside_a_texture_of_the_same_name():
    Path("textures").mkdir()
    save_texture("textures/cow.png", [[[255, 0, 0]]])
    Path("m.mtl").write_text("newmtl a\nmap_Kd textures/cow.png\n")
    Path("cow.obj").write_text("mtllib m.mtl\nusemtl a\n" + TRIANGLE)
    run("render", ".", *TINY)
    Path("cow.png").chmod(0o600)
    first = pixels_in("cow.png")
    run("render", ".", *TINY, "--azimuth", 5)
    assert pixels_in("cow.png") != first and stat.S_IMODE(Path("cow.png").stat().st_mode) == 0o600


def test_a_private_files_successor_is_private_while_it_is_written():
    Path("cow.obj").chmod(0o400)
    with files.replacing(Path("cow.obj")) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(Path("cow.obj").stat().st_mode) == 0o400


def test_an_input_is_known_by_its_identity():
    Path("a.obj").write_text(TRIANGLE)
    os.link("a.obj", "A.json")  # as on a disk that ignores letter case
    refused("render", "a.obj", "--export-cameras", "A.json", naming=["A.json", "destroy"])


def test_a_models_name_never_leads_out_of_the_output_folder():
    Path("in/sub").mkdir(parents=True)
    for name in ("...obj", "..obj", "sub/...obj"):
        Path("in", name).write_text(TRIANGLE)
    run("render", "in", "-o", "top/out/{model}/a.png", *TINY, "-j1")
    assert sorted(path.parent.as_posix() for path in Path("top").rglob("*.png")) == [
        "top/out/_",
        "top/out/__",
        "top/out/sub/__",
    ]


def test_a_part_file_is_cleared_once_its_process_is_dead_and_not_before():
    write_terrain("a.ply", 1_000_000)
    process = start("build", "a.ply", "-j1")
    (part,) = wait_for(lambda: [path for path in Path().glob(".kdrender-*") if size_of(path)])
    process.send_signal(signal.SIGSTOP)
    files.sweep(Path.cwd(), now=True)
    assert part.exists()
    process.kill()
    process.communicate()
    Path("b.obj").write_text(TRIANGLE)
    files._next_sweeps.clear()
    run("build", "b.obj")
    assert not part.exists()


def size_of(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
