"""Cells that several tables share. A row's `note` is a tuple of reasons, until `to_frame` makes text of it."""

from __future__ import annotations

from collections.abc import Iterable
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.protocol import Evidence
from fedmolar_analysis.evidence.samples import Sample, Threshold
from fedmolar_analysis.results.records import Measure
from fedmolar_analysis.stats.estimates import Estimate, notes
from fedmolar_analysis.stats.thresholds import confusion_of, proportion_interval, wilson_interval

Row = dict[str, Any]
_COUNTS = ("n", "positives", "tp", "fp", "tn", "fn", "sites", "cases_needed")
AT_THRESHOLD = (
    "threshold",
    "threshold_probability",
    *confusion_of(0, 0, 0, 0),
    *(f"{name}{end}" for name in ("sensitivity", "specificity") for end in ("_low", "_high")),
    *(f"{name}{end}" for name in ("ppv", "npv") for end in ("", "_low", "_high")),
    "threshold_calibrated",
)
# For each proportion, the counts of the right calls and of the wrong ones, and what it means to have neither.
_PROPORTIONS = {
    "sensitivity": ("tp", "fn", "no positive cases, so there is no sensitivity"),
    "specificity": ("tn", "fp", "no negative cases, so there is no specificity"),
    "ppv": ("tp", "fp", "no case was called positive, so there is no PPV"),
    "npv": ("tn", "fn", "no case was called negative, so there is no NPV"),
}
_TWICE = "a site's counts hold some cases in several folds, so only single folds have results at a threshold"
_PATIENTS_UNKNOWN = "patients repeat but were not counted, so the intervals at a threshold may be too narrow"


def to_frame(rows: Iterable[Row]) -> pd.DataFrame:
    """Return `rows` as a table with `note` last, as text. Counts stay whole numbers beside empty cells."""
    frame = pd.DataFrame(list(rows))
    if "note" in frame:
        frame["note"] = [notes(*note) if isinstance(note, tuple) else note for note in frame.pop("note").fillna("")]
    return frame.astype({name: "Int64" for name in _COUNTS if name in frame})


def estimate_cells(name: str, estimate: Estimate | Measure) -> Row:
    """Return an `estimate` as the cells `name`, `name`_low and `name`_high."""
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def difference_cells(difference: Estimate) -> Row:
    """Return a `difference` as the cells difference, low and high."""
    return {"difference": difference.value, "low": difference.low, "high": difference.high}


def performance_cells(
    evidence: Evidence, sample: Sample, model: str, threshold: Threshold, remark: str = "", with_auc: bool = True
) -> Row:
    """Return the counts of cases, the AUC by patient, and the cells `AT_THRESHOLD`, which are empty without one.

    Args:
        evidence: Where the sample and the threshold come from.
        sample: The cases.
        model: One of the sample's `models`.
        threshold: At which to count.
        remark: For the note, if there is a threshold.
        with_auc: False for a table of thresholds, down which the AUC would only repeat.
    """
    auc = sample.auc(model)
    cells: Row = {
        "n": sample.cases,
        "positives": sample.positives if sample.binary else None,
        **(estimate_cells("auc", auc) if with_auc else {}),
        **dict.fromkeys(AT_THRESHOLD),
    }
    if not threshold.by_fold or sample.counted_twice:
        return cells | {"note": (*auc.remarks, *sample.reasons, (threshold.note or _TWICE) * sample.binary)}
    cells |= {"threshold": threshold.value, **sample.confusion(model, threshold)}
    cells |= {} if evidence.scale == "rank" else _calibrated_cells(evidence, model, threshold)
    proportions, reasons = _proportion_cells(sample, model, threshold, cells)
    return cells | proportions | {"note": (*auc.remarks, *sample.reasons, remark, *reasons)}


def _calibrated_cells(evidence: Evidence, model: str, threshold: Threshold) -> Row:
    """The threshold as a model's file gives it. Over several folds, their median and their range."""
    each = [float(evidence.calibrated(model, fold, value)) for fold, value in threshold.by_fold.items()]
    spread = {"threshold_calibrated_min": min(each), "threshold_calibrated_max": max(each)} if len(each) > 1 else {}
    return dict.fromkeys(("threshold_probability", "threshold_calibrated"), median(each)) | spread


def _proportion_cells(sample: Sample, model: str, threshold: Threshold, counts: Row) -> tuple[Row, list[str]]:
    """Wilson's intervals. Counts cannot show how alike a patient's cases are, so they weigh as one case a patient."""
    cells: Row = {}
    cases, reasons = sample.per_case, [] if sample.independent_share else [_PATIENTS_UNKNOWN]
    for name, (right, wrong, undefined) in _PROPORTIONS.items():
        if not (size := counts[right] + counts[wrong]):
            reasons.append(undefined)
            continue
        share, noise = counts[right] / size, sample.noise(threshold)
        if cases and cases.patients is not None:
            kinds = np.array(["tn", "fp", "fn", "tp"])[2 * cases.labels + cases.called(model, threshold)]
            rows = (kinds == right) | (kinds == wrong)
            limits = proportion_interval(kinds[rows] == right, cases.patients[rows])
        else:
            limits = wilson_interval(share, size * (sample.independent_share or 1), (noise[right], noise[wrong]))
        cells |= estimate_cells(name, Estimate(share, limits=limits))
    return cells, reasons
