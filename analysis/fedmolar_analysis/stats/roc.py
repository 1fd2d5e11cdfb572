"""The AUC, with DeLong's variance (1988) for independent cases and Obuchowski's (1997) for clustered ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedmolar_analysis.stats.estimates import Estimate

AUC_BOUNDS = (0.0, 1.0)
ONE_CLASS = "only one class, so there is no AUC"
TOO_FEW = "a class has fewer than two cases, so there is no interval"
TOO_FEW_PATIENTS = "a class has fewer than two patients, so there is no interval"


def placements(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each case, the share of the other class that it is ranked correctly against. Ties count a half.

    The mean over either class is the AUC. Both classes must be present.
    """
    order = np.argsort(scores)  # Looking scores up in order is several times faster than at random.
    positive = labels[order] == 1
    positives, negatives = order[positive], order[~positive]
    values = np.empty(len(scores))
    values[positives] = _share_below(scores[negatives], scores[positives])
    values[negatives] = 1 - _share_below(scores[positives], scores[negatives])
    return values


def _share_below(ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (2 * len(ordered))


def delong_covariance(labels: np.ndarray, placed: np.ndarray) -> np.ndarray | None:
    """The covariance of several models' AUCs, from their placements (cases, models)."""
    classes = [placed[labels == label] for label in (1, 0)]
    if min(map(len, classes)) < 2:
        return None
    return sum(np.atleast_2d(np.cov(values, rowvar=False)) / len(values) for values in classes)  # type: ignore[return-value]


def obuchowski_covariance(labels: np.ndarray, placed: np.ndarray, patients: np.ndarray) -> np.ndarray | None:
    """The same when a patient gives several cases: placements are summed by patient before they are compared."""
    names, cluster = np.unique(patients, return_inverse=True)
    sums, covariance = [], np.zeros((placed.shape[1],) * 2)
    for label in (1, 0):
        rows = labels == label
        holders = len(np.unique(cluster[rows]))
        if holders < 2:
            return None
        deviations = (placed[rows] - placed[rows].mean(axis=0)) / rows.sum()
        by_patient = np.column_stack([np.bincount(cluster[rows], column, len(names)) for column in deviations.T])
        covariance += holders / (holders - 1) * by_patient.T @ by_patient
        sums.append(by_patient)
    between_classes = len(names) / (len(names) - 1) * sums[0].T @ sums[1]
    return covariance + between_classes + between_classes.T


@dataclass(frozen=True)
class Aucs:
    """Several models' AUCs on the same cases, with their covariance. Models are given by position."""

    values: np.ndarray | None
    covariance: np.ndarray | None = None
    note: str = ""

    def auc(self, model: int) -> Estimate:
        if self.values is None or self.covariance is None:
            return Estimate(None if self.values is None else float(self.values[model]), None, self.note, AUC_BOUNDS)
        return Estimate(float(self.values[model]), float(self.covariance[model, model]), bounds=AUC_BOUNDS)

    def contrast(self, weights: np.ndarray) -> Estimate:
        """A weighted sum of the AUCs, such as one model minus the mean of several."""
        if self.values is None or self.covariance is None:
            return Estimate(None if self.values is None else float(weights @ self.values), None, self.note)
        variance = float(weights @ self.covariance @ weights)
        # Equal models cancel only to rounding error, which must not pass for a tiny variance.
        scale = float(np.abs(weights) @ np.abs(self.covariance) @ np.abs(weights))
        return Estimate(float(weights @ self.values), variance if variance > 1e-12 * scale else 0.0)

    def of(self, models: Sequence[str], weights: Mapping[str, float]) -> Estimate:
        """The same by name, where `models` names the positions."""
        return self.contrast(np.array([weights.get(model, 0.0) for model in models]))

    def difference(self, first: int, second: int) -> Estimate:
        """First minus second. Its `z` and `p` are the paired test."""
        if self.values is None:
            return Estimate(None, note=self.note)
        weights = np.zeros(len(self.values))
        weights[first] += 1
        weights[second] -= 1
        return self.contrast(weights)


def estimate_aucs(labels: np.ndarray, scores: np.ndarray, patients: np.ndarray | None = None) -> Aucs:
    """AUCs for scores (cases, models). The covariance is Obuchowski's when `patients` is given, else DeLong's."""
    positives = int(np.sum(labels == 1))
    if positives in (0, len(labels)):
        return Aucs(None, note=ONE_CLASS if len(labels) else "no cases")
    placed = np.column_stack([placements(labels, column) for column in scores.T])
    # Summed as whole numbers of half pairs, so that row order cannot change the last digit.
    half_pairs = 2 * (len(labels) - positives)
    values = np.rint(placed[labels == 1] * half_pairs).sum(axis=0) / (half_pairs * positives)
    if patients is None:
        covariance, note = delong_covariance(labels, placed), TOO_FEW
    else:
        covariance, note = obuchowski_covariance(labels, placed, patients), TOO_FEW_PATIENTS
    return Aucs(values, covariance, note if covariance is None else "")


def counts_at(labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives at each threshold. A case is called positive when score >= threshold."""
    positives, negatives = np.sort(scores[labels == 1]), np.sort(scores[labels == 0])
    return (
        len(positives) - np.searchsorted(positives, thresholds, "left"),
        len(negatives) - np.searchsorted(negatives, thresholds, "left"),
    )


def roc_curve(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates from (0, 0) to (1, 1). Both classes must be present."""
    true, false = counts_at(labels, scores, np.append(np.inf, np.unique(scores)[::-1]))
    return false / false[-1], true / true[-1]


def mean_curve(curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """ROC curves averaged at each false positive rate, so that the area is the mean of their areas."""
    rates = np.linspace(0, 1, 1001)
    return np.append(0, rates), np.append(0, np.mean([np.interp(rates, *curve) for curve in curves], axis=0))
