"""Answers to "is it better?" and "is it no worse?", and the size of test set that would give one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from scipy.special import ndtr, ndtri

from fedmolar_analysis.stats.estimates import ALPHA, Estimate, auc_variance

_POWER = 0.8
Outcome = Literal["better", "worse", "non-inferior", "inferior", "inconclusive", "not estimable"]


@dataclass(frozen=True)
class Verdict:
    """The outcome of one test.

    Attributes:
        outcome: The answer.
        estimate: The difference that was tested.
        alpha: The level at which it was judged.
        p: The test's p-value.
        cases_needed: With "inconclusive", the test-set size that would decide with 80% power if the truth were the
            observed value. None where more cases would not help.
        reason: Why there is no size, or what weakens the answer.
        alike: Whether the two models rank the cases alike, so that there is nothing to test.
        at_chance: The side that is not shown to beat chance, where that weakens a yes.
    """

    outcome: Outcome
    estimate: Estimate
    alpha: float = ALPHA
    p: float | None = None
    cases_needed: int | None = None
    reason: str = ""
    alike: bool = False
    at_chance: str = ""

    @property
    def note(self) -> str:
        """The `reason`, or else why the estimate allows no test."""
        return self.reason or (self.estimate.note if self.p is None else "")

    @property
    def low(self) -> float | None:
        """The lower 95% limit, whatever `alpha` is."""
        return self.estimate.low

    @property
    def high(self) -> float | None:
        """The upper 95% limit, whatever `alpha` is."""
        return self.estimate.high


def superiority(difference: Estimate, cases: int, alpha: float = ALPHA) -> Verdict:
    """Judge whether one model is better than another.

    Args:
        difference: The first model's AUC minus the second's.
        cases: The test cases behind it.
        alpha: The level of the two-sided test.

    Returns:
        A verdict of "better", "worse", "inconclusive" or "not estimable".
    """
    if difference.value is None or difference.p is None:
        return Verdict("not estimable", difference, alpha)
    if difference.p < alpha:
        return Verdict("better" if difference.value > 0 else "worse", difference, alpha, difference.p)
    needed = _cases_needed(difference, abs(difference.value), cases, alpha)
    reason = "" if needed else "the observed difference is zero"
    return Verdict("inconclusive", difference, alpha, difference.p, needed, reason)


def non_inferiority(gap: Estimate, margin: float, cases: int) -> Verdict:
    """Judge whether a model is no worse than a reference, by the limits of the two-sided 95% interval.

    Args:
        gap: The reference's AUC minus the model's.
        margin: The largest gap that does not matter.
        cases: The test cases behind it.

    Returns:
        A verdict of "non-inferior", "inferior", "inconclusive" or "not estimable". Its `p` is one-sided.
    """
    alpha = ALPHA / 2
    if gap.value is None or gap.standard_error is None or gap.low is None or gap.high is None:
        return Verdict("not estimable", gap, alpha)
    p = float(ndtr((gap.value - margin) / gap.standard_error))
    if gap.high < margin or gap.low > margin:
        return Verdict("non-inferior" if gap.high < margin else "inferior", gap, alpha, p)
    needed = _cases_needed(gap, margin - gap.value, cases, ALPHA)
    reason = "" if needed else "the observed gap already reaches or exceeds the margin"
    return Verdict("inconclusive", gap, alpha, p, needed, reason)


def detectable_difference(auc: float, correlation: float, positives: float, negatives: float) -> float:
    """Return the difference between two AUCs that a two-sided test at 5% finds with 80% power.

    Args:
        auc: About what both are.
        correlation: Between their estimates, which share the cases.
        positives: The positive test cases.
        negatives: The negative ones.
    """
    return _errors_needed(ALPHA) * (2 * (1 - correlation) * auc_variance(auc, positives, negatives)) ** 0.5


def _cases_needed(estimate: Estimate, distance: float, cases: int, alpha: float) -> int | None:
    """The variance falls as 1 / cases."""
    if distance < 1e-9 or estimate.variance is None:
        return None
    return math.ceil(cases * estimate.variance * (_errors_needed(alpha) / distance) ** 2)


def _errors_needed(alpha: float) -> float:
    """How many standard errors a difference must span for a two-sided test to have the power."""
    return float(ndtri(1 - alpha / 2) + ndtri(_POWER))
