"""Calibration before and after Platt scaling, and the decision curve, on the pooled test set."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fedmolar_analysis.evidence.protocol import Evidence
from fedmolar_analysis.evidence.samples import CaseSample
from fedmolar_analysis.results.rows import Row, estimate_cells
from fedmolar_analysis.stats.calibration import assess_calibration, net_benefit_at, probabilities_of
from fedmolar_analysis.stats.roc import counts_at

_RISKS = np.arange(1, 81) / 100
REFER_ALL, REFER_NONE = "(refer all)", "(refer none)"


def scaled_probabilities(evidence: Evidence) -> dict[str, dict[str, np.ndarray]]:
    """Return the `evidence`'s test probabilities by model, then by scaling: `raw`, and `platt` where there is a fit.

    Empty where there are no single cases, or their scores are not probabilities.
    """
    sample, found = evidence.sample("test"), {}
    if (cases := sample.per_case) is None or evidence.scale == "rank":
        return {}
    for model in (model for model in evidence.roles.models if model in sample.models):
        found[model] = {"raw": probabilities_of(cases.scores[model], evidence.scale)}
        if any(fit.slope for fit in evidence.platt(model).values()):
            found[model]["platt"] = after_platt(evidence, cases, model)
    return found


def after_platt(evidence: Evidence, cases: CaseSample, model: str) -> np.ndarray:
    """Return the `model`'s probabilities for `cases` of the `evidence`, each as the file of its own fold gives it."""
    by_fold = {fold: evidence.calibrated(model, fold, cases.scores[model]) for fold in evidence.platt(model)}
    return np.select([cases.table["fold"].to_numpy() == fold for fold in by_fold], list(by_fold.values()))


def calibration_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield calibration.csv from the `evidence`: each model before and after Platt scaling."""
    if (cases := evidence.sample("test").per_case) is None:
        return
    for model, scalings in scaled_probabilities(evidence).items():
        fits, start = list(evidence.platt(model).values()), {"model": model, **evidence.key}
        unfitted = [fit.note for fit in fits if fit.slope is None]
        for scaling, probabilities in scalings.items():
            found = assess_calibration(cases.labels, probabilities, cases.patients)
            one_fit, partly = scaling == "platt" and len(fits) == 1, scaling == "platt" and unfitted
            remark = f"{len(unfitted)} of {len(fits)} folds have no fit, and stay unscaled" if partly else ""
            yield {
                **start,
                "scaling": scaling,
                "brier": found.brier,
                "ece": found.ece,
                **estimate_cells("slope", found.slope),
                **estimate_cells("intercept", found.intercept),
                "platt_slope": fits[0].slope if one_fit else None,
                "platt_intercept": fits[0].intercept if one_fit else None,
                "note": (*found.slope.remarks, *found.intercept.remarks, remark),
            }
        if "platt" not in scalings:
            yield {**start, "scaling": "platt", "note": tuple(unfitted)}


def decision_curve_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield the `evidence`'s decision curves. A case is referred when its calibrated probability reaches the risk."""
    cases, scaled = evidence.sample("test").per_case, scaled_probabilities(evidence)
    if cases is None or not scaled:
        return
    size = cases.cases
    policies = {
        REFER_ALL: ("", np.ones(size)),
        REFER_NONE: ("", np.zeros(size)),
        **{model: scalings.popitem() for model, scalings in scaled.items()},
    }
    for model, (scaling, probabilities) in policies.items():
        true, false = counts_at(cases.labels, probabilities, _RISKS)
        for risk, benefit, tp, fp in zip(_RISKS, net_benefit_at(true, false, size, _RISKS), true, false, strict=True):
            yield {
                "model": model,
                **evidence.key,
                "scaling": scaling,
                "risk": risk,
                "net_benefit": benefit,
                "avoided_per_100": 100 * (size - tp - fp) / size,
                "missed_per_100": 100 * (cases.positives - tp) / size,
            }
