"""Cells that several tables share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.protocol import Evidence, Sample, Threshold
from fedmolar_analysis.stats.estimates import Estimate, notes
from fedmolar_analysis.stats.thresholds import Confusion, proportion_interval

Row = dict[str, Any]
_COUNTS = ("n", "positives", "tp", "fp", "tn", "fn", "sites", "cases_needed")
AT_THRESHOLD = (
    *("threshold", "threshold_probability", *Confusion(0, 0, 0, 0).metrics()),
    *("sensitivity_low", "sensitivity_high", "specificity_low", "specificity_high"),
)
_UNDEFINED = {
    "sensitivity": "no positive cases, so there is no sensitivity",
    "specificity": "no negative cases, so there is no specificity",
    "precision": "no case was called positive, so there is no precision",
}


def to_frame(rows: Iterable[Row]) -> pd.DataFrame:
    """A table with `note` last, in which counts stay whole numbers beside empty cells."""
    frame = pd.DataFrame(list(rows))
    if "note" in frame:
        frame["note"] = frame.pop("note").fillna("")
    return frame.astype({name: "Int64" for name in _COUNTS if name in frame})


def estimate_cells(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def difference_cells(difference: Estimate) -> Row:
    return {"difference": difference.value, "low": difference.low, "high": difference.high}


def performance_cells(evidence: Evidence, sample: Sample, model: str, threshold: Threshold, remark: str = "") -> Row:
    """Counts, the AUC with the interval that fits the sample, and the metrics at a threshold, if there is one."""
    auc = sample.auc(model)
    cells = {"n": sample.cases, "positives": sample.positives, **estimate_cells("auc", auc)}
    cells |= dict.fromkeys(AT_THRESHOLD)
    if not threshold.by_fold:
        return cells | {"note": notes(auc.note, sample.note, threshold.note)}
    cells |= {"threshold": threshold.value, **sample.confusion(model, threshold).metrics()}
    if threshold.value is not None and evidence.scale != "rank":
        cells["threshold_probability"] = float(evidence.probabilities(model, np.array(threshold.value)))
    if cases := sample.per_case:
        right = cases.called(model, threshold) == cases.labels
        for name, rows in (("sensitivity", cases.labels == 1), ("specificity", cases.labels == 0)):
            patients = None if cases.patients is None else cases.patients[rows]
            cells[f"{name}_low"], cells[f"{name}_high"] = proportion_interval(right[rows], patients)
    undefined = (text for name, text in _UNDEFINED.items() if cells[name] is None)
    return cells | {"note": notes(auc.note, sample.note, remark, *undefined)}
