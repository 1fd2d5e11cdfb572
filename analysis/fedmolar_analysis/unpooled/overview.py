"""Who shared what, and every variant and arm side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from fedmolar_analysis.experiments.study import split_variant
from fedmolar_analysis.results.rows import Row, notes
from fedmolar_analysis.roles import natural_key
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.unpooled.evidence import SPLITS, Evidence, Shared


def sharing_rows(shared: Shared, evidence: Evidence | None) -> Iterator[Row]:
    for site in sorted(shared, key=natural_key):
        sent, remarks = shared[site], []
        row: Row = {"site": site, "level": sent.get("level")}
        for split in SPLITS:
            summary = evidence.summaries[split].get(site) if evidence else None
            row |= {f"{split}_cases": summary and summary.cases, f"{split}_positives": summary and summary.positives}
            if evidence and site in evidence.withheld[split]:
                remarks.append(f"{split} results withheld: {evidence.withheld[split][site]}")
            elif summary is None:
                remarks.append(f"no {split} results")
        if sent.get("histograms") and not sent.get("placements"):
            remarks.append("the second round of the pooled test did not arrive")
        yield row | {"note": notes(*remarks)}


def study_rows(study: Sequence[Evidence]) -> Iterator[Row]:
    runs: dict[tuple[str, str], list[Evidence]] = {}
    for evidence in study:
        for arm in evidence.roles.arms:
            runs.setdefault((evidence.variant, arm), []).append(evidence)
    for (variant, arm), repeats in runs.items():
        left_out = split_variant(variant)[1]
        if left_out is None:
            validation = _values(each.mean_auc(arm, "validation") for each in repeats)
            test = _values(each.mean_auc(arm) for each in repeats)
        else:
            validation, test = [], _values(each.aucs(arm).get(left_out, Estimate(None)) for each in repeats)
        yield {
            **{"variant": variant, "arm": arm, "runs": len(test)},
            **{"validation_auc": fmean(validation) if validation else None, "auc": fmean(test) if test else None},
            **{"lowest_auc": min(test, default=None), "highest_auc": max(test, default=None)},
            "note": "" if test else "no site shared a test AUC for this",
        }


def _values(estimates: Iterable[Estimate]) -> list[float]:
    return [estimate.value for estimate in estimates if estimate.value is not None]
