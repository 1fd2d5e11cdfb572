"""Rules that choose a threshold, and the metrics at one. A case is called positive when score >= threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fedmolar_analysis.errors import InputError, suggest
from fedmolar_analysis.stats.estimates import ALPHA, normal_quantile
from fedmolar_analysis.stats.roc import counts_at

_SUMMARIES = {"mean_j": np.mean, "median_j": np.median, "worst_j": np.min}
RULES = ("youden", "sensitivity", *_SUMMARIES)


def threshold_by_rule(
    labels: np.ndarray, scores: np.ndarray, rule: str, sites: np.ndarray | None = None, sensitivity: float = 0.9
) -> float | None:
    """One of the scores, or None when the rule lacks a class that it needs. Ties go to the most sensitive."""
    if rule not in RULES:
        raise InputError(f"There is no threshold rule {rule}. {suggest(rule, RULES)}")
    if rule == "sensitivity":
        positives = np.sort(scores[labels == 1])[::-1]
        # Rounding keeps 0.7 x 10, which is a hair over 7 in floating point, at 7.
        needed = max(1, math.ceil(round(sensitivity * len(positives), 9)))
        return float(positives[needed - 1]) if len(positives) else None
    candidates = np.unique(scores)
    groups = [np.s_[:]] if rule == "youden" or sites is None else [sites == site for site in np.unique(sites)]
    curves = [j_curve(labels[rows], scores[rows], candidates) for rows in groups if has_both_classes(labels[rows])]
    if not curves:
        return None
    summary = _SUMMARIES.get(rule, np.mean)(curves, axis=0)  # type: ignore[operator]
    return float(candidates[np.argmax(summary >= summary.max() - 1e-13)])


def has_both_classes(labels: np.ndarray) -> bool:
    return 0 < int(np.count_nonzero(labels)) < len(labels)


def j_curve(labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Youden's J, sensitivity + specificity - 1, at each threshold."""
    true, false = counts_at(labels, scores, thresholds)
    positives = np.count_nonzero(labels)
    return true / positives - false / (len(labels) - positives)


@dataclass(frozen=True)
class Confusion:
    tp: int
    fp: int
    tn: int
    fn: int

    @classmethod
    def at(cls, labels: np.ndarray, scores: np.ndarray, threshold: float) -> Confusion:
        tn, fp, fn, tp = np.bincount(2 * labels + (scores >= threshold), minlength=4).tolist()
        return cls(tp, fp, tn, fn)

    def metrics(self) -> dict[str, float | None]:
        """The counts and the paper's metrics. One whose denominator is zero is None."""
        tp, fp, tn, fn = self.tp, self.fp, self.tn, self.fn
        sensitivity, specificity = _ratio(tp, tp + fn), _ratio(tn, tn + fp)
        both = None if sensitivity is None or specificity is None else sensitivity + specificity
        return {
            **vars(self),
            "accuracy": _ratio(tp + tn, tp + fp + tn + fn),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "precision": _ratio(tp, tp + fp),
            "f1": _ratio(2 * tp, 2 * tp + fp + fn),
            "balanced_accuracy": None if both is None else both / 2,
            "youden_j": None if both is None else both - 1,
        }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def proportion_interval(
    hits: np.ndarray, patients: np.ndarray | None = None
) -> tuple[float, float] | tuple[None, None]:
    """Wilson's 95% interval for the share of True. With `patients`, on the effective size (Rao and Scott, 1992)."""
    if not len(hits):
        return None, None
    share, size = float(np.mean(hits)), float(len(hits))
    if patients is not None:
        residuals = np.bincount(np.unique(patients, return_inverse=True)[1], hits - share)
        clusters = len(residuals)
        if clusters < 2 or share in (0, 1):
            size = clusters  # Nothing shows how alike a patient's cases are, so assume the worst.
        else:
            variance = clusters / (clusters - 1) * float(residuals @ residuals) / size**2
            size /= max(1.0, variance * size / (share * (1 - share)))
    z = normal_quantile(1 - ALPHA / 2)
    centre, half = share + z**2 / (2 * size), z * math.sqrt(share * (1 - share) / size + z**2 / (4 * size**2))
    return max(0.0, (centre - half) / (1 + z**2 / size)), min(1.0, (centre + half) / (1 + z**2 / size))
