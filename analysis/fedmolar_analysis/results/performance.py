"""A model's test figures in brief, from any evidence."""

from __future__ import annotations

from fedmolar_analysis.evidence.protocol import Evidence, over_sites
from fedmolar_analysis.performance import Measure, Performance
from fedmolar_analysis.results.probabilities import after_platt
from fedmolar_analysis.results.rows import performance_cells
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.stats.calibration import assess_calibration
from fedmolar_analysis.stats.estimates import Estimate


def performance_of(evidence: Evidence, model: str, site: str = POOLED) -> Performance | None:
    """On one site's test cases or on all. None where the model has no results on them."""
    sample = evidence.sample("test", site)
    if model not in sample.models:
        return None
    by_site = {name: auc for name, auc in evidence.site_aucs(model).items() if site in (POOLED, name)}
    cells = performance_cells(evidence, sample, model, evidence.threshold(model))
    found = {
        name: Measure(value=cells[name], low=cells[f"{name}_low"], high=cells[f"{name}_high"])
        for name in ("sensitivity", "specificity")
    }
    if len(by_site) == 1:  # One site's summary has its AUC, even where nothing can be pooled.
        found["auc"] = _measure(*by_site.values())
    else:
        found["within_site_auc"] = _measure(over_sites(by_site))
        if sample.ranked_cases == sample.cases:
            found["auc"] = _measure(sample.auc(model))
    if cases := sample.per_case:
        calibration = assess_calibration(cases.labels, after_platt(evidence, cases, model), cases.patients)
        found["brier"] = Measure(value=calibration.brier)
        found["calibration_slope"] = _measure(calibration.slope)
        found["calibration_intercept"] = _measure(calibration.intercept)
    return Performance(cases=sample.cases, positives=sample.positives, sites=len(by_site), **found)


def _measure(estimate: Estimate) -> Measure:
    return Measure(value=estimate.value, low=estimate.low, high=estimate.high)
