import numpy as np
import pytest

from fedmolar_analysis.render.wording import Wording
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.results.rows import to_frame
from fedmolar_analysis.results.triage import triage_rows
from fedmolar_analysis.sections.labels import triage_blocks
from site_scores import cohort, findings_of, in_folds, score

SCORED = score(cohort(sites=2, cases=200, molars=2), {"fedavg": 1.5})


def lowest_kept(cases, target):
    """The score of the k-th best positive, for the least k with k / (n + 1) >= target."""
    scores = np.sort(cases.logit[cases.label == 1])[::-1]
    return scores[int(np.ceil(target * (len(scores) + 1))) - 1]


@pytest.mark.parametrize("folds", [1, 3])
def test_triage_counts_each_fold_at_a_threshold_from_other_cases(folds):
    predictions = in_folds(SCORED, folds)
    test = predictions.query("split == 'test'")
    for row in to_frame(triage_rows(findings_of(predictions).shown)).itertuples():
        others = {
            fold: test[test.fold != fold] if folds > 1 else SCORED.query("split != 'test'") for fold in range(folds)
        }
        called = test.logit >= test.fold.map({fold: lowest_kept(own, row.target) for fold, own in others.items()})
        assert row.fn == sum(test.label[~called]) and row.patients == 200
        assert row.patients_cleared_per_100 == pytest.approx(100 * (~called.groupby(test.patient).any()).mean())
        assert row.patients_cleared_per_100 < row.cases_cleared_per_100


def test_summaries_clear_cases_but_know_no_patients_and_few_positives_give_no_threshold():
    rows = to_frame(triage_rows(findings_of(in_folds(SCORED, 3), "summaries").shown))
    assert "patients" not in rows and (rows.sensitivity > rows.target - 0.03).all()
    few = to_frame(triage_rows(findings_of(score(cohort(sites=1, cases=15), {"fedavg": 1.5})).shown))
    assert few.tp.isna().all() and few.note.str.contains("too few positive cases").all()


@pytest.mark.parametrize(
    ("predictions", "why"),
    [
        (score(cohort(sites=1, cases=15), {"fedavg": 1.5}), "too few positive cases"),
        (SCORED.query("split == 'test'"), "no validation scores are at hand"),
    ],
)
def test_a_report_says_why_it_has_no_triage(predictions, why):
    (paragraph,) = triage_blocks(findings_of(predictions), Wording())
    assert paragraph.text == f"No threshold for triage could be tested: {why} to choose a threshold on."


def test_a_files_counts_are_right_and_hold_no_cases_own_score():
    test, roc = SCORED.query("split == 'test'"), performance_of(findings_of(in_folds(SCORED, 3)).shown, "fedavg").roc
    for threshold, true, false in roc.points:
        called = test.label[test.logit >= threshold]
        assert (true, false) == (called.sum(), len(called) - called.sum()) and threshold == round(threshold, 3)
    assert roc.reaching(0.95)[0] <= lowest_kept(test, 0.95) < roc.reaching(0.95)[0] + 0.15
