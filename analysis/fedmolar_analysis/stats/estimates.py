"""An estimate with its variance, and the interval and test that follow from the two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr, ndtri, stdtrit

ALPHA = 0.05
Z = float(ndtri(1 - ALPHA / 2))
# A variance this small is rounding error. A real one is at least about 1e-14, at a million cases.
_ZERO_VARIANCE = 1e-20


class Reason(StrEnum):
    """The reasons that other code acts on. Any other reason is plain text, which is only ever shown."""

    ONE_CLASS = "only one class, so there is no AUC"
    UNPAIRED = "the two were scored on different cases, so they cannot be paired"
    WIDEST = (
        "summaries hold no covariance between trainings or endpoints, so the interval is the widest that they allow"
    )
    NO_CALIBRATION = "calibration needs per-case scores, which stayed at the sites"


def notes(*reasons: str) -> str:
    """Join `reasons` into the text of a `note`, each once and without the empty ones."""
    return "; ".join(dict.fromkeys(filter(None, reasons)))


@dataclass(frozen=True)
class Estimate:
    """A value and its variance.

    Attributes:
        value: None where it cannot be estimated.
        variance: Likewise.
        reasons: Why either is None, or what it leaves out.
        bounds: What the interval is cut to.
        patients: For an AUC or a mean of AUCs, the patients of each class behind it, which set its interval.
        limits: Its 95% interval, where that does not follow from the variance.
    """

    value: float | None
    variance: float | None = None
    reasons: tuple[str, ...] = ()
    bounds: tuple[float, float] = (-math.inf, math.inf)
    patients: tuple[float, float] | None = None
    limits: tuple[float, float] | None = None

    @classmethod
    def missing(cls, *reasons: str) -> Estimate:
        """Return the estimate of something that cannot be estimated, for these `reasons`."""
        return cls(None, reasons=reasons)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The `reasons`, and one more where only a variance of zero leaves no interval."""
        flat = self.variance is not None and self.low is None
        return ("the variance is zero, so there is no interval", *self.reasons) if flat else self.reasons

    @property
    def note(self) -> str:
        """The `remarks` as text."""
        return notes(*self.remarks)

    @property
    def standard_error(self) -> float | None:
        """None where the variance is unknown or zero."""
        return math.sqrt(self.variance) if self.variance is not None and self.variance > _ZERO_VARIANCE else None

    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """Return the 95% limits: `auc_interval`'s for an AUC, and otherwise Wald's."""
        value, error = self.value, self.standard_error
        if self.limits:
            return self.limits
        if value is not None and self.variance is not None and self.patients:
            return auc_interval(value, error, *self.patients)
        if value is None or error is None:
            return None, None
        return max(value - Z * error, self.bounds[0]), min(value + Z * error, self.bounds[1])

    @property
    def low(self) -> float | None:
        """The lower 95% limit."""
        return self.interval()[0]

    @property
    def high(self) -> float | None:
        """The upper 95% limit."""
        return self.interval()[1]

    @property
    def z(self) -> float | None:
        """The value in standard errors."""
        return None if self.value is None or self.standard_error is None else self.value / self.standard_error

    @property
    def p(self) -> float | None:
        """Two-sided, against a true value of zero."""
        return None if self.z is None else float(2 * ndtr(-abs(self.z)))


def auc_interval(
    auc: float, error: float | None, negatives: float, positives: float
) -> tuple[float, float] | tuple[None, None]:
    """Return 95% limits for an AUC that hold in small samples too.

    They are logit(auc) ± t * error / (auc * (1 - auc)), transformed back. An AUC of 0 or 1 shows no variance, so its
    other limit is the true AUC that lies 1.96 of its own standard errors away (Newcombe, 2006, method 5).

    Args:
        auc: The observed AUC.
        error: Its standard error, or None where that is zero.
        negatives: The patients with a negative case, two or more.
        positives: The patients with a positive case, two or more.
    """
    if min(auc, 1 - auc) < 1e-12:
        size = (negatives + positives) / 2
        scale = Z**2 * size**2 / (negatives * positives)
        low = brentq(lambda true: (1 - true) ** 2 - scale * auc_variance(true, size, size), 1e-9, 1 - 1e-12)
        return (low, 1.0) if auc > 0.5 else (0.0, 1 - low)
    if error is None:
        return None, None
    half = stdtrit(negatives + positives - 2, 1 - ALPHA / 2) * error / (auc * (1 - auc))
    return float(expit(logit(auc) - half)), float(expit(logit(auc) + half))


def auc_variance(auc: float, positives: float, negatives: float) -> float:
    """Return Hanley and McNeil's (1982) variance of a true `auc`, on that many independent cases of each class."""
    two_positives, two_negatives = (1 - auc) / (2 - auc), auc / (1 + auc)
    spread = 1 + (positives - 1) * two_positives + (negatives - 1) * two_negatives
    return auc * (1 - auc) * spread / (positives * negatives)


def mean_over_sites(estimates: Sequence[Estimate]) -> Estimate:
    """Return the unweighted mean of `estimates` from separate cases, such as one AUC or difference for each site.

    One with no variance, as from a site with a single positive case, is left out, and the reasons say so.
    """
    usable = [each for each in estimates if each.variance is not None]
    if not usable:
        return Estimate.missing("no site has two cases of each class")
    left_out = len(estimates) - len(usable)
    reasons = [f"{left_out} of {len(estimates)} sites left out for too few cases of a class"] if left_out else []
    reasons += [Reason.WIDEST] if any(Reason.WIDEST in each.reasons for each in usable) else []
    return mean_of_independent(usable, *reasons)


def mean_of_independent(estimates: Sequence[Estimate], *reasons: str) -> Estimate:
    """Return the unweighted mean of `estimates`, which all have a value, with these `reasons`.

    It has a variance if they all do. Its patients are those of as many equal samples that would be as precise.
    """
    count, variances = len(estimates), [each.variance for each in estimates if each.variance is not None]
    sizes = np.array([each.patients for each in estimates if each.patients])
    return Estimate(
        math.fsum(each.value or 0 for each in estimates) / count,
        math.fsum(variances) / count**2 if len(variances) == count else None,
        reasons,
        patients=tuple(count**2 / (1 / sizes).sum(axis=0)) if len(sizes) == count else None,
    )
