"""Evidence over all the folds and seeds of a variant, of whatever kind each training's is.

An AUC is the mean over folds and seeds, and each case counts once in its variance. Counts and probabilities are those
of the first seed, with each case under the threshold and calibration of the first fold that held it out.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.protocol import HELD_OUT, Evidence, TrainingEvidence, first_seeds
from fedmolar_analysis.evidence.samples import NOT_SCORED, CaseSample, Sample, Term, Threshold, join
from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.roles import POOLED, Roles, natural_key
from fedmolar_analysis.stats.calibration import Platt
from fedmolar_analysis.stats.estimates import Estimate, Reason, mean_of_independent, notes
from fedmolar_analysis.stats.roc import mean_curve
from fedmolar_analysis.stats.thresholds import ThresholdCounts


def over_folds(terms: Sequence[Term], clustered: bool = True) -> Estimate:
    """Return the mean over folds of each fold's weighted sum of AUCs.

    Args:
        terms: The AUCs of all folds, with weights that add up alike in each.
        clustered: Whether the variance is by patient.
    """
    folds = grouped((term.fold, term) for term in sorted(terms, key=lambda term: term.fold))
    each = [(own, own[0].sample.joint(own, clustered)) for own in folds.values()]
    # A fold that lacks a model would weigh the others differently.
    weights = [np.array([term.weight for term in own]) for own in folds.values()]
    uneven = len({(round(own.sum(), 9), round(abs(own).sum(), 9)) for own in weights}) > 1
    if uneven or any(Reason.UNPAIRED in part.reasons for _, part in each):
        return Estimate.missing(Reason.UNPAIRED)
    reasons = [reason for _, part in each for reason in part.reasons]
    if not (known := [(own, part) for own, part in each if part.value is not None]):
        return Estimate.missing(*reasons or ["no cases"])
    left_out = f"{len(each) - len(known)} of {len(each)} folds left out for having one class"
    parts = [part for _, part in known]
    mean = mean_of_independent(parts, *(left_out if reason is Reason.ONE_CLASS else reason for reason in reasons))
    if mean.variance is None or not share_cases([own[0].sample for own, _ in known]):
        return mean
    return over_shared_cases(mean, parts, [term for own, _ in known for term in own], clustered)


def over_shared_cases(mean: Estimate, parts: Sequence[Estimate], terms: Sequence[Term], clustered: bool) -> Estimate:
    """Give a `mean` of `parts` that share cases its variance. Theirs do not add: a case's errors in all of them do.

    `terms` are the AUCs of all the parts. The variance is by patient if `clustered`.
    """
    mean = replace(mean, patients=parts[0].patients)
    errors = [term.weight * own for term in terms if (own := term.sample.influence(term.model, clustered)) is not None]
    if errors:
        totals = pd.concat(errors).groupby(level=0, sort=False).sum() / len(parts)
        return replace(mean, variance=float(totals @ totals))
    error = sum(part.standard_error or 0 for part in parts) / len(parts)
    return replace(mean, variance=error**2, reasons=(*mean.reasons, Reason.WIDEST) if error else mean.reasons)


def share_cases(folds: Sequence[Sample]) -> bool:
    """Say whether a case is in two of the samples, one from each of the `folds` in order."""
    if len(folds) > 1 and (ids := [cases.ids for sample in folds if (cases := sample.per_case)]):
        return not ids[0].append(ids[1:]).is_unique
    return join(folds).cases < sum(sample.cases for sample in folds)


class _FoldsSample(Sample):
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
        self._joined: dict[tuple[TrainingEvidence, ...], Sample] = {}
        leading = next(iter(self._of.values()), {}) or self._parts
        self._whole = whole = self._once(leading)
        self.cases, self.positives, self.ranked_cases = whole.cases, whole.positives, whole.ranked_cases
        self.counted_twice, self.independent_share, self.binary = (
            whole.counted_twice,
            whole.independent_share,
            whole.binary,
        )
        folds = [leading[training] for training in first_seeds(list(leading))]
        self.patients_repeat = any(part.patients_repeat for part in folds)
        self.ranked_sites = max((part.ranked_sites for part in folds), default=0)
        self.reasons = tuple(reason for part in folds for reason in part.reasons)
        if self.per_case:
            self.models = [model for model in self.models if model in self.per_case.models]

    def _once(self, samples: Mapping[TrainingEvidence, Sample]) -> Sample:
        """The first seed's cases, each counted once. Models of one variant share the result."""
        if (firsts := tuple(first_seeds(list(samples)))) not in self._joined:
            self._joined[firsts] = join([samples[training] for training in firsts])
        return self._joined[firsts]

    @cached_property
    def per_case(self) -> CaseSample | None:
        if (whole := self._whole.per_case) is None:
            return None
        found = {model: self._once(own).per_case for model, own in self._of.items()}
        # A model from another variant, or one that lacks a fold, may have other cases.
        alike = {model: own for model, own in found.items() if own and own.ids.equals(whole.ids)}
        return CaseSample(
            whole.table, {model: own.scores[model] for model, own in alike.items() if model in own.scores}
        )

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        if not weights.keys() <= set(self.ranked):
            return Estimate.missing(
                *next(iter(self._parts.values()), Sample()).contrast(weights).reasons or [NOT_SCORED]
            )
        seeds = Counter((model, each.fold) for model in weights for each in self._of[model])
        terms = [
            Term(each.fold, each.seed, sample, model, weight / seeds[model, each.fold])
            for model, weight in weights.items()
            for each, sample in self._of[model].items()
        ]
        return over_folds(terms, clustered)

    def confusion(self, model: str, threshold: Threshold) -> dict[str, Any]:
        return self._once(self._of[model]).confusion(model, threshold)

    def threshold_counts(self, model: str) -> ThresholdCounts | None:
        return self._once(self._of[model]).threshold_counts(model)

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        curves = [curve for sample in self._of.get(model, {}).values() if (curve := sample.roc(model))]
        return mean_curve(curves) if curves else None

    def error_bound(self, model: str) -> float | None:
        bounds = (sample.error_bound(model) for sample in self._of.get(model, {}).values())
        return max((bound for bound in bounds if bound is not None), default=None)

    def groups(self, column: str) -> Mapping[str, Sample]:
        groups = grouped(
            (name, (training, sample))
            for training, part in self._parts.items()
            for name, sample in part.groups(column).items()
        )
        return {name: _FoldsSample(dict(groups[name]), self._sources) for name in sorted(groups, key=natural_key)}


class OutOfFold(Evidence):
    """The evidence of several trainings as one.

    Args:
        roles: Of the models in `sources`.
        sources: The trainings of each model, the leading model first. Others may come from other variants.
    """

    def __init__(self, roles: Roles, sources: Mapping[str, Sequence[TrainingEvidence]]) -> None:
        self.roles, self._sources = roles, sources
        self._trainings = list(dict.fromkeys(training for own in sources.values() for training in own))
        first = self._trainings[0]
        self.key = {"variant": first.variant, "fold": "all", "seed": "all"}
        self.scale, self.options, self.pools, self.method = first.scale, first.options, first.pools, first.method
        self.sites = sorted({site for each in self._trainings for site in each.sites}, key=natural_key)
        self.splits = [split for split in HELD_OUT if any(split in each.splits for each in self._trainings)]
        self.limits = list(dict.fromkeys(limit for each in self._trainings for limit in each.limits))
        self._samples: dict[tuple[str, str], Sample] = {}
        self.parts = {
            one: OutOfFold(roles, {model: [each.parts[one] for each in own] for model, own in sources.items()})
            for one in first.parts
        }

    def folds_of(self, model: str) -> list[TrainingEvidence]:
        """Return the `model`'s trainings of the first seed."""
        return first_seeds(self._sources[model])

    def sample(self, split: str, site: str = POOLED) -> Sample:
        """Return the cases that any fold has in that `split`, at one `site` or at all."""
        if (split, site) not in self._samples:
            parts = {training: training.sample(split, site) for training in self._trainings}
            self._samples[split, site] = _FoldsSample(parts, self._sources)
        return self._samples[split, site]

    def withheld(self, split: str) -> Mapping[str, str]:
        """Return the sites that kept a `split` back, with their reasons and in how many folds."""
        reasons: dict[str, dict[int, str]] = {}
        for training in self._trainings:
            for site, reason in training.withheld(split).items():
                reasons.setdefault(site, {})[training.fold] = reason
        folds, sites = len(first_seeds(self._trainings)), sorted(reasons, key=natural_key)
        return {site: f"{notes(*reasons[site].values())} in {len(reasons[site])} of {folds} folds" for site in sites}

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        """Return the `model`'s threshold in every fold, or none if a fold has none."""
        each = [training.threshold(model, rule, site) for training in self.folds_of(model)]
        if lacking := [one.note for one in each if not one.by_fold]:
            return Threshold(note=f"in {len(lacking)} of {len(each)} folds, {lacking[0]}")
        return Threshold({fold: value for one in each for fold, value in one.by_fold.items()})

    def platt(self, model: str) -> Mapping[int, Platt]:
        """Return the `model`'s calibration in every fold."""
        return {each.fold: each.platt(model)[each.fold] for each in self.folds_of(model)}
