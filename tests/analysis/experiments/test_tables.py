import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fedmolar_analysis.experiments.folds import Scored, mean_auc
from fedmolar_analysis.experiments.study import is_experiment, read_study, split_variant
from fedmolar_analysis.experiments.tables import left_out_rows, out_of_fold_rows, privacy_rows
from site_scores import cohort, folded, score, without

CASES = cohort()


def auc_of(rows):
    return roc_auc_score(rows["label"], rows["logit"])


def test_out_of_fold_results_count_each_case_once_a_seed():
    runs = [score(cases, {"fedavg": 1}, fold=fold, seed=seed) for fold, cases in folded(CASES) for seed in range(3)]
    predictions = pd.concat(runs).assign(logit=lambda rows: rows["logit"] + 3 * rows["fold"])
    test = predictions[predictions["split"] == "test"]
    by_seed = [np.mean([auc_of(part) for _, part in rows.groupby("fold")]) for _, rows in test.groupby("seed")]
    (row,) = out_of_fold_rows(read_study(predictions))
    assert row["n"] == len(CASES)
    assert (row["mean_fold_auc"], row["seed_sd"]) == pytest.approx((np.mean(by_seed), np.std(by_seed, ddof=1)))
    assert row["pooled_out_of_fold_auc"] == pytest.approx(np.mean([auc_of(rows) for _, rows in test.groupby("seed")]))
    assert row["pooled_out_of_fold_auc"] < row["mean_fold_auc"] - 0.05


def test_the_interval_over_folds_and_seeds_covers_the_truth():
    rng, truth, trials = np.random.default_rng(0), norm.cdf(1 / np.sqrt(2)), 600
    labels = np.arange(90) % 3 // 2

    def fold(place):
        names = (90 * place + np.arange(90)).astype(str)
        logits = (labels + rng.normal(0, 0.8, 90))[:, None] + rng.normal(0, 0.6, (90, 3))
        return Scored(names, names, names, labels, logits, np.arange(3), np.array(["fedavg"] * 3))

    estimates = [mean_auc({place: fold(place) for place in range(3)}) for _ in range(trials)]
    assert 0.92 < np.mean([each.low < truth < each.high for each in estimates]) < 0.975


def test_a_case_tested_in_two_folds_is_never_counted_twice():
    (row,) = out_of_fold_rows(read_study(pd.concat([score(CASES, {"fedavg": 1}, fold=fold) for fold in (0, 1)])))
    assert row["mean_fold_auc"] is not None
    assert (row["mean_fold_auc_low"], row["pooled_out_of_fold_auc"]) == (None, None)
    assert "more than one fold" in row["note"]


def test_a_fold_with_one_class_is_left_out_and_one_positive_gives_no_interval():
    (_, first), (_, second) = folded(CASES, 2)
    healthy, lone = second[second["label"] == 0], second[(second["label"] == 1) & (second["split"] == "test")][:1]
    for cases, has_interval, reason in [
        (healthy, True, "1 of 2 folds"),
        (pd.concat([healthy, lone]), False, "two cases"),
    ]:
        (row,) = out_of_fold_rows(
            read_study(pd.concat([score(first, {"fedavg": 1}), score(cases, {"fedavg": 1}, fold=1)]))
        )
        assert row["mean_fold_auc"] > 0.5
        assert (row["mean_fold_auc_low"] is not None) == has_interval
        assert reason in row["note"]


def test_a_site_lost_under_one_seed_is_dropped_from_all_and_noted():
    runs = [score(CASES, {"fedavg": 1}), score(CASES[CASES["site"] != "site-1"], {"fedavg": 1}, seed=1)]
    (row,) = out_of_fold_rows(read_study(pd.concat(runs)))
    assert row["n"] == 180
    assert "60 cases left out" in row["note"]


def test_a_site_left_out_is_scored_on_its_own_cases_alone():
    skills = {"centralized": 2, "fedavg": 1}
    runs = {site: score(without(CASES, site), skills, f"without:{site}") for site in ("site-1", "site-2")}
    rows = pd.DataFrame(left_out_rows(read_study(pd.concat(runs.values())))).set_index(["arm", "site"])
    expected = {
        arm: [auc_of(run[(run["site"] == site) & (run["model"] == arm)]) for site, run in runs.items()]
        for arm in skills
    }
    assert list(rows.loc["fedavg", "auc"]) == pytest.approx([*expected["fedavg"], np.mean(expected["fedavg"])])
    assert list(rows.loc["fedavg", "n"]) == [120, 120, 240]
    assert rows["difference"]["fedavg", "site-1"] == pytest.approx(expected["fedavg"][0] - expected["centralized"][0])


def test_a_filter_is_held_against_the_same_arm_unfiltered():
    plain = score(CASES, {"centralized": 3, "fedavg": 2})
    noisy = score(CASES, {"centralized": 3, "fedavg": 0.3, "fedprox": 0.3}, "private")
    study = read_study(pd.concat([plain, noisy, score(CASES, {"fedavg": 4}, "better")]))
    rows = {row["arm"]: row for row in privacy_rows(study, {"default": "none", "private": "svt"})}
    before, after = (auc_of(run.query("model == 'fedavg' and split == 'test'")) for run in (plain, noisy))
    assert set(rows) == {"fedavg", "fedprox"}
    assert (rows["fedavg"]["filter"], rows["fedavg"]["difference"]) == ("svt", pytest.approx(after - before))
    assert (rows["fedprox"]["difference"], rows["fedprox"]["note"]) == (
        None,
        "no variant ran this arm without a filter",
    )


@pytest.mark.parametrize(
    ("variant", "parts"),
    [("a", ("a", None)), ("without:b", ("default", "b")), ("a/without:b/without:c", ("a", "b/without:c"))],
)
def test_variant_names(variant, parts):
    assert split_variant(variant) == parts


def test_what_counts_as_an_experiment():
    plain = score(CASES, {"local": 1, "centralized": 1, "fedavg": 1})
    assert not is_experiment(plain)
    assert is_experiment(pd.concat([plain, plain.assign(seed=1)]))
    assert is_experiment(score(CASES, {"fedavg": 1, "scaffold": 1}))
