import numpy as np
from scipy.special import expit
from sklearn.metrics import log_loss

from fedmolar.site.head_sums import PooledSums, SiteSums


def test_features_in_either_width_and_at_any_sites_give_the_pooled_sums_in_float64():
    rng = np.random.default_rng(0)
    features, labels, head = (
        rng.normal(size=(400, 9)).astype(np.float32),
        rng.integers(2, size=400),
        rng.normal(size=10),
    )
    rows = np.arange(150)
    sites = [
        SiteSums(features[:200], labels[:200], rows, rows[:0]),
        SiteSums(features[200:].astype(np.float64), labels[200:], rows, rows[:0]),
    ]
    trained = np.r_[rows, rows + 200]
    cases = np.column_stack([features[trained].astype(np.float64), np.ones(300)])
    probabilities = expit(cases @ head)
    expected = [log_loss(labels[trained], probabilities, normalize=False), *(probabilities - labels[trained]) @ cases]
    np.testing.assert_allclose(PooledSums(sites).training_sums(head, None, 0), expected, rtol=1e-10)
