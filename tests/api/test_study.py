from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fedmolar
from fedmolar.dental.phantoms import write_cohort
from fedmolar.settings.schema import PhantomSettings
from support.commands import TINY, run_info, table
from support.figures import leave_undrawn
from support.memory import simulator_in_memory

SETTINGS = TINY | {"arms": ("fedavg",), "train.rounds": np.int64(1), "seeds": range(1)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Run off the main thread, on sites whose names pandas would take for numbers or for nothing."""
    folder = tmp_path_factory.mktemp("api")
    manifest = write_cohort(folder / "data", PhantomSettings(sites=2, scale=0.15))
    pd.read_csv(manifest, dtype=str).replace({"site": {"site-1": "007", "site-2": "=1+1"}}).to_csv(
        manifest, index=False
    )
    with simulator_in_memory(), pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as thread:
        leave_undrawn(patch)
        settings = SETTINGS | {"run": {"cache": folder / "cache"}}
        return thread.submit(
            fedmolar.run_study, str(manifest), folder / "run", config="demo", settings=settings
        ).result()


def test_results_are_the_folders_tables_with_names_as_typed(study):
    assert study == fedmolar.open_run(str(study.path)) and study.report.is_file()
    assert set(study.metrics["site"]) == {"all", "007", "=1+1"} and set(study.predictions["site"]) == {"007", "=1+1"}
    np.testing.assert_allclose(study.metrics["auc"], table(study.path, "tables/metrics.csv")["auc"])
    with pytest.raises(fedmolar.InputError, match=r"no table metric\b.*metrics"):
        study.table("metric")


def test_a_loaded_model_gives_the_commands_table(study, cli, tmp_path):
    file, images = study.models["fedavg-default-fold0-seed0"], table(study.path, "split.csv")["image"][:6]
    with pytest.warns(UserWarning) as warned:
        model = fedmolar.load_model(str(file))
    assert "trained on phantoms" in str(warned[0].message)
    assert cli("predict", file, *images, "--out", tmp_path / "scores.csv").code == 0
    written, given = table(tmp_path, "scores.csv"), model.predict(images)
    assert list(given) == list(written)
    np.testing.assert_allclose(given["probability"], written["probability"])
    with pytest.warns(UserWarning, match="1 of 2 images were not scored"):
        assert model.predict([images[0], tmp_path / "absent.png"])["logit"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"manifest": []}, "list of files is empty"),
        ({"manifest": pd.DataFrame({"image": []})}, "not a table"),
        ({"settings": {"train.round": 1}}, "train.rounds"),
        ({"settings": {"model.name": print}}, "module:name"),
    ],
)
def test_bad_arguments_raise_before_anything_is_written(tmp_path, arguments, words):
    with pytest.raises(fedmolar.InputError, match=words):
        fedmolar.run_study(**{"manifest": None, "out": tmp_path / "run"} | arguments)
    assert not (tmp_path / "run").exists()


def test_models_and_settings_are_taken_as_a_caller_has_them_at_hand(study, tmp_path):
    for given, words in [(None, "type NoneType"), ([np.zeros((9, 9))], "type ndarray"), (study.path, "is a folder")]:
        with pytest.raises(fedmolar.InputError, match=words):
            fedmolar.validate(given, "manifest.csv", tmp_path)
    with pytest.raises(fedmolar.InputError, match=r"train\.rounds has no part"):  # The models have been read by then.
        fedmolar.validate(study.models, "manifest.csv", tmp_path, settings="train.rounds=1")


def test_ctrl_c_reaches_the_caller_and_the_run_says_so(tmp_path, capsys):
    def interrupt(exchange):
        raise KeyboardInterrupt

    with simulator_in_memory(interrupt), pytest.raises(KeyboardInterrupt):
        fedmolar.run_study(None, tmp_path, config="demo", settings=SETTINGS, progress=False)
    assert (run_info(tmp_path)["status"], run_info(tmp_path)["error"]) == ("failed", "Interrupted.")
    assert capsys.readouterr().out == ""
    with pytest.raises(fedmolar.InputError, match="not complete"):
        fedmolar.open_run(tmp_path)
