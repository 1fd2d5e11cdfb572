import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar_analysis.stats.planning import auc_variance, detectable_difference


def test_the_standard_error_is_that_of_hanley_and_mcneils_example():
    assert auc_variance(0.893, positives=51, negatives=58) ** 0.5 == pytest.approx(0.032, abs=0.001)


def test_the_difference_is_2_8_standard_errors_of_simulated_independent_models():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [80, 40])
    aucs = [roc_auc_score(labels, random.exponential(1 + 3 * labels)) for _ in range(600)]  # An AUC of 4 / 5.
    assert detectable_difference(0.8, 0, 40, 80) == pytest.approx(2.8 * np.sqrt(2) * np.std(aucs), rel=0.08)
