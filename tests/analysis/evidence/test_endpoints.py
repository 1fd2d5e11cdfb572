import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from fedmolar_analysis.evidence.predictions import read_run
from fedmolar_analysis.evidence.summaries import parse_shared, read_summaries
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.sections.sites import subgroup_blocks
from fedmolar_analysis.task import Task
from site_scores import in_folds, share

CLASSES, GRADES = Task(("a", "b", "c")), Task(("a", "b", "c"), ordered=True)


def scored(task, cases=240, seed=0, skills=(("fedavg", 1.0),), shares=(0.5, 0.3, 0.2)):
    """Two cases a patient, mostly of one class, with errors that they and all models share."""
    rng, patient = np.random.default_rng(seed), np.arange(cases) // 2
    drawn = rng.choice(3, (2, cases), p=shares)
    labels = np.where(rng.random(cases) < 0.7, drawn[0, patient], drawn[1])
    table = pd.DataFrame({"case": range(cases), "patient": patient, "site": patient % 2, "label": labels})
    hard = rng.normal(0, 0.8, (cases, 3))[patient]
    return pd.concat(
        task.with_scores(table, skill * np.eye(3)[labels] + hard + rng.normal(0, 0.6, (cases, 3))).assign(model=model)
        for model, skill in skills
    ).reset_index(drop=True)


def found_in(predictions, task):
    return Findings(read_run(predictions, task, AnalysisOptions()), task=task)


def chances(predictions):
    return softmax(predictions.filter(like="logit_").to_numpy(), axis=1)


def test_the_mean_auc_is_scikit_learns_one_against_the_rest_in_each_fold():
    predictions = in_folds(scored(CLASSES), 3)
    expected = [roc_auc_score(own.label, chances(own), multi_class="ovr") for _, own in predictions.groupby("fold")]
    findings = found_in(predictions, CLASSES)
    assert findings.shown.sample("test").auc("fedavg").value == pytest.approx(np.mean(expected), abs=1e-12)
    rows = findings.metrics.every.query("site == 'all'")
    assert list(rows.auc) == pytest.approx(expected) and rows[["positives", "threshold"]].isna().all(axis=None)


def test_a_subgroup_has_the_mean_auc_of_its_own_cases_unless_it_has_few_patients():
    predictions = scored(CLASSES).assign(age=lambda rows: pd.cut(rows.patient, [-1, 3, 60, 120], labels=list("xyz")))
    trainings = read_run(predictions, CLASSES, AnalysisOptions(subgroups=("age",)), keep=["age"])
    (table,) = subgroup_blocks(Findings(trainings, task=CLASSES))
    groups = {age: predictions[predictions.age == age] for age in "yz"}
    expected = {age: roc_auc_score(own.label, chances(own), multi_class="ovr") for age, own in groups.items()}
    assert dict(zip(table.frame.group, table.frame.auc, strict=True)) == pytest.approx(expected)


def test_grades_are_judged_by_each_grade_and_worse():
    predictions = scored(GRADES)
    expected = [
        roc_auc_score(predictions.label >= name, chances(predictions)[:, place:].sum(1))
        for place, name in ((1, "b"), (2, "c"))
    ]
    shown = found_in(predictions, GRADES).shown
    assert [part.sample("test").auc("fedavg").value for part in shown.parts.values()] == pytest.approx(expected)
    assert shown.sample("test").auc("fedavg").value == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("task", [CLASSES, GRADES], ids=["classes", "grades"])
def test_the_error_of_a_mean_auc_is_the_jackknifes_by_patient(task):
    """benchmarks/classes.py simulates the intervals' coverage."""
    predictions = scored(task, 120)
    views = [(own.label.to_numpy(), own.logit.to_numpy()) for own in task.by_endpoint(predictions)]
    others = [predictions.patient.to_numpy() != patient for patient in range(60)]
    means = [np.mean([roc_auc_score(labels[kept], logits[kept]) for labels, logits in views]) for kept in others]
    found = found_in(predictions, task).shown.sample("test").auc("fedavg")
    assert found.standard_error == pytest.approx(np.sqrt(59 * np.var(means)), rel=0.04)


def test_a_class_too_rare_in_one_fold_is_left_out_of_every_folds_mean_and_said_to_be():
    predictions = in_folds(scored(CLASSES), 2).query("fold == 0 or label != 'c'")
    shown = found_in(predictions, CLASSES).shown
    mean, parts = (
        shown.sample("test").auc("fedavg"),
        [part.sample("test").auc("fedavg") for part in shown.parts.values()],
    )
    assert mean.value == pytest.approx((parts[0].value + parts[1].value) / 2)
    assert mean.low and mean.note == "the mean is without c, which has too few cases to test or to share"


@pytest.mark.parametrize("task", [CLASSES, GRADES], ids=["classes", "grades"])
def test_the_sites_summaries_give_the_same_mean_with_an_interval_no_narrower(task):
    predictions = scored(task).astype({"site": str}).query("site == '0' or label != 'c'")
    exact = found_in(predictions, task).shown
    (sent,) = read_summaries(parse_shared(share(predictions, task=task)), AnalysisOptions(), task=task)
    whole, wanted = (each.sample("test", "0").auc("fedavg") for each in (sent, exact))
    assert whole.value == pytest.approx(wanted.value) and wanted.variance < whole.variance
    lacking = sent.sample("test", "1").auc("fedavg")
    assert lacking.low and "the mean is without c" in lacking.note and not sent.withheld("test")
