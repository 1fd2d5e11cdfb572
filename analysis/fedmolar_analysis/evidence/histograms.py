"""The pooled DeLong test in two rounds: scores counted into fixed bins, then sums of placement values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fedmolar_analysis.messages import BINS, Histogram, Key, Placements, SiteHistograms
from fedmolar_analysis.stats.roc import TOO_FEW, Aucs

CLASSES = ("negatives", "positives")
# About 0.0015 wide near a logit of 0, where a weak model puts every case, and wider in proportion out to 200.
EDGES = np.sinh(np.linspace(-6, 6, BINS - 1))


def bin_of(logits: np.ndarray) -> np.ndarray:
    return np.searchsorted(EDGES, logits, side="right")


@dataclass(frozen=True)
class Histograms:
    """`counts` is classes x models x bins, with the negative class first."""

    models: list[str]
    counts: np.ndarray

    @classmethod
    def read(cls, message: Histogram) -> Self:
        counts = np.zeros((2, len(message.models), BINS), np.int64)
        for label, rows in enumerate((message.negatives, message.positives)):
            for model, pairs in enumerate(rows):
                for place, count in pairs:
                    counts[label, model, place] = count
        return cls(message.models, counts)

    def to_json(self) -> dict[str, Any]:
        sparse = [[[[int(k), int(row[k])] for k in np.flatnonzero(row)] for row in rows] for rows in self.counts]
        return {"models": self.models, **dict(zip(CLASSES, sparse, strict=True))}

    def only(self, models: list[str]) -> Self:
        return type(self)(models, self.counts[:, [self.models.index(model) for model in models]])

    @property
    def class_sizes(self) -> np.ndarray:
        return self.counts[:, 0].sum(axis=1)

    @property
    def placements(self) -> np.ndarray:
        """The placement value of a case of each class, under each model, in each bin."""
        below = (self.counts.cumsum(axis=2) - self.counts / 2) / self.class_sizes[:, None, None]
        return np.array([1 - below[1], below[0]])

    @property
    def auc(self) -> np.ndarray:
        return (self.counts[1] * self.placements[1]).sum(axis=1) / self.class_sizes[1]

    @property
    def centred(self) -> np.ndarray:
        """Placement values less the AUC, which is their mean in either class."""
        return self.placements - self.auc[:, None]

    @property
    def variances(self) -> np.ndarray:
        """Each AUC's DeLong variance. Only the covariance between two models needs the second round."""
        sizes = self.class_sizes[:, None]
        return ((self.counts * self.centred**2).sum(axis=2) / (sizes * (sizes - 1))).sum(axis=0)

    def error_bound(self, model: str) -> float:
        """How far `auc` can be from the AUC of the scores themselves.

        Only a positive and a negative in one bin can be in the wrong order. Such a pair counts 1/2 where it should
        count 0 or 1.
        """
        return float(self.only([model]).counts.prod(axis=0).sum() / (2 * self.class_sizes.prod()))

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray]:
        counts = self.counts[:, self.models.index(model), ::-1]
        false, true = (np.append(0, row[counts.any(axis=0)].cumsum()) for row in counts)
        return false / false[-1], true / true[-1]


def poolable(by_site: Mapping[str, SiteHistograms]) -> dict[Key, dict[str, Histograms]]:
    """The histograms that sites did not withhold, cut down to the models that all of those sites scored."""
    sent: dict[Key, dict[str, Histograms]] = {}
    for site in sorted(by_site):
        for key, group in by_site[site].sent.items():
            sent.setdefault(key, {})[site] = Histograms.read(group)
    result = {}
    for key, parts in sorted(sent.items()):
        if common := sorted(set.intersection(*(set(part.models) for part in parts.values()))):
            result[key] = {site: part.only(common) for site, part in parts.items()}
    return result


def add_up(parts: Iterable[Histograms]) -> Histograms:
    listed = list(parts)
    return Histograms(listed[0].models, np.sum([part.counts for part in listed], axis=0))


@dataclass(frozen=True)
class Pool:
    """The pooled test set from both rounds. `paired` has no covariance, and says why, when a second round is lost."""

    sites: list[str]
    histograms: Histograms
    paired: Aucs
    clustered: Aucs | None = None

    @classmethod
    def of(cls, parts: Mapping[str, Histograms], sums: Mapping[str, Placements]) -> Self | None:
        """None where the pool has one class."""
        total, sites = add_up(parts.values()), list(parts)
        if not total.class_sizes.all():
            return None
        if total.class_sizes.min() < 2:
            return cls(sites, total, Aucs(total.auc, note=TOO_FEW))
        if lacking := [site for site in sites if site not in sums or not _answers(sums[site], parts[site], total)]:
            note = f"no matching placement sums from {', '.join(lacking)}, so there is no paired test"
            return cls(sites, total, Aucs(total.auc, note=note))
        delong, clustered = _covariances([sums[site] for site in sites])
        return cls(sites, total, Aucs(total.auc, delong), None if clustered is None else Aucs(total.auc, clustered))


def _answers(sums: Placements, own: Histograms, pooled: Histograms) -> bool:
    """Whether a site's sums were taken against this pooled histogram, and not one of other sites."""
    expected = (own.counts * pooled.centred).sum(axis=2)
    return sums.models == pooled.models and np.allclose([sums.negatives.sum, sums.positives.sum], expected, 0, 1e-7)


def _covariances(sums: Sequence[Placements]) -> tuple[np.ndarray, np.ndarray | None]:
    """DeLong's and Obuchowski's (1997). The second is None where no patient repeats, or a class has one patient."""

    def total(field: str) -> np.ndarray:
        return np.sum([[getattr(getattr(site, name), field) for name in CLASSES] for site in sums], axis=0)

    sizes, holding = total("count")[:, None, None], total("patients")[:, None, None]
    delong, patients = (total("products") / (sizes * (sizes - 1))).sum(axis=0), sum(site.patients for site in sums)
    if patients == sizes.sum() or holding.min() < 2:
        return delong, None
    within = (total("patient_products") * holding / ((holding - 1) * sizes**2)).sum(axis=0)
    between = np.sum([site.between_classes for site in sums], axis=0)
    return delong, within + between * patients / ((patients - 1) * sizes.prod())
