"""Each model's discrimination and its metrics at a threshold: pooled, by site and by subgroup."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from fedmolar_analysis.operating_points import THRESHOLD_SPLITS, OperatingPoint, fit_threshold
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.replicates import Replicate
from fedmolar_analysis.results.rows import OPTIMISTIC, Row, estimate_cells, notes, performance_cells
from fedmolar_analysis.roles import POOLED, home_of, natural_key
from fedmolar_analysis.stats.calibration import brier_score, calibration_error
from fedmolar_analysis.stats.estimates import Estimate, mean_of_independent
from fedmolar_analysis.stats.roc import estimate_aucs
from fedmolar_analysis.stats.thresholds import RULES

MAX_SUBGROUPS = 50
FIXED_RULE = "probability_0.5"
Points = Mapping[str, OperatingPoint]


def metric_rows(replicate: Replicate, points: Points, options: AnalysisOptions) -> Iterator[Row]:
    """metrics.csv. `auc_low` and `auc_high` are DeLong's; Obuchowski's stand beside them where patients repeat."""
    for split in replicate.splits:
        for site, sample in [(POOLED, replicate.sample(split)), *replicate.by_site(split)]:
            for model, scores in sample.scores.items():
                point, delong, clustered = points[model], sample.auc(model, clustered=False), sample.auc(model)
                shares_cases = site == POOLED or home_of(model) in (None, site)
                chosen_here = shares_cases and split in THRESHOLD_SPLITS[options.threshold_data]
                remark = point.threshold_note or (OPTIMISTIC if chosen_here else "")
                probabilities = replicate.probabilities(scores)
                yield {
                    **{"model": model, **replicate.key, "split": split, "site": site},
                    **performance_cells(replicate, sample, model, point.threshold, remark),
                    **estimate_cells("auc", delong),
                    "brier": brier_score(sample.labels, probabilities),
                    "ece": calibration_error(sample.labels, probabilities),
                    "auc_low_clustered": None if sample.patients is None else clustered.low,
                    "auc_high_clustered": None if sample.patients is None else clustered.high,
                }


def pooled_rows(replicate: Replicate, points: Points) -> Iterator[Row]:
    """The paper's Table 5. Intervals are clustered where patients repeat."""
    sample = replicate.sample("test")
    for model in sample.scores:
        cells = performance_cells(replicate, sample, model, points[model].threshold, points[model].threshold_note)
        yield {"model": model, **replicate.key, **cells}


def site_threshold_rows(replicate: Replicate, options: AnalysisOptions) -> Iterator[Row]:
    """The paper's Tables 2 to 4: each arm at each site, at the threshold that Youden's J gives at that site."""
    for split in replicate.splits:
        for arm in replicate.roles.arms:
            for site, sample in replicate.by_site(split):
                model = replicate.roles.model_at(arm, site)
                if model is not None and model in sample.scores:
                    threshold, note = fit_threshold(replicate, model, options, "youden", site)
                    remark = note or (OPTIMISTIC if split in THRESHOLD_SPLITS[options.threshold_data] else "")
                    cells = performance_cells(replicate, sample, model, threshold, remark)
                    yield {"arm": arm, "model": model, **replicate.key, "split": split, "site": site, **cells}


def rule_rows(replicate: Replicate, options: AnalysisOptions) -> Iterator[Row]:
    """Every threshold rule on the pooled test set, with the worst site's J and what it does to 100 cases."""
    sample = replicate.sample("test")
    for model in sample.scores:
        # With one site's data, the sites' J-curves are Youden's one curve.
        rules = RULES if len(replicate.sites) > 1 and home_of(model) is None else ("youden", "sensitivity")
        fitted = {rule: fit_threshold(replicate, model, options, rule) for rule in rules}
        fitted[FIXED_RULE] = (0.0 if replicate.units == "logit" else 0.5), ""
        for rule, (threshold, note) in fitted.items():
            row = performance_cells(replicate, sample, model, threshold, note)
            per_100 = 100 / len(sample.labels)
            yield {
                **{"model": model, **replicate.key, "rule": rule},
                **{name: value for name, value in row.items() if not name.startswith("auc")},
                "worst_site_j": None if threshold is None else _worst_site_j(replicate, model, threshold),
                "avoided_per_100": None if threshold is None else (row["tn"] + row["fn"]) * per_100,
                "missed_per_100": None if threshold is None else row["fn"] * per_100,
            }


def _worst_site_j(replicate: Replicate, model: str, threshold: float) -> float | None:
    calls = [(sample.scores[model] >= threshold, sample.labels == 1) for _, sample in replicate.by_site("test")]
    js = [called[truth].mean() - called[~truth].mean() for called, truth in calls if 0 < truth.sum() < len(truth)]
    return float(min(js)) if js else None


def mean_within_site_auc(replicate: Replicate, arm: str) -> Estimate:
    """For a model, or for the local arm with each site's own model. Sites count equally."""
    samples = [(replicate.roles.model_at(arm, site), sample) for site, sample in replicate.by_site("test")]
    return mean_of_independent([sample.auc(model) for model, sample in samples if model in sample.scores])


def prevalence_auc(replicate: Replicate) -> float | None:
    """The pooled test AUC of a score that knows only each site's share of positive test cases."""
    sample = replicate.sample("test")
    site = np.unique(replicate.site_numbers[sample.rows], return_inverse=True)[1]
    prevalence = np.bincount(site, sample.labels) / np.bincount(site)
    return estimate_aucs(sample.labels, prevalence[site, None]).auc(0).value


def auc_summary_rows(replicate: Replicate) -> Iterator[Row]:
    """Pooled AUC beside mean within-site AUC, and the worst site."""
    roles, pooled = replicate.roles, replicate.sample("test")
    for name in [*roles.arms, *(model for model in roles.local.values() if model in pooled.scores)]:
        overall = pooled.auc(name) if name in roles.models else Estimate(None, note="each site's own model, at home")
        within = mean_within_site_auc(replicate, name)
        by_site = {site: sample.auc(roles.model_at(name, site)).value for site, sample in replicate.by_site("test")}
        known = {site: auc for site, auc in by_site.items() if auc is not None}
        worst = min(known, key=known.__getitem__, default=None)
        yield {
            **{"model": name, **replicate.key},
            **estimate_cells("pooled_auc", overall),
            **estimate_cells("mean_within_site_auc", within),
            **{"worst_site": worst, "worst_site_auc": known.get(worst or "")},
            "note": notes(overall.note, within.note),
        }


def subgroup_problem(replicate: Replicate, column: str) -> str:
    """Why there can be no results by a column, or ""."""
    if column not in replicate.cases:
        return f"There are no results by {column}: that column did not reach the analysis."
    if (values := replicate.cases[column].nunique()) > MAX_SUBGROUPS:
        return f"The subgroup column {column} has {values:,} values, and the limit is {MAX_SUBGROUPS}. Band them first."
    return ""


def subgroup_rows(replicate: Replicate, points: Points, column: str) -> Iterator[Row]:
    """Test metrics for each value of a column, at each model's default threshold."""
    in_test, values = replicate.mask(("test",)), replicate.cases[column].astype(str).to_numpy()
    groups = sorted(set(values[in_test]), key=natural_key)
    for group in groups:
        sample = replicate.subset(in_test & (values == group))
        for model in sample.scores:
            cells = performance_cells(replicate, sample, model, points[model].threshold, points[model].threshold_note)
            yield {"model": model, **replicate.key, "column": column, "group": group or "(empty)", **cells}
