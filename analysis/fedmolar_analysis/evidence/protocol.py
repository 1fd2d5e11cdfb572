"""The questions that results ask of evidence. Where one cannot be answered, the answer says why."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from fedmolar_analysis.options import THRESHOLD_DATA, AnalysisOptions
from fedmolar_analysis.roles import DEFAULT, POOLED, Roles, home_of
from fedmolar_analysis.stats.calibration import Platt, Scale, logits_of, probabilities_of
from fedmolar_analysis.stats.estimates import Estimate, mean_of_independent, notes
from fedmolar_analysis.stats.roc import AUC_BOUNDS
from fedmolar_analysis.stats.thresholds import Confusion, ThresholdCounts

if TYPE_CHECKING:
    from fedmolar_analysis.evidence.cases import CaseSample

KEY = ("variant", "fold", "seed")
HELD_OUT = ("validation", "test")
NOT_SCORED = "a model was not scored on all of these cases"
UNPAIRED = "the two were scored on different cases, so they cannot be paired"
OVERLAP = "some cases are in more than one fold, so AUCs have no intervals"
NEEDS_CASES = "needs per-case scores, which stayed at the sites"
_BOUNDED = "summaries hold no covariance between trainings, so the interval is the widest that they allow"


@dataclass(frozen=True)
class Threshold:
    """A model's threshold on the raw score in each fold, or none and the reason."""

    by_fold: Mapping[int, float] = field(default_factory=dict)
    note: str = ""

    @property
    def value(self) -> float | None:
        """The threshold, where there is just one."""
        return next(iter(self.by_fold.values())) if len(self.by_fold) == 1 else None


class Term(NamedTuple):
    """One AUC in a weighted sum of AUCs that may span several trainings."""

    training: TrainingEvidence
    sample: Sample
    model: str
    weight: float


class Sample:
    """The cases of one split, at one site or pooled. This base class is the sample of which nothing is known.

    Counts at a threshold are known for `models` on all the `cases`. AUCs are known for `ranked`, on the `ranked_cases`
    of `ranked_sites`, which are fewer where some sites sent no histograms. `note` says what the sample lacks.
    `counted_twice` is True where the counts hold some cases once for each fold.
    """

    models: Sequence[str] = ()
    ranked: Sequence[str] = ()
    cases = positives = ranked_cases = ranked_sites = 0
    patients_repeat = counted_twice = False
    note = ""

    @property
    def per_case(self) -> CaseSample | None:
        """Single cases, which calibration and the clustered intervals of proportions need."""
        return None

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        """A weighted sum of AUCs. Its variance is clustered where patients repeat, unless `clustered` is False."""
        return Estimate(None, note="there are no results for these cases")

    def confusion(self, model: str, threshold: Threshold) -> Confusion:
        """For one of `models`, at a threshold that the same evidence gave."""
        raise NotImplementedError

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        """False and true positive rates."""
        return None

    def error_bound(self, model: str) -> float | None:
        """How far binning can have moved the AUC."""
        return None

    def groups(self, column: str) -> Mapping[str, Sample]:
        """The cases by the values of a column."""
        return {}

    def has_scores_of(self, model: str) -> bool:
        """Whether the model can be a `Term`, if only on some of the cases."""
        return model in self.ranked

    def joint(self, terms: Sequence[Term], clustered: bool = True) -> Estimate:
        """A weighted sum of AUCs from several trainings of one fold, whose samples are like this one.

        With no covariance between the samples, their standard errors add: no correlation gives a larger one.
        """
        weights: dict[Sample, dict[str, float]] = {}
        for term in terms:
            weights.setdefault(term.sample, {})[term.model] = term.weight
        parts = [sample.contrast(own, clustered) for sample, own in weights.items()]
        values = [part.value for part in parts if part.value is not None]
        if len(parts) == 1 or len(values) < len(parts):
            return min(parts, key=lambda part: part.value is not None)
        errors = [max(part.variance, 0) ** 0.5 for part in parts if part.variance is not None]
        if len(errors) < len(parts):
            return Estimate(sum(values), note=notes(*(part.note for part in parts)))
        return Estimate(sum(values), sum(errors) ** 2, _BOUNDED if any(errors) else "")

    def auc(self, *models: str, clustered: bool = True) -> Estimate:
        """One model's AUC, or the mean AUC of several."""
        return replace(self.contrast(dict.fromkeys(models, 1 / len(models)), clustered), bounds=AUC_BOUNDS)

    def difference(self, first: str, second: str, clustered: bool = True) -> Estimate:
        return self.contrast({first: 1, second: -1}, clustered)


class Evidence(Protocol):
    """What can be known about one variant's models: in one training, or over all its folds and seeds.

    `pools` is False where no pool is sure to hold every site's cases, so that arms are ranked and tested within sites.
    `method` and `limits` are what the report says of where the evidence came from. `frozen` is True where the models
    came with their thresholds and calibration, so that none is chosen here.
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
    frozen: bool = False

    def sample(self, split: str, site: str = POOLED) -> Sample: ...

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        """The model's own threshold, or the one that another rule, or one site's cases alone, would give it."""
        ...

    def platt(self, model: str) -> Mapping[int, Platt]:
        """The model's calibration in each fold."""
        ...

    def probabilities(self, model: str, scores: np.ndarray) -> np.ndarray:
        """What metrics.csv takes for the model's probabilities."""
        return probabilities_of(scores, self.scale)

    def calibrated(self, model: str, fold: int, scores: np.ndarray | float) -> np.ndarray:
        """Scores as the probabilities that the model's file gives: after its Platt scaling, if it has one."""
        fit, scores = self.platt(model)[fold], np.asarray(scores, float)
        if fit.slope is None or fit.intercept is None:
            return probabilities_of(scores, self.scale)
        return expit(fit.slope * logits_of(scores, self.scale) + fit.intercept)

    def withheld(self, split: str) -> Mapping[str, str]:
        """The sites that kept a split back, with their reasons."""
        return {}

    def by_site(self, split: str) -> Iterator[tuple[str, Sample]]:
        return ((site, sample) for site in self.sites if (sample := self.sample(split, site)).models)

    def site_aucs(self, arm: str, split: str = "test") -> dict[str, Estimate]:
        """By site, where the arm was scored. The local arm is each site's own model."""
        found = ((site, sample, self.roles.model_at(arm, site)) for site, sample in self.by_site(split))
        return {site: sample.auc(model) for site, sample, model in found if model in sample.models}

    def site_differences(
        self, first: str, second: str, split: str = "test", clustered: bool = True
    ) -> dict[str, Estimate]:
        """One arm minus another, by site, where both were scored."""
        found = {}
        for site, sample in self.by_site(split):
            one, other = (self.roles.model_at(arm, site) for arm in (first, second))
            if one in sample.models and other in sample.models:
                found[site] = sample.difference(one, other, clustered)
        return found


class TrainingEvidence(Evidence):
    """The evidence of one variant, fold and seed. It chooses each threshold once, and never on test data."""

    def __init__(self, variant: str, fold: int, seed: int, roles: Roles, options: AnalysisOptions) -> None:
        self.variant, self.fold, self.seed, self.roles, self.options = variant, fold, seed, roles, options
        self.key = {"variant": variant, "fold": fold, "seed": seed}
        self.name = ("" if variant == DEFAULT else f"variant {variant}, ") + f"fold {fold}, seed {seed}"
        self._thresholds: dict[tuple[str, str, str], Threshold] = {}

    def threshold_counts(self, model: str, site: str = POOLED) -> ThresholdCounts | None:
        """The counts on the data that may choose a threshold, if there are any."""
        raise NotImplementedError

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        # A local model has only its own site's data to go on; the others have every site's.
        key = model, rule or self.options.threshold_rule, site or home_of(model) or POOLED
        if key not in self._thresholds:
            counts, data = self.threshold_counts(model, key[2]), THRESHOLD_DATA[self.options.threshold_data]
            self._thresholds[key] = choose_on(counts, data, key[1], self.options, self.fold)
        return self._thresholds[key]


def choose_on(counts: ThresholdCounts | None, data: str, rule: str, options: AnalysisOptions, fold: int) -> Threshold:
    """`data` says in a word which cases were counted."""
    if counts is None:
        return Threshold(note=f"no {data} cases to choose a threshold on")
    choice = counts.choose(rule, options.sensitivity)
    if choice.threshold is None or choice.at_chance:
        return Threshold(note=f"no threshold, since on the {data} cases {choice.problem}")
    return Threshold({fold: choice.threshold})


def over_sites(by_site: Mapping[str, Estimate]) -> Estimate:
    """The mean of one estimate for each site, with equal weights."""
    mean = mean_of_independent([each for each in by_site.values() if OVERLAP not in each.note])
    repeated = [site for site, each in by_site.items() if OVERLAP in each.note]
    if repeated and len(repeated) == len(by_site):
        return replace(mean, note=OVERLAP)
    left_out = f"without {', '.join(repeated)}, whose cases are in several folds" if repeated else ""
    bounded = any(_BOUNDED in each.note for each in by_site.values())
    return replace(mean, note=notes(mean.note, left_out, _BOUNDED if bounded else ""))
