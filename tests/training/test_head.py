import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fedmolar.site.head_sums import PooledSums, SiteSums
from fedmolar.training.head import (
    Deviation,
    Scaling,
    deviation_head,
    fit_head,
    head_vector,
    head_weights,
    logits_of,
    loss_and_gradient,
    moments,
)


def cases(count, width):
    """Correlated features, as an encoder gives."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(count, 3)) @ rng.normal(size=(3, width)) + 0.3 * rng.normal(size=(count, width))
    return features.astype(np.float32), rng.integers(0, 2, count)


def test_float32_features_give_the_sums_of_their_float64_copy():
    features, labels = cases(50, 7)
    head, rows, exact = np.linspace(-1, 1, 8), np.arange(0, 50, 2), features.astype(np.float64)
    logits = exact @ head[:-1] + head[-1]
    np.testing.assert_allclose(logits_of(features, head), logits, rtol=1e-12)
    np.testing.assert_allclose(moments(features), [50, *exact.sum(0), *(exact**2).sum(0)], rtol=1e-12)
    gradient = loss_and_gradient(features, labels, rows, logits[rows])[1:-1]
    np.testing.assert_allclose(gradient, (expit(logits) - labels)[rows] @ exact[rows], rtol=1e-12)


@pytest.mark.parametrize(("count", "width", "strength"), [(40, 300, 0.5), (6000, 20, 100)])
@pytest.mark.parametrize("one_class", [False, True])
def test_a_deviation_is_where_the_gradient_of_its_objective_vanishes(count, width, strength, one_class):
    features, labels = cases(count, width)
    labels, scaling, shared = labels | one_class, Scaling.of(moments(features)), np.linspace(-30, 30, count)
    shares, logits, paid = Deviation(features, labels, scaling).fit(shared, strength)
    head = deviation_head(shares, features, scaling)
    np.testing.assert_allclose(logits, shared + logits_of(features, head), atol=1e-8)
    deviation = np.append(head[:-1] * scaling.scale, head[-1] + head[:-1] @ scaling.center)
    standardised = np.column_stack([(features - scaling.center) / scaling.scale, np.ones(count)])
    np.testing.assert_allclose(
        (expit(logits) - labels) @ standardised / count, -strength * deviation / count, atol=1e-9
    )
    assert paid == pytest.approx(strength / 2 * deviation @ deviation)


@pytest.mark.parametrize(
    ("count", "width", "penalty"), [(60, 400, 1e-4), (500, 30, 1e-3), (200, 200, 100), (9, 2, 1e-6)]
)
@pytest.mark.parametrize("separable", [False, True])
def test_the_gradient_vanishes_at_a_head_that_follows_stronger_penalties(count, width, penalty, separable):
    features, labels = cases(count, width)
    features, labels = features.astype(float), (features[:, 0] > 0).astype(int) if separable else labels
    rows, path = np.arange(count), {}
    sums = SiteSums(features, labels, rows, rows[:0])
    fit_head(sums, [1000, 10], path)
    fitted = fit_head(sums, [penalty], {"memory": path["memory"]})
    residuals = expit(logits_of(features, fitted.head)) - labels
    gradient = residuals @ StandardScaler().fit_transform(features) / count + penalty * fitted.head[:-1] * features.std(
        0
    )
    assert max(np.abs(gradient).max(), abs(residuals.mean())) < 1e-7


def test_a_multinomial_head_from_sites_sums_is_that_of_scikit_learn_on_the_pooled_cases():
    features, _ = cases(240, 30)
    labels = np.digitize(features[:, 0] + np.random.default_rng(1).normal(size=240), [-1, 0, 1])
    labels[:80] %= 3  # The first site lacks a class.
    sites = [SiteSums(features, labels, rows, rows[:0]) for rows in np.split(np.arange(240), 3)]
    fitted = fit_head(PooledSums(sites), [0.05], {}, classes=4)
    stored = head_vector(head_weights(fitted.head, fitted.scaling.center))
    standardised = StandardScaler().fit_transform(features.astype(float))
    reference = LogisticRegression(C=1 / (240 * 0.05), tol=1e-10, max_iter=5000).fit(standardised, labels)
    found = softmax(logits_of(features, stored), axis=1)
    np.testing.assert_allclose(found, reference.predict_proba(standardised), atol=1e-5)


@pytest.mark.parametrize(("count", "width", "strength"), [(40, 300, 0.5), (600, 20, 10)])
def test_a_multinomial_deviation_is_where_the_gradient_vanishes_though_a_class_is_missing(count, width, strength):
    features, labels = cases(count, width)
    scaling, shared = Scaling.of(moments(features)), 5 * np.random.default_rng(1).normal(size=(count, 3))
    shares, logits, _ = Deviation(features, labels, scaling).fit(shared, strength)
    np.testing.assert_allclose(
        logits, shared + logits_of(features, deviation_head(shares, features, scaling)), atol=1e-8
    )
    standardised = np.column_stack([(features - scaling.center) / scaling.scale, np.ones(count)])
    gradient = standardised.T @ (softmax(logits, axis=1) - np.eye(3)[labels] + strength * shares)
    np.testing.assert_allclose(gradient / count, 0, atol=1e-6)
