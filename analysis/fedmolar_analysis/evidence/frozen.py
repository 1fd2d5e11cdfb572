"""Replaced by `TrainingEvidence.with_operating_points`."""

from typing import Any, NamedTuple

from fedmolar_analysis.evidence.protocol import OperatingPoint, out_of_fold_point
from fedmolar_analysis.stats.calibration import Platt


class Decision(NamedTuple):
    threshold: float | None
    platt: Platt


def Frozen(scored: Any, decisions: Any) -> Any:
    points = {model: OperatingPoint(own[0], own[1].slope, own[1].intercept) for model, own in decisions.items()}
    found = scored.with_operating_points(points)
    found.decisions = decisions

    def refitted() -> Any:
        if found.sample("test").per_case is None:
            return None
        new = {model: out_of_fold_point([found], model, found.sites or ["all"]) for model in points}
        return Frozen(scored, {m: Decision(p.threshold, Platt(p.slope, p.intercept, p.note)) for m, p in new.items()})

    found.refitted = refitted
    return found
