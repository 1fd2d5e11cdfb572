"""Evidence from one noisy histogram of the held-out patients' scores, which is all that a bounded study tells."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr

from fedmolar_analysis.evidence.endpoints import over_endpoints
from fedmolar_analysis.evidence.histograms import Histograms
from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.evidence.protocol import TrainingEvidence
from fedmolar_analysis.evidence.samples import NOT_SCORED, Sample, Threshold
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.roles import DEFAULT, POOLED, Roles
from fedmolar_analysis.stats.calibration import Platt
from fedmolar_analysis.stats.estimates import Estimate, Z
from fedmolar_analysis.stats.thresholds import ThresholdCounts, confusion_of
from fedmolar_analysis.task import Task

_SEPARATIONS = np.linspace(-6, 6, 241)  # Between the two classes' mean scores, in standard deviations.
_SCORES = np.linspace(-8, 8, 321)
_METHOD = (
    "All test figures come from one histogram of the held-out patients' scores by class, with Gaussian noise. Each "
    "patient weighs 1, shared among their cases. The AUC is that of two normal distributions of equal variance which, "
    "in bins as full as these, give the histogram's own. Its interval holds each AUC that a score test would not "
    "reject, with the variance of both sampling and noise. Those of proportions do likewise."
)
_LIMITS = (
    "Every count is noisy, and one of patients. There are no figures for single sites or subgroups, and no heat maps.",
    "A model's calibration from such a study is fitted to that same histogram, so no data have tested it.",
)
CROWDED = (
    "Most scores fell into one bin, as happens when they shift at a new site. The AUC then rests on a few noisy "
    "counts, and its interval misses the truth more often than one time in twenty."
)


def noisy_auc(counts: np.ndarray, deviation: float) -> Estimate:
    """Return the AUC of the scores behind a noisy histogram, with an interval that covers sampling and noise.

    A pair in one bin is a tie, which draws the histogram's own AUC towards 0.5. So each possible true AUC is turned
    into the histogram that normal scores would give, and this histogram's AUC is compared with theirs.

    Args:
        counts: Patients as classes x bins, the negative class first. Noise can make any of them negative.
        deviation: Of the noise in each count.
    """
    sizes = counts.sum(axis=1).clip(1)
    seen = Histograms([""], (counts + (sizes - counts.sum(axis=1))[:, None] / counts.shape[1])[:, None]).auc[0]
    below = np.maximum.accumulate(counts.sum(axis=0).cumsum()[:-1] / sizes.sum())
    curves = (ndtr(_SCORES + np.array([[gap], [-gap]]) / 2) for gap in _SEPARATIONS)
    cuts = [[np.interp(below, sizes @ both / sizes.sum(), own) for own in both] for both in curves]
    shares = np.diff(cuts, prepend=0, append=1).transpose(1, 0, 2)
    normal = Histograms([""] * len(_SEPARATIONS), shares * sizes[:, None, None])
    influence = normal.centred / sizes[:, None, None]  # Of one patient more in each cell.
    error = np.sqrt(((normal.counts + deviation**2) * influence**2).sum(axis=(0, 2)))

    def true_auc(binned: np.ndarray) -> float:
        return float(ndtr(np.interp(seen, binned + 1e-9 * _SEPARATIONS, _SEPARATIONS) / np.sqrt(2)))

    low = true_auc(np.maximum.accumulate(normal.auc + Z * error))
    high = true_auc(np.minimum.accumulate((normal.auc - Z * error)[::-1])[::-1])
    return Estimate(true_auc(normal.auc), ((high - low) / (2 * Z)) ** 2, limits=(low, high))


class _NoisySample(Sample):
    """The held-out patients of all sites together, of whom only the `histogram` of one `model` is known."""

    noisy = True

    def __init__(self, model: str, histogram: NoisyHistogram) -> None:
        self._edges, self._deviation = np.array(histogram.edges), histogram.deviation
        counts = np.array(histogram.counts)
        self._auc, sizes = noisy_auc(counts, histogram.deviation), counts.sum(axis=1, keepdims=True).round().clip(1)
        # Each class's patients at or above each edge. Counts are not cut to zero singly, which would add patients.
        self._called = counts[:, :0:-1].cumsum(axis=1)[:, ::-1].round().clip(0, sizes).astype(int)
        self.models = self.ranked = [model]
        self.cases = self.ranked_cases = int(sizes.sum())
        self.positives, self._sizes = int(sizes[1, 0]), sizes.astype(int)

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        return self._auc if weights == {self.models[0]: 1} else Estimate.missing(NOT_SCORED)

    def confusion(self, model: str, threshold: Threshold) -> dict[str, Any]:
        false, true = self._called[:, self._edge_of(threshold)].tolist()
        return confusion_of(true, false, self.positives, self.cases - self.positives)

    def noise(self, threshold: Threshold) -> dict[str, float]:
        below = (self._edge_of(threshold) + 1) * self._deviation**2
        above = (len(self._edges) + 1) * self._deviation**2 - below
        return {"tp": above, "fp": above, "tn": below, "fn": below}

    def threshold_counts(self, model: str) -> ThresholdCounts:
        false, true = np.minimum.accumulate(self._called, axis=1)
        return ThresholdCounts(self._edges, true[None], false[None], self._sizes[1], self._sizes[0])

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray]:
        false, true = ([0, *rates[::-1], 1] for rates in np.minimum.accumulate(self._called, axis=1) / self._sizes)
        return np.array(false), np.array(true)

    def _edge_of(self, threshold: Threshold) -> int:
        return int(np.abs(self._edges - threshold.by_fold[0]).argmin())


class _NoisyEvidence(TrainingEvidence):
    """What a bounded study with this `seed` and these `options` tells of its `model`: one endpoint's `histogram`."""

    pools = True
    scale = "logit"

    def __init__(self, model: str, histogram: NoisyHistogram, seed: int, options: AnalysisOptions) -> None:
        super().__init__(DEFAULT, 0, seed, Roles(federated=(model,)), options)
        self.sites, self.splits, self.method, self.limits = [], ["test"], _METHOD, list(_LIMITS)
        if (totals := np.sum(histogram.counts, axis=0).clip(0)).max() > 0.75 * totals.sum():
            self.limits.insert(0, CROWDED)
        self._sample, self._threshold = _NoisySample(model, histogram), histogram.threshold
        unfitted = "no Platt scaling, which on these noisy counts would reverse the ranking"
        self._platts[model] = (
            Platt(note=unfitted) if histogram.slope is None else Platt(histogram.slope, histogram.intercept)
        )

    def sample(self, split: str, site: str = POOLED) -> Sample:
        """Return the held-out patients, for the test `split` and no one `site`. Of all others nothing is known."""
        return self._sample if (split, site) == ("test", POOLED) else Sample()

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        """Return the `model`'s own threshold. No other `rule`, and no `site`, has one that the bins could test."""
        if self._threshold is None or site or rule not in (None, "youden"):
            return Threshold(note="a bounded study has only the model's own threshold")
        return Threshold({self.fold: self._threshold})


def read_released(
    released: Mapping[str, NoisyHistogram], task: Task, seed: int, options: AnalysisOptions
) -> list[TrainingEvidence]:
    """Return the evidence in what a bounded study of this `task`, `seed` and `options` has `released` of its model."""
    ((model, histogram),) = released.items()
    return over_endpoints(task, [[_NoisyEvidence(model, own, seed, options)] for own in histogram.by_endpoint])
