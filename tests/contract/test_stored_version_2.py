"""The trees and checkpoints that release 0.2.0 wrote, which between them use every feature of format 2."""

import json
import shutil
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
from support.commands import run
from support.reference_reader import ReferenceReader
from support.scenery import error_of

import kdrender
from kdrender.session.checkpoint import Checkpoint

STORED = Path(__file__).parents[1] / "stored/version-2/features"
RENDERS = json.loads((STORED / "renders.json").read_text())
FEATURES = {"instances", "points", "lines", "tangents", "layers", "absorption", "light_range", "near_plane"}


@pytest.fixture
def expected(in_a_fresh_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    return np.load("expected.npz")


def test_one_tree_requires_every_feature():
    assert set(ReferenceReader(STORED / "everything.kdt").facts["requires"]) == FEATURES


@pytest.mark.parametrize("name", ["everything", "flat"])
def test_a_tree_keeps_its_hits_and_its_image(name, expected, device):
    stored = kdrender.open(f"{name}.kdt")
    hits = stored.intersect(expected["origins"], expected["directions"])
    assert (hits.face >= 0).sum() > 100
    assert np.array_equal(hits.face, expected[f"{name}_face"])
    assert np.array_equal(hits.object, expected[f"{name}_object"])
    assert np.allclose(hits.distance, expected[f"{name}_distance"], 1e-5)
    assert np.allclose(hits.normal, expected[f"{name}_normal"], atol=1e-4)
    frame = kdrender.render(stored, spp=256, **RENDERS["tree"]["options"])
    assert error_of(frame.color, expected["tree_converged"]) < 0.04


@pytest.mark.parametrize("name", RENDERS)
def test_a_checkpoint_holds_its_picture_and_resumes(name, expected, glass_as_it_was):
    path = Path(f"{name}.checkpoint")
    source = RENDERS[name]["source"]
    options = RENDERS[name]["options"] | {"checkpoint": path}
    assert Checkpoint(path).read().film.samples.min() == 64
    if options.get("edges"):  # its lines are part of its samples
        with pytest.raises(kdrender.KdrenderError, match="drew other edges, so it takes no more samples"):
            kdrender.render(source, spp=128, **options)
        run("render", path, "-o", "held.exr")
        assert error_of(OpenEXR.File("held.exr").channels()["RGBA"].pixels[..., :3], expected[name]) < 0.01
        return
    assert error_of(kdrender.render(source, spp=64, **options).color, expected[name]) < 0.01
    assert error_of(kdrender.render(source, spp=1024, **options).color, expected[f"{name}_converged"]) < 0.02
