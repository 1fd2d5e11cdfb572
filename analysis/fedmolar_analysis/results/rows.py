"""Cells that several tables share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd

from fedmolar_analysis.replicates import Replicate, Sample
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.thresholds import Confusion, proportion_interval

Row = dict[str, Any]
OPTIMISTIC = "optimistic, since the threshold was chosen on these cases"
_COUNTS = ("n", "positives", "tp", "fp", "tn", "fn", "sites", "cases_needed")
_EMPTY_AT_THRESHOLD = dict.fromkeys(Confusion(0, 0, 0, 0).metrics())


def to_frame(rows: Iterable[Row]) -> pd.DataFrame:
    """A table with `note` last, in which counts stay whole numbers beside empty cells."""
    frame = pd.DataFrame(list(rows))
    if "note" in frame:
        frame["note"] = frame.pop("note").fillna("")
    return frame.astype({name: "Int64" for name in _COUNTS if name in frame})


def notes(*texts: str) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))


def estimate_cells(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def sample_cells(sample: Sample) -> Row:
    return {"n": len(sample.labels), "positives": int(sample.labels.sum())}


def threshold_cells(replicate: Replicate, sample: Sample, model: str, threshold: float | None) -> tuple[Row, str]:
    """The metrics at a threshold, with intervals for sensitivity and specificity, and why any is missing."""
    cells: Row = {"threshold": threshold, "threshold_probability": None, **_EMPTY_AT_THRESHOLD}
    cells |= dict.fromkeys(["sensitivity_low", "sensitivity_high", "specificity_low", "specificity_high"])
    if threshold is None:
        return cells, ""
    scores = sample.scores[model]
    cells["threshold_probability"] = float(replicate.probabilities(threshold))
    cells |= Confusion.at(sample.labels, scores, threshold).metrics()
    for name, label in (("sensitivity", 1), ("specificity", 0)):
        rows = sample.labels == label
        patients = None if sample.patients is None else sample.patients[rows]
        cells[f"{name}_low"], cells[f"{name}_high"] = proportion_interval(
            (scores[rows] >= threshold) == label, patients
        )
    return cells, notes(
        "no positive cases, so there is no sensitivity" if cells["sensitivity"] is None else "",
        "no negative cases, so there is no specificity" if cells["specificity"] is None else "",
        "no case was called positive, so there is no precision" if cells["precision"] is None else "",
    )


def performance_cells(replicate: Replicate, sample: Sample, model: str, threshold: float | None, *remarks: str) -> Row:
    """Counts, the AUC with the interval that fits the sample, and the metrics at a threshold."""
    auc = sample.auc(model)
    cells, note = threshold_cells(replicate, sample, model, threshold)
    return {**sample_cells(sample), **estimate_cells("auc", auc), **cells, "note": notes(auc.note, *remarks, note)}
