"""The heads in a run's models/ share one stored encoder."""

import shutil

import numpy as np
import pytest

import fedmolar
from fedmolar.errors import InputError, RunFailed
from fedmolar.models.tensor_files import load_arrays
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings.schema import ModelSettings
from support.memory import FROZEN, run_in_memory

STUDY = FROZEN | {"arms": ["local", "exact"], "strategy__penalties": [0.1], "phantoms__sites": 2}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run_in_memory(folder := tmp_path_factory.mktemp("run"), **STUDY)
    return fedmolar.open_run(folder)


def test_a_copied_head_names_export_which_makes_it_stand_alone(run, cli, tmp_path):
    assert len(run.models) == 3 and len(list(run.path.glob("models/encoder-*"))) == 1
    head, alone = run.models["exact-default-fold0-seed0"], tmp_path / "alone.safetensors"
    assert set(load_arrays(head)) == {"head.weight", "head.bias", "head.center"}
    with pytest.raises(InputError, match="fedmolar export"):
        fedmolar.load_model(shutil.copy(head, tmp_path))
    assert [cli("export", head, "--out", alone).code for _ in range(2)] == [0, 2]
    assert alone.read_bytes() == run.model.read_bytes() and read_model_info(alone) == read_model_info(head)
    first, second = (fedmolar.load_model(path).predict(run.path / "cohort" / "site-1") for path in (head, alone))
    assert first.equals(second) and first["logit"].nunique() > 1


def test_a_head_gives_its_encoder_as_initial_weights(run):
    settings = ModelSettings(name="small_resnet", layer="4", weights=str(run.models["exact-default-fold0-seed0"]))
    started = to_arrays(initial_network(settings, 1).state_dict())
    for name, weights in load_arrays(run.model).items():
        assert name.startswith("head.") or np.array_equal(started[name], weights)


def test_additions_that_are_given_up_leave_neither_heads_nor_encoder(run, tmp_path):
    def fail(*_, **__):
        raise RunFailed("The disk is full.")

    folder, variants = shutil.copytree(run.path, tmp_path / "run"), {"default": {}, "other": {"model.layer": "3"}}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RunFailed):
        patch.setattr("fedmolar.reporting.build.build_report", fail)
        run_in_memory(folder, resume=True, report=True, **STUDY, variants=variants)
    assert len(list(folder.glob("models/*"))) == 8
    run_in_memory(folder, resume=True, **STUDY)
    assert {path.name for path in folder.glob("models/*")} == {path.name for path in run.path.glob("models/*")}
    assert (folder / "model.safetensors").read_bytes() == run.model.read_bytes()
