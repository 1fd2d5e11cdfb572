import numpy as np
import pytest

from fedmolar_analysis import non_inferiority, superiority
from fedmolar_analysis.stats.estimates import Estimate, auc_variance, mean_over_sites
from fedmolar_analysis.stats.verdicts import detectable_difference


@pytest.mark.parametrize(
    ("gap", "outcome"),
    [
        (-0.1, "non-inferior"),
        (0.030, "non-inferior"),
        (0.031, "inconclusive"),
        (0.069, "inconclusive"),
        (0.07, "inferior"),
    ],
)
def test_non_inferiority_turns_on_the_95_percent_limits(gap, outcome):
    verdict = non_inferiority(Estimate(gap, 0.01**2), margin=0.05, cases=500)
    assert verdict.outcome == outcome
    assert (verdict.p < 0.025) == (outcome == "non-inferior")


def test_inconclusive_gives_the_size_that_would_decide():
    # 500 x (0.02 x (1.960 + 0.842) / 0.03)^2
    assert non_inferiority(Estimate(0.02, 0.02**2), 0.05, 500).cases_needed == 1745
    assert superiority(Estimate(-0.03, 0.02**2), 500).cases_needed == 1745


def test_no_size_is_given_for_a_gap_beyond_the_margin():
    verdict = non_inferiority(Estimate(0.074, 0.0226**2), 0.05, 545)
    assert (verdict.outcome, verdict.cases_needed) == ("inconclusive", None)
    assert "exceeds the margin" in verdict.note


def test_superiority_respects_a_corrected_alpha():
    difference = Estimate(0.05, 0.02**2)
    assert superiority(difference, 500).outcome == "better"
    assert superiority(difference, 500, 0.05 / 8).outcome == "inconclusive"
    assert superiority(Estimate(-0.05, 0.02**2), 500).outcome == "worse"


def test_no_variance_gives_no_verdict():
    for verdict in (superiority(Estimate(0.0, 0.0), 9), non_inferiority(Estimate(0.0, 0.0), 0.05, 9)):
        assert (verdict.outcome, verdict.p) == ("not estimable", None) and "variance" in verdict.note


def test_a_mean_over_sites_says_which_it_left_out():
    mean = mean_over_sites([Estimate(0.6, 0.01), Estimate(0.8, 0.03), Estimate(1.0), Estimate(None)])
    assert (mean.value, mean.variance) == pytest.approx((0.7, 0.01))
    assert mean.note.startswith("2 of 4 sites")


def test_the_standard_error_is_that_of_hanley_and_mcneils_example():
    assert auc_variance(0.893, positives=51, negatives=58) ** 0.5 == pytest.approx(0.032, abs=0.001)


def test_the_difference_is_2_8_standard_errors_of_simulated_independent_models():
    random = np.random.default_rng(0)
    negatives, positives = random.exponential(1, (600, 80, 1)), random.exponential(4, (600, 1, 40))
    aucs = (positives > negatives).mean(axis=(1, 2))  # About 4 / 5.
    assert detectable_difference(0.8, 0, 40, 80) == pytest.approx(2.8 * np.sqrt(2) * np.std(aucs), rel=0.08)
