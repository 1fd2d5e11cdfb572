"""The AUC, with Obuchowski's variance (1997), which is DeLong's (1988) where each patient gives one case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedmolar_analysis.stats.estimates import Estimate, Reason


def placements(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each case, the share of the other class that its score is ranked correctly against.

    Ties count a half. The mean over either class is the AUC. `labels` must hold both classes.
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


def patients_by_class(labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Count the `patients`, numbered from 0, who have a negative case and those who have a positive one."""
    return np.array([np.count_nonzero(np.bincount(patients[labels == label])) for label in (0, 1)])


def patient_products(labels: np.ndarray, centred: np.ndarray, patients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add up placement values by patient and class, and multiply those totals.

    Args:
        labels: Each case's class.
        centred: Placement values less the AUC, as cases x models.
        patients: Each case's patient, numbered from 0.

    Returns:
        The cross-products within each class (2 x models x models), and between the classes (models x models).
    """
    count = patients.max() + 1
    totals = np.column_stack([np.bincount(labels * count + patients, column, 2 * count) for column in centred.T])
    negative, positive = totals[:count], totals[count:]
    between = negative.T @ positive
    return np.array([negative.T @ negative, positive.T @ positive]), between + between.T


@dataclass(frozen=True)
class Aucs:
    """Several models' AUCs on the same cases. Models are given by position.

    Attributes:
        values: None where the cases have one class.
        covariance: None where it is not known, for the `reason`.
        patients: How many there are of each class.
    """

    values: np.ndarray | None
    covariance: np.ndarray | None = None
    patients: np.ndarray | None = None
    reason: str = "a class has fewer than two cases or patients, so there is no interval"

    @classmethod
    def from_products(
        cls, values: np.ndarray, products: Sequence[np.ndarray], cases: np.ndarray, patients: np.ndarray, everyone: int
    ) -> Aucs:
        """Apply Obuchowski's formula, to sums that one machine or several sites made.

        Args:
            values: The AUCs.
            products: As `patient_products` gives them.
            cases: How many there are of each class.
            patients: How many have a case of each class.
            everyone: How many patients there are.
        """
        if patients.min() < 2:
            return cls(values)
        within = np.tensordot(patients / (patients - 1) / cases**2, products[0], 1)
        return cls(values, within + products[1] * everyone / (everyone - 1) / cases.prod(), patients)

    def contrast(self, weights: Sequence[float] | np.ndarray) -> Estimate:
        """Return the sum of the AUCs under these `weights`: a mean if none is negative, and else a difference."""
        if self.values is None:
            return Estimate.missing(Reason.ONE_CLASS)
        weights = np.asarray(weights, float)
        value = float(weights @ self.values)
        if self.covariance is None:
            return Estimate(value, reasons=(self.reason,))
        variance = float(weights @ self.covariance @ weights)
        # Equal models cancel only to rounding error, which must not pass for a tiny variance.
        scale = float(np.abs(weights) @ np.abs(self.covariance) @ np.abs(weights))
        patients = None if self.patients is None or weights.min() < 0 else tuple(self.patients.tolist())
        return Estimate(value, variance if variance > 1e-12 * scale else 0.0, patients=patients)

    def auc(self, model: int) -> Estimate:
        """Return the AUC of the `model` at that position."""
        return self.contrast([] if self.values is None else np.arange(len(self.values)) == model)


def estimate_aucs(labels: np.ndarray, scores: np.ndarray, patients: np.ndarray | None = None) -> Aucs:
    """Return the AUCs of `scores` (cases x models) for 0/1 `labels`. Without `patients`, cases are independent."""
    cases = np.bincount(labels, minlength=2)
    if not cases.all():
        return Aucs(None)
    placed = np.column_stack([placements(labels, column) for column in scores.T])
    # Summed as whole numbers of half pairs, so that row order cannot change the last digit.
    values = np.rint(placed[labels == 1] * 2 * cases[0]).sum(axis=0) / (2 * cases.prod())
    numbers = np.arange(len(labels)) if patients is None else np.unique(patients, return_inverse=True)[1]
    products = patient_products(labels, placed - values, numbers)
    return Aucs.from_products(values, products, cases, patients_by_class(labels, numbers), numbers.max() + 1)


def counts_at(labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and false positives at each of the `thresholds`. A score at or above one is called positive."""
    positives, negatives = np.sort(scores[labels == 1]), np.sort(scores[labels == 0])
    return (
        len(positives) - np.searchsorted(positives, thresholds, "left"),
        len(negatives) - np.searchsorted(negatives, thresholds, "left"),
    )


def roc_curve(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates of `scores`, from (0, 0) to (1, 1). `labels` must hold both classes."""
    true, false = counts_at(labels, scores, np.append(np.inf, np.unique(scores)[::-1]))
    return false / false[-1], true / true[-1]


def mean_curve(curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Average ROC `curves` at each false positive rate, so that the area is the mean of their areas."""
    rates = np.linspace(0, 1, 1001)
    return np.append(0, rates), np.append(0, np.mean([np.interp(rates, *curve) for curve in curves], axis=0))
