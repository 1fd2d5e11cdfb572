"""Whole analyses of awkward predictions. Figures are made but not saved, which is most of a report's cost."""

import re

import numpy as np
import pandas as pd
import pytest

from fedmolar_analysis import AnalysisOptions, InputError, analyze
from fedmolar_analysis.analysis import analysis_sections
from fedmolar_analysis.render.document import Bullets, Figure, Paragraph, ReportTable
from fedmolar_analysis.render.grid import to_grid
from fedmolar_analysis.task import Task
from references import long_scores
from site_scores import findings_of
from synthetic_run import cases_at, predictions_for

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
TABLE = predictions_for(cases_at(["a", "b"]))
AWKWARD = {
    "one class at a site": TABLE.assign(label=TABLE.label.mask(TABLE.site == "a", 0)),
    "one class everywhere": TABLE.assign(label=0),
    "one positive": long_scores("one_positive").replace({"model": {"a": "centralized", "b": "fedavg"}}),
    "identical models": TABLE.assign(logit=TABLE.groupby("case").logit.transform("first")),
    "constant scores": TABLE.assign(logit=0.0),
    "perfect separation": TABLE.assign(logit=2000.0 * TABLE.label - 1000),
    "local models at home only": TABLE[TABLE.model == "local:" + TABLE.site],
    "federated and homebound local": TABLE[(TABLE.model == "fedavg") | (TABLE.model == "local:" + TABLE.site)],
    "a test-only site": TABLE[(TABLE.model != "local:b") & ((TABLE.site == "a") | (TABLE.split == "test"))],
    "one site": predictions_for(cases_at(["a"])),
    "one case": pd.DataFrame({"case": [1], "label": [1], "model": ["m"], "score": [1.0]}),
    "no roles": long_scores("saturated").drop(columns=["site", "patient"]),
}


def blocks_of(table, classes=("healthy", "sick"), **options):
    sections = analysis_sections(table, AnalysisOptions(**options), (), None, Task(classes))
    return [block for section in sections for block in section.blocks]


def text_of(blocks):
    texts = [f"{block.lead} {block.text}" for block in blocks if isinstance(block, Paragraph)]
    texts += [item for block in blocks if isinstance(block, Bullets) for item in block.items]
    texts += [block.caption for block in blocks if isinstance(block, ReportTable | Figure)]
    return "\n".join([*texts, *(repr(to_grid(block)) for block in blocks if isinstance(block, ReportTable))])


@pytest.mark.parametrize("name", AWKWARD)
def test_what_cannot_be_estimated_is_empty_and_has_a_reason(name):
    blocks = blocks_of(AWKWARD[name])
    assert not re.search(r"\b(nan|NaN|None|inf)\b|<NA>", text_of(blocks))
    tables = {block.name: block.frame for block in blocks if isinstance(block, ReportTable)}
    for table, columns in (
        ("metrics", ["auc", "auc_low", "threshold", "sensitivity", "precision"]),
        ("comparisons", ["p"]),
    ):
        assert (tables[table].note[tables[table][columns].isna().any(axis=1)] != "").all()
    if name in ("identical models", "constant scores", "perfect separation", "one class everywhere"):
        assert tables["comparisons"].p.isna().all() and tables["comparisons"].significant.isna().all()
        assert set(tables["hypotheses"].verdict) == {"not estimable"}


def test_the_answer_follows_the_data():
    table = predictions_for(cases_at(["a", "b"], 1500))
    good = text_of(blocks_of(table, margin=0.15))
    assert good.count("? Yes.") == 3 and "to exceed −0.15" in good
    bad = text_of(blocks_of(table.assign(logit=table.logit.mask(table.model == "fedavg", -table.logit))))
    assert bad.count("? No, it is") == 3
    assert "not shown to beat chance" in bad and "beat chance" not in good
    assert "the centralized model was significantly ahead" in good


@pytest.mark.parametrize("folds", [1, 2])
def test_scores_that_are_not_probabilities_get_rank_statistics_and_no_calibration(folds):
    chances = TABLE.assign(score=1 / (1 + np.exp(-TABLE.logit)), fold=(TABLE.case.str[-1] < "5") % folds).drop(
        columns="logit"
    )
    blocks = blocks_of(chances.assign(score=100 * chances.score))
    percent = {block.name: block.frame for block in blocks if isinstance(block, ReportTable)}
    plain, ranked = findings_of(chances).metrics.every, ["auc", "auc_low", "tp", "fp", "sensitivity_low"]
    pd.testing.assert_frame_equal(percent["metrics"][ranked], plain[ranked])
    assert list(percent["metrics"].threshold) == pytest.approx(list(100 * plain.threshold), nan_ok=True)
    assert percent["metrics"][["brier", "ece", "threshold_probability"]].isna().all(axis=None)
    assert not {"calibration", "decision-curve"} & percent.keys() and plain.brier.notna().all()
    assert "only their order is used" in text_of(blocks) and "Platt" not in text_of(blocks)


def test_another_task_is_not_described_in_terms_of_teeth():
    text = text_of(blocks_of(TABLE, ("benign", "malignant")))
    assert "malignant missed" in text and not re.search(r"CBCT|overlap|\bmolar", text, re.IGNORECASE)


def test_several_seeds_say_how_they_are_put_together():
    table = pd.concat([TABLE, predictions_for(cases_at(["a", "b"]), seed=1)], ignore_index=True)
    blocks = blocks_of(table)
    assert "Counts and probabilities are those of seed 0" in text_of(blocks)
    names = [block.name for block in blocks if isinstance(block, Figure)]
    assert len(names) == len(set(names))


def test_refused_input_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="Did you mean fedavg"):
        analyze(TABLE, tmp_path / "out", federated=["fedavgg"])
    with pytest.raises(InputError, match="limit is 50"):
        analyze(TABLE, tmp_path / "out", AnalysisOptions(subgroups=["case"]))
    assert not (tmp_path / "out").exists()


def test_a_subgroup_of_few_patients_is_in_no_table():
    wards = np.where(TABLE.patient.isin(["p0-2", "p0-5", "p0-8", "p0-11"]), "Hansen", "east")  # Eight test cases.
    blocks = blocks_of(TABLE.assign(ward=wards), subgroups=["ward"])
    tables = {block.name: block.frame for block in blocks if isinstance(block, ReportTable)}
    assert set(tables["subgroups-ward"].group) == {"east"} and "Hansen" not in text_of(blocks)
