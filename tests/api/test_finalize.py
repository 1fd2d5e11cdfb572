import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.preprocessing import StandardScaler

import fedmolar
from fedmolar.api.finalize import finalize_study
from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError, RunFailed
from fedmolar.models.tensor_files import load_arrays, save_arrays
from fedmolar.runs.model_files import load_model, read_model_info
from fedmolar.settings.schema import PhantomSettings
from fedmolar.training import scoring
from fedmolar.training.scoring import features, logits
from fedmolar_analysis.stats.calibration import platt_scaling
from support.commands import run_info, table
from support.finished import finished_model
from support.memory import FROZEN, failing_after, run_in_memory, simulator_in_memory

STUDY = FROZEN | {"arms": ["local", "exact"], "split__fold": "all", "strategy__penalties": [0.3, 0.1, 0.03, 0.01]}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), PhantomSettings(sites=2, scale=0.2))


@pytest.fixture(scope="module")
def study(tmp_path_factory, manifest):
    run = tmp_path_factory.mktemp("study")
    run_in_memory(run, manifest, **STUDY)
    return run


def finalize(run, manifest, out, arm=None, resume=False):
    with simulator_in_memory():
        return finalize_study(run, [manifest] if manifest else [], out, arm=arm, resume=resume)


def test_the_final_head_is_fitted_on_every_case_and_decides_as_the_out_of_fold_scores_say(study, manifest, tmp_path):
    network, info = load_model(finalize(study, manifest, tmp_path))
    penalties = table(study, "training/models.csv").query("model == 'exact'")["penalty"]
    cases = table(study, "split.csv").drop_duplicates("case")
    images = np.stack([preprocess(read_image(Path(image)), info.image) for image in cases["image"]])
    standardised = StandardScaler().fit_transform(features(network, images).astype(float))
    head = LogisticRegression(C=1 / (penalties.median() * len(cases)), tol=1e-12, max_iter=10_000)
    expected = head.fit(standardised, cases["label"]).decision_function(standardised)
    assert logits(network, images) == pytest.approx(expected, abs=1e-3)

    assert penalties.nunique() > 1  # So the folds are fitted again, with the one penalty.
    scores = table(tmp_path / "one-penalty", "predictions.csv").query("split == 'test'")
    assert sorted(scores["case"]) == sorted(cases["case"])
    false, true, thresholds = roc_curve(scores["label"], scores["logit"], drop_intermediate=False)
    assert info.threshold == pytest.approx(thresholds[np.isclose(true - false, max(true - false))].min())
    assert info.slope == pytest.approx(platt_scaling(scores["label"].to_numpy(), scores["logit"].to_numpy()).slope)
    assert (info.at_home.cases, info.at_home.positives) == (len(cases), cases["label"].sum())
    assert "trained on every case of site-1 and site-2" in (tmp_path / "model-card.md").read_text()

    pd.read_csv(manifest).sort_values("label")[-9:].to_csv(some := manifest.with_name("some.csv"), index=False)
    with pytest.raises(InputError, match="trained or tuned on 9 of these images"):
        fedmolar.validate(tmp_path / "model.safetensors", some, tmp_path / "validation")
    with pytest.raises(InputError, match="was trained on cases that this study would test on"):
        run_in_memory(tmp_path / "again", manifest, **STUDY, model__weights=str(tmp_path / "model.safetensors"))


def test_a_cross_validation_of_heads_ends_with_that_model_and_neither_encodes_again(
    manifest, tmp_path, monkeypatch, undrawn
):
    encoded = []
    monkeypatch.setattr(scoring, "features", lambda *given: encoded.append(len(given[1])) or features(*given))
    monkeypatch.setattr("fedmolar.reporting.heat_maps.features", scoring.features)
    run_in_memory(run := tmp_path / "run", manifest, report=True, analysis__pictures=True, **STUDY)
    own, later = fedmolar.open_run(run).model, finalize(run, manifest, tmp_path / "final")
    assert "cells adds to the linear head" in (run / "supplement.html").read_text()
    assert sum(encoded) == len(pd.read_csv(manifest))
    np.testing.assert_allclose(load_arrays(own)["head.weight"], load_arrays(later)["head.weight"], atol=1e-6)
    first, second = (read_model_info(path).model_dump(exclude={"appearance"}) for path in (own, later))
    assert first == second and read_model_info(own).appearance
    assert "arm exact, trained on every case of site-1 and site-2" in (run / "model-card.md").read_text()
    assert list((tmp_path / "final").rglob("model.safetensors")) == [later]
    with pytest.raises(InputError, match=r"trained or tuned on \d+ of these images"):
        fedmolar.validate(own, manifest, tmp_path / "validation")


@pytest.mark.parametrize(
    ("changes", "file"),
    [
        ({"arms": ["centralized", "exact_personal", "exact"]}, "exact-default-fold0"),
        ({"arms": ["exact"], "split__fold": "all", "privacy__epsilon": 8}, "exact-default-fold0"),
        ({"arms": ["centralized", "exact"], "split__fold": "none"}, "exact-default-fold3"),
        ({"arms": ["local", "exact_personal"]}, None),
    ],
)
def test_any_other_study_ends_with_its_leading_shared_model(manifest, tmp_path, changes, file):
    run_in_memory(tmp_path, manifest, **FROZEN | {"strategy__penalties": [0.1]} | changes)
    model = fedmolar.open_run(tmp_path).model
    assert (model and read_model_info(model)) == (
        file and read_model_info(tmp_path / f"models/{file}-seed0.safetensors")
    )
    if "fold3" in str(file):
        assert "nothing is known of how well it does" in (tmp_path / "model-card.md").read_text()


def test_a_network_gets_its_threshold_from_summaries_alone(manifest, tmp_path):
    settings = {"arms": ["fedavg"], "split__fold": "all", "federation__sharing": "summaries", "train__lr": 0.02}
    run_in_memory(tmp_path / "run", manifest, **settings)
    info = read_model_info(finalize(tmp_path / "run", manifest, tmp_path / "final"))
    assert (info.model, info.slope) == ("fedavg", None) and info.threshold in np.arange(-6, 6.1, 0.25)
    card = (tmp_path / "final" / "model-card.md").read_text()
    assert "It has no calibration" in card and "the mean of the sites' AUCs" in card


def test_other_data_or_an_arm_with_no_single_model_is_refused_before_training(study, manifest, tmp_path):
    pd.read_csv(manifest)[1:].to_csv(manifest.with_name("fewer.csv"), index=False)
    for given, arm, words in [
        (manifest.with_name("fewer.csv"), None, "not those of the run"),
        (None, None, "Name the manifest"),
        (manifest, "local", "arms that do: exact"),
    ]:
        with pytest.raises(InputError, match=words):
            finalize(study, given, tmp_path / "final", arm)
    assert not (tmp_path / "final").exists()


def test_an_interrupted_finalize_resumes_and_a_finished_one_says_so(study, manifest, tmp_path):
    with simulator_in_memory(failing_after(3)), pytest.raises(RunFailed):
        finalize_study(study, [manifest], tmp_path / "final")
    with pytest.raises(InputError, match="already holds other files"):
        finalize(study, manifest, tmp_path / "final")
    model = finalize(study, manifest, tmp_path / "final", resume=True)
    assert not (model.parent / "cache").exists()
    (card := model.with_name("model-card.md")).write_text("edited")
    for _ in ("in place", "moved away"):
        with pytest.raises(InputError, match="finalize has finished"):
            finalize(study, manifest, model.parent, resume=True)
        model.unlink(missing_ok=True)
    assert card.read_text() == "edited"


def test_resuming_leaves_a_folder_that_is_not_finalizes_as_it_is(study, manifest, tmp_path):
    (tmp_path / "cache").mkdir()
    for name in ("cache/notes.txt", "model-card.md"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="already holds other files"):
        finalize(study, manifest, tmp_path, resume=True)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine", "mine"]


def test_replaced_initial_weights_are_refused_by_finalize_and_by_an_extension(manifest, tmp_path):
    for seed in (0, 1):
        save_arrays(tmp_path / f"{seed}.safetensors", load_arrays(finished_model(tmp_path / "made", manifest, seed)))
    weights = shutil.copy(tmp_path / "0.safetensors", tmp_path / "weights.safetensors")
    settings = STUDY | {"arms": ["exact"], "strategy__penalties": [0.1], "model__weights": str(weights)}
    run_in_memory(tmp_path / "run", manifest, **settings)
    assert run_info(tmp_path / "run")["initial_weights"]["default"]["sha256"]
    shutil.copy(tmp_path / "1.safetensors", weights)
    with pytest.raises(InputError, match=r"weights\.safetensors"):
        finalize(tmp_path / "run", manifest, tmp_path / "final")
    with pytest.raises(InputError, match=r"weights\.safetensors"):
        run_in_memory(tmp_path / "run", manifest, resume=True, **settings | {"arms": ["exact", "local"]})
    shutil.copy(tmp_path / "0.safetensors", weights)
    assert finalize(tmp_path / "run", manifest, tmp_path / "final").exists()
