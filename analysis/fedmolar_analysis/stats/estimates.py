"""An estimate with its variance, and the Wald interval and test that follow from the two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

ALPHA = 0.05
# A variance this small is rounding error. A real one is at least about 1e-14, at a million cases.
_ZERO_VARIANCE = 1e-20
ZERO_VARIANCE_NOTE = "the variance is zero, so there is no interval"


def notes(*texts: str) -> str:
    """Remarks joined for a `note`, each once."""
    return "; ".join(dict.fromkeys(part for text in texts for part in text.split("; ") if part))


def normal_quantile(probability: float) -> float:
    return NormalDist().inv_cdf(probability)


@dataclass(frozen=True)
class Estimate:
    """A value and its variance. What cannot be estimated is None, and `note` says why."""

    value: float | None
    variance: float | None = None
    note: str = ""
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        if self.variance is not None and self.standard_error is None:
            object.__setattr__(self, "note", notes(ZERO_VARIANCE_NOTE, self.note))

    @property
    def remark(self) -> str:
        """The part of `note` that still holds for a sum of this and other estimates."""
        return notes(self.note.replace(ZERO_VARIANCE_NOTE, ""))

    @property
    def standard_error(self) -> float | None:
        if self.value is None or self.variance is None or not self.variance > _ZERO_VARIANCE:
            return None
        return math.sqrt(self.variance)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float] | tuple[None, None]:
        """The two-sided Wald interval at level 1 - alpha, cut to `bounds`."""
        if self.value is None or self.standard_error is None:
            return None, None
        half = normal_quantile(1 - alpha / 2) * self.standard_error
        return max(self.value - half, self.bounds[0]), min(self.value + half, self.bounds[1])

    @property
    def low(self) -> float | None:
        return self.interval()[0]

    @property
    def high(self) -> float | None:
        return self.interval()[1]

    @property
    def z(self) -> float | None:
        return None if self.value is None or self.standard_error is None else self.value / self.standard_error

    @property
    def p(self) -> float | None:
        """Two-sided, against a true value of zero."""
        return None if self.z is None else math.erfc(abs(self.z) / math.sqrt(2))


def mean_of_independent(estimates: Sequence[Estimate]) -> Estimate:
    """The unweighted mean of estimates from separate cases, such as one AUC or difference for each site.

    One with no variance, as from a site with a single positive case, is left out, and the note says so.
    """
    usable = [(each.value, each.variance) for each in estimates if each.value is not None and each.variance is not None]
    if not usable:
        return Estimate(None, note="no site has two cases of each class")
    values, variances = zip(*usable, strict=True)
    count, left_out = len(usable), len(estimates) - len(usable)
    note = f"{left_out} of {len(estimates)} sites left out for too few cases of a class" if left_out else ""
    return Estimate(math.fsum(values) / count, math.fsum(variances) / count**2, note, estimates[0].bounds)
