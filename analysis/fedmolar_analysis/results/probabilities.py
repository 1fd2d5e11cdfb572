"""Calibration before and after Platt scaling, and the decision curve, on the pooled test set."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from fedmolar_analysis.operating_points import OperatingPoint
from fedmolar_analysis.replicates import Replicate
from fedmolar_analysis.results.metrics import Points
from fedmolar_analysis.results.rows import Row, estimate_cells, notes
from fedmolar_analysis.stats.calibration import assess_calibration, net_benefit_at
from fedmolar_analysis.stats.roc import counts_at

RISKS = np.arange(1, 81) / 100
REFER_ALL, REFER_NONE = "(refer all)", "(refer none)"


def scaled_probabilities(replicate: Replicate, model: str, point: OperatingPoint) -> dict[str, np.ndarray]:
    """A model's test probabilities by scaling: `raw`, and `platt` where there is a fit."""
    scores = replicate.sample("test").scores[model]
    found = {"raw": replicate.probabilities(scores)}
    if point.slope is not None and point.intercept is not None:
        found["platt"] = expit(point.slope * replicate.logits(scores) + point.intercept)
    return found


def calibration_rows(replicate: Replicate, points: Points) -> Iterator[Row]:
    sample = replicate.sample("test")
    for model in sample.scores:
        point, start = points[model], {"model": model, **replicate.key}
        for scaling, probabilities in scaled_probabilities(replicate, model, point).items():
            found = assess_calibration(sample.labels, probabilities, sample.patients)
            yield {
                **{**start, "scaling": scaling, "brier": found.brier, "ece": found.ece},
                **estimate_cells("slope", found.slope),
                **estimate_cells("intercept", found.intercept),
                "platt_slope": point.slope if scaling == "platt" else None,
                "platt_intercept": point.intercept if scaling == "platt" else None,
                "note": notes(found.slope.note, found.intercept.note),
            }
        if point.slope is None:
            yield {**start, "scaling": "platt", "note": point.calibration_note}


def decision_curve_rows(replicate: Replicate, points: Points) -> Iterator[Row]:
    """A case is referred when its probability, after Platt scaling where there is a fit, reaches the risk."""
    sample = replicate.sample("test")
    cases, positives = len(sample.labels), int(sample.labels.sum())
    policies = {REFER_ALL: ("", np.ones(cases)), REFER_NONE: ("", np.zeros(cases))}
    policies |= {model: scaled_probabilities(replicate, model, points[model]).popitem() for model in sample.scores}
    for model, (scaling, probabilities) in policies.items():
        true, false = counts_at(sample.labels, probabilities, RISKS)
        for risk, benefit, tp, fp in zip(RISKS, net_benefit_at(true, false, cases, RISKS), true, false, strict=True):
            yield {
                **{"model": model, **replicate.key, "scaling": scaling, "risk": risk, "net_benefit": benefit},
                "avoided_per_100": 100 * (cases - tp - fp) / cases,
                "missed_per_100": 100 * (positives - tp) / cases,
            }
