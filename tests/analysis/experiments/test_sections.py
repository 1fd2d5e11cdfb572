import pandas as pd
import pytest

from fedmolar_analysis.experiments import sections
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.render.document import Section
from fedmolar_analysis.render.writing import write_report
from site_scores import cohort, folded, page_text, score, without

OPTIONS = AnalysisOptions()
CASES = cohort(sites=2, cases=120)
SKILLS = {"centralized": 2.5, "fedavg": 2.5, "local:site-1": 0.5, "local:site-2": 0.5}


def two_seeds(cases, skills):
    return pd.concat([score(cases, skills, seed=seed) for seed in (0, 1)])


def test_a_whole_study(tmp_path):
    runs = [score(cases, SKILLS, fold=fold, seed=seed) for fold, cases in folded(CASES, 2) for seed in (0, 1)]
    runs += [score(cases, {"fedavg": 1}, "<b>$\\frac$", fold) for fold, cases in folded(CASES, 2)]
    runs += [score(without(CASES, "site-1"), {"fedavg": 2, "local:site-2": 1}, "without:site-1")]
    predictions = pd.concat(runs)
    answer = sections.answer(predictions, None, OPTIONS)
    results = sections.results(predictions, None, {"<b>$\\frac$": "svt"})
    text = page_text(answer)
    assert "Over 2 folds and 2 seeds, on 480 test cases" in text
    assert all(f"{question}? Yes." in text for question in ("at home", "away from home", "centralized training"))
    assert "epsilon" not in page_text(*results)
    assert "<b>$" not in write_report([Section("Answer", answer), *results], tmp_path, "Study").read_text()
    written = {path.stem for path in (tmp_path / "tables").glob("*.csv")}
    assert written == {"leaderboard", "out-of-fold", "folds", "site-left-out", "site-left-out-mean", "privacy-cost"}


def test_the_answer_is_about_the_best_single_model_on_validation_data():
    predictions = score(CASES, {"fedavg": 1, "scaffold": 2, "ditto": 4})
    predictions.loc[(predictions["model"] == "scaffold") & (predictions["split"] == "test"), "logit"] *= -1
    models = pd.DataFrame({"model": ["fedavg", "scaffold", "ditto"], "kind": ["federated"] * 2 + ["personalised"]})
    models = models.assign(variant="default", fold=0, seed=0, megabytes=1.0, seconds=1.0)
    assert "scaffold is named here because" in page_text(sections.answer(predictions, models, OPTIONS))


ONE_POSITIVE = CASES[(CASES["label"] == 0) | (CASES["case"] == CASES.query("label == 1")["case"].iloc[-1])]
AWKWARD = {
    "one class": (two_seeds(CASES.assign(label=0), SKILLS), "only one class"),
    "one positive": (two_seeds(ONE_POSITIVE, SKILLS), "cannot be tested"),
    "constant scores": (two_seeds(CASES, SKILLS).assign(logit=0.0), "variance is zero"),
    "local models at home": (two_seeds(CASES, {"fedavg": 2.5, "local": 0.5}), "at home? Yes."),
    "no federated arm": (two_seeds(CASES, {"centralized": 1, "local": 1}), "for centralized"),
    "only sites left out": (score(without(CASES, "site-1"), SKILLS, "without:site-1"), "leaves a site out"),
    "the fewest columns": (
        two_seeds(CASES, {"a": 1, "b": 2}).query("split == 'test'")[["case", "label", "model", "seed", "logit"]],
        "2 seeds, on 240 test cases",
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_the_report_is_whole_with(name):
    predictions, expected = AWKWARD[name]
    assert expected in page_text(sections.answer(predictions, None, OPTIONS))
    assert page_text(*sections.results(predictions))
