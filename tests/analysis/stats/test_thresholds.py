import numpy as np
import pytest
from scipy.stats import binomtest

from fedmolar_analysis import choose_threshold, threshold_metrics
from fedmolar_analysis.stats.thresholds import RULES, proportion_interval
from references import EXPECTED, TOLERANCE, wide_scores


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_youden_takes_procs_most_sensitive_optimum(name):
    table = wide_scores(name)
    for model, expected in EXPECTED["scores"][name]["models"].items():
        optimum = max(expected["youden_optima"], key=lambda each: each["tp"])
        threshold = choose_threshold(table.label, table[model])
        found = threshold_metrics(table.label, table[model], threshold)
        assert (threshold, found["youden_j"]) == pytest.approx(
            (optimum["threshold_ge"], expected["youden_j"]), abs=TOLERANCE
        )
        assert all(found[cell] == optimum[cell] for cell in ("tp", "fp", "tn", "fn"))


def test_metrics_match_the_first_row_of_the_papers_table_5():
    labels, scores = np.repeat([1, 1, 0, 0], [110, 66, 316, 53]), np.repeat([1, 0, 0, 1], [110, 66, 316, 53])
    expected = {"accuracy": 0.782, "sensitivity": 0.625, "specificity": 0.856, "f1": 0.649, "balanced_accuracy": 0.741}
    found = threshold_metrics(labels, scores, 1)
    assert {name: round(found[name], 3) for name in expected} == expected
    assert threshold_metrics(labels, scores, 2)["precision"] is None


@pytest.mark.parametrize(("sensitivity", "threshold"), [(0.7, 4), (0.71, 3), (1, 1), (0.01, 10)])
def test_the_triage_threshold_is_the_highest_that_reaches_the_sensitivity(sensitivity, threshold):
    assert choose_threshold([1] * 10, range(1, 11), "sensitivity", sensitivity=sensitivity) == threshold


def test_thresholds_from_the_sites_j_curves():
    # At the thresholds 1, 2 and 3, J is 1, 0.5 and 0.25 at a and b, and 0, 0.5 and 1 at c. Site d has no curve.
    sites = {
        "a": ([0, 0, 0, 0], [1, 1, 2, 3]),
        "b": ([0, 0, 0, 0], [1, 1, 2, 3]),
        "c": ([1, 1, 2, 2], [3, 3, 3, 3]),
        "d": ([3, 3], []),
    }
    rows = [(site, label, score) for site, classes in sites.items() for label in (0, 1) for score in classes[label]]
    names, labels, scores = zip(*rows, strict=True)
    assert [choose_threshold(labels, scores, rule, names) for rule in ("mean_j", "median_j", "worst_j")] == [1, 1, 2]
    # With one c more and one b less, the mean and the median both move.
    rows = [row for row in rows if row[0] != "b"] + [("e", *row[1:]) for row in rows if row[0] == "c"]
    names, labels, scores = zip(*rows, strict=True)
    assert [choose_threshold(labels, scores, rule, names) for rule in ("mean_j", "median_j", "worst_j")] == [3, 3, 2]


@pytest.mark.parametrize("rule", RULES)
def test_thresholds_follow_a_monotone_change_and_ignore_row_order(rule):
    rng = np.random.default_rng(0)
    for _ in range(30):
        labels, scores, sites, order = *rng.integers(0, [[2], [8], [3]], (3, 40)), rng.permutation(40)
        before = choose_threshold(labels, scores, rule, sites)
        assert choose_threshold(labels[order], 2.0 ** scores[order], rule, sites[order]) == 2**before


def test_one_class_gives_no_threshold():
    assert {choose_threshold([0, 0], [1, 2], rule) for rule in RULES} == {None}


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_proportions_have_wilsons_interval_and_copies_of_a_case_add_nothing(successes):
    hits = np.arange(20) < successes
    wilson = binomtest(successes, 20).proportion_ci(method="wilson")
    assert proportion_interval(hits) == pytest.approx(wilson)
    assert proportion_interval(np.repeat(hits, 2), np.repeat(np.arange(20), 2)) == pytest.approx(wilson, abs=0.006)
