"""Cases that several folds test, because a manifest fixes them or their site never trains, count once."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fedmolar_analysis import auc, choose_threshold, fit_platt
from fedmolar_analysis.evidence.out_of_fold import over_folds
from fedmolar_analysis.evidence.protocol import OperatingPoint, out_of_fold_point
from fedmolar_analysis.evidence.samples import CaseSample, Term
from fedmolar_analysis.results.metrics import performance_of
from site_scores import LEVELS, cohort, findings_of, folded, score

CASES = cohort(sites=2, cases=90, molars=2)
FIXED = CASES[CASES["split"] == "test"]


def study(fixed, rest=CASES):
    """Three folds that each test the cases `fixed`, and deal the rest."""
    folds = folded(rest.drop(fixed.index, errors="ignore"))
    return pd.concat([score(pd.concat([cases, fixed]), {"fedavg": 2}, fold=fold) for fold, cases in folds])


@pytest.mark.parametrize("level", LEVELS)
def test_a_fixed_test_set_gives_what_one_fold_gives(level):
    once = score(CASES, {"fedavg": 2})
    one, three = findings_of(once, level), findings_of(pd.concat([once.assign(fold=fold) for fold in range(3)]), level)
    (entry,) = three.ranked
    assert [entry.cases(site) for site in ("all", "site-1")] == [180, 90]
    single, whole = (performance_of(each.shown, "fedavg") for each in (one, three))
    assert (whole.cases, whole.positives) == (180, FIXED["label"].sum())
    for name in ("auc", "within_site_auc", "sensitivity", "specificity"):
        assert dict(getattr(whole, name)) == pytest.approx(dict(getattr(single, name)), abs=0.001)


@pytest.mark.parametrize("level", LEVELS)
def test_a_site_that_never_trains_counts_once_beside_folds(level):
    away = cohort(1, 1, 100, ["test"]).assign(site="external").set_axis(range(1000, 1100))
    findings = findings_of(study(away), level)
    row = findings.metrics.where(split="test", site="all").shown.iloc[0]
    assert findings.ranked[0].cases() == row.n == row.tp + row.fp + row.tn + row.fn == 460
    assert row.ppv_low < row.ppv and findings.ranked[0].auc().low is not None


@pytest.mark.parametrize("level", LEVELS)
def test_some_fixed_cases_count_once_and_counts_that_cannot_part_them_are_left_out(level):
    findings = findings_of(study(FIXED[:40]), level)
    row = findings.metrics.where(split="test", site="all").shown.iloc[0]
    assert (findings.ranked[0].cases(), row.n, row.positives) == (360, 360, CASES["label"].sum())
    assert row.tp + row.fn == row.positives if level == "cases" else pd.isna(row.tp) and "several folds" in row.note


def test_the_interval_over_folds_that_share_half_their_cases_covers_the_truth():
    rng, truth, labels = np.random.default_rng(0), norm.cdf(1 / np.sqrt(2)), np.arange(60) % 3 // 2
    names = [np.append(np.arange(30), np.arange(30) + 30 * fold) for fold in (1, 2, 3)]
    tables = [pd.DataFrame({"label": labels, "site": "a", "_case": own, "_patient": own}) for own in names]

    def estimate():
        noise = rng.normal(size=120)
        samples = [CaseSample(table, {"m": labels + noise[own]}) for table, own in zip(tables, names, strict=True)]
        return over_folds([Term(fold, 0, sample, "m", 1) for fold, sample in enumerate(samples)])

    assert 0.92 < np.mean([(found := estimate()).low < truth < found.high for _ in range(400)]) < 0.975


@pytest.mark.parametrize("level", LEVELS)
def test_a_small_sites_interval_is_the_same_from_its_summary(level):
    rows = score(cohort(sites=1, cases=28, splits=["test"], molars=2), {"fedavg": 1.5})
    found = findings_of(rows, level).shown.site_aucs("fedavg")["site-1"]
    assert found.interval() == pytest.approx(auc(rows["label"], rows["logit"], rows["patient"]).interval())


def test_the_final_models_threshold_and_calibration_take_each_case_from_its_first_fold():
    predictions = study(FIXED[:40])
    rows = predictions.query("split == 'test' and site == 'site-1'").drop_duplicates("case")
    point, fit = (
        out_of_fold_point(findings_of(predictions).trainings, "fedavg", ["site-1"]),
        fit_platt(rows.label, rows.logit),
    )
    assert point.threshold == choose_threshold(rows.label, rows.logit)
    assert (point.slope, point.intercept) == pytest.approx((fit.slope, fit.intercept))


def test_finished_models_keep_their_operating_points():
    predictions = score(CASES, {"fedavg": 2, "b": 1, "c": 1})
    (scored,) = findings_of(predictions).trainings
    chosen = scored.operating_point("fedavg")
    points = {"fedavg": OperatingPoint(1.25, 0.5, -1.0)} | dict.fromkeys("bc", OperatingPoint(None, None, None))
    given, rows = scored.with_operating_points(points), predictions.query("model == 'fedavg' and split == 'test'")
    found = performance_of(given, "fedavg")
    assert found.sensitivity.value == pytest.approx((rows.logit[rows.label == 1] >= 1.25).mean())
    assert found.brier.value == pytest.approx(((1 / (1 + np.exp(1 - 0.5 * rows.logit)) - rows.label) ** 2).mean())
    assert performance_of(given, "b").sensitivity.value is None and given.roles.featured == ["fedavg", "b", "c"]
    assert scored.operating_point("fedavg") == chosen and not scored.frozen
