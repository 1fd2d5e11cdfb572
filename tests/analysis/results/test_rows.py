import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import precision_score

from fedmolar_analysis import fit_platt
from site_scores import LEVELS, cohort, findings_of, in_folds, score

SINGLE, PAIRED = (score(cohort(sites=2, cases=160, molars=molars), {"fedavg": 1.5}) for molars in (1, 2))


def pooled(predictions, level="cases"):
    return findings_of(predictions, level).metrics.where(split="test", site="all").shown


@pytest.mark.parametrize("folds", [1, 2])
@pytest.mark.parametrize("level", LEVELS)
def test_predictive_values_equal_scikit_learns_with_scipys_intervals(level, folds):
    findings = findings_of(predictions := in_folds(SINGLE, folds), level)
    test, row = predictions.query("split == 'test'"), findings.metrics.where(split="test", site="all").shown.iloc[0]
    called = (test.logit >= test.fold.map(findings.shown.threshold("fedavg").by_fold)).astype(int)
    for name, call in (("ppv", 1), ("npv", 0)):
        interval = binomtest(sum(test.label[called == call] == call), sum(called == call)).proportion_ci(
            method="wilson"
        )
        expected = [precision_score(test.label, called, pos_label=call), *interval]
        assert list(row[[name, f"{name}_low", f"{name}_high"]]) == pytest.approx(expected)


def test_a_case_copied_within_its_patient_narrows_no_interval():
    doubled = pd.concat([SINGLE, SINGLE.assign(case=SINGLE.case + "b")], ignore_index=True)
    once, twice, limits = pooled(SINGLE), pooled(doubled), ["ppv_low", "ppv_high", "npv_low", "npv_high"]
    assert twice[limits].to_numpy() == pytest.approx(once[limits].to_numpy(), abs=0.001)
    pd.testing.assert_frame_equal(*(pooled(each, "summaries")[limits] for each in (doubled, SINGLE)))


@pytest.mark.parametrize("folds", [1, 2])
def test_a_threshold_is_shown_as_its_calibrated_probability(folds):
    findings = findings_of(predictions := in_folds(PAIRED, folds))
    every, expected = findings.metrics.every.query("split == 'test' and site == 'all'"), []
    for row in every.itertuples():
        own = predictions.query(f"split == 'validation' and fold == {row.fold}")
        fit = fit_platt(own.label, own.logit)
        expected.append(expit(fit.slope * row.threshold + fit.intercept))
    assert list(every.threshold_calibrated) == pytest.approx(expected)
    assert list(every.threshold_probability) == pytest.approx(expected)
    assert not np.allclose(expit(every.threshold), expected, atol=0.01)
    shown = findings.metrics.where(split="test", site="all").shown
    assert shown.threshold_calibrated[0] == pytest.approx(np.median(expected))
