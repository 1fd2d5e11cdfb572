"""Each model's threshold and Platt scaling, for its file. The report takes the same values from the same evidence."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fedmolar_analysis.evidence.cases import CaseSample
from fedmolar_analysis.evidence.out_of_fold import first_seeds
from fedmolar_analysis.evidence.protocol import NEEDS_CASES, TrainingEvidence, choose_on
from fedmolar_analysis.evidence.summaries import summed_counts
from fedmolar_analysis.stats.calibration import Platt, platt_scaling
from fedmolar_analysis.stats.estimates import notes
from fedmolar_analysis.stats.thresholds import ThresholdCounts


@dataclass(frozen=True)
class OperatingPoint:
    """`threshold` is on the raw score, in its own units. `note` says why anything is None."""

    threshold: float | None
    slope: float | None
    intercept: float | None
    note: str = ""


def operating_point(training: TrainingEvidence, model: str) -> OperatingPoint:
    """For one of the training's models, from evidence of any kind."""
    threshold, platt = training.threshold(model), training.platt(model)[training.fold]
    return OperatingPoint(threshold.value, platt.slope, platt.intercept, notes(threshold.note, platt.note))


def out_of_fold_point(trainings: Sequence[TrainingEvidence], model: str, sites: Collection[str]) -> OperatingPoint:
    """For a model of all the data at these sites: from each case's score in the fold that held it out for testing."""
    samples = [(site, own) for each in first_seeds(trainings) for site, own in each.by_site("test") if site in sites]
    if cases := [own.per_case for _, own in samples if own.per_case]:
        joined = CaseSample.join(cases)
        labels, logits = joined.labels, joined.scores[model]
        counts: ThresholdCounts | None = ThresholdCounts.of(labels, logits, joined.table["site"].to_numpy())
        platt = platt_scaling(labels, logits)
    else:
        counts, platt = summed_counts(samples, model), Platt(note=f"Platt scaling {NEEDS_CASES}")
    threshold = choose_on(counts, "out-of-fold", trainings[0].options.threshold_rule, trainings[0].options, fold=0)
    return OperatingPoint(threshold.value, platt.slope, platt.intercept, notes(threshold.note, platt.note))
