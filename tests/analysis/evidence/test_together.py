import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fedmolar_analysis.evidence.messages import CANDIDATES, Key, SiteSummaries
from fedmolar_analysis.evidence.together import summaries_of, sums_of
from fedmolar_analysis.stats.roc import Aucs, estimate_aucs

KEY = Key("default", 0, 0, "test")
LAYOUT = {KEY: ["a", "b"]}


def site(labels, logits, patients=None):
    cases = {
        "case": range(len(labels)),
        "label": labels,
        "patient": range(len(labels)) if patients is None else patients,
    }
    return pd.concat(
        pd.DataFrame(cases).assign(model=model, logit=own, **KEY._asdict())
        for model, own in zip("ab", logits, strict=True)
    )


def together(sites, layout=LAYOUT, min_cases=5):
    sums = [sums_of([one], layout) for one in sites]
    assert not np.any(np.array(sums) % 1)
    return SiteSummaries.model_validate(summaries_of(np.sum(sums, axis=0), layout, min_cases))


def test_sites_count_by_their_pairs_even_with_one_positive_case_none_or_no_case_at_all():
    rng = np.random.default_rng(0)
    labels = [np.arange(size) < positives for size, positives in ((12, 4), (9, 1), (20, 3), (7, 0), (0, 0))]
    logits = [np.round(rng.normal(own, 1, (2, len(own))), 1) for own in labels]
    found = together([site(own.astype(int), scores) for own, scores in zip(labels, logits, strict=True)]).sent[KEY]
    aucs = [[roc_auc_score(labels[place], logits[place][model]) for place in range(3)] for model in range(2)]
    np.testing.assert_allclose(found.auc, np.average(aucs, axis=1, weights=[32, 8, 51]))
    called, positive = np.hstack(logits)[1] >= CANDIDATES[9], np.hstack(labels)
    assert found.sizes == (40, 8)
    assert found.calls_at("b", CANDIDATES[9]) == ((called & positive).sum(), (called & ~positive).sum())


def test_one_site_gets_obuchowskis_covariance():
    rng = np.random.default_rng(1)
    labels, patients = np.arange(60) // 2 % 2, np.arange(60) // 2
    logits = rng.normal(labels, 1, (2, 60))
    found = together([site(labels, logits, patients)]).sent[KEY]
    np.testing.assert_allclose(found.clustered_covariance, estimate_aucs(labels, logits.T, patients).covariance)


def test_a_total_that_is_still_too_small_is_withheld():
    labels = np.arange(10) < 2
    assert not together([site(labels.astype(int), np.zeros((2, 10)))] * 2).sent


def test_the_interval_of_three_sites_with_ten_test_cases_covers_the_truth():
    rng, truth = np.random.default_rng(2), norm.cdf(1 / 2**0.5)
    layout = {KEY._replace(seed=seed): ["a", "b"] for seed in range(150)}
    sites = []
    for positives in (2, 3, 5):
        labels = (np.arange(10) < positives).astype(int)
        draws = [site(labels, rng.normal(labels + positives, 1, (2, 10))).assign(seed=key.seed) for key in layout]
        sites.append(pd.concat(draws))
    estimates = [
        Aucs(np.array(one.auc), np.array(one.covariance), np.array(one.sizes)).auc(model)
        for one in together(sites, layout).sent.values()
        for model in range(2)
    ]
    assert np.mean([one.low <= truth <= one.high for one in estimates]) >= 0.95
    values, variances = zip(*((one.value, one.variance) for one in estimates), strict=True)
    assert np.mean(values) == pytest.approx(truth, abs=0.02) and 1 < np.mean(variances) / np.var(values) < 1.5
