"""The statistics on plain arrays, with their input checked. docs/reference/python-api.md describes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.stats.calibration import Calibration, Platt, assess_calibration, net_benefit_at, platt_scaling
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.kappa import quadratic_kappa
from fedmolar_analysis.stats.roc import counts_at, estimate_aucs
from fedmolar_analysis.stats.thresholds import ThresholdCounts, confusion_of_calls
from fedmolar_analysis.stats.wilcoxon import SignedRank, signed_rank


def auc(labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Estimate the area under the ROC curve.

    Args:
        labels: Each case's class, 0 or 1.
        scores: Higher for class 1.
        patients: Each case's patient, where one has several cases.

    Returns:
        The AUC with DeLong's variance, or Obuchowski's for `patients`, and limits that hold in small samples.
    """
    truth = _labels(labels)
    return estimate_aucs(truth, _numbers(scores, "scores", truth)[:, None], _ids(patients, "patients", truth)).auc(0)


def auc_difference(
    labels: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None
) -> Estimate:
    """Compare two models' AUCs on the same cases.

    Args:
        labels: Each case's class, 0 or 1.
        first: One model's scores.
        second: The other's.
        patients: Each case's patient, where one has several cases.

    Returns:
        The first AUC minus the second. Its `z` and `p` are the paired test.
    """
    truth = _labels(labels)
    scores = np.column_stack([_numbers(first, "first", truth), _numbers(second, "second", truth)])
    return estimate_aucs(truth, scores, _ids(patients, "patients", truth)).contrast([1, -1])


def wilcoxon_test(first: ArrayLike, second: ArrayLike) -> SignedRank:
    """Return the exact signed-rank test of `first` minus `second`, such as two arms' AUCs at each site."""
    values = _numbers(first, "first")
    return signed_rank(values - _numbers(second, "second", values))


def choose_threshold(
    labels: ArrayLike, scores: ArrayLike, rule: str = "youden", sites: ArrayLike | None = None, sensitivity: float = 0.9
) -> float | None:
    """Choose a threshold on validation data.

    Args:
        labels: Each case's class, 0 or 1.
        scores: Higher for class 1.
        rule: `youden`, `sensitivity`, `mean_j`, `median_j` or `worst_j`.
        sites: Each case's site, for the last three rules.
        sensitivity: What the rule of that name must reach.

    Returns:
        The threshold, or None when a class that the rule needs is absent.
    """
    truth = _labels(labels)
    if not 0 < sensitivity <= 1:
        raise InputError(f"sensitivity must be above 0 and at most 1, but is {sensitivity}.")
    counts = ThresholdCounts.of(truth, _numbers(scores, "scores", truth), _ids(sites, "sites", truth))
    return counts.choose(rule, sensitivity)[0]


def threshold_metrics(labels: ArrayLike, scores: ArrayLike, threshold: float) -> dict[str, float | None]:
    """Return the confusion counts and their metrics, where `scores` from `threshold` up predict `labels` of 1."""
    truth = _labels(labels)
    return confusion_of_calls(truth, _numbers(scores, "scores", truth) >= _numbers([threshold], "threshold"))


def fit_platt(labels: ArrayLike, logits: ArrayLike) -> Platt:
    """Return the Platt scaling of validation `logits` to their 0/1 `labels`. A small fit shrinks towards no change."""
    truth = _labels(labels)
    return platt_scaling(truth, _numbers(logits, "logits", truth))


def calibration_metrics(labels: ArrayLike, probabilities: ArrayLike, patients: ArrayLike | None = None) -> Calibration:
    """Measure calibration.

    Args:
        labels: Each case's class, 0 or 1.
        probabilities: Of class 1.
        patients: Each case's patient, where one has several cases.

    Returns:
        The Brier score, ECE, and the calibration slope and intercept.
    """
    truth = _labels(labels)
    return assess_calibration(truth, _probabilities(probabilities, truth), _ids(patients, "patients", truth))


def net_benefit(labels: ArrayLike, probabilities: ArrayLike, risks: ArrayLike) -> np.ndarray:
    """Return the net benefit, for 0/1 `labels`, of referring the cases whose `probabilities` reach each of `risks`."""
    truth, levels = _labels(labels), _numbers(risks, "risks")
    if ((levels < 0) | (levels >= 1)).any():
        raise InputError("risks must be at least 0 and below 1.")
    return net_benefit_at(*counts_at(truth, _probabilities(probabilities, truth), levels), len(truth), levels)


def weighted_kappa(first: Sequence[Any], second: Sequence[Any], categories: Sequence[Any] | None = None) -> Estimate:
    """Return quadratic-weighted kappa between the ratings `first` and `second`.

    `categories` is the scale in order, by default the sorted values of both raters.
    """
    if len(first) != len(second) or pd.isna([*first, *second]).any():
        raise InputError("first and second must have one rating for each image, with none missing.")
    scale = pd.Index(sorted({*first, *second}) if categories is None else categories).unique()
    one, other = scale.get_indexer(list(first)), scale.get_indexer(list(second))
    if (one < 0).any() or (other < 0).any():
        raise InputError(f"Every rating must be one of the categories {list(scale)}.")
    return quadratic_kappa(one, other, len(scale))


def _numbers(values: ArrayLike, name: str, like: np.ndarray | None = None) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from error
    if array.ndim != 1 or not array.size or (like is not None and len(array) != len(like)):
        wanted = "one or more" if like is None else len(like)
        raise InputError(f"{name} must be a flat array of {wanted} values, but has the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} has a missing or infinite value at position {np.argmin(np.isfinite(array))}.")
    return array


def _labels(labels: ArrayLike) -> np.ndarray:
    array = _numbers(labels, "labels")
    if not np.isin(array, (0, 1)).all():
        raise InputError("labels must be 0 or 1.")
    return array.astype(int)


def _probabilities(values: ArrayLike, like: np.ndarray) -> np.ndarray:
    array = _numbers(values, "probabilities", like)
    if ((array < 0) | (array > 1)).any():
        raise InputError("probabilities must be from 0 to 1. For logits, apply scipy.special.expit first.")
    return array


def _ids(values: ArrayLike | None, name: str, like: np.ndarray) -> np.ndarray | None:
    if values is None:
        return None
    array = np.asarray(values, dtype=object)
    if array.shape != like.shape or pd.isna(array).any():
        raise InputError(f"{name} must have one value for each of the {len(like)} labels, with none missing.")
    return pd.factorize(array)[0]
