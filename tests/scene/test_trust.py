"""A `.kdt` and a checkpoint are data: they command nothing, and their damage never passes unnoticed."""

import json
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from support.building import built_with
from support.commands import refused, run, start, wait_for
from support.reference_reader import ReferenceReader
from support.scenery import save_exr, save_texture, scene
from support.shapes import PARTS, built, lumpy_ball, square, terrain

import kdrender
from kdrender.builder.sizes import BuildSizes
from kdrender.kdt.container import Container, Writer, section_checksum
from kdrender.scene import integrity
from kdrender.session.checkpoint import Checkpoint

TINY = ("--resolution", 8, "--spp", 1)


def with_look(change):
    """Write a small scene whose `look` has been through `change`, and return its name."""
    material = {"texture": save_texture("t.png", [[[1, 2, 3]]])}
    lights = [{"type": "sun", "direction": [0, 0, -1], "irradiance": [1, 1, 1]}]
    kdrender.build(scene({"corners": square(), "material": material}, lights=lights), "plain.kdt")
    reader = ReferenceReader(Path("plain.kdt"))
    look = json.loads(reader.section("look"))
    change(look)
    with Path("a.kdt").open("wb") as file:
        writer = Writer(file)
        for name, offset, size in reader.sections:
            writer.add(
                name, json.dumps(look).encode() if name == "look" else bytes(reader.data[offset : offset + size])
            )
        writer.finish()
    return "a.kdt"


def test_only_the_keys_of_a_scene_file_are_obeyed():
    stored = {
        "checkpoint": "planted",
        "views": 3,
        "hdri": "none.hdr",
        "device": "cuda:9",
        "aov": ["mask"],
        "resolution": 5,
    }
    frame = kdrender.render(with_look(lambda look: look["options"].update(stored)), spp=1)
    assert frame.alpha.shape == (5, 5) and not frame.aovs and not Path("planted").exists()


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        (lambda look: look["materials"][0].update(type="velvet"), 'material type "velvet"'),
        (lambda look: look["materials"][0].update(alpha="hashed"), 'alpha mode "hashed"'),
        (lambda look: look["lights"][0].update(type="disk"), 'light type "disk"'),
        (lambda look: look.update(up="+W"), 'up axis "+W"'),
        (lambda look: (maps := look["materials"][0]["maps"]).update(fur=maps["color"]), 'map "fur"'),
        (lambda look: look["materials"][0]["maps"]["color"].update(wrap=["fold", "fold"]), 'wrap mode "fold"'),
        (lambda look: look["materials"][0]["maps"]["color"].update(channel=2**40), "damaged"),
        (lambda look: look["materials"][0]["maps"]["color"]["bitmap"].update(width=2**40), "damaged"),
        (lambda look: look["materials"][0].update(color=[1, 1]), "damaged"),
        (lambda look: look["options"].update(spp=-1), "stored spp"),
    ],
)
def test_what_is_not_known_is_refused_by_name(change, naming):
    refused("render", with_look(change), *TINY, naming=["a.kdt", naming])


def edit_checkpoint(change):
    checkpoint = Checkpoint(Path("c"))
    saved = checkpoint.read()
    change(saved)
    checkpoint.save(saved)


def test_a_setting_that_a_checkpoint_lacks_counts_as_its_default():
    words = "render", "a.kdt", "--resolution", 8, "--checkpoint", "c"
    built(square(), "a.kdt")
    run(*words, "--spp", 1)
    edit_checkpoint(lambda saved: [saved.settings.pop(name) for name in ("seed", "material", "ground")])
    for other in (["--seed", 4], ["--material", "gold"], ["--no-ground"]):
        refused(*words, *other, naming=["c:", other[0].rpartition("-")[2]])
    run(*words, "--spp", 2)
    edit_checkpoint(lambda saved: saved.choices["lighting"]["lights"][0].update(type="disk"))
    refused(*words, naming=["c:", '"disk"'])
    edit_checkpoint(lambda saved: saved.settings.pop("scene"))
    refused(*words, naming=["c:", "another scene"])


def test_a_nan_on_the_film_stays_one_and_is_told_of():
    options = {"resolution": 8, "spp": 1, "checkpoint": "c"}
    opened = built(square())
    kdrender.render(opened, **options)
    edit_checkpoint(lambda saved: saved.film.sums.__setitem__((0, 4, 4), np.nan))
    with pytest.warns(kdrender.KdrenderWarning, match="1 pixels are not numbers"):
        frame = kdrender.render(opened, **options)
    frame.save("a.png")
    assert np.isnan(frame.color[4, 4, 0]) and np.nanmax(frame.color) < 10
    refused("render", "c", "-o", "b.png", naming=["1 pixels are not numbers"])
    assert Path("b.png").exists()


@pytest.fixture(params=["by pieces", "by whole sections"])
def large(request, monkeypatch, rng):
    """Build a scene of many regions that counts as large. Return its sections, and a list of those that get checked."""
    monkeypatch.setattr(integrity.Integrity, "block_bits", 10)
    monkeypatch.setattr(integrity, "PIECE", 4096)
    monkeypatch.setattr(integrity, "CHECKED_WHOLE", 0 if request.param == "by pieces" else 1 << 40)
    terrain(150).export("hills.ply")
    sign = {"file": str(PARTS / "square.obj"), "scale": 0.02, "translate": [0.9, 0.2, 0.9]}
    sign["material"] = {"texture": save_texture("t.png", rng.integers(256, size=(8, 8, 3)))}
    lamp = {"corners": square(half=0.01), "translate": [0.9, 0.2, 0.1], "material": {"emission": [1, 1, 1]}}
    source = scene({"file": "hills.ply"}, sign, lamp, environment={"hdri": save_exr("sky.exr", np.ones((4, 8, 3)))})
    assert built_with(BuildSizes(region_rows=2000), source, "built.kdt").describe()["regions"] > 20
    monkeypatch.setattr(integrity, "CHECKED_WHOLE", 0)
    Path("a.kdt").write_bytes(Path("built.kdt").read_bytes())
    checked = []
    verify = Container.verify

    def recorded(container, sections, *more):
        checked.extend(sections)
        verify(container, sections, *more)

    monkeypatch.setattr(Container, "verify", recorded)
    return kdrender.open("built.kdt")._mapped.container.sections, checked


def damage(place):
    """Make a.kdt a copy of the built file, with a bit flipped in each byte at `place`."""
    data = np.fromfile("built.kdt", np.uint8)
    data[place] ^= 4
    Path("a.kdt").unlink()
    Path("a.kdt").write_bytes(data)
    integrity._progress_of.cache_clear()


WHOLE = {"eye": (0.5, 3, 0.51), "target": (0.5, 0, 0.5), "ortho": 1, "resolution": 64, "workers": 1}
CLOSE = WHOLE | {"eye": (0.2, 3, 0.21), "target": (0.2, 0, 0.2), "ortho": 0.02}


def test_damage_to_anything_that_a_render_reads_is_reported(large, device):
    sections, _ = large
    for section in sections[:24:6] + [section for section in sections if section.name != "region"]:
        damage(section.offset + section.size // 3)
        with pytest.raises(kdrender.KdrenderError, match="damaged"):
            kdrender.render("a.kdt", spp=1, bounces=1, checkpoint="c", **WHOLE)
        assert not Path("c").exists() or not Checkpoint(Path("c")).read().film.samples.all()
        Path("c").unlink(missing_ok=True)


def test_a_close_view_checks_little_of_the_file(large):
    sections, checked = large
    kdrender.render("a.kdt", spp=0, aov="depth", **CLOSE)
    regions = sum(section.size for section in sections if section.name == "region")
    assert 0 < sum(span.size for span in checked if span.name in ("region", "texels")) < regions / 8


@pytest.mark.parametrize("spp", [1, 32], ids=["stream", "packets"])
def test_no_damage_changes_a_close_view_in_silence(large, spp, rng):
    view = CLOSE | {"spp": spp, "resolution": 32 // spp + 3, "ortho": 0.1, "bounces": 1}
    expected = kdrender.render("a.kdt", **view).color
    reported = 0
    spans = {span for span in large[1] if span.name == "region"}
    for region in (section for section in large[0] if any(section.offset <= s.offset < section.end for s in spans)):
        for first in rng.choice(range(region.offset, region.end, 1024), 7):
            damage(slice(first, min(first + 1024, region.end)))
            try:
                np.testing.assert_array_equal(kdrender.render("a.kdt", **view).color, expected)
            except kdrender.KdrenderError:
                reported += 1
    assert reported > 5


def test_a_query_checks_what_it_reads(large):
    rays = np.mgrid[0.01:1:64j, 1:2, 0.01:1:64j].reshape(3, -1).T, (0, -1, 0)
    damage(large[0][0].offset + 36)
    for query, given in (("intersect", rays), ("intersect_all", rays), ("closest", [rays[0] * (1, 0, 1)])):
        with pytest.raises(kdrender.KdrenderError, match="damaged"):
            getattr(kdrender.open("a.kdt"), query)(*given)


def test_a_file_that_is_written_over_is_reported_and_one_that_is_touched_is_not():
    built(lumpy_ball(2), "a.kdt")
    opened = kdrender.open("a.kdt")
    whole = Path("a.kdt").read_bytes()
    os.utime("a.kdt", (1, 1))
    assert opened.occluded((0, 0, 0), (0, 0, 1))
    for data, cause in ((whole[:99] + b"?" + whole[100:], "checksum"), (whole[:100], "cut short")):
        Path("a.kdt").write_bytes(data)
        for use in (lambda: opened.occluded((0, 0, 0), (0, 0, 1)), lambda: kdrender.render(opened, resolution=8)):
            with pytest.raises(kdrender.KdrenderError, match=cause):
                use()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_that_is_cut_short_in_mid_render_gets_one_line(workers):
    built(lumpy_ball(4), "a.kdt")
    process = start("render", "a.kdt", "--resolution", 32, "--spp", 10**7, "--checkpoint", "c", "-j", workers, "-q")
    wait_for(Path("c").exists)
    os.truncate("a.kdt", 100)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1 and "a.kdt" in line and ("cut short" in line or "truncated" in line)
    assert sorted(path.name for path in Path().iterdir()) == ["a.kdt", "c"]


@pytest.mark.parametrize("size", [1, 64, integrity.PIECE - 3, integrity.PIECE, integrity.PIECE + 1, 300_001])
def test_a_region_s_checksums_do_not_depend_on_its_parts(size, rng):
    data = rng.integers(256, size=size, dtype=np.uint8)
    parts = np.array_split(data, 3)
    whole = data.tobytes() + bytes(-size % 64)
    pieces = [whole[start : start + integrity.PIECE] for start in range(0, len(whole), integrity.PIECE)]
    assert section_checksum(parts) == zlib.crc32(whole)
    assert integrity.joined_checksum(integrity.piece_checksums(parts), len(whole)) == zlib.crc32(whole)
    assert integrity.piece_checksums(parts) == [zlib.crc32(piece) for piece in pieces]
