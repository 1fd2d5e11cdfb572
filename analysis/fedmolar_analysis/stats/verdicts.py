"""Answers to "is it better?" and "is it no worse?", from an estimate and its variance alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from fedmolar_analysis.stats.estimates import ALPHA, Estimate, normal_quantile

POWER = 0.8
Outcome = Literal["better", "worse", "non-inferior", "inferior", "inconclusive", "not estimable"]


@dataclass(frozen=True)
class Verdict:
    """`low` and `high` are the 95% limits, whatever `alpha` the outcome was judged at.

    `cases_needed` goes with "inconclusive": the test-set size that would decide with 80% power if the truth were the
    observed value. It is None when more cases would not help, and `note` says why.
    """

    outcome: Outcome
    estimate: Estimate
    alpha: float = ALPHA
    p: float | None = None
    cases_needed: int | None = None
    note: str = ""

    @property
    def low(self) -> float | None:
        return self.estimate.low

    @property
    def high(self) -> float | None:
        return self.estimate.high


def superiority(difference: Estimate, cases: int, alpha: float = ALPHA) -> Verdict:
    """Whether first is better than second, given first minus second on `cases` test cases. Two-sided."""
    if difference.value is None or difference.p is None:
        return Verdict("not estimable", difference, alpha, note=difference.note)
    if difference.p < alpha:
        return Verdict("better" if difference.value > 0 else "worse", difference, alpha, difference.p)
    needed = cases_needed(difference, abs(difference.value), cases, alpha)
    note = "" if needed else "the observed difference is zero"
    return Verdict("inconclusive", difference, alpha, difference.p, needed, note)


def non_inferiority(gap: Estimate, margin: float, cases: int) -> Verdict:
    """Whether a model is non-inferior, given the reference's AUC minus its own.

    It is when the upper limit of the two-sided 95% interval is below the margin; `p` is one-sided, against 0.025.
    """
    alpha = ALPHA / 2
    if gap.value is None or gap.standard_error is None or gap.low is None or gap.high is None:
        return Verdict("not estimable", gap, alpha, note=gap.note)
    p = math.erfc((margin - gap.value) / gap.standard_error / math.sqrt(2)) / 2
    if gap.high < margin:
        return Verdict("non-inferior", gap, alpha, p)
    if gap.low > margin:
        return Verdict("inferior", gap, alpha, p)
    needed = cases_needed(gap, margin - gap.value, cases, ALPHA)
    note = "" if needed else "the observed gap already reaches or exceeds the margin"
    return Verdict("inconclusive", gap, alpha, p, needed, note)


def cases_needed(estimate: Estimate, distance: float, cases: int, alpha: float) -> int | None:
    """The size at which a two-sided test at `alpha` sees `distance` with 80% power. Variance falls as 1 / cases."""
    if distance < 1e-9 or estimate.variance is None:
        return None
    z = normal_quantile(1 - alpha / 2) + normal_quantile(POWER)
    return math.ceil(cases * estimate.variance * (z / distance) ** 2)
