"""A sample is the cases of one split, at one site or pooled. Here are its questions, and single cases' answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.roles import LOCAL, home_of, natural_key
from fedmolar_analysis.stats.calibration import Platt, Scale, logits_of, platt_scaling
from fedmolar_analysis.stats.estimates import Estimate, Reason
from fedmolar_analysis.stats.roc import Aucs, estimate_aucs, patients_by_class, placements, roc_curve
from fedmolar_analysis.stats.thresholds import ThresholdCounts, confusion_of_calls
from fedmolar_analysis.task import CLASS

NOT_SCORED = "a model was not scored on all of these cases"
NEEDS_CASES = "needs per-case scores, which stayed at the sites"
RANKS_ONLY = "the scores are not probabilities, so only their order is used"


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

    fold: int
    seed: int
    sample: Sample
    model: str
    weight: float


class Sample:
    """The cases of one split, as one endpoint sees them. This base class is the sample of which nothing is known.

    Attributes:
        models: Those whose counts at a threshold are known on all the `cases`, of which `positives` answer yes.
        ranked: Those whose AUCs are known, on the `ranked_cases` of `ranked_sites`. These are fewer where some sites
            sent no histograms.
        patients_repeat: Whether a patient has several cases.
        independent_share: Where only counts are known, the patients for each case. None if they repeat, uncounted.
        counted_twice: Whether counts at a threshold would hold some cases once for each fold.
        noisy: Whether its counts are of patients, and hold the noise of differential privacy.
        binary: False for the mean over several endpoints, which has AUCs but no `positives` and no thresholds.
        reasons: What the sample lacks.
    """

    models: Sequence[str] = ()
    ranked: Sequence[str] = ()
    cases = positives = ranked_cases = ranked_sites = 0
    patients_repeat = counted_twice = noisy = False
    independent_share: float | None = 1.0
    binary = True
    reasons: tuple[str, ...] = ()

    @property
    def per_case(self) -> CaseSample | None:
        """Single cases, which calibration and the clustered intervals of proportions need."""
        return None

    def joined(self, others: Sequence[Self]) -> Self:
        """Return these cases with those of `others`, such as later folds. A case counts once, where it comes first."""
        raise NotImplementedError

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        """Return the sum of AUCs under `weights` by model. Its variance is by patient, unless not `clustered`."""
        if not weights.keys() <= set(self.ranked):
            return Estimate.missing(NOT_SCORED if self.cases else "there are no results for these cases")
        aucs = self.aucs(clustered and self.patients_repeat, paired=len(weights) > 1)
        return aucs.contrast([weights.get(model, 0) for model in self.ranked])

    def aucs(self, clustered: bool, paired: bool) -> Aucs:
        """Return those of the `ranked` models, by patient if `clustered`. Only a `paired` use needs covariances."""
        raise NotImplementedError

    def confusion(self, model: str, threshold: Threshold) -> dict[str, Any]:
        """Return the counts and metrics of a `model` of `models`, at a `threshold` that the same evidence gave."""
        raise NotImplementedError

    def noise(self, threshold: Threshold) -> dict[str, float]:
        """Return the variance of the noise in each count of `confusion` at this `threshold`."""
        return dict.fromkeys(("tp", "fp", "tn", "fn"), 0.0)

    def threshold_counts(self, model: str) -> ThresholdCounts | None:
        """Count the `model`'s calls at every candidate threshold, by site. None where it scored no case."""
        return None

    def platt(self, model: str, scale: Scale) -> Platt:
        """Fit Platt scaling to the `model`'s scores, which are on that `scale`."""
        return Platt(note=f"Platt scaling {NEEDS_CASES}")

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the `model`'s false and true positive rates, where they are known."""
        return None

    def error_bound(self, model: str) -> float | None:
        """Return how far binning can have moved the `model`'s AUC, where its scores were binned."""
        return None

    def groups(self, column: str) -> Mapping[str, Sample]:
        """Part the cases by the values of a `column`."""
        return {}

    def influence(self, model: str, clustered: bool) -> pd.Series | None:
        """Return each case's part in the error of the `model`'s AUC, by patient or, unless `clustered`, by case.

        Added up by index, and then squared and summed, they give the variance. None without single cases.
        """
        return None

    def has_scores_of(self, model: str) -> bool:
        """Say whether the `model` can be a `Term`, if only on some of the cases."""
        return model in self.ranked

    def joint(self, terms: Sequence[Term], clustered: bool = True) -> Estimate:
        """Like `contrast`, for `terms` from several trainings of one fold, whose samples are like this one.

        With no covariance between the samples, their standard errors add: no correlation gives a larger one.
        """
        weights = grouped((term.sample, (term.model, term.weight)) for term in terms)
        parts = [sample.contrast(dict(own), clustered) for sample, own in weights.items()]
        values = [part.value for part in parts if part.value is not None]
        if len(parts) == 1 or len(values) < len(parts):
            return min(parts, key=lambda part: part.value is not None)
        errors = [part.standard_error or 0 for part in parts if part.variance is not None]
        if len(errors) < len(parts):
            return Estimate(sum(values), reasons=tuple(reason for part in parts for reason in part.reasons))
        patients = parts[0].patients if all(part.patients for part in parts) else None
        return Estimate(sum(values), sum(errors) ** 2, (Reason.WIDEST,) if any(errors) else (), patients=patients)

    def auc(self, *models: str, clustered: bool = True) -> Estimate:
        """Return one model's AUC, or the mean AUC of several `models`."""
        return self.contrast(dict.fromkeys(models, 1 / len(models)), clustered)

    def difference(self, first: str, second: str, clustered: bool = True) -> Estimate:
        """Return the AUC of the model `first` minus that of `second`."""
        return self.contrast({first: 1, second: -1}, clustered)


def join(samples: Sequence[Sample]) -> Sample:
    """Return the cases of all these `samples`, which are of one kind, each counted once."""
    first, *others = [sample for sample in samples if sample.cases] or [Sample()]
    return first.joined(others) if others else first


class CaseSample(Sample):
    """Single cases: each one's label, and its score under every model.

    Args:
        table: A row for each case. Besides the predictions' own columns it has `fold`, and `_case` and `_patient`,
            which are unique over sites.
        scores: By model, a value for each row, which is NaN where the model gave none.

    Attributes:
        patient_numbers: Each case's patient, numbered from 0.
        patients: The same where patients repeat, and else None, as the statistics take them.
    """

    def __init__(self, table: pd.DataFrame, scores: Mapping[str, np.ndarray]) -> None:
        self.table, self.scores, self.labels = table, scores, table["label"].to_numpy(int)
        self.cases = self.ranked_cases = len(table)
        self.positives, self.ranked_sites = int(self.labels.sum()), table["site"].nunique()
        self.models = self.ranked = [name for name, own in scores.items() if len(own) and not np.isnan(own).any()]
        self.patient_numbers, distinct = pd.factorize(table["_patient"])
        self.patients_repeat = len(distinct) < len(table)
        self.patients = self.patient_numbers if self.patients_repeat else None
        self._aucs: dict[bool, Aucs] = {}

    @property
    def per_case(self) -> CaseSample:
        """The sample itself."""
        return self

    @cached_property
    def ids(self) -> pd.Index:
        """What tells each case from all others, at every site."""
        return pd.Index(self.table["_case"])

    @property
    def classes(self) -> np.ndarray:
        """Each case's label among all the task's classes."""
        return self.table.get(CLASS, self.table["label"]).to_numpy(int)

    def only(self, rows: np.ndarray) -> CaseSample:
        """Return the cases that the mask `rows` picks."""
        return CaseSample(self.table[rows], {model: scores[rows] for model, scores in self.scores.items()})

    def joined(self, others: Sequence[CaseSample]) -> CaseSample:
        """Keep the models that `others` have too."""
        parts = [self, *others]
        table = pd.concat([part.table for part in parts], ignore_index=True)
        models = [model for model in self.scores if all(model in part.scores for part in others)]
        joined = CaseSample(table, {model: np.concatenate([part.scores[model] for part in parts]) for model in models})
        return joined.only(~joined.ids.duplicated())

    def called(self, model: str, threshold: Threshold) -> np.ndarray:
        """Say of each case whether the `model` calls it positive, at its own fold's `threshold`."""
        each_case = pd.Series(threshold.by_fold, dtype=float).loc[self.table["fold"]]
        return self.scores[model] >= each_case.to_numpy()

    def confusion(self, model: str, threshold: Threshold) -> dict[str, Any]:
        """Count each case at its own fold's `threshold`."""
        return confusion_of_calls(self.labels, self.called(model, threshold))

    def aucs(self, clustered: bool, paired: bool) -> Aucs:
        """Compute the covariance of all models once, `clustered` or not, whether or not it is for a `paired` use."""
        if clustered not in self._aucs:
            scores = np.column_stack([self.scores[model] for model in self.models])
            self._aucs[clustered] = estimate_aucs(self.labels, scores, self.patients if clustered else None)
        return self._aucs[clustered]

    def threshold_counts(self, model: str) -> ThresholdCounts | None:
        """Take each of the `model`'s scores as a candidate."""
        scores, rows = self._scores(model)
        sites = pd.factorize(self.table["site"], sort=True)[0]
        return ThresholdCounts.of(self.labels[rows], scores, sites[rows]) if len(scores) else None

    def platt(self, model: str, scale: Scale) -> Platt:
        """Fit on the cases that the `model` scored."""
        scores, rows = self._scores(model)
        return Platt(note=RANKS_ONLY) if scale == "rank" else platt_scaling(self.labels[rows], logits_of(scores, scale))

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the `model`'s curve through every score, if there are both classes."""
        known = model in self.models and 0 < self.positives < self.cases
        return roc_curve(self.labels, self.scores[model]) if known else None

    def groups(self, column: str) -> dict[str, CaseSample]:
        """Part the cases by a `column` of the table, in natural order."""
        codes, values = pd.factorize(self.table.get(column, pd.Series([])).astype(str))
        return {value: self.only(codes == values.get_loc(value)) for value in sorted(values, key=natural_key)}

    def has_scores_of(self, model: str) -> bool:
        """Say whether the `model` scored any case."""
        return model in self.models or bool(self._scores(model)[1].any())

    def joint(self, terms: Sequence[Term], clustered: bool = True) -> Estimate:
        """Sum `terms` exactly, by matching cases. One that a seed lacks, as when a site was lost, counts in none."""
        if all(term.sample is self and term.model in self.models for term in terms):
            return super().joint(terms, clustered)
        columns = [term.sample._by_case(term.model) for term in terms if isinstance(term.sample, CaseSample)]
        sides = grouped((term.weight > 0, column.index) for term, column in zip(terms, columns, strict=True))
        ids, *others = (reduce(pd.Index.intersection, seeds) for seeds in sides.values())
        if any(len(ids.symmetric_difference(other)) for other in others):
            return Estimate.missing(Reason.UNPAIRED)
        kept = self.only(self.ids.isin(ids))
        scores = np.column_stack([column.reindex(kept.ids) for column in columns])
        aucs = estimate_aucs(kept.labels, scores, kept.patients if clustered else None)
        found, dropped = aucs.contrast([term.weight for term in terms]), max(map(len, columns)) - len(ids)
        lost = f"{dropped:,} cases left out for want of a score under every seed"
        return replace(found, reasons=(*found.reasons, lost)) if dropped else found

    def influence(self, model: str, clustered: bool) -> pd.Series | None:
        """Take the `model`'s placement values, if each class has two patients or, unless `clustered`, two cases."""
        scores, rows = self._scores(model)
        labels, owners = self.labels[rows], self.table["_patient" if clustered else "_case"][rows]
        if (patients := patients_by_class(labels, pd.factorize(owners)[0])).min() < 2:
            return None
        placed, scale = placements(labels, scores), np.sqrt(patients / (patients - 1)) / np.bincount(labels)
        return pd.Series((placed - placed[labels == 1].mean()) * scale[labels], owners)

    def _scores(self, model: str) -> tuple[np.ndarray, np.ndarray]:
        """The scores that there are, and the mask of their cases. The local arm's are under each case's own site."""
        scores = self.scores.get(model, np.full(self.cases, np.nan))
        for name, own in self.scores.items() if model == LOCAL else ():
            scores = np.where((self.table["site"] == home_of(name)).to_numpy(), own, scores)
        return scores[~np.isnan(scores)], ~np.isnan(scores)

    def _by_case(self, model: str) -> pd.Series:
        scores, rows = self._scores(model)
        return pd.Series(scores, self.ids[rows])
