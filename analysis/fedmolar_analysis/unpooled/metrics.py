"""metrics.csv and the threshold rules, as far as the sites' messages allow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import expit

from fedmolar_analysis.operating_points import THRESHOLD_SPLITS
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.results.rows import OPTIMISTIC, Row, estimate_cells, notes
from fedmolar_analysis.roles import POOLED, home_of
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.thresholds import RULES, Confusion
from fedmolar_analysis.unpooled.evidence import SPLITS, Evidence
from fedmolar_analysis.unpooled.j_curves import Choice, choose, j_curve
from fedmolar_analysis.unpooled.summaries import Summary

_AT_THRESHOLD = ("threshold", "threshold_probability", *Confusion(0, 0, 0, 0).metrics())
COLUMNS = (
    *("model", "variant", "fold", "seed", "split", "site", "n", "positives", "auc", "auc_low", "auc_high"),
    *(*_AT_THRESHOLD, "brier", "ece", "auc_low_clustered", "auc_high_clustered", "auc_error_bound", "note"),
)
NO_CALIBRATION = "the Brier score and ECE need per-case scores"


def metric_rows(evidence: Evidence, options: AnalysisOptions) -> Iterator[Row]:
    """`auc_low` and `auc_high` are DeLong's; Obuchowski's stand beside them where patients repeat."""
    for split in SPLITS:
        sites = evidence.summaries[split]
        for model in evidence.roles.models:
            choice = choose(evidence.choosing[model], options.threshold_rule, options.sensitivity)
            scored = {site: summary for site, summary in sites.items() if model in summary.models}
            rows = {site: _site_cells(summary, model, choice) for site, summary in scored.items()}
            if scored and len(scored) == len(sites):
                rows = {POOLED: _pooled_cells(evidence, split, model, choice), **rows}
            for site, cells in rows.items():
                chose = split in THRESHOLD_SPLITS[options.threshold_data] and choice.place is not None
                optimistic = OPTIMISTIC if chose and site in (POOLED, *evidence.choosing[model]) else ""
                cells["note"] = notes(cells["note"], optimistic, NO_CALIBRATION)
            for site, reason in evidence.withheld[split].items():
                if home_of(model) in (None, site):
                    rows[site] = {"note": f"withheld by the site: {reason}"}
            for site, cells in rows.items():
                yield dict.fromkeys(COLUMNS) | {"model": model, **evidence.key, "split": split, "site": site, **cells}


def rule_rows(evidence: Evidence, options: AnalysisOptions) -> Iterator[Row]:
    """What each rule's threshold does on the test cases of the sites that sent counts."""
    sites = evidence.summaries["test"]
    for model in evidence.roles.shared:
        counts = [summary.counts(model) for summary in sites.values() if model in summary.models]
        curves = [curve for curve in map(j_curve, counts) if curve is not None]
        for rule in RULES if counts else ():
            choice = choose(evidence.choosing[model], rule, options.sensitivity)
            cells = _threshold_cells(np.sum(counts, axis=0), choice)
            worst = None if choice.place is None else min((curve[choice.place] for curve in curves), default=None)
            yield {"model": model, **evidence.key, "rule": rule, **cells, "worst_site_j": worst}


def _site_cells(summary: Summary, model: str, choice: Choice) -> Row:
    clustered = summary.auc(model) if summary.clustered else Estimate(None)
    return _cells(summary.counts(model), choice, summary.auc(model, clustered=False), clustered)


def _pooled_cells(evidence: Evidence, split: str, model: str, choice: Choice) -> Row:
    sites, pooled = evidence.summaries[split], evidence.pooled
    counts = np.sum([summary.counts(model) for summary in sites.values()], axis=0)
    lacking = _lacking(evidence.withheld[split])
    if split != "test":
        auc = Estimate(None, note="sites send histograms of test data only, so there is no pooled AUC")
        return _cells(counts, choice, auc, Estimate(None), lacking)
    auc = evidence.pooled_auc(model, clustered=False)
    if pooled is None or auc.value is None:
        return _cells(counts, choice, auc, Estimate(None), lacking)
    part = f"the AUC covers only the {pooled.cases} cases at sites that sent histograms"
    clustered = pooled.auc(model) if pooled.clustered else Estimate(None)
    cells = _cells(counts, choice, auc, clustered, lacking, part if pooled.cases < evidence.test_cases else "")
    return cells | {"auc_error_bound": pooled.error_bound(model)}


def _lacking(withheld: Mapping[str, str]) -> str:
    return f"without the cases that {', '.join(withheld)} withheld" if withheld else ""


def _cells(counts: np.ndarray, choice: Choice, auc: Estimate, clustered: Estimate, *remarks: str) -> Row:
    cells = _threshold_cells(counts, choice)
    return {
        **cells,
        **estimate_cells("auc", auc),
        **{"auc_low_clustered": clustered.low, "auc_high_clustered": clustered.high},
        "note": notes(auc.note, *remarks, cells["note"]),
    }


def _threshold_cells(counts: np.ndarray, choice: Choice) -> Row:
    tp, _, _, fn = counts[:, 0].tolist()
    cells: Row = {"n": int(counts[:, 0].sum()), "positives": tp + fn, **dict.fromkeys(_AT_THRESHOLD)}
    if choice.place is None:
        return cells | {"note": choice.note}
    metrics = Confusion(*counts[:, choice.place].tolist()).metrics()
    undefined = [name for name in ("sensitivity", "specificity", "precision") if metrics[name] is None]
    return {
        **cells,
        **{"threshold": choice.threshold, "threshold_probability": float(expit(choice.threshold)), **metrics},
        "note": f"no {' or '.join(undefined)}, for want of cases in its denominator" if undefined else "",
    }
