"""Each model's threshold and Platt scaling, for its file. The report takes the same values from the same evidence."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from fedmolar_analysis.evidence.predictions import read_cases
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.stats.estimates import notes


@dataclass(frozen=True)
class OperatingPoint:
    """`threshold` is on the raw score, in its own units. `note` says why anything is None."""

    threshold: float | None
    slope: float | None
    intercept: float | None
    note: str = ""


def fit_operating_points(
    predictions: pd.DataFrame, options: AnalysisOptions
) -> dict[tuple[str, str, int, int], OperatingPoint]:
    """By model, variant, fold and seed, for a run's predictions."""
    points = {}
    for each in read_cases(predictions, options, own_run=True):
        for model in each.roles.models:
            threshold, platt = each.threshold(model), each.platt(model)[each.fold]
            point = OperatingPoint(threshold.value, platt.slope, platt.intercept, notes(threshold.note, platt.note))
            points[model, each.variant, each.fold, each.seed] = point
    return points
