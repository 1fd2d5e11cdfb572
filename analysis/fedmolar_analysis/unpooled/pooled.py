"""The pooled test set's AUCs, put together from both rounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.roc import TOO_FEW, Aucs
from fedmolar_analysis.unpooled import placements
from fedmolar_analysis.unpooled.histograms import Histograms, add_up, poolable
from fedmolar_analysis.unpooled.scores import Key, groups_by_key


@dataclass(frozen=True)
class Pooled:
    """`paired` has no covariance, and says why, when a site's second round is missing."""

    sites: list[str]
    histograms: Histograms
    paired: Aucs
    clustered: Aucs | None = None

    @property
    def models(self) -> list[str]:
        return self.histograms.models

    @property
    def cases(self) -> int:
        return sum(self.histograms.class_sizes)

    def auc(self, model: str, clustered: bool = True) -> Estimate:
        """With the clustered variance where patients repeat and round two says how, unless `clustered` is False."""
        aucs = self._aucs(clustered)
        if aucs.covariance is None and min(self.histograms.class_sizes) >= 2:
            aucs = Aucs(aucs.values, np.diag(placements.variances(self.histograms)))
        return aucs.auc(self.models.index(model))

    def difference(self, first: str, second: str, clustered: bool = True) -> Estimate:
        return self._aucs(clustered).difference(self.models.index(first), self.models.index(second))

    def _aucs(self, clustered: bool) -> Aucs:
        return self.clustered if clustered and self.clustered else self.paired

    def error_bound(self, model: str) -> float:
        return float(self.histograms.error_bound[self.models.index(model)])

    def roc_curve(self, model: str) -> tuple[np.ndarray, np.ndarray]:
        one = self.histograms.only([model])
        false, true = (np.append(0, counts[0, ::-1].cumsum()) for counts in (one.negatives, one.positives))
        return false / false[-1], true / true[-1]


def read_pooled(shared: Mapping[str, Mapping[str, Any]]) -> dict[Key, Pooled]:
    """One entry for each test set that has histograms of both classes."""
    sums = {site: groups_by_key(sent.get("placements")) for site, sent in shared.items()}
    result = {}
    for key, parts in poolable({site: sent.get("histograms") or {} for site, sent in shared.items()}).items():
        total = add_up(parts.values())
        if all(total.class_sizes):
            result[key] = _pool(total, parts, {site: sums[site].get(key) for site in parts})
    return result


def _pool(total: Histograms, parts: Mapping[str, Histograms], sums: Mapping[str, Any]) -> Pooled:
    sites = list(parts)
    if min(total.class_sizes) < 2:
        return Pooled(sites, total, Aucs(total.auc, note=TOO_FEW))
    lacking = [
        site
        for site, sent in sums.items()
        if sent is None or "withheld" in sent or not placements.answers(sent, parts[site], total)
    ]
    if lacking:
        note = f"no matching placement sums from {', '.join(lacking)}, so there is no paired test"
        return Pooled(sites, total, Aucs(total.auc, note=note))
    clustered = placements.clustered_covariance(list(sums.values()))
    paired = Aucs(total.auc, placements.covariance(list(sums.values())))
    return Pooled(sites, total, paired, None if clustered is None else Aucs(total.auc, clustered))
