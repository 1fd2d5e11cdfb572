"""What must hold for every kind of evidence: cases, histograms and summaries, of one training or over folds."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar_analysis import choose_threshold, fit_platt
from fedmolar_analysis.results.hypotheses import hypothesis_rows
from fedmolar_analysis.results.metrics import rule_rows
from fedmolar_analysis.results.probabilities import scaled_probabilities
from fedmolar_analysis.results.ranking import leaderboard
from fedmolar_analysis.sections import answer, decisions, pooled, statement
from site_scores import LEVELS, cohort, findings_of, in_folds, manuscript_text, page_text, score

CASES = cohort(sites=3, cases=160, molars=2)
LOCAL = ("local:site-1", "local:site-2", "local:site-3")


@pytest.fixture(params=[1, 2], ids=["one training", "out of fold"])
def folds(request):
    return request.param


@pytest.fixture(params=[("cases", 1), ("cases", 2), ("histograms", 1), ("summaries", 2)], ids=str)
def find(request):
    level, folds = request.param
    return lambda predictions, **options: findings_of(in_folds(predictions, folds), level, **options)


def copied(predictions, model, to, change):
    """With one more model, whose logits are another's plus `change` of those rows."""
    rows = predictions[predictions["model"] == model]
    return pd.concat([predictions, rows.assign(model=to, logit=rows["logit"] + change(rows))], ignore_index=True)


def noise(size):
    return lambda rows: np.random.default_rng(0).normal(0, size, len(rows))


def test_nothing_is_non_inferior_to_a_model_that_guesses(find):
    findings = find(copied(score(CASES, {"centralized": 0}), "centralized", "fedavg", noise(0.05)))
    verdict, text = findings.hypotheses.pooling, manuscript_text(findings)
    assert verdict.high < findings.options.margin and verdict.outcome == "inconclusive"
    assert "Yes" not in text and "one of the two is not shown to beat chance" in text


@pytest.mark.parametrize(("federated", "local"), [(0, -2), (2, 0)])
def test_being_ahead_of_models_that_guess_is_no_yes(find, federated, local):
    findings = find(score(CASES, {"fedavg": federated} | dict.fromkeys(LOCAL, local)))
    assert findings.hypotheses.home.low > 0
    assert "Yes" not in (text := manuscript_text(findings)) and "not shown to beat chance" in text


def test_sites_may_number_their_patients_alike(find):
    predictions = score(CASES, {"centralized": 1, "fedavg": 1})
    # Each site starts at another number, so one site's test patients are namesakes of another's validation patients.
    numbers = (pd.factorize(predictions["patient"])[0] + 40 * pd.factorize(predictions["site"])[0]) % 160
    alike, apart = find(predictions.assign(patient=numbers.astype(str))), find(predictions)
    assert alike.hypotheses.pooling.high == pytest.approx(apart.hypotheses.pooling.high)


def test_a_test_only_site_does_not_change_the_cases_needed_at_home(find):
    home = score(CASES, {"fedavg": 1.1, "local": 1})
    away = score(cohort(1, 1, 2000, ["test"]).assign(site="external"), {"fedavg": 1.1})
    alone, beside = (find(table).hypotheses.home for table in (home, pd.concat([home, away], ignore_index=True)))
    assert alone.cases_needed == beside.cases_needed
    assert alone.cases_needed == pytest.approx(480 * 2.8016**2 / alone.estimate.z**2, abs=1, rel=1e-4)


@pytest.mark.parametrize(("lead", "promise"), [(0.03, "show it to be worse"), (-0.03, "settle the comparison")])
def test_more_cases_may_show_an_arm_to_be_worse(find, lead, promise):
    federated = score(CASES, {"fedavg": 1.5})
    both = copied(federated, "fedavg", "local", lambda rows: lead * rows["label"] + noise(0.3)(rows))
    both["logit"] += (both["model"] == "fedavg") * np.random.default_rng(1).normal(0, 0.3, len(both))
    both["model"] = both["model"].mask(both["model"] == "local", "local:" + both["site"])
    findings = find(both)
    assert findings.hypotheses.home.outcome == "inconclusive"
    assert re.search(rf"(about|over) [\d,]+ test cases would {promise}", manuscript_text(findings))


def test_a_model_whose_best_j_is_zero_has_no_threshold(find):
    backwards = score(CASES, {"fedavg": -20})
    findings = find(backwards)
    rules = findings.result(rule_rows).shown.set_index("rule")
    for rows in (findings.metrics.every, findings.metrics.shown, rules.loc[["youden", "mean_j", "worst_j"]]):
        assert rows[["threshold", "tp"]].isna().all(axis=None)
        assert rows["note"].str.contains("none does better than chance").all()
    assert choose_threshold(backwards["label"], backwards["logit"]) == backwards["logit"].min()


@pytest.mark.parametrize("level", LEVELS)
def test_the_best_variant_is_shown_with_each_case_under_its_own_folds_threshold(level):
    winner = in_folds(score(CASES, {"fedavg": 2}, "winner"), 2)
    winner["logit"] += 3 * winner["fold"]
    findings = findings_of(pd.concat([in_folds(score(CASES, {"fedavg": 0.5}), 2), winner]), level)
    (shown,) = findings.metrics.where(split="test", site="all").shown.itertuples()
    apart = findings.metrics.every.query("variant == 'winner' and split == 'test' and site == 'all'")
    test, thresholds = winner.query("split == 'test'"), apart.set_index("fold")["threshold"]
    called = test["logit"] >= test["fold"].map(thresholds)
    assert thresholds[1] - thresholds[0] > 2
    assert (shown.variant, shown.n) == ("winner", 480)
    assert (shown.tp, shown.fp) == (sum(called & (test["label"] == 1)), sum(called & (test["label"] == 0)))
    if level != "summaries":
        mean = np.mean([roc_auc_score(rows["label"], rows["logit"]) for _, rows in test.groupby("fold")])
        false, true = findings.shown.sample("test").roc("fedavg")
        assert [shown.auc, np.trapezoid(true, false)] == pytest.approx([mean, mean], abs=0.003)


def test_each_case_is_calibrated_by_its_own_fold():
    predictions = in_folds(score(CASES, {"fedavg": 2}), 2)
    predictions["logit"] += 3 * predictions["fold"]
    expected = []
    for _, rows in predictions.groupby("fold"):
        validation, test = rows.query("split == 'validation'"), rows.query("split == 'test'")
        fit = fit_platt(validation["label"], validation["logit"])
        expected += list(1 / (1 + np.exp(-fit.slope * test["logit"] - fit.intercept)))
    found = scaled_probabilities(findings_of(predictions).shown)["fedavg"]["platt"]
    assert sorted(found) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("seed", [0, 2])
def test_verdicts_agree_between_the_sharing_levels(folds, seed):
    skills = {"centralized": 1.8, "fedavg": 1.2 + 0.4 * seed} | dict.fromkeys(LOCAL, 1.3)
    predictions = in_folds(score(cohort(seed, 3, 160, molars=2), skills), folds)
    cases, histograms, summaries = (
        findings_of(predictions, level).result(hypothesis_rows).shown.set_index(["question", "second"])
        for level in LEVELS
    )
    at_home = cases.index[cases.index.get_level_values("question").str.startswith("at home")]
    assert len(at_home) == 4 and len(cases) == 9
    for other in (histograms, summaries):
        pd.testing.assert_frame_equal(other.loc[at_home], cases.loc[at_home], check_dtype=False, atol=1e-12)
    assert list(histograms["verdict"]) == list(cases["verdict"])
    limits = ["difference", "low", "high"]
    pd.testing.assert_frame_equal(histograms[limits], cases[limits], atol=0.001)


@pytest.mark.parametrize("span", ["seeds", "variants"])
def test_across_trainings_summaries_give_the_same_estimate_and_say_that_its_interval_is_wider(span):
    both = {"fedavg": 1.6, "local": 1}
    parts = {
        "seeds": [score(CASES, both, seed=seed) for seed in (0, 1)],
        "variants": [score(CASES, {arm: skill}, variant=f"only-{arm}") for arm, skill in both.items()],
    }
    exact, *others = (findings_of(pd.concat(parts[span]), level) for level in LEVELS)
    known = exact.hypotheses.home.estimate
    assert "widest" not in manuscript_text(exact)
    for findings in others:
        bounded = findings.hypotheses.home.estimate
        assert bounded.value == pytest.approx(known.value, abs=1e-12) and bounded.variance > known.variance
        assert "the interval is the widest that they allow" in manuscript_text(findings)


@pytest.mark.parametrize("level", ["cases", "histograms"])
def test_the_within_site_auc_stands_beside_a_pooled_one_that_the_site_explains(level, folds):
    share_of = CASES["site"].map({"site-1": 0.2, "site-2": 0.5, "site-3": 0.8})
    uneven = CASES.assign(label=(np.random.default_rng(0).random(len(CASES)) < share_of).astype(int))
    predictions = score(uneven, {"fedavg": 0.5})
    predictions = in_folds(predictions.assign(logit=predictions["logit"] + 5 * share_of), folds)
    test = predictions.query("split == 'test'")
    site_alone = roc_auc_score(test["label"], test.groupby("site")["label"].transform("mean"))
    within = np.mean([roc_auc_score(rows["label"], rows["logit"]) for _, rows in test.groupby(["site", "fold"])])
    text = manuscript_text(findings_of(predictions, level))
    assert f"site gives an AUC of {site_alone:.3f}" in text and f"Within a site, the mean AUC was {within:.3f}" in text
    even = score(CASES.assign(label=np.arange(len(CASES)) % 2), {"fedavg": 1})
    assert "Knowing only" not in manuscript_text(findings_of(in_folds(even, folds), level))


@pytest.mark.parametrize("difference", [0, 2e-3])
def test_two_practically_identical_models_are_called_the_same(find, difference):
    predictions = copied(score(CASES, {"centralized": 2, "local": 1}), "centralized", "exact", noise(difference))
    findings = find(predictions, kinds={"exact": "federated"})
    text = manuscript_text(findings)
    assert "pooling the data? The two are the same." in text and "Federated = centralized |" in text
    assert not re.search("cannot be tested|significantly ahead|[-−]0.000", text)
    rows = findings.comparisons.where(first="centralized", second="exact").shown
    assert not rows["significant"].any()
    assert not leaderboard(findings.ranked).query("arm == 'exact'")["significant"].any()


@pytest.mark.parametrize(("failed", "unanswered"), [("fedavg", 3), ("local", 2), ("centralized", 1)])
def test_nothing_is_concluded_from_an_arm_whose_training_failed(failed, unanswered):
    skills = {"centralized": 2, "fedavg": 2} | dict.fromkeys(LOCAL, 1)
    findings = findings_of(score(CASES, {arm: skill * (not arm.startswith(failed)) for arm, skill in skills.items()}))
    text = manuscript_text(findings, {failed})
    assert text.count("? No answer, since training failed.") == unanswered and "Repeat the failed training." in text
    assert (
        "Its training failed." in text
        and "Try another" not in text
        and "failed" in answer.conclusion(findings, {failed})
    )


def test_the_limit_on_thresholds_quotes_the_fold_with_the_fewest_cases_of_a_class():
    predictions = in_folds(score(CASES, {"fedavg": 2}), 3)
    rare = predictions.query("fold == 1 and split == 'validation' and label == 1").index
    limits = statement.statistical_limits(findings_of(predictions.drop(rare[7:])))
    assert "only 7 cases of one class in fold 1." in " ".join(limits)


@pytest.mark.parametrize(("shift", "harmed"), [(3, True), (0, False)])
def test_it_is_said_when_platt_scaling_did_harm(shift, harmed):
    predictions = score(CASES, {"fedavg": 2}, scale=1 if harmed else 6)
    predictions["logit"] += shift * (predictions["split"] == "validation")
    text = page_text(decisions.calibration_blocks(findings_of(predictions)))
    assert ("made the Brier score worse for fedavg" in text) == harmed


@pytest.mark.parametrize(("sites", "warned"), [(3, True), (8, False)])
def test_wilcoxons_test_is_called_hopeless_only_if_every_row_is(sites, warned):
    predictions = score(cohort(sites=sites), {"centralized": 2, "local": 1})
    tied = copied(predictions, "centralized", "fedavg", lambda rows: noise(1)(rows) * (rows["site"] == "site-1"))
    assert ("too few sites for the Wilcoxon" in page_text(pooled.comparison_blocks(findings_of(tied)))) == warned
