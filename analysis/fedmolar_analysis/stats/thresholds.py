"""Rules that choose a threshold, and the metrics at one. A case is called positive when score >= threshold."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedmolar_analysis.errors import InputError, suggest
from fedmolar_analysis.stats.estimates import Z
from fedmolar_analysis.stats.roc import counts_at

ACROSS_SITES: dict[str, Callable[..., np.ndarray]] = {"mean_j": np.mean, "median_j": np.median, "worst_j": np.min}
RULES = ("youden", "sensitivity", *ACROSS_SITES)


@dataclass(frozen=True)
class ThresholdCounts:
    """True and false positives as sites x `candidates`, which rise, and the size of each site's classes."""

    candidates: np.ndarray
    true: np.ndarray
    false: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, scores: np.ndarray, sites: np.ndarray | None = None) -> ThresholdCounts:
        """Count cases by their `sites`, with each of the `scores` as a candidate. The lowest calls all positive."""
        candidates = np.unique(scores)
        groups = [np.s_[:]] if sites is None else [sites == site for site in np.unique(sites)]
        true, false = np.stack([counts_at(labels[rows], scores[rows], candidates) for rows in groups], axis=1)
        return cls(candidates, true, false, true[:, 0], false[:, 0])

    @property
    def j_curves(self) -> np.ndarray:
        """Youden's J, sensitivity + specificity - 1, for each site that has both classes."""
        both = (self.positives > 0) & (self.negatives > 0)
        return self.true[both] / self.positives[both, None] - self.false[both] / self.negatives[both, None]

    def choose(self, rule: str, sensitivity: float) -> tuple[float | None, str]:
        """Choose a threshold. Ties go to the most sensitive.

        Args:
            rule: One of `RULES`. `youden` and `sensitivity` add the sites up, and the others combine their J.
            sensitivity: What the rule of that name must reach.

        Returns:
            The threshold or None, and any problem: why there is none, or that it does no better than chance.
        """
        if rule not in RULES:
            raise InputError(f"There is no threshold rule {rule}. {suggest(rule, RULES)}")
        arrays, counts = (self.true, self.false, self.positives, self.negatives), self
        if rule not in ACROSS_SITES:
            counts = ThresholdCounts(self.candidates, *(array.sum(axis=0, keepdims=True) for array in arrays))
        if rule == "sensitivity" and counts.positives[0]:
            # Rounding keeps 0.7 x 10, which is a hair over 7 in floating point, at 7.
            reaching = self.candidates[counts.true[0] >= max(1, round(sensitivity * int(counts.positives[0]), 9))]
            return (float(reaching[-1]), "") if len(reaching) else (None, "none reaches the sensitivity")
        if not len(curves := counts.j_curves):
            return None, "a class is missing"
        j = ACROSS_SITES.get(rule, np.mean)(curves, axis=0)
        best = float(self.candidates[np.argmax(j >= j.max() - 1e-13)])
        return best, "" if j.max() > 1e-13 else "none does better than chance"


def confusion_of(tp: int, fp: int, positives: int, negatives: int) -> dict[str, Any]:
    """Return the confusion counts and the paper's metrics, by name. One whose denominator is zero is None.

    `tp` of the `positives` and `fp` of the `negatives` were called positive.
    """
    tn, fn = negatives - fp, positives - tp
    sensitivity, specificity = _ratio(tp, positives), _ratio(tn, negatives)
    both = None if sensitivity is None or specificity is None else sensitivity + specificity
    return {
        "tp": tp,
        "fp": fp,
        "tn": tn,
        "fn": fn,
        "accuracy": _ratio(tp + tn, positives + negatives),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": _ratio(tp, tp + fp),
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
        "balanced_accuracy": None if both is None else both / 2,
        "youden_j": None if both is None else both - 1,
    }


def confusion_of_calls(labels: np.ndarray, called: np.ndarray) -> dict[str, Any]:
    """As `confusion_of`, for 0/1 `labels` and the mask of the cases that were `called` positive."""
    tn, fp, fn, tp = np.bincount(2 * labels + called, minlength=4).tolist()
    return confusion_of(tp, fp, tp + fn, tn + fp)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def proportion_interval(hits: np.ndarray, patients: np.ndarray | None = None) -> tuple[float, float]:
    """Return Wilson's 95% limits for the share of `hits` among one case or more.

    With `patients`, they are on the effective size (Rao and Scott, 1992).
    """
    share, size = float(np.mean(hits)), float(len(hits))
    if patients is not None:
        residuals = np.bincount(np.unique(patients, return_inverse=True)[1], hits - share)
        clusters = len(residuals)
        if clusters < 2 or share in (0, 1):
            size = clusters  # Nothing shows how alike a patient's cases are, so assume the worst.
        else:
            variance = clusters / (clusters - 1) * float(residuals @ residuals) / size**2
            size /= max(1.0, variance * size / (share * (1 - share)))
    return wilson_interval(share, size)


def wilson_interval(share: float, size: float, noise: tuple[float, float] = (0, 0)) -> tuple[float, float]:
    """Return Wilson's 95% limits for a `share` of `size` independent cases.

    `noise` is the variance that was added to the count of the hits, and to that of the misses. The limits are the two
    p for which (share - p)^2 = Z^2 * (p * (1 - p) * size + hits' noise * (1 - p)^2 + misses' noise * p^2) / size^2.
    """
    sampling, hits, misses = (Z**2 * variance / size**2 for variance in (size, *noise))
    scale, centre = 1 + sampling - hits - misses, share + sampling / 2 - hits
    if scale <= 0:  # The noise could have made up all the cases.
        return 0.0, 1.0
    half = math.sqrt(max(centre**2 - scale * (share**2 - hits), 0))
    return max(0.0, (centre - half) / scale), min(1.0, (centre + half) / scale)
