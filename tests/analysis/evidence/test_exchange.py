import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.evidence import exchange
from fedmolar_analysis.evidence.histograms import EDGES, bin_of
from fedmolar_analysis.stats.roc import estimate_aucs
from site_scores import cohort, findings_from, score, share, thresholds_from

SKILLS = {"fedavg": 1.2, "fedprox": 1.0, "local": 0.8}
DEFAULT = ("default", 0, 0)


def table(site, split, negatives, positives, model="fedavg"):
    labels = [0] * len(negatives) + [1] * len(positives)
    cases = [f"{site}{split}{place}" for place in range(len(labels))]
    columns = {"case": cases, "patient": cases, "label": labels, "logit": [*negatives, *positives]}
    return pd.DataFrame(columns).assign(site=site, split=split, model=model, variant="default", fold=0, seed=0)


def pooled_from(shared):
    return findings_from(shared).shown.sample("test")


def pooled_directly(predictions, models, clustered=False):
    test = predictions[predictions["split"] == "test"]
    wide = test.pivot(index=["case", "patient", "label"], columns="model", values="logit").reset_index()
    patients = wide["patient"].to_numpy(str) if clustered else None
    return estimate_aucs(wide["label"].to_numpy(), wide[models].to_numpy(), patients)


def test_a_summary_by_eye():
    summary = exchange.summarize_site(table("a", "test", [-5, -1, 0.3], [0, 2]), min_cases=2)
    (group,) = summary["groups"]
    assert (group["negatives"], group["positives"], group["auc"]) == (3, 2, [pytest.approx(5 / 6)])
    assert group["covariance"] == [[pytest.approx(1 / 36 + 1 / 36)]]
    at_zero = summary["thresholds"].index(0)
    assert (group["true_positives"][0][at_zero], group["false_positives"][0][at_zero]) == (2, 1)


def test_no_message_names_a_case_or_patient_or_depends_on_row_order():
    predictions = score(cohort(molars=2), SKILLS)
    shared = share(predictions)
    assert "secret" not in json.dumps(shared)
    assert share(predictions.sample(frac=1, random_state=0)) == shared


def test_a_small_class_is_withheld_from_every_message():
    predictions = pd.concat([table("a", "test", range(9), range(4)), table("b", "test", range(9), range(5))])
    shared = share(predictions, min_cases=5)
    withheld = {
        "variant": "default",
        "fold": 0,
        "seed": 0,
        "split": "test",
        "endpoint": 0,
        "withheld": "fewer than 5 cases of a class",
    }
    for message in ("summaries", "histograms", "placements"):
        assert shared["a"][message]["groups"] == [withheld]
        assert "withheld" not in shared["b"][message]["groups"][0]


def test_a_site_with_one_class_still_counts_in_the_pool_where_it_allows_that():
    predictions = pd.concat([table("a", "test", [0, 1, 5], []), table("b", "test", [-1], [0.5, 2, 3])])
    pooled = pooled_from(share(predictions, min_cases=0))
    assert pooled.auc("fedavg").value == pytest.approx(8 / 12)
    assert pooled.auc("fedavg").variance == pytest.approx(pooled_directly(predictions, ["fedavg"]).auc(0).variance)


@pytest.mark.parametrize("damage", [lambda rows: rows.iloc[1:], lambda rows: pd.concat([rows, rows[:1]])])
def test_broken_predictions_are_refused_without_naming_a_case(damage):
    with pytest.raises(InputError, match="missing, repeated") as refusal:
        exchange.summarize_site(damage(score(cohort(sites=1), SKILLS)), 5)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scale", [0.15, 1, 20])
def test_two_rounds_agree_with_pooling(seed, scale):
    predictions = score(cohort(seed, sites=8, cases=68, splits=["test"], molars=2), SKILLS, scale=scale)
    pooled = pooled_from(share(predictions))
    assert pooled.ranked == ["fedavg", "fedprox"]
    for clustered in (False, True):
        direct = pooled_directly(predictions, pooled.ranked, clustered)
        assert pooled.difference(*pooled.ranked, clustered).z == pytest.approx(direct.contrast([1, -1]).z, abs=0.05)
    for model, exact in zip(pooled.ranked, direct.values, strict=True):
        assert abs(pooled.auc(model).value - exact) <= min(0.001, pooled.error_bound(model))


def test_two_rounds_are_exact_on_binned_scores():
    predictions = score(cohort(molars=3), SKILLS)
    pooled = pooled_from(share(predictions))
    binned = predictions.assign(logit=bin_of(predictions["logit"].to_numpy()))
    for clustered in (False, True):
        direct = pooled_directly(binned, pooled.ranked, clustered)
        found = [pooled.auc(model, clustered=clustered).variance for model in pooled.ranked]
        assert found == pytest.approx(np.diag(direct.covariance), rel=1e-9)
        difference = pooled.difference(*pooled.ranked, clustered)
        assert difference.variance == pytest.approx(direct.contrast([1, -1]).variance, rel=1e-9)
    false, true = pooled.roc("fedavg")
    assert np.trapezoid(true, false) == pytest.approx(pooled.auc("fedavg").value)


def test_the_bound_is_reached_when_all_scores_share_a_bin():
    predictions = table("a", "test", [0.0001, 0.0002], [0.0003, 0.0004])
    pooled = pooled_from(share(predictions, min_cases=2))
    assert roc_auc_score(predictions["label"], predictions["logit"]) == 1
    assert (pooled.auc("fedavg").value, pooled.error_bound("fedavg")) == (0.5, 0.5)


def test_sums_tell_nothing_of_where_a_score_lies_within_its_bin():
    rows = score(cohort(sites=1), SKILLS)
    pooled = exchange.pool_histograms({"a": exchange.site_histograms(rows, 5)})
    moved = rows.assign(logit=EDGES[bin_of(rows["logit"].to_numpy()) - 1])
    assert exchange.placement_sums(moved, pooled, 5) == exchange.placement_sums(rows, pooled, 5)


@pytest.mark.parametrize(
    "change",
    [
        {"negatives": [[[500, 2.5]]]},
        {"negatives": [[[500, -1]]]},
        {"negatives": [[[500.5, 3]]]},
        {"negatives": [[[5000, 3]]]},
        {"negatives": [[[index, 10**7] for index in range(len(EDGES) + 1)]]},
        {"negatives": [[[0, 100]]]},
        {"negatives": []},
        {"negatives": None},
        {"models": ["other"]},
        {"models": [["fedavg"]]},
        {"seed": 1},
    ],
)
def test_an_answer_that_is_no_pooled_histogram_gets_no_sums(change):
    rows = table("a", "test", [-1, 0, 1], [0, 1, 2])
    (honest,) = exchange.pool_histograms({"a": exchange.site_histograms(rows, 3)})["groups"]
    assert "positives" in exchange.placement_sums(rows, {"groups": [honest]}, 3)["groups"][0]
    (answer,) = exchange.placement_sums(rows, {"groups": [honest | change]}, 3)["groups"]
    assert set(answer) == {"variant", "fold", "seed", "split", "endpoint", "withheld"}


@pytest.mark.parametrize("lose", [lambda shared: shared["site-2"].pop("placements"), lambda s: s.pop("site-2")])
def test_a_site_lost_between_rounds_costs_only_the_paired_test(lose):
    predictions = score(cohort(), SKILLS)
    shared = share(predictions)
    lose(shared)
    pooled = pooled_from(shared)
    direct = pooled_directly(predictions[predictions["site"].isin(shared)], ["fedavg"])
    assert pooled.auc("fedavg").variance == pytest.approx(direct.auc(0).variance, rel=0.01)
    assert pooled.difference("fedavg", "fedprox").p is None
    assert "placement sums" in pooled.difference("fedavg", "fedprox").note


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("mean_j", 1.5), ("median_j", 1.5), ("worst_j", -0.25), ("youden", -1.5), ("sensitivity", -1)],
)
def test_threshold_rules_by_eye(rule, expected):
    # J is 1 from -1.5 to -1 at the large site, 1 from 1.5 to 2 at the others, and 0.5 everywhere from -0.25 to 0.
    large = table("a", "validation", [-2] * 20, [-1] * 10 + [0] * 10)
    small = [table(site, "validation", [-0.5, 1], [2, 2]) for site in "bc"]
    misleading = table("a", "test", [3, 3], [4, 4])
    shared = share(pd.concat([large, *small, misleading]), "summaries", min_cases=2)
    assert thresholds_from(shared, threshold_rule=rule) == {("fedavg", *DEFAULT): expected}


def test_a_local_model_takes_its_own_sites_threshold_and_none_from_test_data():
    rows = [
        table("a", "validation", [0, 0], [1, 1], "local:a"),
        table("b", "validation", [2] * 9, [3] * 9, "local:a"),
        table("b", "test", [0, 0], [1, 1], "local:b"),
    ]
    thresholds = thresholds_from(share(pd.concat(rows), "summaries", min_cases=2))
    assert thresholds == {("local:a", *DEFAULT): 0.25, ("local:b", *DEFAULT): None}


def test_thresholds_can_use_training_data():
    rows = [table("a", "validation", [0, 0], [1, 1]), table("a", "train", [2] * 9, [3] * 9)]
    shared = share(pd.concat(rows), "summaries", min_cases=2)
    for data, expected in [("validation", 0.25), ("train", 3), ("both", 3)]:
        assert list(thresholds_from(shared, threshold_data=data).values()) == [expected]


def test_cases_without_patient_ids_are_independent():
    predictions = score(cohort(), SKILLS)
    assert share(predictions.assign(patient="")) == share(predictions.assign(patient=None))
    pooled = pooled_from(share(predictions.assign(patient="")))
    assert not pooled.patients_repeat


def test_two_rounds_agree_with_pooling_on_scores_shaped_like_the_papers():
    wide = pd.read_csv(Path(__file__).parents[2] / "fixtures" / "stats" / "scores" / "paper_shaped.csv")
    long = wide.rename(columns={"case_id": "case"}).melt(["case", "site", "patient", "label"], var_name="model")
    predictions = long.assign(logit=logit(long["value"]), split="test", variant="default", fold=0, seed=0)
    pooled = pooled_from(share(predictions))
    models = pooled.ranked
    assert (pooled.cases, pooled.ranked_sites, len(models)) == (545, 8, 10)
    exact = [roc_auc_score(wide["label"], wide[model]) for model in models]
    assert [pooled.auc(model).value for model in models] == pytest.approx(exact, abs=0.001)
    for clustered in (False, True):
        direct = pooled_directly(predictions, models, clustered)
        for first, second in combinations(range(10), 2):
            found = pooled.difference(models[first], models[second], clustered)
            assert found.z == pytest.approx(direct.contrast(np.eye(10)[first] - np.eye(10)[second]).z, abs=0.05)
