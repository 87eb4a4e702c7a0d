"""The odd files whose right result is no count of triangles."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.commands import refused
from test_cases import FOLDER, ODD, at

import kdrender
from kdrender.image.hdr import read_hdri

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
    assert read_hdri(BY_EYE / "hdr-old-runs/sky.hdr").tolist() == np.ones((2, 4, 3)).tolist()
    refused("render", FOLDER / "obj/plain.obj", "--hdri", BY_EYE / "exr-cube-map/sky.exr", naming=["cube map"])


def test_a_panorama_in_xyz():
    Path("a.hdr").write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_xyze\n\n-Y 1 +X 1\n" + bytes([106, 54, 5, 128]))
    assert read_hdri(Path("a.hdr")).ravel() == pytest.approx((1, 0, 0), abs=0.02)


def write_panorama(width, records):
    """Write one row of Radiance's four-byte records, and return the file's path."""
    header = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X {width}\n"
    Path("a.hdr").write_bytes(header.encode() + np.uint8(records).tobytes())
    return Path("a.hdr")


@pytest.mark.parametrize(
    ("records", "pixels"),
    [
        ([(128, 64, 32, 129)], [(1, 0.5, 0.25)]),
        ([(128, 64, 32, 131), (1, 1, 1, 2), (0, 0, 192, 128)], [(4, 2, 1)] * 3 + [(0, 0, 0.75)]),
        ([(128, 0, 0, 129), (1, 1, 1, 3), (1, 1, 1, 1)], [(1, 0, 0)] * (1 + 3 + 256)),
        ([(1, 1, 1, 137)], [(2, 2, 2)]),
        ([(255, 0, 0, 255)], [(1e20, 0, 0)]),
    ],
    ids=["a pixel", "a run", "a run of two records", "no pixel to repeat", "too bright"],
)
def test_a_panorama_with_old_runs_has_its_known_values(records, pixels):
    assert read_hdri(write_panorama(len(pixels), records)).tolist() == np.float32([pixels]).tolist()


def decoded_plainly(records, height, width):
    """Return the pixels of records with old runs, or None if they end early or a run overshoots its row."""
    records = iter(records.tolist())
    pixels = []
    for row in range(height):
        end = (row + 1) * width
        weight = 1
        while len(pixels) < end:
            record = next(records, None)
            if record is None:
                return None
            *mantissas, last = record
            if mantissas == [1, 1, 1] and pixels:
                pixels += [pixels[-1]] * (last * weight)
                weight *= 256
            else:
                pixels.append([min(mantissa * 2.0 ** (last - 136), 1e20) for mantissa in mantissas])
                weight = 1
        if len(pixels) > end:
            return None
    return np.float32(pixels).reshape(height, width, 3)


def test_damaged_panoramas_are_read_as_they_stand_or_refused(rng):
    original = np.fromfile(BY_EYE / "hdr-old-runs/sky.hdr", np.uint8)
    header = slice(0, -16)  # four records follow it, for two rows of four pixels
    outcomes = Counter()
    for _ in range(300):
        data = original.copy()
        data[rng.integers(len(data), size=3)] = rng.choice([1, 2, 57, 255], 3)
        data.tofile("a.hdr")
        records = data[header.stop :].reshape(-1, 4)
        try:
            pixels = read_hdri(Path("a.hdr"))
        except kdrender.KdrenderError as error:
            assert str(error).startswith("a.hdr: ")
            if np.array_equal(data[header], original[header]):
                assert decoded_plainly(records, 2, 4) is None
            outcomes["refused"] += 1
        else:
            np.testing.assert_array_equal(pixels, decoded_plainly(records, 2, 4), strict=True)
            outcomes["read"] += 1
    assert outcomes["read"] > 20 and outcomes["refused"] > 20
