"""The questions that results ask of evidence, which is about one endpoint. Where there is no answer, it says why."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import expit

from fedmolar_analysis.evidence.samples import Sample, Threshold, join
from fedmolar_analysis.options import THRESHOLD_DATA, THRESHOLD_SPLITS, AnalysisOptions
from fedmolar_analysis.roles import DEFAULT, POOLED, Roles, home_of
from fedmolar_analysis.stats.calibration import Platt, Scale, logits_of, probabilities_of
from fedmolar_analysis.stats.estimates import Estimate, mean_over_sites, notes
from fedmolar_analysis.stats.thresholds import ThresholdCounts
from fedmolar_analysis.task import Endpoint

KEY = ("variant", "fold", "seed")
HELD_OUT = ("validation", "test")


@dataclass(frozen=True)
class OperatingPoint:
    """How a model's file turns a score into a call and a probability.

    Attributes:
        threshold: On the raw score, in its own units.
        slope: Of the Platt scaling.
        intercept: Likewise.
        note: Why any of them is None.
    """

    threshold: float | None = None
    slope: float | None = None
    intercept: float | None = None
    note: str = ""

    @classmethod
    def of(cls, threshold: Threshold, platt: Platt) -> OperatingPoint:
        """Put together one fold's `threshold` and `platt` scaling."""
        return cls(threshold.value, platt.slope, platt.intercept, notes(threshold.note, platt.note))


class Evidence(Protocol):
    """What can be known about one variant's models: in one training, or over all its folds and seeds.

    Attributes:
        key: The variant, fold and seed, as cells of a table.
        pools: False where no pool is sure to hold every site's cases, so that arms are ranked and tested within sites.
        method: What the report says of where the evidence came from.
        limits: What it says that the evidence cannot show.
        parts: With more than two classes, the evidence of each endpoint.
        frozen: Whether the models came with their thresholds and calibration, so that none is chosen here.
    """

    key: dict[str, Any]
    roles: Roles
    sites: list[str]
    splits: list[str]
    scale: Scale
    options: AnalysisOptions
    pools: bool
    method: str
    limits: list[str]
    parts: Mapping[Endpoint, Evidence] = {}
    frozen: bool = False

    @property
    def endpoints(self) -> list[Evidence]:
        """The evidence of each endpoint: with two classes, itself."""
        return list(self.parts.values()) or [self]

    def sample(self, split: str, site: str = POOLED) -> Sample:
        """Return the cases of a `split`, at one `site` or at all."""
        ...

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        """Return the `model`'s own threshold, or the one that another `rule`, or one `site`'s cases, would give it."""
        ...

    def platt(self, model: str) -> Mapping[int, Platt]:
        """Return the `model`'s calibration in each fold."""
        ...

    def folds_of(self, model: str) -> list[TrainingEvidence]:
        """Return the training of each fold that the `model`'s counts come from."""
        ...

    def probabilities(self, model: str, scores: np.ndarray) -> np.ndarray:
        """Return `scores` as metrics.csv judges them: calibrated only if the `model` came that way."""
        return self.calibrated(model, self.key["fold"], scores) if self.frozen else probabilities_of(scores, self.scale)

    def calibrated(self, model: str, fold: int, scores: np.ndarray | float) -> np.ndarray:
        """Return `scores` as the probabilities that the file of that `model` and `fold` gives."""
        fit, scores = self.platt(model)[fold], np.asarray(scores, float)
        if fit.slope is None or fit.intercept is None:
            return probabilities_of(scores, self.scale)
        return expit(fit.slope * logits_of(scores, self.scale) + fit.intercept)

    def withheld(self, split: str) -> Mapping[str, str]:
        """Return the sites that kept a `split` back, with their reasons."""
        return {}

    def by_site(self, split: str) -> Iterator[tuple[str, Sample]]:
        """Yield each site that has results on a `split`, with its sample."""
        return ((site, sample) for site in self.sites if (sample := self.sample(split, site)).models)

    def site_aucs(self, arm: str, split: str = "test") -> dict[str, Estimate]:
        """Return an `arm`'s AUC on a `split`, by site, where it was scored. The local arm is each site's own model."""
        found = ((site, sample, self.roles.model_at(arm, site)) for site, sample in self.by_site(split))
        return {site: sample.auc(model) for site, sample, model in found if model in sample.models}

    def site_differences(
        self, first: str, second: str, split: str = "test", clustered: bool = True
    ) -> dict[str, Estimate]:
        """Return the arm `first` minus `second` on a `split`, by site, where both were scored."""
        found = {}
        for site, sample in self.by_site(split):
            one, other = (self.roles.model_at(arm, site) for arm in (first, second))
            if one in sample.models and other in sample.models:
                found[site] = sample.difference(one, other, clustered)
        return found


class TrainingEvidence(Evidence):
    """The evidence of one variant, fold and seed. It fits each threshold and calibration once, never on test data."""

    parts: Mapping[Endpoint, TrainingEvidence]

    def __init__(self, variant: str, fold: int, seed: int, roles: Roles, options: AnalysisOptions) -> None:
        self.variant, self.fold, self.seed, self.roles, self.options = variant, fold, seed, roles, options
        self.key = {"variant": variant, "fold": fold, "seed": seed}
        self.name = ("" if variant == DEFAULT else f"variant {variant}, ") + f"fold {fold}, seed {seed}"
        self._thresholds: dict[tuple[str, str, str], Threshold] = {}
        self._platts: dict[str, Platt] = {}
        self._given: dict[str, Threshold] = {}

    def with_operating_points(self, points: Mapping[str, OperatingPoint]) -> Self:
        """Return the same evidence about finished models, which keep their `points` and are each other's peers."""
        given = copy.copy(self)
        given.frozen, given.roles = True, Roles(other=tuple(points), most_featured=len(points))
        given.parts = {one: part.with_operating_points(points) for one, part in self.parts.items()}
        given._platts, given._given = {}, {}
        for model, point in points.items():
            note = "the model has no calibration" if point.slope is None else ""
            given._platts[model] = Platt(point.slope, point.intercept, note)
            known = {} if point.threshold is None else {self.fold: point.threshold}
            given._given[model] = Threshold(known, "" if known else "the model has no threshold")
        return given

    def folds_of(self, model: str) -> list[TrainingEvidence]:
        """Return the one training, whatever the `model`."""
        return [self]

    def operating_point(self, model: str) -> OperatingPoint:
        """Return what the `model`'s file gets, which is what the report shows."""
        return OperatingPoint.of(self.threshold(model), self.platt(model)[self.fold])

    def threshold_counts(self, model: str, site: str = POOLED) -> ThresholdCounts | None:
        """Count the `model`'s calls on the cases of a `site` that may choose a threshold, if there are any."""
        splits = THRESHOLD_SPLITS[self.options.threshold_data]
        return join([self.sample(split, site) for split in splits]).threshold_counts(model)

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        """Choose on a local `model`'s own site, and for the others on every site."""
        if self.frozen:
            return self._given[model]
        key = model, rule or self.options.threshold_rule, site or home_of(model) or POOLED
        if key not in self._thresholds:
            data = THRESHOLD_DATA[self.options.threshold_data]
            self._thresholds[key] = self._choose(self.threshold_counts(model, key[2]), key[1], data)
        return self._thresholds[key]

    def platt(self, model: str) -> Mapping[int, Platt]:
        """Fit on validation cases: for a local `model`, those of its own site."""
        if model not in self._platts:
            self._platts[model] = self.sample("validation", home_of(model) or POOLED).platt(model, self.scale)
        return {self.fold: self._platts[model]}

    def _choose(self, counts: ThresholdCounts | None, rule: str, data: str) -> Threshold:
        """`data` says in a word which cases were counted."""
        if counts is None:
            return Threshold(note=f"no {data} cases to choose a threshold on")
        threshold, problem = counts.choose(rule, self.options.sensitivity)
        if threshold is None or problem:
            return Threshold(note=f"no threshold, since on the {data} cases {problem}")
        return Threshold({self.fold: threshold})


def first_seeds(trainings: Sequence[TrainingEvidence]) -> list[TrainingEvidence]:
    """Return one of the `trainings` for each fold, in order of fold: the one with the lowest seed."""
    return list({each.fold: each for each in sorted(trainings, key=lambda each: (each.fold, -each.seed))}.values())


def out_of_fold_point(trainings: Sequence[TrainingEvidence], model: str, sites: Sequence[str]) -> OperatingPoint:
    """Fit a threshold and calibration on test cases, for a model that is not then judged by them.

    That is a model of all the data after cross-validation, or the recalibrated copy of a validated one.

    Args:
        trainings: The folds. Each case has the score of the first fold that tested it.
        model: Whose scores to take.
        sites: Whose cases to take. With none, all are taken.
    """
    first = trainings[0]
    cases = join([each.sample("test", site) for each in first_seeds(trainings) for site in sites or [POOLED]])
    threshold = first._choose(cases.threshold_counts(model), first.options.threshold_rule, "test")
    return OperatingPoint.of(threshold, cases.platt(model, first.scale)) if cases.binary else OperatingPoint()


def over_sites(by_site: Mapping[str, Estimate]) -> Estimate:
    """Return the mean of one estimate for each site in `by_site`, with equal weights."""
    return mean_over_sites(list(by_site.values()))
