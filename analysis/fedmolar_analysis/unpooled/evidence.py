"""What the sites sent about one variant, fold and seed, and the estimates it allows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.roles import Roles, natural_key
from fedmolar_analysis.stats.estimates import Estimate, mean_of_independent
from fedmolar_analysis.unpooled.j_curves import threshold_counts
from fedmolar_analysis.unpooled.pooled import Pooled, read_pooled
from fedmolar_analysis.unpooled.scores import Key, groups_by_key
from fedmolar_analysis.unpooled.summaries import Summary, read_summaries

Shared = Mapping[str, Mapping[str, Any]]
Kinds = Mapping[str, str] | None  # By model, as in training/models.csv. The first federated one is primary.
SPLITS = ("validation", "test")


@dataclass(frozen=True, eq=False)
class Evidence:
    """`summaries` and `withheld` go by split, then site. `choosing` has the counts behind each model's threshold."""

    variant: str
    fold: int
    seed: int
    roles: Roles
    summaries: Mapping[str, Mapping[str, Summary]]
    withheld: Mapping[str, Mapping[str, str]]
    choosing: Mapping[str, Mapping[str, np.ndarray]]
    pooled: Pooled | None

    @property
    def key(self) -> dict[str, Any]:
        return {"variant": self.variant, "fold": self.fold, "seed": self.seed}

    @property
    def test_cases(self) -> int:
        return sum(summary.cases for summary in self.summaries["test"].values())

    def aucs(self, arm: str, split: str = "test") -> dict[str, Estimate]:
        """By site, where the arm was scored. The local arm is each site's own model."""
        return {
            site: summary.auc(model)
            for site, summary in self.summaries[split].items()
            if (model := self.roles.model_at(arm, site)) is not None and model in summary.models
        }

    def differences(self, first: str, second: str, split: str = "test", clustered: bool = True) -> dict[str, Estimate]:
        """One arm minus another, by site, where both were scored."""
        result = {}
        for site, summary in self.summaries[split].items():
            one, other = (self.roles.model_at(arm, site) for arm in (first, second))
            if one is not None and other is not None and {one, other} <= set(summary.models):
                result[site] = summary.difference(one, other, clustered)
        return result

    def mean_auc(self, arm: str, split: str = "test") -> Estimate:
        return _over_sites(self.aucs(arm, split))

    def mean_difference(self, first: str, second: str) -> Estimate:
        return _over_sites(self.differences(first, second))

    def pooled_auc(self, model: str, clustered: bool = True) -> Estimate:
        if self.pooled is None or model not in self.pooled.models:
            return self._not_pooled()
        return self.pooled.auc(model, clustered)

    def pooled_difference(self, first: str, second: str, clustered: bool = True) -> Estimate:
        if self.pooled is None or not {first, second} <= set(self.pooled.models):
            return self._not_pooled()
        return self.pooled.difference(first, second, clustered)

    def _not_pooled(self) -> Estimate:
        if self.pooled is None:
            return Estimate(None, note="a pooled AUC needs histograms, which the sites did not send")
        return Estimate(None, note="a model that was not scored at every site has no pooled AUC")


def read_evidence(shared: Shared, options: AnalysisOptions, kinds: Kinds = None) -> list[Evidence]:
    """The default variant comes first, and variants that leave a site out last."""
    summaries, pooled = read_summaries(shared), read_pooled(shared)
    counts = threshold_counts(summaries, options)
    sent = {site: groups_by_key(shared[site].get("summaries")) for site in sorted(shared, key=natural_key)}
    replicates = sorted(
        {(key.variant, key.fold, key.seed) for key in summaries},
        key=lambda each: ("without:" in each[0], each[0] != "default", natural_key(each[0]), *each[1:]),
    )
    result = []
    for replicate in replicates:
        keys = {split: Key(*replicate, split) for split in SPLITS}
        choosing = {key[0]: by_site for key, by_site in counts.items() if key[1:] == replicate}
        withheld = {
            split: {site: groups[key]["withheld"] for site, groups in sent.items() if "withheld" in groups.get(key, ())}
            for split, key in keys.items()
        }
        by_split = {split: summaries.get(key, {}) for split, key in keys.items()}
        roles = Roles.of(choosing, kinds or dict.fromkeys(_federated(choosing), "federated"))
        result.append(Evidence(*replicate, roles, by_split, withheld, choosing, pooled.get(keys["test"])))
    return result


def _federated(models: Mapping[str, Any]) -> list[str]:
    """Whatever a run trained that is neither local nor centralized, in the report's order."""
    by_name = Roles.of(models, {})
    return [*by_name.federated, *by_name.other]


def _over_sites(by_site: Mapping[str, Estimate]) -> Estimate:
    if not by_site:
        return Estimate(None, note="no site shared a summary of this")
    return mean_of_independent(list(by_site.values()))
