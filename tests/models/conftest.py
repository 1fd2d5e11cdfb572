import numpy as np
import pytest

from support.hub import use_cache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    use_cache(tmp_path / "hub", monkeypatch)
    return tmp_path / "hub"


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(0, 256, (4, 64, 64), dtype=np.uint8)
