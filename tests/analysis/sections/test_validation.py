"""A validation leads with its verdict."""

import numpy as np
import pytest

from fedmolar_analysis import auc
from fedmolar_analysis.evidence.protocol import OperatingPoint
from fedmolar_analysis.outline import Study, sections_of
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.results.records import Measure
from fedmolar_analysis.sections.validation import change
from site_scores import cohort, findings_of, page_text, score, table_named


def validated(seed, cases, skill, shift=0.0):
    scores = score(cohort(seed, 1, cases, ["test"]), {"model": skill})
    (training,) = findings_of(scores.assign(logit=scores["logit"] + shift)).trainings
    return Findings([training.with_operating_points({"model": OperatingPoint(0, 1, 0)})]), scores


@pytest.mark.parametrize(
    ("cases", "skill", "at_home", "shift", "reply", "step"),
    [
        (2000, 2, 2, 0, "Yes, its AUC holds.", "Test it prospectively."),
        (2000, 1, 2, 0, "No, it is worse than at home.", "Find the cause."),
        (30, 2, 2, 0, "Inconclusive.", "Validate on more cases."),
        (2000, 2, 2, -1, "Its AUC holds, but its threshold does not.", "Choose the threshold again."),
        (2000, 0, 0, 0, "Inconclusive.", "Validate on more cases."),
        (200, 2, None, 0, "There is nothing to compare with.", "Test it prospectively."),
    ],
)
def test_the_verdict_and_the_next_step(cases, skill, at_home, shift, reply, step):
    findings, scores = validated(1, cases, skill, shift)
    home = None if at_home is None else performance_of(validated(2, 2000, at_home)[0].shown, "model")
    sections = sections_of(Study(findings, scores, at_home={"model": home}))
    text, here = page_text(sections[0]), table_named("beside-home", sections).iloc[0]
    assert text.startswith("Does the model do as well") and reply in text and f"What next. {step}" in text
    assert home is None or here["auc_change"] == pytest.approx(
        auc(scores["label"], scores["logit"]).value - home.auc.value
    )


def test_the_interval_of_a_change_covers_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        labels = np.arange(150) % 3 == 0
        aucs = (auc(labels[:size], rng.normal(labels[:size] * 1.2)) for size in (60, 150))
        found = change(*(Measure(value=each.value, low=each.low, high=each.high) for each in aucs))
        covered.append(found.low < 0 < found.high)
    assert 0.93 < np.mean(covered) < 0.98
