"""The pooled DeLong test in two rounds: scores counted into fixed bins, then sums of placement values."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fedmolar_analysis.evidence.messages import BINS, Histogram, Key, Placements, SiteHistograms
from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.stats.roc import Aucs

CLASSES = ("negatives", "positives")
# About 0.0015 wide near a logit of 0, where a weak model puts every case, and wider in proportion out to 200.
EDGES = np.sinh(np.linspace(-6, 6, BINS - 1))


def bin_of(logits: np.ndarray) -> np.ndarray:
    """Return the fixed bin of each of the `logits`."""
    return np.searchsorted(EDGES, logits, side="right")


@dataclass(frozen=True)
class Histograms:
    """`counts` is classes x models x bins, with the negative class first."""

    models: list[str]
    counts: np.ndarray

    @classmethod
    def read(cls, message: Histogram) -> Self:
        """Unpack a `message`, which lists only the bins that hold cases."""
        counts = np.zeros((2, len(message.models), BINS), np.int64)
        for label, rows in enumerate((message.negatives, message.positives)):
            for model, pairs in enumerate(rows):
                for place, count in pairs:
                    counts[label, model, place] = count
        return cls(message.models, counts)

    def to_json(self) -> dict[str, Any]:
        """Return the fields of a `Histogram` message."""
        sparse = [[[[int(k), int(row[k])] for k in np.flatnonzero(row)] for row in rows] for rows in self.counts]
        return {"models": self.models, **dict(zip(CLASSES, sparse, strict=True))}

    def only(self, models: list[str]) -> Self:
        """Return the histograms of these `models`, in their order."""
        return type(self)(models, self.counts[:, [self.models.index(model) for model in models]])

    @property
    def class_sizes(self) -> np.ndarray:
        """The negative and the positive cases."""
        return self.counts[:, 0].sum(axis=1)

    @property
    def _placements(self) -> np.ndarray:
        """The placement value of a case of each class, under each model, in each bin."""
        below = (self.counts.cumsum(axis=2) - self.counts / 2) / self.class_sizes[:, None, None]
        return np.array([1 - below[1], below[0]])

    @property
    def auc(self) -> np.ndarray:
        """Each model's AUC, where a pair in one bin is a tie."""
        return (self.counts[1] * self._placements[1]).sum(axis=1) / self.class_sizes[1]

    @property
    def centred(self) -> np.ndarray:
        """Placement values less the AUC, which is their mean in either class."""
        return self._placements - self.auc[:, None]

    def error_bound(self, model: str) -> float:
        """Return how far a `model`'s `auc` can be from that of the scores themselves.

        Only a positive and a negative in one bin can be in the wrong order. Such a pair counts 1/2 where it should
        count 0 or 1.
        """
        return float(self.only([model]).counts.prod(axis=0).sum() / (2 * self.class_sizes.prod()))

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a `model`'s false and true positive rates."""
        counts = self.counts[:, self.models.index(model), ::-1]
        false, true = (np.append(0, row[counts.any(axis=0)].cumsum()) for row in counts)
        return false / false[-1], true / true[-1]


def poolable(by_site: Mapping[str, SiteHistograms]) -> dict[Key, dict[str, Histograms]]:
    """Return the histograms in `by_site` that were not withheld, of the models that all of those sites scored."""
    sent = grouped((key, (site, group)) for site in sorted(by_site) for key, group in by_site[site].sent.items())
    found = {}
    for key in sorted(sent):
        if common := sorted(set.intersection(*(set(group.models) for _, group in sent[key]))):
            found[key] = {site: Histograms.read(group).only(common) for site, group in sent[key]}
    return found


def add_up(parts: Collection[Histograms]) -> Histograms:
    """Return the sum of `parts`, which have the same models."""
    return Histograms(next(iter(parts)).models, np.sum([part.counts for part in parts], axis=0))


class Pool:
    """The pooled test set from both rounds: the sites' histograms, `parts`, of both classes, and their `sums`.

    Attributes:
        sites: Those that sent histograms.
        histograms: Their sum.
        single: The AUCs with DeLong's variances, which need only the first round. They serve no comparison.
        paired: With DeLong's covariance, or with the reason why the second round is lost.
        clustered: Likewise with Obuchowski's.
    """

    def __init__(self, parts: Mapping[str, Histograms], sums: Mapping[str, Placements]) -> None:
        self.sites = sites = list(parts)
        self.histograms = total = add_up(parts.values())
        cases = total.class_sizes

        def independent(products: np.ndarray) -> Aucs:
            return Aucs.from_products(total.auc, (products, np.zeros_like(products[0])), cases, cases, cases.sum())

        def added(field: str) -> np.ndarray:
            return np.sum([[getattr(getattr(sums[site], name), field) for name in CLASSES] for site in sites], axis=0)

        self.single = independent(np.array([np.diag(row) for row in (total.counts * total.centred**2).sum(axis=2)]))
        if lacking := [site for site in sites if site not in sums or not _answers(sums[site], parts[site], total)]:
            reason = f"no matching placement sums from {', '.join(lacking)}, so there is no test"
            self.paired = self.clustered = Aucs(total.auc, reason=reason)
        else:
            products = added("patient_products"), np.sum([sums[site].between_classes for site in sites], axis=0)
            everyone = sum(sums[site].patients for site in sites)
            self.paired = independent(added("products"))
            self.clustered = Aucs.from_products(total.auc, products, cases, added("patients"), everyone)


def _answers(sums: Placements, own: Histograms, pooled: Histograms) -> bool:
    """Whether a site's sums were taken against this pooled histogram, and not one of other sites."""
    expected = (own.counts * pooled.centred).sum(axis=2)
    return sums.models == pooled.models and np.allclose([sums.negatives.sum, sums.positives.sum], expected, 0, 1e-7)
