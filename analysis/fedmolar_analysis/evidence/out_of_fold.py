"""Evidence over all the folds and seeds of a variant, of whatever kind each training's is.

An AUC is the mean over folds and seeds, and each case counts once in its variance. Counts and probabilities are those
of the first seed, with each case under the threshold and calibration of its own fold.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from fedmolar_analysis.evidence.cases import CaseSample
from fedmolar_analysis.evidence.protocol import (
    HELD_OUT,
    NOT_SCORED,
    OVERLAP,
    UNPAIRED,
    Evidence,
    Sample,
    Term,
    Threshold,
    TrainingEvidence,
)
from fedmolar_analysis.roles import POOLED, Roles, natural_key
from fedmolar_analysis.stats.calibration import Platt
from fedmolar_analysis.stats.estimates import Estimate, notes
from fedmolar_analysis.stats.roc import ONE_CLASS, mean_curve
from fedmolar_analysis.stats.thresholds import Confusion

_FOLDS_UNSEEN = (
    "Intervals over folds assume that no case was tested in two of them. Summaries cannot show whether a site's "
    "manifest fixed some cases as test cases in every fold."
)


def over_folds(terms: Sequence[Term], clustered: bool = True) -> Estimate:
    """The mean over folds of each fold's weighted sum of AUCs. Folds that share no case have variances that add."""
    folds: dict[int, list[Term]] = {}
    for term in terms:
        folds.setdefault(term.training.fold, []).append(term)
    # A fold that lacks a model would weigh the others differently.
    weights = [np.array([term.weight for term in own]) for own in folds.values()]
    if len({(round(own.sum(), 9), round(abs(own).sum(), 9)) for own in weights}) > 1:
        return Estimate(None, note=UNPAIRED)
    each = [own[0].sample.joint(own, clustered) for own in folds.values()]
    values = [part.value for part in each if part.value is not None]
    if not values or any(part.note == UNPAIRED for part in each):
        return Estimate(None, note=notes(*(part.note for part in each)) or "no cases")
    left_out = f"{len(each) - len(values)} of {len(each)} folds left out for having one class"
    remarks = [left_out if part.note == ONE_CLASS else part.remark for part in each]
    variances = [part.variance for part in each if part.variance is not None]
    overlap = OVERLAP if share_cases([own[0] for own in folds.values()]) else ""
    variance = None if overlap or len(variances) < len(values) else sum(variances) / len(values) ** 2
    return Estimate(sum(values) / len(values), variance, notes(*remarks, overlap))


def share_cases(folds: Sequence[Term]) -> bool:
    """Whether a case is in two of these folds. Without single cases, that shows only at a site that never trains."""
    if len(folds) < 2:
        return False
    if cases := [term.sample.per_case.ids for term in folds if term.sample.per_case]:
        return not cases[0].append(cases[1:]).is_unique
    training, sample = folds[0].training, folds[0].sample
    trains = {*dict(training.by_site("validation")), *training.withheld("validation")}
    test_only = [own for site, own in training.by_site("test") if trains and site not in trains]
    return bool(test_only) and sample in (training.sample("test"), *test_only)


def first_seeds(trainings: Iterable[TrainingEvidence]) -> list[TrainingEvidence]:
    """One training for each fold."""
    return list({each.fold: each for each in sorted(trainings, key=lambda each: (each.fold, -each.seed))}.values())


class FoldsSample(Sample):
    """One sample from each training. `sources` names the trainings that each model is taken from."""

    def __init__(
        self, parts: Mapping[TrainingEvidence, Sample], sources: Mapping[str, Sequence[TrainingEvidence]]
    ) -> None:
        self._parts, self._sources = {training: part for training, part in parts.items() if part.cases}, sources
        self._of = {
            model: {training: self._parts[training] for training in trainings if training in self._parts}
            for model, trainings in sources.items()
        }
        self.models, self.ranked = (
            [model for model, own in self._of.items() if own and all(model in getattr(s, name) for s in own.values())]
            for name in ("models", "ranked")
        )
        firsts = first_seeds(next(iter(self._of.values()), ())) or first_seeds(self._parts)
        folds = [self._parts[training] for training in firsts]
        self.counted_twice = not self.per_case and share_cases([Term(t, self._parts[t], "", 1) for t in firsts])
        self.patients_repeat = any(part.patients_repeat for part in folds)
        self.ranked_sites = max((part.ranked_sites for part in folds), default=0)
        counted = [self.per_case] if self.per_case else folds
        self.cases, self.positives, self.ranked_cases = (
            sum(getattr(part, name) for part in counted) for name in ("cases", "positives", "ranked_cases")
        )
        self.note = notes(*(part.note for part in folds))
        if self.per_case:
            self.models = [model for model in self.models if model in self.per_case.models]

    @cached_property
    def per_case(self) -> CaseSample | None:
        joined: dict[tuple[TrainingEvidence, ...], CaseSample] = {}
        found, scores = None, {}
        for model, own in self._of.items():
            firsts = tuple(first_seeds(own))
            if parts := [cases for training in firsts if (cases := own[training].per_case)]:
                cases = joined[firsts] = joined.get(firsts) or CaseSample.join(parts)
                found = found or cases
                # A model from another variant, or one that lacks a fold, may have other cases.
                if model in cases.scores and cases.ids.equals(found.ids):
                    scores[model] = cases.scores[model]
        return CaseSample(found.table, scores) if found else None

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        if not weights.keys() <= set(self.ranked):
            reason = next(iter(self._parts.values()), Sample()).contrast(weights).note
            return Estimate(None, note=reason or NOT_SCORED)
        terms = []
        for model, weight in weights.items():
            seeds = Counter(training.fold for training in self._of[model])
            terms += [Term(each, sample, model, weight / seeds[each.fold]) for each, sample in self._of[model].items()]
        return over_folds(terms, clustered)

    def confusion(self, model: str, threshold: Threshold) -> Confusion:
        if self.per_case:
            return self.per_case.confusion(model, threshold)
        own = self._of[model]
        return Confusion.total(own[training].confusion(model, threshold) for training in first_seeds(own))

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        curves = [curve for sample in self._of.get(model, {}).values() if (curve := sample.roc(model))]
        return mean_curve(curves) if curves else None

    def error_bound(self, model: str) -> float | None:
        bounds = (sample.error_bound(model) for sample in self._of.get(model, {}).values())
        return max((bound for bound in bounds if bound is not None), default=None)

    def groups(self, column: str) -> Mapping[str, Sample]:
        groups: dict[str, dict[TrainingEvidence, Sample]] = {}
        for training, part in self._parts.items():
            for group, sample in part.groups(column).items():
                groups.setdefault(group, {})[training] = sample
        return {group: FoldsSample(groups[group], self._sources) for group in sorted(groups, key=natural_key)}


class OutOfFold(Evidence):
    """`sources` names the trainings of each model, the leading model first. Others may come from other variants."""

    def __init__(self, roles: Roles, sources: Mapping[str, Sequence[TrainingEvidence]]) -> None:
        self.roles, self._sources = roles, sources
        self._trainings = list(dict.fromkeys(training for own in sources.values() for training in own))
        first = self._trainings[0]
        self.key = {"variant": first.variant, "fold": "all", "seed": "all"}
        self.scale, self.options, self.pools, self.method = first.scale, first.options, first.pools, first.method
        self.sites = sorted({site for each in self._trainings for site in each.sites}, key=natural_key)
        self.splits = [split for split in HELD_OUT if any(split in each.splits for each in self._trainings)]
        self.limits = list(dict.fromkeys(limit for each in self._trainings for limit in each.limits))
        if len(first_seeds(self._trainings)) > 1 and first.sample("test").per_case is None:
            self.limits.append(_FOLDS_UNSEEN)
        self._samples: dict[tuple[str, str], Sample] = {}

    def sample(self, split: str, site: str = POOLED) -> Sample:
        if (split, site) not in self._samples:
            parts = {training: training.sample(split, site) for training in self._trainings}
            self._samples[split, site] = FoldsSample(parts, self._sources)
        return self._samples[split, site]

    def withheld(self, split: str) -> Mapping[str, str]:
        found = {}
        for site in sorted({site for each in self._trainings for site in each.withheld(split)}, key=natural_key):
            reasons = {
                each.fold: each.withheld(split)[site] for each in self._trainings if site in each.withheld(split)
            }
            found[site] = f"{notes(*reasons.values())} in {len(reasons)} of {len(first_seeds(self._trainings))} folds"
        return found

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        each = [training.threshold(model, rule, site) for training in first_seeds(self._sources[model])]
        if lacking := [one.note for one in each if not one.by_fold]:
            return Threshold(note=f"in {len(lacking)} of {len(each)} folds, {lacking[0]}")
        return Threshold({fold: value for one in each for fold, value in one.by_fold.items()})

    def platt(self, model: str) -> Mapping[int, Platt]:
        return {each.fold: each.platt(model)[each.fold] for each in first_seeds(self._sources[model])}
