"""Ruling out at a high sensitivity: who is cleared, and what is missed."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.out_of_fold import share_cases
from fedmolar_analysis.evidence.protocol import Evidence
from fedmolar_analysis.evidence.samples import CaseSample, Sample, Threshold, join
from fedmolar_analysis.results.records import RocCounts
from fedmolar_analysis.results.rows import Row, performance_cells
from fedmolar_analysis.roles import natural_key
from fedmolar_analysis.stats.roc import counts_at
from fedmolar_analysis.stats.thresholds import ThresholdCounts

_TARGETS = (0.9, 0.95)
# A model file travels, so its thresholds lie on a fixed grid: a case's own score would show who was in the study.
_GRID = np.sinh(np.arange(-120, 121) / 20).round(3)


def roc_counts(sample: Sample, model: str) -> RocCounts | None:
    """Return what a `model`'s file keeps of its ROC curve on a `sample`, or None where that is not known."""
    if (counts := sample.threshold_counts(model)) is None:
        return None
    if cases := sample.per_case:
        true, false = counts_at(cases.labels, cases.scores[model], _GRID)
        counts = ThresholdCounts(_GRID, true[None], false[None], counts.positives, counts.negatives)
    share = (
        len(set(cases.patient_numbers[cases.labels == 1])) / (cases.positives or 1)
        if cases
        else sample.independent_share
    )
    return _added_up(counts).model_copy(update={"independent_share": share or 1, "noisy": sample.noisy})


def _added_up(counts: ThresholdCounts) -> RocCounts:
    """Over the sites, at the highest threshold that finds each number of positives."""
    true, false = (each.sum(axis=0).round().astype(int) for each in (counts.true, counts.false))
    steps = np.diff(true, append=0) < 0
    return RocCounts(
        positives=round(counts.positives.sum()),
        negatives=round(counts.negatives.sum()),
        points=tuple(zip(counts.candidates[steps].tolist(), true[steps].tolist(), false[steps].tolist(), strict=True)),
    )


def triage_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield what each shared model of the `evidence` does on its test cases, at sensitivities of 0.90 and 0.95."""
    sample = evidence.sample("test")
    models = [model for model in evidence.roles.shared if model in sample.models and sample.binary and not sample.noisy]
    for model in models:
        for target in _TARGETS:
            threshold = _threshold(evidence, model, target)
            row = {
                "model": model,
                **evidence.key,
                "target": target,
                **performance_cells(evidence, sample, model, threshold, with_auc=False),
            }
            if row["tp"] is None:
                row["note"] = threshold.note or row["note"]  # Without the remarks on an AUC, which is not given here.
            else:
                row["cases_cleared_per_100"] = 100 * (row["tn"] + row["fn"]) / sample.cases
                row |= _patient_cells(cases, cases.called(model, threshold)) if (cases := sample.per_case) else {}
            yield row


def _threshold(evidence: Evidence, model: str, target: float) -> Threshold:
    """From the other folds' test cases or, if none of those are apart from a fold's own, from its validation cases."""
    folds, by_fold = evidence.folds_of(model), {}
    tests = [each.sample("test") for each in folds]
    apart = len(folds) > 1 and not share_cases(tests)
    for fold, own in zip(folds, tests, strict=True):
        others = join([test for test in tests if test is not own]) if apart else fold
        if (counts := others.threshold_counts(model)) is None:
            return Threshold(note="no validation scores are at hand to choose a threshold on")
        if not (point := _added_up(counts).reaching(target)):
            return Threshold(note="too few positive cases to choose a threshold on")
        by_fold[fold.fold] = point[0]
    return Threshold(by_fold)


def _patient_cells(cases: CaseSample, called: np.ndarray) -> Row:
    """A patient is cleared when none of their cases is called."""
    missed = (cases.labels == 1) & ~called
    cleared = np.bincount(cases.patient_numbers, called) == 0
    cells = {
        "patients": len(cleared),
        "patients_cleared_per_100": 100 * cleared.mean(),
        "missed_per_100_patients": 100 * missed.sum() / len(cleared),
        "patients_cleared_wrongly": int((cleared & (np.bincount(cases.patient_numbers, missed) > 0)).sum()),
    }
    finer = cases.table.get("subclass", pd.Series("", cases.table.index)).to_numpy()
    for name in sorted(set(finer[cases.labels == 1]) - {""}, key=natural_key):
        cells |= {f"missed_of_{name}": missed[finer == name].sum(), f"cases_of_{name}": (finer == name).sum()}
    return cells
