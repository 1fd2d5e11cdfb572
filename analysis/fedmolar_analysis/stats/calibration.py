"""Whether probabilities mean what they say, Platt scaling to mend them, and their net benefit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from fedmolar_analysis.stats.estimates import Estimate

_BINS = 10
# What a score is: a logit, a probability, or a number of which only the order counts.
Scale = Literal["logit", "score", "rank"]
# Probabilities of exactly 0 and 1 have no logit. This is about float32's step below 1.
_CLIP = 1e-7


def logits_of(scores: np.ndarray, scale: Scale) -> np.ndarray:
    """Return `scores` of that `scale` as logits."""
    return scores if scale == "logit" else logit(np.clip(scores, _CLIP, 1 - _CLIP))


def probabilities_of(scores: np.ndarray, scale: Scale) -> np.ndarray:
    """Return `scores` of that `scale` as probabilities, with no calibration."""
    return expit(scores) if scale == "logit" else scores


@dataclass(frozen=True)
class Platt:
    """probability = sigmoid(slope * logit + intercept). Both are None when `note` says why there is no fit."""

    slope: float | None = None
    intercept: float | None = None
    note: str = ""


def platt_scaling(labels: np.ndarray, logits: np.ndarray) -> Platt:
    """Fit Platt's (1999) scaling of `logits` to 0/1 `labels`, shrunk towards no change.

    His softened targets keep the fit finite when the classes are separated. Two free parameters gain a chi-square of 2
    by chance alone, so only the share 1 - 2 / chi-square of the change is kept (van Houwelingen and le Cessie, 1990).
    """
    if not 0 < (positives := np.count_nonzero(labels)) < len(labels):
        return Platt(note="Platt scaling needs validation cases of both classes")
    if np.ptp(logits) == 0:
        return Platt(note="the validation scores are constant, so there is no Platt scaling")
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))
    slope, intercept = _logistic_fit(targets, logits)
    if slope <= 0:
        return Platt(note="no Platt scaling, which on these validation scores would reverse the ranking")
    chi_square = 2 * (_loss(targets, logits) - _loss(targets, slope * logits + intercept))
    kept = 1 - 2 / max(chi_square, 2)
    return Platt(1 + kept * (slope - 1), kept * intercept)


def _loss(targets: np.ndarray, logits: np.ndarray) -> float:
    return float(np.sum(np.logaddexp(0, logits) - targets * logits))


def _logistic_fit(targets: np.ndarray, logits: np.ndarray) -> tuple[float, float]:
    """Slope and intercept by Newton's method. scikit-learn's logistic regression takes no soft targets."""
    centre, spread = logits.mean(), logits.std()
    design = np.column_stack([(logits - centre) / spread, np.ones(len(logits))])
    weights = np.array([0.0, logit(targets.mean())])
    for _ in range(100):
        fitted = expit(design @ weights)
        hessian = (design.T * fitted * (1 - fitted)) @ design
        step = np.linalg.lstsq(hessian, design.T @ (targets - fitted))[0]
        allowed = _loss(targets, design @ weights) * (1 + 1e-12)
        while _loss(targets, design @ (weights + step)) > allowed:
            step /= 2
        weights += step
        if np.abs(step).max() < 1e-10:
            break
    return float(weights[0] / spread), float(weights[1] - weights[0] * centre / spread)


@dataclass(frozen=True)
class Calibration:
    """`slope` is ideally 1. `intercept` is ideally 0: it is calibration in the large, fitted with the slope at 1."""

    brier: float
    ece: float
    slope: Estimate
    intercept: Estimate


def assess_calibration(
    labels: np.ndarray, probabilities: np.ndarray, patients: np.ndarray | None = None
) -> Calibration:
    """Measure how well `probabilities` fit 0/1 `labels`. With `patients`, the variances are clustered."""
    logits = logits_of(probabilities, "score")
    slope = intercept = Estimate.missing("only one class, so there is no calibration slope or intercept")
    if 0 < np.count_nonzero(labels) < len(labels):
        shift = brentq(lambda shift: np.mean(expit(logits + shift) - labels), -50, 50)
        intercept = Estimate(shift, _robust_variance(np.ones((len(labels), 1)), labels, logits + shift, patients))
        slope = _slope(labels, logits, patients)
    return Calibration(brier_score(labels, probabilities), calibration_error(labels, probabilities), slope, intercept)


def _slope(labels: np.ndarray, logits: np.ndarray, patients: np.ndarray | None) -> Estimate:
    positives, negatives = logits[labels == 1], logits[labels == 0]
    if positives.min() >= negatives.max() or negatives.min() >= positives.max():
        return Estimate.missing("the scores are constant or separate the classes, so there is no calibration slope")
    slope, intercept = _logistic_fit(labels, logits)
    design = np.column_stack([logits - logits.mean(), np.ones(len(logits))])
    return Estimate(slope, _robust_variance(design, labels, slope * logits + intercept, patients))


def _robust_variance(design: np.ndarray, labels: np.ndarray, fitted: np.ndarray, patients: np.ndarray | None) -> float:
    """The sandwich variance of a logistic fit's first coefficient, clustered by patient where they are given."""
    chances = expit(fitted)
    bread = np.linalg.pinv((design.T * chances * (1 - chances)) @ design)
    influence = (design @ bread[0]) * (labels - chances)
    if patients is not None:
        influence = np.bincount(np.unique(patients, return_inverse=True)[1], influence)
    return float(influence @ influence)


def brier_score(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the mean squared error of `probabilities` for 0/1 `labels`."""
    return float(np.mean((probabilities - labels) ** 2))


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the ECE: the gap between `probabilities` and `labels` in ten bins of equal width, weighted by cases."""
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, labels - probabilities)).sum() / len(labels))


def reliability_groups(probabilities: np.ndarray, groups: int) -> list[np.ndarray]:
    """Return `groups` masks of about equal size, from low `probabilities` to high. Tied cases stay together."""
    group = np.searchsorted(np.quantile(probabilities, np.linspace(0, 1, groups + 1)[1:-1]), probabilities)
    return [group == each for each in np.unique(group)]


def net_benefit_at(true: np.ndarray, false: np.ndarray, cases: int, risks: np.ndarray) -> np.ndarray:
    """Return Vickers and Elkin's (2006) net benefit, from the `true` and `false` positives at each of the `risks`."""
    return (true - false * risks / (1 - risks)) / cases
