"""Evidence from single cases: each one's label, and its score under every model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.protocol import (
    HELD_OUT,
    NOT_SCORED,
    UNPAIRED,
    Sample,
    Term,
    Threshold,
    TrainingEvidence,
)
from fedmolar_analysis.options import THRESHOLD_SPLITS, AnalysisOptions
from fedmolar_analysis.roles import LOCAL, POOLED, Roles, home_of, natural_key
from fedmolar_analysis.stats.calibration import Platt, Scale, logits_of, platt_scaling
from fedmolar_analysis.stats.estimates import Estimate, notes
from fedmolar_analysis.stats.roc import Aucs, estimate_aucs, roc_curve
from fedmolar_analysis.stats.thresholds import Confusion, ThresholdCounts, has_both_classes

RANKS_ONLY = "the scores are not probabilities, so only their order is used"


class CaseSample(Sample):
    """`table` has a row for each case, and `scores` a value for each row, which is NaN where a model gave none.

    Besides the predictions' own columns, the table has `fold`, and `_case` and `_patient`, which are unique over sites.
    """

    def __init__(self, table: pd.DataFrame, scores: Mapping[str, np.ndarray]) -> None:
        self.table, self.scores, self.labels = table, scores, table["label"].to_numpy(int)
        self.cases = self.ranked_cases = len(table)
        self.positives, self.ranked_sites = int(self.labels.sum()), table["site"].nunique()
        self.models = self.ranked = [name for name, own in scores.items() if len(own) and not np.isnan(own).any()]
        numbers, patients = pd.factorize(table["_patient"])
        self.patients_repeat = len(patients) < len(table)
        self.patients = numbers if self.patients_repeat else None
        self._aucs: dict[bool, Aucs] = {}

    @classmethod
    def join(cls, parts: Sequence[CaseSample]) -> CaseSample:
        """Several folds' cases together. One that is in several folds counts once, in the first."""
        table = pd.concat([part.table for part in parts], ignore_index=True)
        models = [model for model in parts[0].scores if all(model in part.scores for part in parts)]
        joined = cls(table, {model: np.concatenate([part.scores[model] for part in parts]) for model in models})
        return joined.only(~table["_case"].duplicated().to_numpy())

    def only(self, rows: np.ndarray) -> CaseSample:
        return CaseSample(self.table[rows], {model: scores[rows] for model, scores in self.scores.items()})

    @property
    def per_case(self) -> CaseSample:
        return self

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.table["_case"])

    def each_case(self, by_fold: Mapping[int, float]) -> np.ndarray:
        """For each case, the value of its own fold."""
        folds, places = np.unique(self.table["fold"].to_numpy(), return_inverse=True)
        return np.array([by_fold[fold] for fold in folds], float)[places]

    def called(self, model: str, threshold: Threshold) -> np.ndarray:
        return self.scores[model] >= self.each_case(threshold.by_fold)

    def confusion(self, model: str, threshold: Threshold) -> Confusion:
        return Confusion.at(self.labels, self.scores[model], self.each_case(threshold.by_fold))

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        if not weights.keys() <= set(self.models):
            return Estimate(None, note=NOT_SCORED)
        clustered = clustered and self.patients_repeat
        if clustered not in self._aucs:
            scores = np.column_stack([self.scores[model] for model in self.models])
            self._aucs[clustered] = estimate_aucs(self.labels, scores, self.patients if clustered else None)
        return self._aucs[clustered].of(self.models, weights)

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        known = model in self.models and has_both_classes(self.labels)
        return roc_curve(self.labels, self.scores[model]) if known else None

    def groups(self, column: str) -> Mapping[str, Sample]:
        values = self.table[column].astype(str).to_numpy() if column in self.table else np.array([])
        return {group: self.only(values == group) for group in sorted(set(values), key=natural_key)}

    def has_scores_of(self, model: str) -> bool:
        return model in self.models or not self._scored(model).empty

    def _scored(self, model: str) -> pd.Series:
        """By case. The local arm's are each case's score under its own site's model."""
        scores = self.scores.get(model, np.full(self.cases, np.nan))
        for name, own in self.scores.items() if model == LOCAL else ():
            scores = np.where((self.table["site"] == home_of(name)).to_numpy(), own, scores)
        return pd.Series(scores, self.ids).dropna()

    def joint(self, terms: Sequence[Term], clustered: bool = True) -> Estimate:
        """Exact, since the cases can be matched. Those that one seed lacks, as when a site was lost, count in none."""
        if all(term.sample is self and term.model in self.models for term in terms):
            return super().joint(terms, clustered)
        columns = [term.sample._scored(term.model) for term in terms if isinstance(term.sample, CaseSample)]
        sides: dict[bool, list[pd.Index]] = {}
        for term, column in zip(terms, columns, strict=True):
            sides.setdefault(term.weight > 0, []).append(column.index)
        ids, *others = (reduce(pd.Index.intersection, seeds) for seeds in sides.values())
        if any(len(ids.symmetric_difference(other)) for other in others):
            return Estimate(None, note=UNPAIRED)
        kept = self.only(self.ids.isin(ids))
        scores = np.column_stack([column.reindex(kept.ids) for column in columns])
        aucs = estimate_aucs(kept.labels, scores, kept.patients if clustered else None)
        found = aucs.contrast(np.array([term.weight for term in terms]))
        dropped = max(map(len, columns)) - len(ids)
        note = f"{dropped:,} cases left out for want of a score under every seed" if dropped else ""
        return Estimate(found.value, found.variance, notes(found.remark, note))


class Cases(TrainingEvidence):
    """One training's predictions. `scores` has a row for each of `table`, and a column for each of `roles.models`."""

    pools = True
    method = ""

    def __init__(
        self,
        key: tuple[str, int, int],
        roles: Roles,
        options: AnalysisOptions,
        table: pd.DataFrame,
        scores: np.ndarray,
        scale: Scale,
    ) -> None:
        super().__init__(*key, roles, options)
        # Two sites may each number their cases and patients from 1. A case with no patient is a patient of its own.
        site, known = table["site"].map(repr), table["patient"] != ""
        table = table.assign(fold=self.fold, _case=site + "case" + table["case"])
        table["_patient"] = (site + "patient" + table["patient"]).where(known, table["_case"])
        self.everything = CaseSample(table, dict(zip(roles.models, np.ascontiguousarray(scores.T), strict=True)))
        self.scale, self.sites = scale, sorted(set(table["site"]) - {POOLED}, key=natural_key)
        self.splits = [split for split in HELD_OUT if (table["split"] == split).any()]
        self.limits = _patient_limits(table[known])
        self._site_numbers = pd.Index(self.sites, dtype=object).get_indexer(table["site"])
        self._samples: dict[tuple[tuple[str, ...], str], CaseSample] = {}
        self._platt: dict[str, Platt] = {}

    def sample(self, split: str, site: str = POOLED) -> CaseSample:
        return self._cases((split,), site)

    def _cases(self, splits: tuple[str, ...], site: str) -> CaseSample:
        if (splits, site) not in self._samples:
            if site == POOLED:
                self._samples[splits, site] = self.everything.only(self.everything.table["split"].isin(splits).values)
            else:
                pooled = self._cases(splits, POOLED)
                place = self.sites.index(site) if site in self.sites else len(self.sites)
                self._samples[splits, site] = pooled.only(self._site_numbers[pooled.table.index] == place)
        return self._samples[splits, site]

    def _fitting(self, model: str, splits: tuple[str, ...], site: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Labels, scores and sites of the cases that the model scored."""
        cases = self._cases(splits, site)
        rows = ~np.isnan(cases.scores[model])
        return cases.labels[rows], cases.scores[model][rows], self._site_numbers[cases.table.index][rows]

    def threshold_counts(self, model: str, site: str = POOLED) -> ThresholdCounts | None:
        labels, scores, sites = self._fitting(model, THRESHOLD_SPLITS[self.options.threshold_data], site)
        return ThresholdCounts.of(labels, scores, sites) if len(labels) else None

    def platt(self, model: str) -> Mapping[int, Platt]:
        if self.scale == "rank":
            return {self.fold: Platt(note=RANKS_ONLY)}
        if model not in self._platt:
            labels, scores, _ = self._fitting(model, ("validation",), home_of(model) or POOLED)
            self._platt[model] = platt_scaling(labels, logits_of(scores, self.scale))
        return {self.fold: self._platt[model]}


def _patient_limits(known: pd.DataFrame) -> list[str]:
    if known.empty:
        return ["No patient ids were given. If a patient gives several cases, the intervals are too narrow."]
    if leaks := int((known.groupby("_patient")["split"].nunique() > 1).sum()):
        who = f"{leaks:,} patients" if leaks > 1 else "1 patient"
        return [f"{who} had cases in more than one split, so test results may be optimistic."]
    return []
