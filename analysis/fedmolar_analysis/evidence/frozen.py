"""Evidence about finished models on new cases. Each keeps the threshold and calibration that it came with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedmolar_analysis.evidence.protocol import Sample, Threshold, TrainingEvidence
from fedmolar_analysis.roles import POOLED, Roles
from fedmolar_analysis.stats.calibration import Platt, platt_scaling
from fedmolar_analysis.stats.thresholds import ThresholdCounts


class Decision(NamedTuple):
    """How a model turns a logit into a call and a probability."""

    threshold: float | None
    platt: Platt


class _Peers(Roles):
    """No model is a reference for the others, so every figure shows them all."""

    @property
    def featured(self) -> list[str]:
        return self.arms


class Frozen(TrainingEvidence):
    """`scored` holds the models' logits on the new cases, as test cases, in whatever form the sites gave them."""

    frozen = True

    def __init__(self, scored: TrainingEvidence, decisions: Mapping[str, Decision]) -> None:
        roles = _Peers(None, (), frozenset(), tuple(decisions), {})
        super().__init__(scored.variant, scored.fold, scored.seed, roles, scored.options)
        self._scored, self.decisions = scored, decisions
        self.sites, self.splits, self.scale, self.pools = scored.sites, scored.splits, scored.scale, scored.pools
        self.method, self.limits = scored.method, scored.limits

    def sample(self, split: str, site: str = POOLED) -> Sample:
        return self._scored.sample(split, site)

    def withheld(self, split: str) -> Mapping[str, str]:
        return self._scored.withheld(split)

    def threshold_counts(self, model: str, site: str = POOLED) -> None:
        """No case here may choose a threshold."""

    def threshold(self, model: str, rule: str | None = None, site: str | None = None) -> Threshold:
        value = self.decisions[model].threshold
        return Threshold(note="the model has no threshold") if value is None else Threshold({self.fold: value})

    def platt(self, model: str) -> Mapping[int, Platt]:
        return {self.fold: self.decisions[model].platt}

    def probabilities(self, model: str, scores: np.ndarray) -> np.ndarray:
        return self.calibrated(model, self.fold, scores)

    def refitted(self) -> Frozen | None:
        """The same models with both fitted again on these very cases, if there are single cases to fit on."""
        if (cases := self.sample("test").per_case) is None:
            return None
        decisions = {}
        for model in self.decisions:
            scores = cases.scores[model]
            counts = ThresholdCounts.of(cases.labels, scores, cases.table["site"].to_numpy())
            choice = counts.choose(self.options.threshold_rule, self.options.sensitivity)
            threshold = None if choice.at_chance else choice.threshold
            decisions[model] = Decision(threshold, platt_scaling(cases.labels, scores))
        return Frozen(self._scored, decisions)
