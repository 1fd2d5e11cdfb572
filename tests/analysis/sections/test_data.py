import pandas as pd
import pytest

from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.sections.data import _flow_boxes
from site_scores import cohort, findings_of, folded, score

CASES = cohort(sites=2, cases=60, molars=2)
FOLDS = [cases.assign(fold=fold) for fold, cases in folded(CASES)]
PREDICTIONS = pd.concat([score(cases, {"fedavg": 1}, fold=fold) for fold, cases in enumerate(FOLDS)], ignore_index=True)


def flow(cases, predictions, level="cases", standards=()):
    boxes = _flow_boxes(cases, findings_of(predictions, level).shown.sample("test"), "sick", standards)
    return {box.title: list(box.lines) for box in boxes}


def test_each_case_counts_once_over_the_folds():
    boxes, sick = flow(pd.concat(FOLDS), PREDICTIONS), f"{CASES.label.sum()} sick"
    assert boxes["In the study"] == ["240 cases", "from 120 patients", sick, "at 2 sites"]
    assert boxes["Testing"][:2] == ["80 cases a fold", "from 40 patients"]
    assert boxes["Analysed"] == ["240 cases", "over 3 folds", sick] and "Not analysed" not in boxes


@pytest.mark.parametrize(
    ("level", "why"), [("cases", "with no scores"), ("summaries", "whose results were not shared")]
)
def test_test_cases_with_no_results_leave_at_the_side(level, why):
    cases = pd.concat(FOLDS)
    if level == "summaries":
        cases = cases.groupby(["site", "fold", "split", "label"]).size().reset_index(name="n")
    boxes = flow(cases, PREDICTIONS.query("site == 'site-1'"), level)
    assert boxes["Not analysed"] == ["120 cases", why] and boxes["Analysed"][0] == "120 cases"


@pytest.mark.parametrize(("read", "shown"), [(247, True), (300, False)])
def test_the_raters_come_first_only_if_their_numbers_add_up(read, shown):
    standard = ReferenceStandard(read=read, left_out={"unreadable": 7, "disputed": 0})
    assert flow(pd.concat(FOLDS), PREDICTIONS, standards=[standard]).get("Left out") == (
        ["7 unreadable"] if shown else None
    )
