import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon
from sklearn.metrics import confusion_matrix, roc_auc_score

from fedmolar_analysis.outline import Study, sections_of
from site_scores import (
    cohort,
    findings_from,
    manuscript_text,
    page_text,
    score,
    share,
    table_named,
    thresholds_from,
    without,
)

CASES = cohort(sites=3)
PLAIN = score(CASES, {"fedavg": 2.0, "local": 0.5})


def result_sections(findings):
    return sections_of(Study(findings, CASES.assign(fold=0)))


def report(shared):
    findings = findings_from(shared)
    results = result_sections(findings)
    page_text(*results)
    metrics, tests = (table_named(name, results) for name in ("metrics", "comparisons"))
    assert (metrics["note"][metrics[["auc", "auc_low", "threshold", "brier"]].isna().any(axis="columns")] != "").all()
    assert (tests["note"][tests["p"].isna()] != "").all()
    return page_text(*(each for each in results if not each.supplement)), metrics, tests


def aucs(predictions, local, split="test"):
    rows = predictions[(predictions["split"] == split) & (predictions["model"].str.startswith("local:") == local)]
    return np.array([roc_auc_score(site["label"], site["logit"]) for _, site in rows.groupby("site")])


def test_summaries_give_each_sites_metrics_and_no_pooled_auc():
    shared = share(PLAIN, "summaries")
    text, metrics, _ = report(shared)
    rows = metrics.query("model == 'fedavg' and split == 'test'").set_index("site")
    scored = PLAIN.query("model == 'fedavg' and split == 'test'")
    threshold = thresholds_from(shared)["fedavg", "default", 0, 0]
    counts = confusion_matrix(scored["label"], scored["logit"] >= threshold).ravel()
    assert list(rows["auc"][1:]) == pytest.approx(aucs(PLAIN, local=False))
    assert list(rows.loc["all", ["threshold", "tn", "fp", "fn", "tp"]]) == [threshold, *counts]
    assert pd.isna(rows["auc"]["all"])
    assert "at that site? Yes." in text
    assert "no centralized model" in text


def test_the_within_site_tests_match_the_sites_own_aucs():
    predictions = score(cohort(sites=7), {"fedavg": 1.2, "local": 1})
    tests = report(share(predictions, "summaries"))[2].query("second == 'local'").set_index(["test", "split"])
    for split in ("validation", "test"):
        differences = aucs(predictions, False, split) - aucs(predictions, True, split)
        assert tests["p"]["wilcoxon", split] == pytest.approx(wilcoxon(differences).pvalue)
    assert tests["difference"]["within_site", "test"] == pytest.approx(differences.mean())


def test_a_pooled_auc_says_which_sites_it_lacks():
    text, metrics, _ = report(share(PLAIN, levels={"site-1": "summaries"}))
    row = metrics.query("model == 'fedavg' and split == 'test' and site == 'all'").iloc[0]
    scored = PLAIN.query("model == 'fedavg' and split == 'test' and site != 'site-1'")
    assert abs(row["auc"] - roc_auc_score(scored["label"], scored["logit"])) <= row["auc_error_bound"] < 0.005
    assert "only the 120 cases" in row["note"]
    assert "the 120 with histograms" in text


def test_shared_local_models_and_a_centralized_arm_are_tested_on_the_pool():
    skills = {"centralized": 2.5, "fedavg": 2.5, "local:site-1": 0.2, "local:site-2": 0.2}
    text, _, tests = report(share(score(cohort(sites=2, cases=200, molars=2), skills)))
    assert "significantly better than 2 of the 2" in text
    assert "non-inferior to pooling the data? Yes." in text
    assert tests.query("site == 'all' and test == 'obuchowski'")["p"].notna().sum() == 6


def lost_second_round():
    shared = share(score(CASES, {"fedavg": 1, "fedprox": 1}))
    del shared["site-2"]["placements"]
    return shared


FEW_AT_SITE_1 = PLAIN[(PLAIN["site"] != "site-1") | (PLAIN["label"] == 0)]
ONE_POSITIVE = PLAIN[(PLAIN["label"] == 0) | (PLAIN["case"] == PLAIN.query("label == 1")["case"].iloc[-1])]
TESTS_ONLY = score(without(CASES, "site-3"), {"fedavg": 2, "local": 0.5}).query("model != 'local:site-3'")
AWKWARD = {
    "no sites": (dict, "No site shared test results"),
    "a lost site": (lambda: share(PLAIN) | {"site-4": {"level": "histograms"}}, "from 3 sites"),
    "all withheld": (lambda: share(PLAIN, min_cases=100), "No site shared test results"),
    "one withheld": (lambda: share(FEW_AT_SITE_1), "Left out of these results: site-1"),
    "one class at a site": (lambda: share(FEW_AT_SITE_1, min_cases=0), "1 of 3 sites left out"),
    "one positive": (lambda: share(ONE_POSITIVE, min_cases=0), "cannot be tested"),
    "constant scores": (lambda: share(PLAIN.assign(logit=0.0)), "cannot be tested"),
    "a site that only tests": (lambda: share(TESTS_ONLY), "240 test cases from 3 sites"),
    "only local models": (lambda: share(score(CASES, {"local": 1})), "for the sites' own models"),
    "a lost second round": (lost_second_round, "no local or centralized model"),
    "two seeds": (lambda: share(pd.concat([PLAIN, PLAIN.assign(seed=1)])), "On 180 test cases"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_the_report_is_whole_with(name):
    make, expected = AWKWARD[name]
    assert expected in report(make())[0]


def test_a_personalised_arm_is_named_as_such():
    shared = share(score(CASES, {"ditto": 2, "local": 1}))
    text = manuscript_text(findings_from(shared, {"ditto": "personalised"}))
    assert "It is personalised: each site's cases are scored by its own model." in text
