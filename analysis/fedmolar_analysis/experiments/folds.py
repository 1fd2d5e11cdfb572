"""AUCs over folds and seeds.

An AUC is the mean of its placement values, so the mean AUC of several models on the same cases is the mean of their
averaged placements. Seeds and local models are averaged in that way, and each case counts once in the variance.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fedmolar_analysis.render.wording import count
from fedmolar_analysis.replicates import Replicate
from fedmolar_analysis.results.rows import notes
from fedmolar_analysis.roles import LOCAL, POOLED, natural_key
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.roc import (
    ONE_CLASS,
    TOO_FEW,
    TOO_FEW_PATIENTS,
    Aucs,
    delong_covariance,
    obuchowski_covariance,
    placements,
)

OVERLAP = "a case is in more than one fold, so the folds are not independent"


@dataclass(frozen=True, eq=False)
class Scored:
    """One arm's scores on one fold: `logits` is cases x columns, and each column is one seed of one model."""

    cases: np.ndarray
    sites: np.ndarray
    patients: np.ndarray
    labels: np.ndarray
    logits: np.ndarray
    seeds: np.ndarray
    models: np.ndarray
    dropped: int = 0

    @classmethod
    def gather(cls, replicates: Sequence[Replicate], arm: str, split: str) -> Self:
        """From one fold's replicates. Cases that one seed lacks, as when a site was lost, are dropped from all."""
        tables = [_scores(replicate, arm, split) for replicate in replicates]
        scored = pd.concat(tables, axis="columns").dropna(how="all")
        wide = scored.dropna().sort_index()
        about = wide.index.to_frame(index=False)
        return cls(
            cases=about["case"].to_numpy(str),
            sites=about["site"].to_numpy(str),
            patients=about["patient"].to_numpy(str),
            labels=about["label"].to_numpy(int),
            logits=wide.to_numpy(float),
            seeds=wide.columns.get_level_values(0).to_numpy(),
            models=wide.columns.get_level_values(1).to_numpy(str),
            dropped=len(scored) - len(wide),
        )

    def rows(self, chosen: np.ndarray) -> Self:
        return replace(self, dropped=0, **{name: getattr(self, name)[chosen] for name in _BY_CASE})

    def columns(self, chosen: np.ndarray) -> Self:
        return replace(self, logits=self.logits[:, chosen], seeds=self.seeds[chosen], models=self.models[chosen])

    @cached_property
    def placed(self) -> np.ndarray | None:
        """Each case's placement value, averaged over the columns. None without both classes."""
        if not self.logits.size or self.labels.min() == self.labels.max():
            return None
        return np.mean([placements(self.labels, column) for column in self.logits.T], axis=0)

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """A number for each patient, or None where no patient repeats."""
        patients = zip(self.sites, self.patients, np.where(self.patients == "", self.cases, ""), strict=True)
        numbers: dict[tuple[str, ...], int] = {}
        clusters = np.array([numbers.setdefault(patient, len(numbers)) for patient in patients])
        return clusters if len(numbers) < len(clusters) else None

    def same_cases(self, other: Scored) -> bool:
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in ("cases", "sites", "labels"))


_BY_CASE = ("cases", "sites", "patients", "labels", "logits")
Folds = Mapping[int, Scored]


def _scores(replicate: Replicate, arm: str, split: str) -> pd.DataFrame:
    """Local models that did not each score every case become one column, `local`, which scores at home."""
    rows = replicate.mask((split,))
    cases = replicate.cases.loc[rows, ["site", "case", "patient", "label"]]
    models = list(replicate.roles.local.values()) if arm == LOCAL else [arm]
    columns = {model: replicate.column(model)[rows] for model in models}
    if arm == LOCAL and any(np.isnan(column).any() for column in columns.values()):
        at_home = [(cases["site"] == site).to_numpy() for site in replicate.roles.local]
        columns = {LOCAL: np.select(at_home, list(columns.values()), np.nan)}
    named = {(replicate.seed, model): column for model, column in columns.items()}
    return pd.DataFrame(named, index=pd.MultiIndex.from_frame(cases))


def sites_of(folds: Folds) -> list[str]:
    sites = {str(site) for scored in folds.values() for site in np.unique(scored.sites)}
    return sorted(sites - {POOLED}, key=natural_key)


def seeds_of(folds: Folds) -> list[int]:
    return sorted({int(seed) for scored in folds.values() for seed in scored.seeds})


def at_site(folds: Folds, site: str) -> Folds:
    return {fold: scored.rows(scored.sites == site) for fold, scored in folds.items()}


def at_home(folds: Folds, site: str) -> Folds:
    """A site's cases under its own local model."""
    own = [f"{LOCAL}:{site}", LOCAL]
    return {fold: scored.columns(np.isin(scored.models, own)) for fold, scored in at_site(folds, site).items()}


def of_seed(folds: Folds, seed: int) -> Folds:
    return {fold: scored.columns(scored.seeds == seed) for fold, scored in folds.items()}


def mean_auc(folds: Folds) -> Estimate:
    """The mean of the folds' AUCs. The variance is over cases, for the models as they were trained."""
    aucs, note = _over_folds([folds])
    return _noted(aucs.auc(0), note)


def paired_difference(first: Folds, second: Folds) -> Estimate:
    if first.keys() != second.keys() or not all(first[fold].same_cases(second[fold]) for fold in first):
        return Estimate(None, note="the two were scored on different cases, so they cannot be paired")
    aucs, note = _over_folds([first, second])
    return _noted(aucs.difference(0, 1), note)


def pooled_out_of_fold(folds: Folds) -> Estimate:
    """One AUC over every fold's cases together. It also suffers when the folds' models score on different scales."""
    parts = list(folds.values())
    if not parts:
        return mean_auc(folds)
    columns = {(tuple(part.seeds), tuple(part.models)) for part in parts}
    if len(columns) > 1:
        return Estimate(None, note="the folds hold different models or seeds")
    joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_CASE}
    return Estimate(None, note=OVERLAP) if _overlap(folds) else mean_auc({0: replace(parts[0], dropped=0, **joined)})


def _over_folds(arms: Sequence[Folds]) -> tuple[Aucs, str]:
    """The arms' mean AUCs, and a note on what was left out. Folds that share no case have variances that add."""
    each = [_in_fold([arm[fold] for arm in arms]) for fold in arms[0]]
    usable = [aucs for aucs in each if aucs.values is not None]
    if not usable:
        return Aucs(None, note=ONE_CLASS if each else "no cases"), ""
    dropped, one_class = sum(scored.dropped for scored in arms[0].values()), len(each) - len(usable)
    note = notes(
        f"{one_class} of {len(each)} folds left out for having one class" if one_class else "",
        f"{count(dropped, 'case')} left out for want of a score under every seed" if dropped else "",
    )
    values = np.array([aucs.values for aucs in usable]).mean(axis=0)
    if reason := notes(*(aucs.note for aucs in usable), OVERLAP if _overlap(arms[0]) else ""):
        return Aucs(values, note=reason), note
    return Aucs(values, np.array([aucs.covariance for aucs in usable]).sum(axis=0) / len(usable) ** 2), note


def _overlap(folds: Folds) -> bool:
    cases = [case for scored in folds.values() for case in zip(scored.sites, scored.cases, strict=True)]
    return len(set(cases)) < len(cases)


def _in_fold(arms: Sequence[Scored]) -> Aucs:
    columns = [arm.placed for arm in arms if arm.placed is not None]
    if len(columns) < len(arms):
        return Aucs(None)
    placed, labels, clusters = np.column_stack(columns), arms[0].labels, arms[0].clusters
    if clusters is None:
        covariance, note = delong_covariance(labels, placed), TOO_FEW
    else:
        covariance, note = obuchowski_covariance(labels, placed, clusters), TOO_FEW_PATIENTS
    return Aucs(placed[labels == 1].mean(axis=0), covariance, note if covariance is None else "")


def _noted(estimate: Estimate, note: str) -> Estimate:
    return replace(estimate, note=notes(estimate.note, note))
