"""The odd files whose right result is no count of triangles."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import refused
from test_cases import FOLDER, ODD, at

import kdrender
from kdrender.image.read import read_hdri

BY_EYE = ODD / "by-eye"


def normal(name):
    (source,) = BY_EYE.glob(f"{name}/m.[og]*")
    return at(source, 1, 0.4).aovs["normal"][0, 0]


def test_an_emission_texture_in_a_dae_glows():
    assert at(BY_EYE / "dae-emission-texture/m.dae", 0.5, 0.5, spp=1, bounces=0).color.max() > 0.9


def test_a_skinned_nodes_own_scale_does_not_turn_its_normals():
    assert normal("gltf-skin-scaled-node-normals") == pytest.approx((0.6, 0, 0.8), abs=1e-3)


def test_a_bump_multiplier_of_0_is_flat():
    assert kdrender.build(BY_EYE / "mtl-bm-on-normal-map/m.obj")._mapped.description.materials[0].normal_scale == 0


def test_panoramas():
    assert read_hdri(BY_EYE / "exr-aces-primaries/sky.exr").mean((0, 1)) == pytest.approx((1, 0, 0), abs=0.02)
    assert read_hdri(BY_EYE / "hdr-exposure/sky.hdr") == pytest.approx(0.25, abs=0.002)
    upper, lower = np.split(read_hdri(BY_EYE / "exr-data-window/sky.exr"), 2)
    assert upper.max(2).min() > 0 == lower.max()
    runs = read_hdri(BY_EYE / "hdr-old-runs/sky.hdr")
    assert (runs == runs[:, :1]).all() and runs.max() > 0
    refused("render", FOLDER / "obj/plain.obj", "--hdri", BY_EYE / "exr-cube-map/sky.exr", naming=["cube map"])


def test_a_panorama_in_xyz():
    Path("a.hdr").write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_xyze\n\n-Y 1 +X 1\n" + bytes([106, 54, 5, 128]))
    assert read_hdri(Path("a.hdr")).ravel() == pytest.approx((1, 0, 0), abs=0.02)


def test_damaged_panoramas_are_read_or_refused(rng):
    original = np.fromfile(BY_EYE / "hdr-old-runs/sky.hdr", np.uint8)
    for _ in range(300):
        data = original.copy()
        data[rng.integers(len(data), size=3)] = rng.choice([1, 2, 57, 255], 3)
        data.tofile("a.hdr")
        try:
            assert np.isfinite(read_hdri(Path("a.hdr"))).all()
        except kdrender.KdrenderError as error:
            assert str(error).startswith("a.hdr: ")
