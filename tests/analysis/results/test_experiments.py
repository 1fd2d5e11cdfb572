import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fedmolar_analysis.evidence.out_of_fold import over_folds
from fedmolar_analysis.evidence.samples import CaseSample, Term
from fedmolar_analysis.results.experiments import left_out_rows, out_of_fold_rows, privacy_rows
from fedmolar_analysis.roles import split_variant
from fedmolar_analysis.stats.estimates import notes
from site_scores import LEVELS, cohort, findings_of, folded, score, without

CASES = cohort()


def ranked(predictions):
    return findings_of(predictions).ranked


def auc_of(rows):
    return roc_auc_score(rows["label"], rows["logit"])


def test_out_of_fold_results_count_each_case_once_a_seed():
    runs = [score(cases, {"fedavg": 1}, fold=fold, seed=seed) for fold, cases in folded(CASES) for seed in range(3)]
    predictions = pd.concat(runs).assign(logit=lambda rows: rows["logit"] + 3 * rows["fold"])
    test = predictions[predictions["split"] == "test"]
    by_seed = [np.mean([auc_of(part) for _, part in rows.groupby("fold")]) for _, rows in test.groupby("seed")]
    (row,) = out_of_fold_rows(ranked(predictions))
    assert row["n"] == len(CASES)
    assert (row["mean_fold_auc"], row["seed_sd"]) == pytest.approx((np.mean(by_seed), np.std(by_seed, ddof=1)))
    assert row["pooled_out_of_fold_auc"] == pytest.approx(np.mean([auc_of(rows) for _, rows in test.groupby("seed")]))
    assert row["pooled_out_of_fold_auc"] < row["mean_fold_auc"] - 0.05


def test_the_interval_over_folds_and_seeds_covers_the_truth():
    rng, truth, trials = np.random.default_rng(0), norm.cdf(1 / np.sqrt(2)), 600
    labels = np.arange(90) % 3 // 2

    names = np.arange(270).reshape(3, 90)
    tables = [pd.DataFrame({"label": labels, "site": "a", "_case": own, "_patient": own}) for own in names]

    def terms(fold):
        logits = labels + rng.normal(0, 0.8, 90) + rng.normal(0, 0.6, (3, 90))
        sample = CaseSample(tables[fold], dict(zip("abc", logits, strict=True)))
        return [Term(fold, 0, sample, seed, 1 / 3) for seed in "abc"]

    estimates = [over_folds([term for fold in range(3) for term in terms(fold)]) for _ in range(trials)]
    assert 0.92 < np.mean([each.low < truth < each.high for each in estimates]) < 0.975


def test_a_fold_with_one_class_is_left_out_and_one_positive_gives_no_interval():
    (_, first), (_, second) = folded(CASES, 2)
    healthy, lone = second[second["label"] == 0], second[(second["label"] == 1) & (second["split"] == "test")][:1]
    for cases, has_interval, reason in [
        (healthy, True, "1 of 2 folds"),
        (pd.concat([healthy, lone]), False, "two cases"),
    ]:
        (row,) = out_of_fold_rows(ranked(pd.concat([score(first, {"fedavg": 1}), score(cases, {"fedavg": 1}, fold=1)])))
        assert row["mean_fold_auc"] > 0.5
        assert (row["mean_fold_auc_low"] is not None) == has_interval
        assert reason in notes(*row["note"])


def test_a_site_lost_under_one_seed_is_dropped_from_all_and_noted():
    runs = [score(CASES, {"fedavg": 1}), score(CASES[CASES["site"] != "site-1"], {"fedavg": 1}, seed=1)]
    (row,) = out_of_fold_rows(ranked(pd.concat(runs)))
    assert row["n"] == 180
    assert "60 cases left out" in notes(*row["note"])


@pytest.mark.parametrize("level", LEVELS)
def test_a_site_left_out_is_scored_on_its_own_cases_alone(level):
    skills = {"centralized": 2, "fedavg": 1}
    runs = {site: score(without(CASES, site), skills, f"without:{site}") for site in ("site-1", "site-2")}
    entries = findings_of(pd.concat(runs.values()), level).entries
    rows = pd.DataFrame(left_out_rows(entries)).set_index(["arm", "site"])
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
    study = ranked(pd.concat([plain, noisy, score(CASES, {"fedavg": 4}, "better")]))
    rows = {row["arm"]: row for row in privacy_rows(study, {"default": "none", "private": "svt"})}
    before, after = (auc_of(run.query("model == 'fedavg' and split == 'test'")) for run in (plain, noisy))
    assert set(rows) == {"fedavg", "fedprox"}
    assert (rows["fedavg"]["filter"], rows["fedavg"]["difference"]) == ("svt", pytest.approx(after - before))
    assert (rows["fedprox"]["difference"], rows["fedprox"]["note"]) == (
        None,
        ("no variant ran this arm without a filter",),
    )


@pytest.mark.parametrize(
    ("variant", "parts"),
    [("a", ("a", None)), ("without:b", ("default", "b")), ("a/without:b/without:c", ("a", "b/without:c"))],
)
def test_variant_names(variant, parts):
    assert split_variant(variant) == parts
