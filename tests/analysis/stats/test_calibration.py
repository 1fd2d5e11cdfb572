import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from fedmolar_analysis import calibration_metrics, fit_platt, net_benefit
from references import EXPECTED, TOLERANCE, wide_scores


def overconfident(cases, seed=0):
    """Logits whose true log-odds are 0.5 x logit - 1."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, cases)
    return (rng.random(cases) < expit(0.5 * logits - 1)).astype(int), logits


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_brier_scores_match_r(name):
    table = wide_scores(name)
    for model, expected in EXPECTED["scores"][name]["models"].items():
        assert calibration_metrics(table.label, table[model]).brier == pytest.approx(expected["brier"], abs=TOLERANCE)


def test_the_slope_matches_scikit_learn_and_the_intercept_balances_the_mean():
    labels, logits = overconfident(300)
    found = calibration_metrics(labels, expit(logits))
    fit = LogisticRegression(C=np.inf, tol=1e-10).fit(logits[:, None], labels)
    assert found.slope.value == pytest.approx(fit.coef_[0, 0], abs=1e-6)
    assert expit(logits + found.intercept.value).mean() == pytest.approx(labels.mean())


def test_the_slopes_standard_error_matches_its_spread_and_sees_copied_cases():
    slopes = [calibration_metrics(y, expit(x)).slope for y, x in (overconfident(400, seed) for seed in range(200))]
    assert np.mean([each.standard_error for each in slopes]) == pytest.approx(
        np.std([each.value for each in slopes]), rel=0.15
    )
    labels, logits = (np.tile(values, 2) for values in overconfident(400))
    copied = calibration_metrics(labels, expit(logits), np.tile(np.arange(400), 2))
    assert copied.slope.variance == pytest.approx(slopes[0].variance)


def test_platt_scaling_recovers_the_true_line():
    platt = fit_platt(*overconfident(20_000))
    assert (platt.slope, platt.intercept) == pytest.approx((0.5, -1), abs=0.04)


def test_platt_scaling_stays_finite_on_separated_classes():
    platt = fit_platt([0, 0, 1, 1], [-50, -50, 50, 50])
    # The soft targets are 1/4 and 3/4, so the unscaled logits lose 50, against 2.249 at best.
    kept = 1 - 2 / (2 * (50 - 2.2493))
    assert (platt.slope, platt.intercept) == pytest.approx((1 + kept * (logit(3 / 4) / 50 - 1), 0), abs=1e-6)


@pytest.mark.parametrize(("slope", "intercept", "most"), [(1, 0, 0.002), (0.5, -1, 0.007)])
def test_platt_scaling_on_67_cases_does_little_harm_and_still_mends(slope, intercept, most):
    """The excess Brier score is about 0.005 in both without shrinking, and 0.04 in the second without scaling."""
    rng, excess = np.random.default_rng(0), []
    for _ in range(150):
        logits = rng.normal(-0.5, 1.3, 67) / slope
        truth = expit(slope * logits + intercept)
        fit = fit_platt(rng.random(67) < truth, logits)
        excess.append(np.mean((expit((fit.slope or 1) * logits + (fit.intercept or 0)) - truth) ** 2))
    assert np.mean(excess) < most


@pytest.mark.parametrize(
    ("labels", "logits", "reason"),
    [([1, 1], [0, 1], "both classes"), ([0, 1], [2, 2], "constant"), ([1, 0], [0, 1], "reverse")],
)
def test_platt_scaling_says_why_it_has_no_fit(labels, logits, reason):
    platt = fit_platt(labels, logits)
    assert platt.slope is None and reason in platt.note


@pytest.mark.parametrize("probabilities", [[0.1, 0.2, 0.8, 1.0], [0.5] * 4])
def test_separated_or_constant_scores_have_no_slope(probabilities):
    assert calibration_metrics([0, 0, 1, 1], probabilities).slope.value is None


def test_ece_and_net_benefit_by_eye():
    labels, probabilities = [0, 1, 1, 0], [0.22, 0.28, 0.9, 1.0]
    assert calibration_metrics(labels, probabilities).ece == pytest.approx((0.25 + 0.45) / 2)
    assert net_benefit(labels, probabilities, [0.2, 0.9]) == pytest.approx([(2 - 2 / 4) / 4, (1 - 9) / 4])
