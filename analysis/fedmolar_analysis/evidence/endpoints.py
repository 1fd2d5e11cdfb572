"""Evidence about more than two classes: that of each endpoint, seen together. Its AUC is the mean of theirs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.out_of_fold import over_shared_cases
from fedmolar_analysis.evidence.protocol import TrainingEvidence
from fedmolar_analysis.evidence.samples import Sample, Term, join
from fedmolar_analysis.roles import POOLED, natural_key
from fedmolar_analysis.stats.estimates import Estimate, mean_of_independent
from fedmolar_analysis.task import Endpoint, Task

_LEAST_NOISY = 10  # Fewer patients than this, by a noisy count, may be mostly noise.


def over_endpoints(task: Task, by_endpoint: Sequence[Sequence[TrainingEvidence]]) -> list[TrainingEvidence]:
    """Return the evidence of each training of a `task`, from the same trainings' evidence `by_endpoint`."""
    if task.binary:
        return list(by_endpoint[0])
    # Left out of every fold alike, so that the folds' means are of the same thing.
    rare = [one for one, own in zip(task.endpoints, by_endpoint, strict=True) if any(map(_has_too_few, own))]
    return [_Endpoints(dict(zip(task.endpoints, own, strict=True)), rare) for own in zip(*by_endpoint, strict=True)]


def _has_too_few(training: TrainingEvidence) -> bool:
    if (tested := training.sample("test")).noisy:
        return min(tested.positives, tested.cases - tested.positives) < _LEAST_NOISY
    return training.pools and bool(tested.ranked) and tested.auc(tested.ranked[0]).variance is None


class _MeanSample(Sample):
    """The same cases under each endpoint. The mean leaves out the `rare` ones, and any that cannot be tested here."""

    binary = False

    def __init__(self, parts: Mapping[Endpoint, Sample], rare: Collection[Endpoint]) -> None:
        self._parts, self._rare, fullest = parts, rare, max(parts.values(), key=lambda part: part.cases)
        self.models, self.ranked, self.reasons = fullest.models, fullest.ranked, fullest.reasons
        self.cases, self.ranked_cases, self.ranked_sites = fullest.cases, fullest.ranked_cases, fullest.ranked_sites
        self.patients_repeat, self.noisy = fullest.patients_repeat, fullest.noisy

    def joined(self, others: Sequence[_MeanSample]) -> _MeanSample:
        parts = {one: join([each._parts[one] for each in (self, *others)]) for one in self._parts}
        return _MeanSample(parts, self._rare)

    def has_scores_of(self, model: str) -> bool:
        return any(part.has_scores_of(model) for part in self._parts.values())

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        each = {one: part.contrast(weights, clustered) for one, part in self._parts.items()}
        return self._mean(each, [Term(0, 0, self, model, weight) for model, weight in weights.items()], clustered)

    def joint(self, terms: Sequence[Term], clustered: bool = True) -> Estimate:
        each = {one: part.joint(_under(one, terms), clustered) for one, part in self._parts.items()}
        return self._mean(each, terms, clustered)

    def _mean(self, each: Mapping[Endpoint, Estimate], terms: Sequence[Term], clustered: bool) -> Estimate:
        kept = {one: found for one, found in each.items() if found.variance is not None and one not in self._rare}
        reasons = [
            f"the mean is without {one.positive}, which has too few cases to test or to share"
            for one in each
            if one not in kept
        ]
        if not kept:
            return Estimate.missing(*(reason for found in each.values() for reason in found.reasons))
        parts = list(kept.values())
        mean = mean_of_independent(parts, *reasons, *(reason for found in parts for reason in found.reasons))
        if limits := [found.limits for found in parts if found.limits]:  # With no covariance, they may all err one way.
            mean = replace(mean, limits=tuple(np.mean(limits, axis=0).tolist()))
        return over_shared_cases(mean, parts, [term for one in kept for term in _under(one, terms)], clustered)

    def influence(self, model: str, clustered: bool) -> pd.Series | None:
        each = (part.influence(model, clustered) for one, part in self._parts.items() if one not in self._rare)
        known = [part for part in each if part is not None]
        return pd.concat(known) / len(known) if known else None

    def groups(self, column: str) -> Mapping[str, Sample]:
        each = {one: part.groups(column) for one, part in self._parts.items()}
        names = next(iter(each.values()))
        return {name: _MeanSample({one: own[name] for one, own in each.items()}, self._rare) for name in names}


def _under(endpoint: Endpoint, terms: Sequence[Term]) -> list[Term]:
    return [
        term._replace(sample=term.sample._parts[endpoint]) for term in terms if isinstance(term.sample, _MeanSample)
    ]


class _Endpoints(TrainingEvidence):
    """One training. Thresholds and calibration belong to its `parts`."""

    def __init__(self, parts: Mapping[Endpoint, TrainingEvidence], rare: Collection[Endpoint]) -> None:
        fullest = max(parts.values(), key=lambda part: len(part.roles.models))
        super().__init__(fullest.variant, fullest.fold, fullest.seed, fullest.roles, fullest.options)
        self.parts, self._rare, self.splits, self.scale = parts, rare, fullest.splits, fullest.scale
        self.pools, self.method = fullest.pools, fullest.method
        self.limits = list(dict.fromkeys(limit for part in parts.values() for limit in part.limits))
        self.sites = sorted({site for part in parts.values() for site in part.sites}, key=natural_key)

    def sample(self, split: str, site: str = POOLED) -> Sample:
        return _MeanSample({one: part.sample(split, site) for one, part in self.parts.items()}, self._rare)

    def withheld(self, split: str) -> Mapping[str, str]:
        first, *others = (part.withheld(split) for part in self.parts.values())
        return {site: reason for site, reason in first.items() if all(site in other for other in others)}
