"""Tests of meshopt and KTX2, against what their own encoders wrote. `samples/make.mjs` made the files."""

import base64
import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.gltfs import panes, pbr
from support.scenery import from_above
from support.shapes import SHARED, needs_shared

import kdrender
from kdrender.load.formats.gltf import meshopt

SAMPLES = Path(__file__).parent / "samples"
STREAMS = json.loads((SAMPLES / "meshopt.json").read_text())


def decoded(stream, data):
    """Return the bytes that `data` decodes to, with the settings of one of `STREAMS`."""
    elements = meshopt.decode(memoryview(data), stream["count"], stream["stride"], stream["mode"], stream["filter"])
    return np.frombuffer(elements, np.uint8)


@pytest.mark.parametrize(
    "stream", STREAMS, ids=lambda stream: f"{stream['mode']} {stream['filter']} {stream['stride']}"
)
def test_a_stream_gives_what_the_reference_decoder_does(stream):
    found = decoded(stream, base64.b64decode(stream["packed"]))
    expected = np.frombuffer(base64.b64decode(stream["expected"]), np.uint8)
    if stream["filter"] in ("NONE", "EXPONENTIAL"):
        np.testing.assert_array_equal(found, expected)
    else:  # the specification allows these a unit in the last place
        kind = "u" if stream["filter"] == "COLOR" else "i"
        dtype = f"<{kind}{stream['stride'] // 4}"
        assert abs(found.view(dtype).astype(int) - expected.view(dtype)).max() <= 1


@pytest.mark.parametrize("number", range(len(STREAMS)))
def test_a_damaged_stream_is_decoded_or_refused(number):
    stream = STREAMS[number]
    rng = np.random.default_rng(number)
    packed = np.frombuffer(base64.b64decode(stream["packed"]), np.uint8)
    for length in (1, 2, 17, len(packed) // 2, len(packed) - 1):
        with pytest.raises(meshopt.Damaged):
            decoded(stream, packed[:length].tobytes())
    for _ in range(200):
        data = packed.copy()
        data[rng.integers(len(data), size=3)] = rng.choice([0, 255, rng.integers(256)], 3)
        with suppress(meshopt.Damaged):
            assert len(decoded(stream, data.tobytes())) == stream["count"] * stream["stride"]


def with_ktx2(name):
    """Write a glTF whose colour texture is one of the samples, and return its path."""
    shutil.copy(SAMPLES / name, "t.ktx2")
    texture = {"extensions": {"KHR_texture_basisu": {"source": 0}}}
    source = Path(
        panes(pbr(baseColorTexture={"index": 0}), textures=[texture], extensionsRequired=["KHR_texture_basisu"])
    )
    source.write_text(json.dumps(json.loads(source.read_text()) | {"images": [{"uri": "t.ktx2"}]}))
    return source


@pytest.mark.parametrize("name", ["etc1s.ktx2", "uastc.ktx2"])
def test_a_ktx2_has_its_colours_in_their_corners(name):
    albedo = from_above(with_ktx2(name), spp=0, aov="albedo").aovs["albedo"]
    np.testing.assert_allclose(albedo[4::8, 4::8], [[(1, 0, 0), (0, 1, 0)], [(0, 0, 1), (1, 1, 0)]], atol=0.06)


def test_a_texture_without_its_decoder_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "opengl_basisu", None)
    with pytest.raises(kdrender.KdrenderError, match=r"KTX2 texture.*kdrender\[formats\]"):
        kdrender.build(with_ktx2("uastc.ktx2"))


@needs_shared
@pytest.mark.parametrize("packing", ["c", "cc", "cz"])
def test_a_packed_duck_is_the_plain_one(packing):
    def aovs_of(name):
        path = SHARED / f"models/compressed/duck-{name}.glb"
        return kdrender.render(path, resolution=64, spp=0, aov="albedo,normal").aovs

    packed = aovs_of(packing)
    for name, plain in aovs_of("plain").items():
        assert plain.std() > 0.003
        assert abs(packed[name] - plain).mean() < 0.003
