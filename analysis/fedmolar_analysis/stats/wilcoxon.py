"""Tests on one paired difference for each site: the exact signed-rank test, and Shapiro-Wilk."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from fedmolar_analysis.stats.estimates import ALPHA

# Differences of AUCs that are equal on paper must tie here too.
_DECIMALS = 10


@dataclass(frozen=True)
class SignedRank:
    """`statistic` is the sum of the positive ranks among the `n` differences that are not zero.

    `estimate` is the Hodges-Lehmann pseudomedian of the differences, and `low` to `high` its interval of at least 95%.
    `smallest_p` is the least p that `n` pairs can give.
    """

    n: int
    statistic: float | None = None
    p: float | None = None
    smallest_p: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    note: str = ""


def signed_rank(differences: ArrayLike) -> SignedRank:
    """Test paired `differences` against zero, two-sided and exactly. Ties take mid-ranks, and zeros are dropped."""
    rounded = np.round(np.asarray(differences, dtype=float), _DECIMALS)
    kept = rounded[rounded != 0]
    if not len(rounded):
        return SignedRank(0, note="no site has an AUC for both")
    if not len(kept):
        return SignedRank(0, estimate=0.0, note="every difference is zero, so there is no test")
    doubled_ranks = np.rint(2 * stats.rankdata(np.abs(kept))).astype(int)
    observed = int(doubled_ranks[kept > 0].sum())
    null = _null_distribution(doubled_ranks)
    p = min(1.0, 2 * float(min(null[: observed + 1].sum(), null[observed:].sum())))
    estimate, low, high = _hodges_lehmann(rounded)
    note = "fewer than six sites, so there is no 95% interval" if low is None else ""
    return SignedRank(len(kept), observed / 2, p, 2.0 ** (1 - len(kept)), estimate, low, high, note)


def _null_distribution(ranks: np.ndarray) -> np.ndarray:
    """The chance of each sum of positive ranks when every sign is a coin toss. SciPy's is not exact with ties."""
    chances = np.zeros(ranks.sum() + 1)
    chances[0] = 1
    for rank in ranks:
        chances[rank:] = chances[rank:] + chances[:-rank]
        chances /= 2
    return chances


def _hodges_lehmann(differences: np.ndarray) -> tuple[float, float | None, float | None]:
    first, second = np.triu_indices(len(differences))
    walsh_averages = np.sort((differences[first] + differences[second]) / 2)
    tail = np.cumsum(_null_distribution(np.arange(1, len(differences) + 1)))
    outside = int(np.sum(tail <= ALPHA / 2))
    estimate = float(np.median(walsh_averages))
    if not outside:
        return estimate, None, None
    return estimate, float(walsh_averages[outside - 1]), float(walsh_averages[-outside])


def shapiro_wilk(differences: ArrayLike) -> tuple[float | None, float | None, str]:
    """Test whether `differences` are normally distributed. Return W and its p-value, or why there are none."""
    values = np.round(np.asarray(differences, dtype=float), _DECIMALS)
    if len(values) < 3:
        return None, None, "Shapiro-Wilk needs three sites"
    if np.ptp(values) == 0:
        return None, None, "Shapiro-Wilk needs differences that vary"
    result = stats.shapiro(values)
    return float(result.statistic), float(result.pvalue), ""
