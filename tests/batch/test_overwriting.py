"""Users' files are never replaced by an output whose name we chose, and our own leftovers are cleared."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest
from support.commands import refused, run, start, wait_for
from support.scans import write_terrain
from support.scenery import save_texture
from support.shapes import lumpy_ball

from kdrender import files

TINY, TRIANGLE = ("--resolution", 8, "--spp", 1), "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
GLTF = json.dumps({"images": [{"uri": "data:,x"}, {"uri": "c\u006fw%2Epng"}]}).encode()
NAMERS = {
    "m.mtl": b"newmtl unused\n\tmap_Ks -s 1 1 1 cow.png\r\n",
    "bump.MTL": b"bump cow.png -bm 2 # a remark\n",
    "lost.mtl": b"map_Kd C:\\Users\\me\\COW.PNG\n",
    "wide.mtl": "map_Kd cow.png\n".encode("utf-16"),
    "link.mtl": b"map_Kd link.png\n",
    "far.obj": b"# a remark\n" * 200_000 + b"mtllib libraries/far.mtl\n",
    "options.mtl": b"map_Kd cow.png -s 1 1 1\n",
    "two.obj": b"mtllib none at all.mtl \\\n libraries/far.mtl\n",
    "odd.obj": b"mtllib libraries/far.mat\n",
    "a.ply": b"ply\nformat ascii 1.0\ncomment TextureFile cow.png\nend_header\n",
    "a.gltf": GLTF,
    "a.glb": b"glTF\2\0\0\0\0\0\0\0" + len(GLTF).to_bytes(4, "little") + b"JSON" + GLTF,
    "a.dae": b"<image><init_from>\n ./cow&#46;png</init_from></image>",
    "a.toml": b"[materials.a]\ntexture = 'cow.png'\n",
}


@pytest.fixture
def texture():
    path = Path(save_texture("cow.png", [[[255, 0, 0]]]))
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


@pytest.mark.parametrize("namer", NAMERS)
def test_an_image_that_a_neighbour_names_is_kept(namer, texture):
    Path("libraries").mkdir()
    Path("libraries/far.mtl").write_text("map_d ../cow.png\n")
    Path("libraries/far.mat").write_text("map_d ../cow.png\n")
    Path("link.png").symlink_to(texture)
    Path(namer).write_bytes(NAMERS[namer])
    Path("elsewhere").mkdir()
    lumpy_ball(1).export("cow.stl")
    run("build", "cow.stl", "-o", "elsewhere/cow.kdt")
    refused("render", "elsewhere/cow.kdt", *TINY, naming=["cow.png", namer, "destroy"])


@pytest.mark.parametrize(
    ("stem", "namer", "text"),
    [
        ("牛", "m.mtl", "map_Kd 牛.png".encode("shift_jis")),
        ("cow #2", "m.mtl", b"map_Kd cow #2.png"),
        ("my cow", "m.mtl", b"map_Kd my cow.png -s 1 1 1"),
        ("cow[1]", "m.dae", b"<init_from><![CDATA[cow[1].png]]></init_from>"),
    ],
)
def test_an_image_with_an_odd_name_is_kept(stem, namer, text):
    Path(f"{stem}.obj").write_text(TRIANGLE)
    Path(namer).write_bytes(text)
    refused("render", f"{stem}.obj", *TINY, naming=[save_texture(f"{stem}.png", [[[1, 2, 3]]]), namer])


def test_a_texture_outside_the_models_folder_is_kept_though_it_is_never_read(texture):
    Path("models").mkdir()
    Path("models/m.mtl").write_text("newmtl a\nmap_Kd ../cow.png\n")
    Path("models/cow.obj").write_text(TRIANGLE)
    refused("render", "models/cow.obj", *TINY, naming=["cow.png", "models/m.mtl"])
    refused("render", "models", "-o", "{model}.png", *TINY, naming=["cow.png"])


@pytest.mark.parametrize(
    ("image", "words"),
    [
        ("cow.normal.png", ["-o", "cow.png", "--aov", "normal", "--aov-format", "png"]),
        ("cow-0002.png", ["--turntable", 3]),
        ("cow.partial.png", []),
        ("cow.png", ["-o", "a.png", "--export-cameras", "{model}.png"]),
    ],
)
def test_aovs_frames_and_partial_pictures_are_names_that_we_derive(image, words):
    Path("cow.obj").write_text(TRIANGLE)
    Path("m.mtl").write_text(f"norm {save_texture(image, [[[1, 2, 3]]])}\n")
    refused("render", "cow.obj", *TINY, *words, naming=[image, "m.mtl"])


def test_earlier_outputs_are_written_again_beside_a_texture_of_the_same_name():
    Path("textures").mkdir()
    save_texture("textures/cow.png", [[[255, 0, 0]]])
    Path("m.mtl").write_text("newmtl a\nmap_Kd textures/cow.png\n")
    Path("cow.obj").write_text("mtllib m.mtl\nusemtl a\n" + TRIANGLE)
    run("render", ".", *TINY)
    Path("cow.png").chmod(0o600)
    first = Path("cow.png").read_bytes()
    run("render", ".", *TINY, "--azimuth", 5)
    assert Path("cow.png").read_bytes() != first and stat.S_IMODE(Path("cow.png").stat().st_mode) == 0o600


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
