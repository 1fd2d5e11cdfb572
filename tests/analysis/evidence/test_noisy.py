"""What is read from a noisy histogram, against the scores' true AUC and by simulation."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.evidence.noisy import noisy_auc, read_released
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.render.wording import Wording
from fedmolar_analysis.results.metrics import metric_rows
from fedmolar_analysis.sections.statement import limitation_blocks
from fedmolar_analysis.stats.thresholds import wilson_interval
from fedmolar_analysis.task import Task

EDGES = np.linspace(-1, 2, 7)


def shares(auc):
    means = np.array([[0], [np.sqrt(2) * norm.ppf(auc)]])
    return np.diff(norm.cdf(EDGES - means), prepend=0, append=1)


@pytest.mark.parametrize("auc", [0.3, 0.5, 0.75, 0.97])
def test_ties_within_a_bin_do_not_lower_the_auc(auc):
    assert noisy_auc(shares(auc) * [[7000], [3000]], 1).value == pytest.approx(auc, abs=1e-3)


def test_the_interval_covers_the_truth_only_because_it_counts_the_noise():
    rng = np.random.default_rng(0)
    studies = [rng.poisson(shares(0.75) * [[60], [30]]) + rng.normal(0, 2.5, (2, 8)) for _ in range(300)]
    intervals = map(noisy_auc, studies, [2.5] * 300), map(noisy_auc, studies[:60], [0] * 60)
    covered = [np.mean([one.low <= 0.75 <= one.high for one in own]) for own in intervals]
    assert 0.93 <= covered[0] <= 0.98 and covered[1] < 0.88


def test_counts_that_are_all_noise_or_in_one_bin_tell_nothing():
    for counts in (np.full((2, 8), -1.0), np.eye(8)[[3, 3]] * 50):
        auc = noisy_auc(counts, 2)
        assert auc.low < 0.05 and auc.high > 0.95


def test_a_proportions_interval_covers_sampling_and_noise():
    rng = np.random.default_rng(0)
    hits = rng.binomial(40, 0.7, 4000)
    hits, misses = hits + rng.normal(0, 3, 4000), 40 - hits + rng.normal(0, 2, 4000)
    limits = np.array([wilson_interval(a / (a + b), a + b, (9, 4)) for a, b in zip(hits, misses, strict=True)])
    assert np.mean((limits[:, 0] <= 0.7) & (limits[:, 1] >= 0.7)) == pytest.approx(0.95, abs=0.015)


def test_calls_are_counted_from_the_bins_on_each_side_of_the_threshold():
    counts = [[30.2, 20, 11, -1.2, 5, 3, 1.4, -0.4], [-1, 2, 3, 6, 8.3, 10, 7, 4.7]]
    told = NoisyHistogram(edges=EDGES, threshold=1.0, counts=counts, deviation=1.2)
    (row,) = metric_rows(*read_released({"exact": told}, Task(), 0, AnalysisOptions()))
    assert [row[name] for name in ("tp", "fn", "fp", "tn")] == [22, 18, 4, 65]
    assert row["sensitivity_low"] < wilson_interval(22 / 40, 40)[0] - 0.01


@pytest.mark.parametrize(("shift", "crowded"), [(0, False), (3, True), (-3, True)])
def test_scores_that_crowd_into_one_bin_come_with_a_limit(shift, crowded):
    counts = 100 * np.diff(norm.cdf(EDGES - shift - np.array([[0], [1]])), prepend=0, append=1)
    told = NoisyHistogram(edges=EDGES, threshold=1.0, counts=counts.tolist(), deviation=2)
    (evidence,) = read_released({"exact": told}, Task(), 0, AnalysisOptions())
    (limits,) = limitation_blocks(SimpleNamespace(shown=evidence), Wording(), ())
    assert any("fell into one bin" in limit for limit in limits.items) == crowded
