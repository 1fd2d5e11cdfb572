"""Each model's threshold and Platt scaling. Neither ever sees test data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.predictions import to_replicates
from fedmolar_analysis.replicates import Replicate
from fedmolar_analysis.roles import POOLED, home_of
from fedmolar_analysis.stats.calibration import platt_scaling
from fedmolar_analysis.stats.thresholds import threshold_by_rule

THRESHOLD_SPLITS = {"validation": ("validation",), "train": ("train",), "both": ("train", "validation")}
THRESHOLD_DATA = {"validation": "validation", "train": "training", "both": "training and validation"}


@dataclass(frozen=True)
class OperatingPoint:
    """`threshold` is on the raw score, in its own units. `note` says why anything is None."""

    threshold: float | None
    slope: float | None
    intercept: float | None
    threshold_note: str = ""
    calibration_note: str = ""

    @property
    def note(self) -> str:
        return "; ".join(filter(None, [self.threshold_note, self.calibration_note]))


def fit_operating_points(
    predictions: pd.DataFrame, options: AnalysisOptions
) -> dict[tuple[str, str, int, int], OperatingPoint]:
    """By model, variant, fold and seed, for a run's predictions. The report's tables use the same values."""
    return {
        (model, replicate.variant, replicate.fold, replicate.seed): point
        for replicate in to_replicates(predictions, own_run=True)
        for model, point in operating_points(replicate, options).items()
    }


def operating_points(replicate: Replicate, options: AnalysisOptions) -> dict[str, OperatingPoint]:
    points = {}
    for model in replicate.roles.models:
        threshold, note = fit_threshold(replicate, model, options, options.threshold_rule)
        rows = _fitting_rows(replicate, model, ("validation",))
        platt = platt_scaling(replicate.labels[rows], replicate.logits(replicate.column(model)[rows]))
        points[model] = OperatingPoint(threshold, platt.slope, platt.intercept, note, platt.note)
    return points


def fit_threshold(
    replicate: Replicate, model: str, options: AnalysisOptions, rule: str, site: str | None = None
) -> tuple[float | None, str]:
    """A threshold, or None and the reason. With `site`, from that site's cases alone."""
    rows = _fitting_rows(replicate, model, THRESHOLD_SPLITS[options.threshold_data], site)
    data = THRESHOLD_DATA[options.threshold_data]
    if not rows.any():
        return None, f"no {data} cases to choose a threshold on"
    labels, scores = replicate.labels[rows], replicate.column(model)[rows]
    threshold = threshold_by_rule(labels, scores, rule, replicate.site_numbers[rows], options.sensitivity)
    return threshold, f"no threshold, since the {data} cases lack a class" if threshold is None else ""


def _fitting_rows(replicate: Replicate, model: str, splits: tuple[str, ...], site: str | None = None) -> np.ndarray:
    """A local model has only its own site's data to go on; the others have every site's."""
    site = site or home_of(model) or POOLED
    if site not in (POOLED, *replicate.sites):
        return np.zeros(len(replicate.labels), bool)
    return replicate.mask(splits, site) & ~np.isnan(replicate.column(model))
