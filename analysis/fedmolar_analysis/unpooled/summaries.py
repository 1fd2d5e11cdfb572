"""The `summaries` sharing level: what a site sends, and how the server reads it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fedmolar_analysis.roles import natural_key
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.roc import ONE_CLASS, TOO_FEW, Aucs, counts_at, estimate_aucs
from fedmolar_analysis.unpooled.scores import Key, SiteScores, groups_by_key, site_scores

# Logits, for probabilities from 0.002 to 0.998. Fixed here, so that no job can ask for a finer grid.
CANDIDATES = np.array([-6, -4, -3, -2, -1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6])


def summarize_site(predictions: pd.DataFrame, min_cases: int) -> dict[str, Any]:
    """Class counts, AUCs with their covariance, and confusion counts, from one site's predictions table."""
    groups = []
    for scores in site_scores(predictions):
        reason = scores.reason_to_withhold(min_cases)
        groups.append(scores.key._asdict() | ({"withheld": reason} if reason else _summarize(scores)))
    return {"thresholds": CANDIDATES.tolist(), "groups": groups}


def _summarize(scores: SiteScores) -> dict[str, Any]:
    labels = scores.positive.astype(int)
    aucs = estimate_aucs(labels, scores.logits.T)
    patients_repeat = scores.patients.max() + 1 < len(labels)
    clustered = estimate_aucs(labels, scores.logits.T, scores.patients).covariance if patients_repeat else None
    true, false = np.stack([counts_at(labels, logits, CANDIDATES) for logits in scores.logits], axis=1)
    arrays = {
        "auc": aucs.values,
        "covariance": aucs.covariance,
        "clustered_covariance": clustered,
        "true_positives": true,
        "false_positives": false,
    }
    return {
        "models": scores.models,
        "negatives": int((labels == 0).sum()),
        "positives": int(labels.sum()),
        **{name: None if array is None else array.tolist() for name, array in arrays.items()},
    }


@dataclass(frozen=True)
class Summary:
    """One split of one site. Confusion counts are models x candidates. `clustered` is None unless patients repeat."""

    models: list[str]
    negatives: int
    positives: int
    aucs: Aucs
    clustered: Aucs | None
    true_positives: np.ndarray
    false_positives: np.ndarray

    @classmethod
    def from_json(cls, group: Mapping[str, Any]) -> Self:
        values, covariance, clustered = (
            None if group[name] is None else np.array(group[name], dtype=float)
            for name in ("auc", "covariance", "clustered_covariance")
        )
        note = ONE_CLASS if values is None else TOO_FEW if covariance is None else ""
        return cls(
            models=list(group["models"]),
            negatives=group["negatives"],
            positives=group["positives"],
            aucs=Aucs(values, covariance, note),
            clustered=None if clustered is None else Aucs(values, clustered),
            true_positives=np.array(group["true_positives"]),
            false_positives=np.array(group["false_positives"]),
        )

    @property
    def cases(self) -> int:
        return self.negatives + self.positives

    def auc(self, model: str, clustered: bool = True) -> Estimate:
        """With the clustered variance where patients repeat, unless `clustered` is False."""
        return self._aucs(clustered).auc(self.models.index(model))

    def difference(self, first: str, second: str, clustered: bool = True) -> Estimate:
        return self._aucs(clustered).difference(self.models.index(first), self.models.index(second))

    def _aucs(self, clustered: bool) -> Aucs:
        return self.clustered if clustered and self.clustered else self.aucs

    def counts(self, model: str) -> np.ndarray:
        """Rows tp, fp, tn and fn, with a column for each candidate threshold."""
        true, false = (counts[self.models.index(model)] for counts in (self.true_positives, self.false_positives))
        return np.array([true, false, self.negatives - false, self.positives - true])


def read_summaries(shared: Mapping[str, Mapping[str, Any]]) -> dict[Key, dict[str, Summary]]:
    """What the sites sent, by site. A key that every site withheld has no sites."""
    summaries: dict[Key, dict[str, Summary]] = {}
    for site in sorted(shared, key=natural_key):
        for key, group in groups_by_key(shared[site].get("summaries")).items():
            by_site = summaries.setdefault(key, {})
            if "withheld" not in group:
                by_site[site] = Summary.from_json(group)
    return summaries
