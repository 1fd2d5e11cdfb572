"""Thresholds from the sites' confusion counts at the candidate thresholds. Test data has no say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedmolar_analysis.operating_points import THRESHOLD_SPLITS
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.roles import home_of
from fedmolar_analysis.unpooled.scores import Key
from fedmolar_analysis.unpooled.summaries import CANDIDATES, Summary, read_summaries

ModelKey = tuple[str, str, int, int]  # model, variant, fold, seed
ACROSS_SITES: dict[str, Any] = {"mean_j": np.mean, "median_j": np.median, "worst_j": np.min}


@dataclass(frozen=True)
class Choice:
    """A place among the candidates, or why there is none."""

    place: int | None
    note: str = ""

    @property
    def threshold(self) -> float | None:
        return None if self.place is None else float(CANDIDATES[self.place])


def shared_thresholds(
    shared: Mapping[str, Mapping[str, Any]], options: AnalysisOptions
) -> dict[ModelKey, float | None]:
    """Each model's threshold on the logit, by (model, variant, fold, seed); None where the rule finds none."""
    counts = threshold_counts(read_summaries(shared), options)
    return {
        key: choose(by_site, options.threshold_rule, options.sensitivity).threshold for key, by_site in counts.items()
    }


def threshold_counts(
    summaries: Mapping[Key, Mapping[str, Summary]], options: AnalysisOptions
) -> dict[ModelKey, dict[str, np.ndarray]]:
    """For every model, the confusion counts that may choose its threshold. A local model has only its own site's."""
    counts: dict[ModelKey, dict[str, np.ndarray]] = {}
    for key, sites in summaries.items():
        for site, summary in sites.items():
            for model in summary.models:
                by_site = counts.setdefault((model, key.variant, key.fold, key.seed), {})
                if key.split in THRESHOLD_SPLITS[options.threshold_data] and home_of(model) in (None, site):
                    by_site[site] = by_site.get(site, 0) + summary.counts(model)
    return counts


def j_curve(counts: np.ndarray) -> np.ndarray | None:
    """Youden's J at each candidate; None with one class."""
    tp, fp, tn, fn = counts
    return tp / (tp + fn) - fp / (fp + tn) if (tp + fn).all() and (fp + tn).all() else None


def choose(by_site: Mapping[str, np.ndarray], rule: str, sensitivity: float) -> Choice:
    """`youden` and `sensitivity` add the sites' counts up; the other rules combine one J-curve for each site."""
    parts = list(by_site.values())
    if parts and rule not in ACROSS_SITES:
        parts = [np.sum(parts, axis=0)]
    curves = [curve for curve in map(j_curve, parts) if curve is not None]
    if not curves:
        return Choice(None, "no site shared counts of both classes to choose a threshold on")
    if rule == "sensitivity":
        tp, _, _, fn = parts[0]
        reaching = np.flatnonzero(tp / (tp + fn) >= sensitivity - 1e-12)
        return Choice(int(reaching[-1])) if len(reaching) else Choice(None, "no candidate reaches the sensitivity")
    combined = np.round(ACROSS_SITES.get(rule, np.mean)(curves, axis=0), 12)
    if combined.max() <= 0:
        return Choice(None, "no candidate threshold does better than chance")
    # The first of equals is the lowest threshold, and so the most sensitive.
    return Choice(int(combined.argmax()))
