"""Simulated studies with `privacy.epsilon`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar.data.splits import assign_splits
from fedmolar.errors import InputError
from fedmolar.privacy.noise import clipped_sum
from fedmolar.privacy.private_head import fit_private_head, patient_parts
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PrivacySettings
from support.commands import logits, run_info, table
from support.memory import FROZEN, run_in_memory, simulator_in_memory

EXACT = FROZEN | {"arms": ["exact"], "strategy__penalties": [10], "privacy__steps": 2}
PRIVATE = EXACT | {"privacy__epsilon": 4}


@pytest.mark.parametrize(("features", "scale"), [(2, 1), (50, 1e-3), (50, 1e3)])
def test_the_fit_learns_whatever_the_features_scale_and_offset(features, scale):
    rng = np.random.default_rng(0)
    labels = (rng.random(1200) < 0.3).astype(int)
    cases = rng.normal(size=(1200, features)) + 3
    cases[:, 0] += 2 * labels
    cases *= scale

    def ask(query, arrays):
        total = clipped_sum(patient_parts(query, cases[:600], labels[:600], np.arange(600) // 2, arrays))
        return total + query.deviation * rng.normal(size=len(total))

    head, center, _ = fit_private_head(ask, PrivacySettings(epsilon=4), features, noises=1)
    assert roc_auc_score(labels[600:], cases[600:] @ head[:-1]) > 0.86  # The best possible is 0.92.
    assert np.linalg.norm(center - cases.mean(0)) < 0.15 * np.linalg.norm(cases.mean(0))


def test_with_an_epsilon_no_patient_moves_another_and_each_is_tested_once():
    cases = pd.DataFrame({"patient": [f"p{n // 2}" for n in range(1800)], "site": "a", "split": "", "label": 0})
    five = load_settings("exact", ["split.folds=5"]).split
    splits = pd.concat([assign_splits(cases, five, fold, each_alone=True) for fold in range(5)], axis=1)
    assert splits.eq("test").sum(axis=1).eq(1).all() and splits.groupby(cases["patient"]).nunique().eq(1).all(axis=None)
    assert splits[0].value_counts(normalize=True).to_dict() == pytest.approx(
        {"train": 0.71, "test": 0.2, "validation": 0.09}, abs=0.04
    )
    assert assign_splits(cases[2:], five, 0, each_alone=True).equals(splits[0][2:])
    assert not assign_splits(cases[2:], five, 0).equals(assign_splits(cases, five, 0)[2:])


def test_a_simulation_measures_the_cost_of_privacy_with_noise_that_ignores_the_seed(tmp_path, undrawn):
    variants = {"default": {}, "first": {"privacy.epsilon": 4}, "second": {"privacy.epsilon": 4}}
    run_in_memory(tmp_path, report=True, **EXACT, variants=variants)
    assert not np.allclose(logits(tmp_path, "exact", "first"), logits(tmp_path, "exact", "second"), atol=1e-3)
    costs = table(tmp_path, "tables/privacy-cost.csv")
    assert set(costs["filter"]) == {"epsilon 4"} and costs["difference"].notna().all()
    assert table(tmp_path, "tables/privacy.csv")["models"].tolist() == [1, 1, 2]
    assert any("protects nothing" in caution for caution in run_info(tmp_path)["cautions"])


def test_a_noisy_model_has_no_appearance_even_beside_one_that_has(tmp_path):
    variants = {"default": {}, "noisy": {"privacy.epsilon": 4}}
    run_in_memory(tmp_path, **EXACT, variants=variants, phantoms__sites=2, phantoms__scale=0.2)
    plain, noisy = (read_model_info(tmp_path / f"models/exact-{name}-fold0-seed0.safetensors") for name in variants)
    assert plain.appearance and plain.origin.sites
    assert (noisy.appearance, noisy.origin.sites) == (None, ())


def test_a_final_model_keeps_its_epsilon(tmp_path, undrawn, cli):
    run_in_memory(tmp_path / "run", **PRIVATE, split__fold="all")
    with simulator_in_memory():
        assert cli("finalize", tmp_path / "run", "--out", tmp_path / "final").code == 0
    model = tmp_path / "final" / "model.safetensors"
    assert read_model_info(model).epsilon == 4
    assert "comes on top of" in (tmp_path / "final" / "model-card.md").read_text()


def test_a_study_cannot_grow_into_another_split(tmp_path):
    run_in_memory(tmp_path, **EXACT)
    with pytest.raises(InputError, match="would change how patients are split"):
        run_in_memory(tmp_path, resume=True, **EXACT, variants={"default": {}, "noisy": {"privacy.epsilon": 4}})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"arms": ["fedavg"], "model__layer": None}, "is for the arm exact"),
        ({"arms": ["exact", "exact_personal"]}, "is for the arm exact"),
        ({"federation__quorum": 2}, "federation.quorum"),
        ({"split__leave_site_out": True}, "split.leave_site_out"),
        ({"analysis__threshold_data": "train"}, "threshold_data=validation"),
        ({"privacy__epsilon": 0}, "privacy.epsilon"),
    ],
)
def test_what_no_epsilon_covers_is_refused_before_training(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        run_in_memory(tmp_path / "run", **PRIVATE | settings)
    assert not (tmp_path / "run").exists()
