import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(2026)


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
