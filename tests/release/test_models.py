"""Model files that were saved under other versions of fedmolar and transformers."""

import numpy as np
import pandas as pd
import pytest

from fedmolar.models.tensor_files import load_arrays
from fedmolar.models.weights import initial_network, renamings, to_arrays
from fedmolar.runs.model_files import load_model, read_model_info
from fedmolar.settings.schema import ModelSettings
from support.commands import RELEASE_1, RELEASE_2
from support.hub import use_cache

CROPS = sorted((RELEASE_1 / "cohort/site-1").iterdir())[:8]


@pytest.fixture(autouse=True)
def no_hub(tmp_path, monkeypatch):
    use_cache(tmp_path / "empty", monkeypatch)


@pytest.mark.parametrize("version", ["5.17.0", "5.27.1"])
@pytest.mark.parametrize("name", ["dinov2", "dinov2-head", "vit", "resnet"])
def test_a_model_gives_the_scores_that_it_gave(cli, tmp_path, version, name):
    saved = RELEASE_2 / f"transformers-{version}" / name
    outcome = cli("predict", saved.with_suffix(".safetensors"), *CROPS, "--out", tmp_path / "scores.csv")
    assert outcome.code == 0, outcome.text
    now, then = (pd.read_csv(table)["logit"] for table in (tmp_path / "scores.csv", saved.with_suffix(".csv")))
    np.testing.assert_allclose(now, then, atol=1e-5)


def test_old_names_are_found_for_the_files_of_an_interrupted_run():
    old, new = (RELEASE_2 / f"transformers-{version}/dinov2.safetensors" for version in ("5.17.0", "5.27.1"))
    design, weights = read_model_info(old).design, load_arrays(old)
    names = renamings(design, weights, 2)
    layer = "dinov2.encoder.layer.2.attention"
    assert names[f"{layer}.attention.key.bias"] == f"{layer}.k_proj.bias"
    renamed = {names.get(name, name): array for name, array in weights.items()}
    np.testing.assert_equal(renamed, to_arrays(load_model(old).network.state_dict()))
    assert renamings(design, load_arrays(new), 2) == {}


def test_a_model_of_format_1_opens_and_serves_as_a_start():
    path = RELEASE_1 / "cases/models/fedavg-default-fold0-seed0.safetensors"
    model = load_model(path)
    start = initial_network(ModelSettings(name=model.info.architecture, weights=str(path)), 0, 2)
    assert model.info.image.scaling == "full_range"
    for network in (model.network, start):
        np.testing.assert_equal(to_arrays(network.state_dict()), load_arrays(path))
