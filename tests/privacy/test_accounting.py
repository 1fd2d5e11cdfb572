"""The accounting against calculations that share nothing with it."""

import numpy as np
import pytest
from scipy import signal, stats

from fedmolar.privacy import noise
from fedmolar.privacy.accounting import cost_against_one, cost_of, epsilon_of
from fedmolar.privacy.private_head import held_out_query, patient_parts, queries
from fedmolar.settings.schema import PrivacySettings


def delta_by_convolution(deviations, epsilon, step=2e-3):
    """From the definition: tabulate each release's privacy loss, add the losses up, and weigh those above epsilon."""
    losses = np.arange(-20_000, 20_001) * step
    total = (losses == 0) * 1.0
    for deviation in deviations:
        # An output x of N(1, s²) against N(0, s²) has the loss (x - 1/2) / s².
        density = stats.norm.pdf(losses * deviation**2 + 0.5, 1, deviation)
        total = signal.fftconvolve(total, density / density.sum(), "same")
    return total @ (1 - np.exp(np.minimum(epsilon - losses, 0)))


@pytest.mark.parametrize(("epsilon", "delta", "steps"), [(1, 1e-5, 20), (4, 1e-5, 20), (8, 1e-7, 3)])
def test_the_queries_of_each_group_of_patients_spend_exactly_the_epsilon(epsilon, delta, steps):
    settings = PrivacySettings(epsilon=epsilon, delta=delta, steps=steps, bounded=epsilon > 1)
    for series in queries(settings), [held_out_query(settings)]:
        assert delta_by_convolution([query.deviation for query in series], epsilon) == pytest.approx(delta, rel=1e-3)


def test_five_models_and_a_colluding_site_are_accounted_exactly():
    deviations, cost = [query.deviation for query in queries(PrivacySettings(epsilon=4, steps=2))], cost_of(4, 1e-5)
    assert delta_by_convolution(deviations * 5, epsilon_of(5 * cost, 1e-5)) == pytest.approx(1e-5, rel=1e-3)
    left_of_three = [deviation * np.sqrt(2 / 3) for deviation in deviations]
    against_one = epsilon_of(cost_against_one(cost, 3), 1e-5)
    assert delta_by_convolution(left_of_three, against_one) == pytest.approx(1e-5, rel=1e-3)


def test_the_noise_is_normal_and_never_repeats():
    first, second = noise.standard_normal(20_000), noise.standard_normal(20_000)
    assert stats.kstest(first, "norm").pvalue > 1e-9 and not np.intersect1d(first, second).size


@pytest.mark.parametrize("seed", range(20))
def test_no_patient_and_no_request_moves_a_sum_by_more_than_one(seed):
    rng = np.random.default_rng(seed)

    def wild(*shape):
        values = rng.normal(size=shape) * 10.0 ** rng.choice([-300, -3, 0, 0, 0, 0, 0, 0, 3, 30])
        return np.where(rng.random(shape) < 0.03, rng.choice([np.nan, np.inf, 0]), values)

    patients = np.sort(np.append(rng.integers(0, 5, 12), range(5)))
    features, labels, others = np.array([wild(6) for _ in patients]), rng.integers(0, 2, 17), patients < 4
    asked = {"center": wild(6), "radius": wild(), "head": wild(7)}
    for query in queries(PrivacySettings(epsilon=1, steps=1, bounded=True)):
        everyone = noise.clipped_sum(patient_parts(query, features, labels, patients, asked))
        without = noise.clipped_sum(patient_parts(query, features[others], labels[others], patients[others], asked))
        assert np.linalg.norm(everyone - without) <= 1 + 1e-12


def test_no_head_turns_rounding_into_a_sign_of_one_patient():
    """Each logit is the rounding error of huge terms that cancel, so it must not depend on the case's place."""
    rng = np.random.default_rng(0)
    features, weights = np.tile(rng.normal(size=(41, 101)), 2), rng.normal(size=101) * 1e20
    asked = {"center": np.zeros(202), "radius": np.array(1.0), "head": np.concatenate([weights, -weights, [0]])}
    gradient = queries(PrivacySettings(epsilon=1))[-1]

    def parts(first):
        return patient_parts(gradient, features[first:], np.zeros(41 - first), np.arange(41 - first), asked)

    for first in range(1, 41):
        np.testing.assert_array_equal(parts(first), parts(0)[first:])
