"""A predictions table, arranged by variant and arm."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from fedmolar_analysis.experiments.folds import Folds, Scored, mean_auc
from fedmolar_analysis.predictions import to_replicates
from fedmolar_analysis.replicates import KEY, Replicate
from fedmolar_analysis.roles import LOCAL, Roles, home_of
from fedmolar_analysis.stats.estimates import Estimate

DEFAULT, WITHOUT = "default", "without:"


@dataclass(frozen=True, eq=False)
class Entry:
    """One arm of one variant, over all its folds and seeds. `left_out` is the site that never trained, if any."""

    variant: str
    left_out: str | None
    arm: str
    kind: str
    validation: Estimate
    test: Folds
    megabytes: float | None
    seconds: float | None

    @property
    def name(self) -> str:
        return self.arm if self.variant == DEFAULT else f"{self.arm} ({self.variant})"

    @property
    def personalised(self) -> bool:
        """Whether each site's cases were scored by that site's own model."""
        return self.kind == "personalised" or any(LOCAL in scored.models for scored in self.test.values())


@dataclass(frozen=True)
class Study:
    """Both lists are in order of validation AUC, best first. Every site trained in the entries of `ranked`."""

    ranked: list[Entry]
    site_left_out: list[Entry]

    @property
    def has_variants(self) -> bool:
        return len({entry.variant for entry in (*self.ranked, *self.site_left_out)}) > 1


def is_experiment(predictions: pd.DataFrame) -> bool:
    """Whether there are several variants, folds, seeds, or arms other than local and centralized."""
    roles = Roles.of(map(str, predictions["model"].unique()), {})
    several_replicates = any(predictions[name].nunique() > 1 for name in KEY if name in predictions)
    return several_replicates or len(roles.federated) + len(roles.other) > 1


def read_study(predictions: pd.DataFrame, models: pd.DataFrame | None = None) -> Study:
    kinds = {} if models is None else dict(zip(models["model"], models["kind"], strict=True))
    grouped: dict[tuple[str, str], list[Replicate]] = {}
    for replicate in to_replicates(predictions, kinds, own_run=True):
        for arm in replicate.roles.arms:
            grouped.setdefault((replicate.variant, arm), []).append(replicate)
    entries = [_entry(variant, arm, replicates, models) for (variant, arm), replicates in grouped.items()]
    # The sort is stable, so equal or missing validation AUCs keep an order that owes nothing to test data.
    entries.sort(key=lambda entry: (entry.validation.value is None, -round(entry.validation.value or 0, 12)))
    return Study(
        [entry for entry in entries if entry.left_out is None],
        [entry for entry in entries if entry.left_out is not None],
    )


def counterpart(entry: Entry, kind: str, among: Iterable[Entry]) -> Entry | None:
    """The same variant's entry of that kind, or else the first on offer, which is the best on validation data."""
    candidates = [other for other in among if other.kind == kind and other.left_out == entry.left_out]
    return min(candidates, key=lambda other: other.variant != entry.variant, default=None)


def split_variant(variant: str) -> tuple[str, str | None]:
    """The variant's own name, and the site left out of it."""
    if variant.startswith(WITHOUT):
        return DEFAULT, variant.removeprefix(WITHOUT)
    name, found, site = variant.partition(f"/{WITHOUT}")
    return name, site if found else None


def _entry(variant: str, arm: str, replicates: Sequence[Replicate], models: pd.DataFrame | None) -> Entry:
    validation, test = (_folds(replicates, arm, split) for split in ("validation", "test"))
    ranking = mean_auc(validation) if validation else Estimate(None, note="no validation data")
    kind = _kind(replicates[0].roles, arm)
    return Entry(*split_variant(variant), arm, kind, ranking, test, *_costs(models, variant, arm))


def _folds(replicates: Sequence[Replicate], arm: str, split: str) -> Folds:
    by_fold: dict[int, list[Replicate]] = {}
    for replicate in replicates:
        if split in replicate.splits:
            by_fold.setdefault(replicate.fold, []).append(replicate)
    return {fold: Scored.gather(seeds, arm, split) for fold, seeds in by_fold.items()}


def _kind(roles: Roles, arm: str) -> str:
    if arm in roles.federated:
        return "personalised" if arm in roles.personalised else "federated"
    return LOCAL if arm == LOCAL else "centralized" if arm == roles.centralized else "other"


def _costs(models: pd.DataFrame | None, variant: str, arm: str) -> tuple[float | None, float | None]:
    """Megabytes and seconds of one training: local models add up, while folds and seeds are averaged."""
    if models is None or models.empty:
        return None, None
    arms = models["model"].map(lambda model: model if home_of(model) is None else LOCAL)
    rows = models[(models["variant"] == variant) & (arms == arm)]
    means = rows.groupby(["fold", "seed"])[["megabytes", "seconds"]].sum(min_count=1).mean()
    megabytes, seconds = (None if pd.isna(mean) else float(mean) for mean in means)
    return megabytes, seconds
