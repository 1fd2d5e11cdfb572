"""Each model's discrimination and its metrics at a threshold: pooled, by site and by subgroup."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from fedmolar_analysis.evidence.protocol import KEY, Evidence, over_sites
from fedmolar_analysis.evidence.samples import RANKS_ONLY, Sample, Threshold
from fedmolar_analysis.options import THRESHOLD_SPLITS
from fedmolar_analysis.results.probabilities import after_platt
from fedmolar_analysis.results.records import Measure, Performance
from fedmolar_analysis.results.rows import AT_THRESHOLD, Row, estimate_cells, performance_cells
from fedmolar_analysis.results.triage import roc_counts
from fedmolar_analysis.roles import LOCAL, POOLED, home_of
from fedmolar_analysis.stats.calibration import assess_calibration, brier_score, calibration_error
from fedmolar_analysis.stats.estimates import Estimate, Reason
from fedmolar_analysis.stats.roc import estimate_aucs
from fedmolar_analysis.stats.thresholds import RULES

COLUMNS = (
    "model",
    *KEY,
    "split",
    "site",
    "n",
    "positives",
    "auc",
    "auc_low",
    "auc_high",
    *AT_THRESHOLD,
    "brier",
    "ece",
    "auc_low_clustered",
    "auc_high_clustered",
    "auc_error_bound",
    "note",
)
FIXED_RULE = "probability_0.5"
_OPTIMISTIC = "optimistic, since the threshold was chosen on these cases"


def metric_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield metrics.csv from the `evidence`: every model on every held-out split, pooled and at each site."""
    for split in evidence.splits:
        start = dict.fromkeys(COLUMNS) | evidence.key | {"split": split}
        for site, sample in [(POOLED, evidence.sample(split)), *evidence.by_site(split)]:
            for model in _models(evidence, sample):
                remark = _optimism(evidence, split) if site == POOLED or home_of(model) in (None, site) else ""
                row: Row = start | performance_cells(evidence, sample, model, evidence.threshold(model), remark)
                if sample.patients_repeat:
                    row |= {"auc_low_clustered": row["auc_low"], "auc_high_clustered": row["auc_high"]}
                if sample.per_case and evidence.scale != "rank":
                    labels = sample.per_case.labels
                    chances = evidence.probabilities(model, sample.per_case.scores[model])
                    row |= {"brier": brier_score(labels, chances), "ece": calibration_error(labels, chances)}
                elif sample.binary:
                    row["note"] = (*row["note"], RANKS_ONLY if sample.per_case else Reason.NO_CALIBRATION)
                yield row | {"model": model, "site": site, "auc_error_bound": sample.error_bound(model)}
        for site, reason in evidence.withheld(split).items():
            for model in evidence.roles.models if not evidence.sample(split, site).models else ():
                if home_of(model) in (None, site):
                    yield start | {"model": model, "site": site, "note": (f"withheld by the site: {reason}",)}


def _models(evidence: Evidence, sample: Sample) -> list[str]:
    return [model for model in evidence.roles.models if model in sample.models]


def _optimism(evidence: Evidence, split: str) -> str:
    return _OPTIMISTIC if split in THRESHOLD_SPLITS[evidence.options.threshold_data] else ""


def site_threshold_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield the paper's Tables 2 to 4 from the `evidence`: each arm at each site, at that site's Youden's J."""
    for split, arm in product(evidence.splits, evidence.roles.arms):
        for site, sample in evidence.by_site(split):
            if (model := evidence.roles.model_at(arm, site)) in sample.models:
                threshold = evidence.threshold(model, "youden", site)
                cells = performance_cells(evidence, sample, model, threshold, _optimism(evidence, split))
                yield {"arm": arm, "model": model, **evidence.key, "split": split, "site": site, **cells}


def rule_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield every threshold rule on the `evidence`'s test set, with its worst site and its effect on 100 cases."""
    sample = evidence.sample("test")
    for model in _models(evidence, sample) if sample.binary else ():
        # With one site's data, the sites' J-curves are Youden's one curve.
        rules = RULES if len(evidence.sites) > 1 and home_of(model) is None else ("youden", "sensitivity")
        thresholds = {rule: evidence.threshold(model, rule) for rule in rules}
        if evidence.scale != "rank" and not sample.noisy:  # Its bins have no edge there.
            half = 0.0 if evidence.scale == "logit" else 0.5
            thresholds[FIXED_RULE] = Threshold(dict.fromkeys(evidence.platt(model), half))
        for rule, threshold in thresholds.items():
            row = {
                "model": model,
                **evidence.key,
                "rule": rule,
                **performance_cells(evidence, sample, model, threshold, with_auc=False),
                **dict.fromkeys(["worst_site_j", "avoided_per_100", "missed_per_100"]),
            }
            if row["tp"] is not None:
                js = (own.confusion(model, threshold)["youden_j"] for _, own in evidence.by_site("test"))
                row |= {
                    "worst_site_j": min((j for j in js if j is not None), default=None),
                    "avoided_per_100": 100 * (row["tn"] + row["fn"]) / sample.cases,
                    "missed_per_100": 100 * row["fn"] / sample.cases,
                }
            yield row


def pooled_auc(evidence: Evidence, arm: str) -> Estimate:
    """Return an `arm`'s AUC on the `evidence`'s pooled test set. The local arm's is the mean over its models."""
    pooled = evidence.sample("test")
    local = [model for model in evidence.roles.local.values() if model in pooled.ranked]
    return pooled.auc(*local) if arm == LOCAL and local else pooled.auc(arm)


def prevalence_auc(evidence: Evidence) -> float | None:
    """Return the pooled test AUC of a score that knows only each site's share of positive cases in the `evidence`."""
    sites = [sample for _, sample in evidence.by_site("test") if sample.binary]
    labels = np.array([case < site.positives for site in sites for case in range(site.cases)], int)
    shares = np.array([site.positives / site.cases for site in sites for _ in range(site.cases)])
    return estimate_aucs(labels, shares[:, None]).auc(0).value


def auc_summary_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield each arm's pooled AUC in the `evidence`, beside its mean within sites and its worst site."""
    roles, pooled = evidence.roles, evidence.sample("test")
    for name in [*roles.arms, *(model for model in roles.local.values() if model in pooled.ranked)]:
        overall = pooled.auc(name) if name in roles.models else Estimate.missing("each site's own model, at home")
        by_site = evidence.site_aucs(name)
        within = over_sites(by_site)
        yield {
            "model": name,
            **evidence.key,
            **estimate_cells("pooled_auc", overall),
            **estimate_cells("mean_within_site_auc", within),
            **worst_site_cells(by_site),
            "note": (*overall.remarks, *within.remarks),
        }


def worst_site_cells(by_site: dict[str, Estimate]) -> Row:
    """Return the cells that name the site with the lowest of the AUCs `by_site`, and give it."""
    known = {site: auc.value for site, auc in by_site.items() if auc.value is not None}
    worst = min(known, key=known.__getitem__, default=None)
    return {"worst_site": worst, "worst_site_auc": known.get(worst or "")}


def subgroup_rows(evidence: Evidence, column: str, fewest: int) -> Iterator[Row]:
    """Yield the `evidence`'s test metrics for each value of a `column`, at each model's own threshold.

    A group needs the `fewest` patients. A smaller one's name may be a patient's own, and its results are little else.
    """
    cases = evidence.endpoints[0].sample("test").per_case
    patients = cases.table.groupby(column)["_patient"].nunique() if cases and column in cases.table else {}
    for group, sample in evidence.sample("test").groups(column).items():
        for model in _models(evidence, sample) if patients.get(group, 0) >= fewest else ():
            yield {
                "model": model,
                **evidence.key,
                "column": column,
                "group": group or "(empty)",
                **performance_cells(evidence, sample, model, evidence.threshold(model)),
            }


def performance_of(evidence: Evidence, model: str, site: str = POOLED) -> Performance | None:
    """Return a `model`'s test figures for its file, at one `site` or at all. None where the `evidence` has none."""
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
        found["auc"] = measure_of(*by_site.values())
    else:
        found["within_site_auc"] = measure_of(over_sites(by_site))
        if sample.ranked_cases == sample.cases:
            found["auc"] = measure_of(sample.auc(model))
    if cases := sample.per_case:
        calibration = assess_calibration(cases.labels, after_platt(evidence, cases, model), cases.patients)
        found |= {
            "brier": Measure(value=calibration.brier),
            "calibration_slope": measure_of(calibration.slope),
            "calibration_intercept": measure_of(calibration.intercept),
        }
    return Performance(
        cases=sample.cases, positives=cells["positives"], sites=len(by_site), roc=roc_counts(sample, model), **found
    )


def measure_of(estimate: Estimate) -> Measure:
    """Return what a file stores of an `estimate`."""
    return Measure(value=estimate.value, low=estimate.low, high=estimate.high)
