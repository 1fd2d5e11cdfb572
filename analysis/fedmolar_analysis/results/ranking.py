"""A study's trainings, arranged by variant and arm and ranked on validation data: the leaderboard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.out_of_fold import over_folds
from fedmolar_analysis.evidence.protocol import TrainingEvidence, first_seeds, over_sites
from fedmolar_analysis.evidence.samples import Term, join
from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.results.metrics import worst_site_cells
from fedmolar_analysis.results.rows import Row, difference_cells, estimate_cells, to_frame
from fedmolar_analysis.roles import DEFAULT, LOCAL, POOLED, home_of, natural_key, split_variant
from fedmolar_analysis.stats.estimates import ALPHA, Estimate, Reason

_COLUMNS = (
    "rank",
    "variant",
    "arm",
    "kind",
    "personalised",
    "folds",
    "seeds",
    "validation_auc",
    "auc",
    "auc_low",
    "auc_high",
    "centralized_variant",
    "difference",
    "low",
    "high",
    "p",
    "p_holm",
    "significant",
    "worst_site",
    "worst_site_auc",
    "megabytes",
    "seconds",
    "note",
)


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
        """The arm, with its variant unless that is the default."""
        return self.arm if self.variant == DEFAULT else f"{self.arm} ({self.variant})"

    @property
    def kind(self) -> str:
        """As `Roles.kind_of` gives it."""
        return self.trainings[0].roles.kind_of(self.arm)

    @property
    def pools(self) -> bool:
        """Whether its AUCs are pooled."""
        return self.trainings[0].pools

    @property
    def personalised(self) -> bool:
        """Whether each site's cases were scored by that site's own model."""
        return self.kind == "personalised" or (self.arm == LOCAL and not all(map(self._travels, self.trainings)))

    @property
    def folds(self) -> int:
        """How many there are."""
        return len(first_seeds(self.trainings))

    @property
    def by_seed(self) -> dict[int, Self]:
        """The entry of each seed alone."""
        return {
            seed: replace(self, trainings=own)
            for seed, own in sorted(grouped((each.seed, each) for each in self.trainings).items())
        }

    @property
    def sites(self) -> list[str]:
        """Those with held-out cases in any training."""
        return sorted({site for each in self.trainings for site in each.sites}, key=natural_key)

    @cached_property
    def validation(self) -> Estimate:
        """The AUC by which it is ranked."""
        known = any("validation" in each.splits for each in self.trainings)
        return self.auc(split="validation") if known else Estimate.missing("no validation data")

    def cases(self, site: str = POOLED) -> int:
        """Count the test cases that every seed scored, at one `site` or at all. One in several folds counts once."""
        tested = sorted(self.trainings, key=lambda each: (each.fold, -each.sample("test", site).cases))
        return join(list({each.fold: each.sample("test", site) for each in tested}.values())).cases

    def _travels(self, training: TrainingEvidence) -> bool:
        """Whether the local models are judged on other sites' cases too."""
        everywhere = set(training.roles.local.values()) <= set(training.sample("test").models)
        return self.left_out is not None or (self.pools and everywhere)

    def terms(self, site: str = POOLED, split: str = "test", weight: float = 1) -> list[Term]:
        """Return its AUCs on a `split` at a `site`, for `over_folds`.

        In each fold the seeds, and the local models, share the `weight` equally.
        """
        found = []
        for training in self.trainings:
            sample, models = training.sample(split, site), [self.arm]
            if self.arm == LOCAL and self._travels(training):
                models = list(training.roles.local.values())
            elif site != POOLED:
                models = [training.roles.model_at(self.arm, site)]
            found += [Term(training.fold, training.seed, sample, model, weight) for model in models]
        found = [term for term in found if term.sample.has_scores_of(term.model)]
        sizes = Counter(term.fold for term in found)
        return [term._replace(weight=weight / sizes[term.fold]) for term in found]

    def auc(self, site: str = POOLED, split: str = "test") -> Estimate:
        """Return its mean AUC over folds and seeds on a `split`, at one `site` or at all."""
        if site == POOLED and not self.pools:
            return over_sites({site: self.auc(site, split) for site in self.sites if self.terms(site, split)})
        return over_folds(self.terms(site, split))

    def minus(self, other: Entry, site: str = POOLED) -> Estimate:
        """Return its test AUC minus the `other` entry's, paired, at one `site` or at all."""
        if site == POOLED and not self.pools:
            shared = [site for site in self.sites if self.terms(site) and other.terms(site)]
            return over_sites({site: self.minus(other, site) for site in shared})
        own, others = self.terms(site), other.terms(site, weight=-1)
        return over_folds(own + others) if own and others else Estimate.missing(Reason.UNPAIRED)

    def costs(self, models: pd.DataFrame | None) -> dict[str, float | None]:
        """Return one training's megabytes and seconds, from `models`: local models add up, the rest are averaged."""
        if models is None or models.empty:
            return {"megabytes": None, "seconds": None}
        arms = models["model"].map(lambda model: model if home_of(model) is None else LOCAL)
        rows = models[(models["variant"] == self.trainings[0].variant) & (arms == self.arm)]
        return dict(rows.groupby(["fold", "seed"])[["megabytes", "seconds"]].sum(min_count=1).mean())


def rank_entries(trainings: Iterable[TrainingEvidence], origins: Mapping[str, tuple[str, str | None]]) -> list[Entry]:
    """Return the entries of `trainings` in order of validation AUC, best first. `origins` are as in `Findings`."""
    by_arm = grouped(((training.variant, arm), training) for training in trainings for arm in training.roles.arms)
    entries = [
        Entry(*origins.get(variant) or split_variant(variant), arm, own) for (variant, arm), own in by_arm.items()
    ]
    # The sort is stable, so equal or missing validation AUCs keep an order that owes nothing to test data.
    return sorted(entries, key=lambda entry: (entry.validation.value is None, -round(entry.validation.value or 0, 12)))


def counterpart(entry: Entry, kind: str, among: Iterable[Entry]) -> Entry | None:
    """Return the entry of that `kind` in the `entry`'s own variant, or else the first `among` those on offer."""
    candidates = [other for other in among if other.kind == kind and other.left_out == entry.left_out]
    return min(candidates, key=lambda other: other.variant != entry.variant, default=None)


def from_centralized(entry: Entry, among: Iterable[Entry], site: str = POOLED) -> tuple[Entry | None, Estimate]:
    """Return the centralized entry `among` those on offer that `entry` is held against, and their difference."""
    reference = counterpart(entry, "centralized", among)
    return (
        (None, Estimate(None)) if reference is None or reference is entry else (reference, entry.minus(reference, site))
    )


def leaderboard(ranked: Sequence[Entry], models: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return leaderboard.csv for the `ranked` entries. `models` is the run's training/models.csv."""
    table = to_frame(_row(entry, ranked) | entry.costs(models) for entry in ranked).reindex(columns=_COLUMNS)
    adjusted = pd.Series(holm(table["p"].astype(float)), dtype=float)
    return table.assign(
        rank=table["validation_auc"].astype(float).round(12).rank(method="min", ascending=False).astype("Int64"),
        p_holm=adjusted,
        significant=(adjusted < ALPHA).astype("boolean").mask(adjusted.isna()),
    )


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Adjust `p_values` by Holm's method. NaN stands for a test that could not be made, and is not counted."""
    rising = pd.Series(np.asarray(p_values, dtype=float)).sort_values()
    return (rising * (rising.count() - np.arange(len(rising)))).cummax().clip(upper=1).sort_index().to_numpy()


def _row(entry: Entry, ranked: Sequence[Entry]) -> Row:
    auc, (reference, difference) = entry.auc(), from_centralized(entry, ranked)
    borrowed = reference.variant if reference and reference.variant != entry.variant else ""
    return {
        "variant": entry.variant,
        "arm": entry.arm,
        "kind": entry.kind,
        "personalised": entry.personalised,
        "folds": entry.folds,
        "seeds": len(entry.by_seed),
        "validation_auc": entry.validation.value,
        **estimate_cells("auc", auc),
        "centralized_variant": reference and reference.variant,
        **difference_cells(difference),
        "p": difference.p,
        **worst_site_cells({site: entry.auc(site) for site in entry.sites}),
        "note": (
            "" if entry.pools else "AUCs are means within sites",
            "each site's cases were scored by that site's own model" if entry.personalised else "",
            "the mean of the local models" if entry.kind == LOCAL and not entry.personalised else "",
            f"not ranked: {entry.validation.note}" if entry.validation.value is None else "",
            f"held against the centralized model of variant {borrowed}" if borrowed else "",
            *auc.remarks,
            *difference.remarks,
        ),
    }
