"""A study's trainings, arranged by variant and arm and ranked on validation data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from fedmolar_analysis.evidence.out_of_fold import first_seeds, over_folds
from fedmolar_analysis.evidence.protocol import UNPAIRED, Term, TrainingEvidence, over_sites
from fedmolar_analysis.roles import DEFAULT, LOCAL, POOLED, home_of, natural_key, split_variant
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.roc import AUC_BOUNDS


@dataclass(frozen=True, eq=False)
class Entry:
    """One arm of one variant, over all its folds and seeds. `left_out` is the site that never trained, if any.

    Its AUCs are pooled where the evidence pools, and otherwise means within sites.
    """

    variant: str
    left_out: str | None
    arm: str
    trainings: Sequence[TrainingEvidence]

    @property
    def name(self) -> str:
        return self.arm if self.variant == DEFAULT else f"{self.arm} ({self.variant})"

    @property
    def kind(self) -> str:
        return self.trainings[0].roles.kind_of(self.arm)

    @property
    def pools(self) -> bool:
        return self.trainings[0].pools

    @property
    def personalised(self) -> bool:
        """Whether each site's cases were scored by that site's own model."""
        return self.kind == "personalised" or (self.arm == LOCAL and not all(map(self._travels, self.trainings)))

    @property
    def folds(self) -> int:
        return len(first_seeds(self.trainings))

    @property
    def by_seed(self) -> dict[int, Self]:
        seeds = sorted({each.seed for each in self.trainings})
        return {seed: replace(self, trainings=[one for one in self.trainings if one.seed == seed]) for seed in seeds}

    @property
    def sites(self) -> list[str]:
        return sorted({site for each in self.trainings for site in each.sites}, key=natural_key)

    @cached_property
    def validation(self) -> Estimate:
        known = any("validation" in each.splits for each in self.trainings)
        return self.auc(split="validation") if known else Estimate(None, note="no validation data")

    def cases(self, site: str = POOLED) -> int:
        """The test cases that every seed scored."""
        sizes: dict[int, list[int]] = {}
        for each in self.trainings:
            sizes.setdefault(each.fold, []).append(each.sample("test", site).cases)
        return sum(map(min, sizes.values()))

    def _travels(self, training: TrainingEvidence) -> bool:
        """Whether the local models are judged on other sites' cases too."""
        everywhere = set(training.roles.local.values()) <= set(training.sample("test").models)
        return self.left_out is not None or (self.pools and everywhere)

    def terms(self, site: str = POOLED, split: str = "test", weight: float = 1) -> list[Term]:
        """In each fold, the mean over seeds, and over the local models."""
        found = []
        for training in self.trainings:
            sample, models = training.sample(split, site), [self.arm]
            if self.arm == LOCAL and self._travels(training):
                models = list(training.roles.local.values())
            elif site != POOLED:
                models = [training.roles.model_at(self.arm, site)]
            found += [Term(training, sample, model, weight) for model in models if sample.has_scores_of(model)]
        sizes = Counter(term.training.fold for term in found)
        return [term._replace(weight=weight / sizes[term.training.fold]) for term in found]

    def auc(self, site: str = POOLED, split: str = "test") -> Estimate:
        if site == POOLED and not self.pools:
            return over_sites({site: self.auc(site, split) for site in self.sites if self.terms(site, split)})
        return replace(over_folds(self.terms(site, split)), bounds=AUC_BOUNDS)

    def minus(self, other: Entry, site: str = POOLED) -> Estimate:
        """The paired difference in test AUC."""
        if site == POOLED and not self.pools:
            shared = [site for site in self.sites if self.terms(site) and other.terms(site)]
            return over_sites({site: self.minus(other, site) for site in shared})
        own, others = self.terms(site), other.terms(site, weight=-1)
        return over_folds(own + others) if own and others else Estimate(None, note=UNPAIRED)

    def costs(self, models: pd.DataFrame | None) -> dict[str, float | None]:
        """Megabytes and seconds of one training: local models add up, while folds and seeds are averaged."""
        if models is None or models.empty:
            return {"megabytes": None, "seconds": None}
        arms = models["model"].map(lambda model: model if home_of(model) is None else LOCAL)
        rows = models[(models["variant"] == self.trainings[0].variant) & (arms == self.arm)]
        return dict(rows.groupby(["fold", "seed"])[["megabytes", "seconds"]].sum(min_count=1).mean())


def rank_entries(trainings: Iterable[TrainingEvidence], origins: Mapping[str, tuple[str, str | None]]) -> list[Entry]:
    """In order of validation AUC, best first. `origins` are as in `Findings`."""
    grouped: dict[tuple[str, str], list[TrainingEvidence]] = {}
    for training in trainings:
        for arm in training.roles.arms:
            grouped.setdefault((training.variant, arm), []).append(training)
    entries = [
        Entry(*origins.get(variant) or split_variant(variant), arm, own) for (variant, arm), own in grouped.items()
    ]
    # The sort is stable, so equal or missing validation AUCs keep an order that owes nothing to test data.
    return sorted(entries, key=lambda entry: (entry.validation.value is None, -round(entry.validation.value or 0, 12)))


def counterpart(entry: Entry, kind: str, among: Iterable[Entry]) -> Entry | None:
    """The same variant's entry of that kind, or else the first on offer, which is the best on validation data."""
    candidates = [other for other in among if other.kind == kind and other.left_out == entry.left_out]
    return min(candidates, key=lambda other: other.variant != entry.variant, default=None)


def from_centralized(entry: Entry, among: Iterable[Entry], site: str = POOLED) -> tuple[Entry | None, Estimate]:
    """The centralized model that an entry is held against, and the entry minus it."""
    reference = counterpart(entry, "centralized", among)
    return (
        (None, Estimate(None)) if reference is None or reference is entry else (reference, entry.minus(reference, site))
    )
