from dataclasses import replace

import pandas as pd
import pytest

from fedmolar_analysis.outline import Study, sections_of
from fedmolar_analysis.render.document import ReportTable, blocks_in
from fedmolar_analysis.sections.leaderboard import fold_blocks, leaderboard_blocks, left_out_blocks
from site_scores import LEVELS, cohort, findings_of, folded, manuscript_text, page_text, score, without

CASES = cohort(sites=2, cases=120)
SKILLS = {"centralized": 2.5, "fedavg": 2.5, "local:site-1": 0.5, "local:site-2": 0.5}


def two_seeds(cases, skills):
    return pd.concat([score(cases, skills, seed=seed) for seed in (0, 1)])


@pytest.mark.parametrize("level", LEVELS)
def test_a_whole_study(level):
    runs = [score(cases, SKILLS, fold=fold, seed=seed) for fold, cases in folded(CASES, 2) for seed in (0, 1)]
    runs += [score(cases, {"fedavg": 1}, "private", fold) for fold, cases in folded(CASES, 2)]
    runs += [score(without(CASES, "site-1"), {"fedavg": 2, "local:site-2": 1}, "without:site-1")]
    findings = replace(findings_of(pd.concat(runs), level), filters={"private": "svt"})
    text, results = manuscript_text(findings), sections_of(Study(findings, CASES.assign(fold=0)))
    assert "On 480 test cases from 2 sites" in text and "over 2 folds and 2 seeds" in page_text(*results[:3])
    assert all(f"{question}? Yes." in text for question in ("at that site", "pooling the data"))
    assert ("all sites' cases? Yes." in text) == (level != "summaries")
    assert (
        "Threshold, median (range)"
        in next(each for each in blocks_in(results, ReportTable) if each.name.startswith("pooled")).shown
    )
    written = {block.name for section in results for block in section.blocks if isinstance(block, ReportTable)}
    assert written > {
        "leaderboard",
        "variants",
        "out-of-fold",
        "folds",
        "site-left-out",
        "site-left-out-mean",
        "privacy-cost",
    }


def test_the_answer_is_about_the_best_single_model_on_validation_data():
    predictions = two_seeds(CASES, {"fedavg": 1, "scaffold": 2, "ditto": 4})
    predictions.loc[(predictions["model"] == "scaffold") & (predictions["split"] == "test"), "logit"] *= -1
    findings = findings_of(predictions, kinds={"fedavg": "federated", "scaffold": "federated", "ditto": "personalised"})
    assert "Of 2 single-model federated entries, scaffold did best" in manuscript_text(findings)


def test_one_training_of_one_federated_arm_needs_no_leaderboard():
    plain = score(CASES, {"local": 1, "centralized": 1, "fedavg": 1})
    assert not leaderboard_blocks(findings_of(plain))
    assert leaderboard_blocks(findings_of(pd.concat([plain, plain.assign(seed=1)])))
    assert leaderboard_blocks(findings_of(score(CASES, {"fedavg": 1, "fedprox": 1})))


ONE_POSITIVE = CASES[(CASES["label"] == 0) | (CASES["case"] == CASES.query("label == 1")["case"].iloc[-1])]
AWKWARD = {
    "one class": (two_seeds(CASES.assign(label=0), SKILLS), "only one class"),
    "one positive": (two_seeds(ONE_POSITIVE, SKILLS), "cannot be tested"),
    "constant scores": (two_seeds(CASES, SKILLS).assign(logit=0.0), "variance is zero"),
    "local models at home": (two_seeds(CASES, {"fedavg": 2.5, "local": 0.5}), "at that site? Yes."),
    "no federated arm": (two_seeds(CASES, {"centralized": 1, "local": 1}), "for the centralized model"),
    "only sites left out": (score(without(CASES, "site-1"), SKILLS, "without:site-1"), "leaves a site out"),
    "the fewest columns": (
        two_seeds(CASES, {"a": 1, "b": 2}).query("split == 'test'")[["case", "label", "model", "seed", "logit"]],
        "On 240 test cases",
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_the_report_is_whole_with(name):
    predictions, expected = AWKWARD[name]
    findings = findings_of(predictions)
    assert expected in manuscript_text(findings)
    assert page_text(leaderboard_blocks(findings), fold_blocks(findings), left_out_blocks(findings))


def test_a_lead_at_home_that_some_sites_lack_is_not_called_a_yes():
    cases = cohort(sites=2, cases=600)
    skills = {"site-1": {"fedavg": 4, "local": 0.7}, "site-2": {"fedavg": 1, "local": 1.5}}
    predictions = pd.concat(score(cases[cases["site"] == site], own) for site, own in skills.items())
    text = manuscript_text(findings_of(predictions))
    assert "at that site? On average, but not at every site." in text and "ahead at 1 of the 2 sites" in text
