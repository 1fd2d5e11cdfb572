"""The accounting against calculations that share nothing with it, and an audit that attacks a site's real answers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from fedmolar.privacy import noise
from fedmolar.privacy.accounting import cost_against_one, cost_of, epsilon_of
from fedmolar.privacy.private_head import patient_parts, queries
from fedmolar.settings.schema import PrivacySettings
from fedmolar.site import noisy_sums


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
def test_the_queries_of_a_fit_spend_exactly_its_epsilon(epsilon, delta, steps):
    series = queries(PrivacySettings(epsilon=epsilon, delta=delta, steps=steps))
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
    for query in queries(PrivacySettings(epsilon=1, steps=1)):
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


EPSILON, TRIALS, FEATURES = 3, 300, 4


def site_of(features, patients):
    data = SimpleNamespace(cases=pd.DataFrame({"patient": patients}), labels=np.zeros(len(patients)))
    rows = {"site": np.arange(len(patients))}
    return SimpleNamespace(data=lambda _: data, rows=lambda *_: rows, shares_noise=False), features


def audit(monkeypatch):
    """The attacker knows all other patients and sees every answer. The planted patient has eight extreme images.

    Returns the epsilon that the attack proves with 95% confidence, and how far apart the two worlds lie.
    """
    rng = np.random.default_rng(0)
    monkeypatch.setattr(noise, "os", SimpleNamespace(urandom=rng.bytes))
    known, planted = rng.normal(size=(10, FEATURES)), np.full((8, FEATURES), 1000.0)
    worlds = site_of(known, [*range(10)]), site_of(np.vstack([known, planted]), [*range(10), *[10] * 8])
    asked = {"center": np.zeros(FEATURES), "radius": np.array(1.0), "head": np.zeros(FEATURES + 1)}
    evidence = np.zeros((2, 2 * TRIALS))
    for query in queries(PrivacySettings(epsilon=EPSILON, steps=1)):
        (trace,) = patient_parts(query, planted, np.zeros(8), np.zeros(8, int), asked)
        for seen, (context, features) in zip(evidence, worlds, strict=True):
            answers = [noisy_sums._draw(context, "site", None, query, asked, features) for _ in seen]
            seen += answers @ (trace / np.linalg.norm(trace)) / query.deviation**2
    # The threshold is chosen on one half of the trials, and its errors are counted on the other.
    threshold = max(np.linspace(evidence.min(), evidence.max(), 50), key=lambda at: proven(evidence[:, ::2], at))
    return proven(evidence[:, 1::2], threshold), np.diff(evidence.mean(1))[0] / max(evidence[0].std(), 1e-9)


def proven(evidence, threshold):
    false_alarms, hits = (evidence > threshold).sum(1)
    least_hits = stats.beta.ppf(0.025, hits, TRIALS - hits + 1) if hits else 0
    most_alarms = stats.beta.ppf(0.975, false_alarms + 1, TRIALS - false_alarms) if false_alarms < TRIALS else 1
    return np.log(max(least_hits - 1e-5, 1e-9) / most_alarms)


def test_an_audit_with_a_planted_patient_passes(monkeypatch):
    epsilon, distance = audit(monkeypatch)
    assert 0 < epsilon < EPSILON
    # The attack is as strong as the accounting allows, to within three standard errors.
    assert distance == pytest.approx(np.sqrt(cost_of(EPSILON, 1e-5)), abs=3 / np.sqrt(TRIALS))


@pytest.mark.parametrize(
    ("guard", "without"), [("clipped_sum", lambda parts: parts.sum(0)), ("with_noise", lambda values, _: values)]
)
def test_the_audit_fails_without_clipping_or_noise(monkeypatch, guard, without):
    monkeypatch.setattr(noisy_sums, guard, without)
    assert audit(monkeypatch)[0] > EPSILON
