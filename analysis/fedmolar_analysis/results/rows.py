"""Cells that several tables share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.protocol import Evidence, Sample, Threshold
from fedmolar_analysis.stats.estimates import Estimate, notes
from fedmolar_analysis.stats.thresholds import Confusion, proportion_interval, wilson_interval

Row = dict[str, Any]
_COUNTS = ("n", "positives", "tp", "fp", "tn", "fn", "sites", "cases_needed")
AT_THRESHOLD = (
    *("threshold", "threshold_probability", *Confusion(0, 0, 0, 0).metrics()),
    *("sensitivity_low", "sensitivity_high", "specificity_low", "specificity_high"),
    *("ppv", "ppv_low", "ppv_high", "npv", "npv_low", "npv_high", "threshold_calibrated"),
)
# For each proportion, the counts of the right calls and of the wrong ones among its cases.
_PROPORTIONS = {"sensitivity": ("tp", "fn"), "specificity": ("tn", "fp"), "ppv": ("tp", "fp"), "npv": ("tn", "fn")}
UNCLUSTERED = "intervals at a threshold come from counts, which ignore that patients repeat, so they may be too narrow"
_TWICE = "some cases are counted in several folds, so there are no intervals at a threshold"
_UNDEFINED = {
    "sensitivity": "no positive cases, so there is no sensitivity",
    "specificity": "no negative cases, so there is no specificity",
    "precision": "no case was called positive, so there is no PPV",
    "npv": "no case was called negative, so there is no NPV",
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
    cells |= _calibrated_cells(evidence, model, threshold) | _proportion_cells(sample, model, threshold, cells)
    undefined = (text for name, text in _UNDEFINED.items() if cells[name] is None)
    rough = UNCLUSTERED if sample.patients_repeat and not sample.per_case else ""
    return cells | {"note": notes(auc.note, sample.note, remark, _TWICE if sample.counted_twice else rough, *undefined)}


def _calibrated_cells(evidence: Evidence, model: str, threshold: Threshold) -> Row:
    """The threshold as people are shown it. Over several folds, the lowest and the highest of them."""
    if evidence.scale == "rank":
        return {}
    each = [float(evidence.calibrated(model, fold, value)) for fold, value in threshold.by_fold.items()]
    if len(each) == 1:
        return {"threshold_calibrated": each[0]}
    return {"threshold_calibrated_min": min(each), "threshold_calibrated_max": max(each)}


def _proportion_cells(sample: Sample, model: str, threshold: Threshold, counts: Row) -> Row:
    """Wilson's intervals, which allow for repeated patients where there are single cases to show them."""
    cases = sample.per_case
    cells: Row = {}
    kinds = (
        None if cases is None else np.array(["tn", "fp", "fn", "tp"])[2 * cases.labels + cases.called(model, threshold)]
    )
    for name, (right, wrong) in _PROPORTIONS.items():
        if not (size := counts[right] + counts[wrong]):
            continue
        cells[name] = counts[right] / size
        if cases is not None and kinds is not None and cases.patients is not None:
            rows = (kinds == right) | (kinds == wrong)
            cells[f"{name}_low"], cells[f"{name}_high"] = proportion_interval(
                kinds[rows] == right, cases.patients[rows]
            )
        elif not sample.counted_twice:
            cells[f"{name}_low"], cells[f"{name}_high"] = wilson_interval(cells[name], size)
    return cells
