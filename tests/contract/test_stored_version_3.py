"""The trees and checkpoints that release 0.3.0 wrote, which between them use every feature of format 3."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.reference_reader import ReferenceReader
from support.scenery import error_of

import kdrender
from kdrender.session.checkpoint import Checkpoint

STORED = Path(__file__).parents[1] / "stored/version-3/features"
RENDERS = json.loads((STORED / "renders.json").read_text())
FEATURES = "instances points lines splats scans layers absorption light_range near_plane wireframe"
SECTIONS = "facts region top regions look texels emitters emitter_groups hull objects cad_faces cad_bodies mirrored"


@pytest.fixture
def expected(in_a_fresh_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    return np.load("expected.npz")


def test_the_trees_have_every_feature_and_the_sections_that_go_with_them():
    readers = [ReferenceReader(path) for path in STORED.glob("*.kdt")]
    assert {feature for reader in readers for feature in reader.facts["requires"]} == set(FEATURES.split())
    assert not [name for name in SECTIONS.split() if not any(reader.section(name) for reader in readers)]


@pytest.mark.parametrize("name", ["everything", "survey", "assembly"])
def test_a_tree_keeps_its_hits(name, expected):
    hits = kdrender.open(f"{name}.kdt").intersect(expected[f"{name}_origins"], expected[f"{name}_directions"])
    assert (hits.face >= 0).sum() > 50
    assert np.array_equal(hits.face, expected[f"{name}_face"])
    assert np.array_equal(hits.object, expected[f"{name}_object"])
    assert np.allclose(hits.distance, expected[f"{name}_distance"], 1e-5)
    assert np.allclose(hits.normal, expected[f"{name}_normal"], atol=1e-4)


def test_a_scan_keeps_its_heights_and_its_coordinate_system(expected):
    heights = kdrender.render("survey.kdt", pixel_size=0.5, spp=0, aov=["height"]).aovs["height"]
    assert np.isfinite(heights).mean() > 0.9
    assert np.allclose(heights, expected["heights"], rtol=0, atol=1e-4, equal_nan=True)
    assert "32632" in json.dumps(kdrender.open("survey.kdt").describe())


def test_splats_keep_their_picture(expected):
    camera = kdrender.render("capture.checkpoint").camera
    frame = kdrender.render("splats.kdt", camera=camera, spp=64, bounces=4)
    assert error_of(frame.color, expected["capture_converged"]) < 0.02


@pytest.mark.parametrize("name", RENDERS)
def test_a_checkpoint_holds_its_picture_and_resumes(name, expected):
    path = Path(f"{name}.checkpoint")
    assert Checkpoint(path).read().film.samples.min() > 0
    assert error_of(kdrender.render(path).color, expected[name]) < 0.01
    resumed = kdrender.render(RENDERS[name]["source"], spp=1024, checkpoint=path, **RENDERS[name]["options"])
    assert error_of(resumed.color, expected[f"{name}_converged"]) < 0.02
