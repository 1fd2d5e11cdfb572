"""One row for each variant and arm, ranked on validation data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedmolar_analysis.results.metrics import worst_site_cells
from fedmolar_analysis.results.ranking import Entry, from_centralized
from fedmolar_analysis.results.rows import Row, difference_cells, estimate_cells, to_frame
from fedmolar_analysis.roles import LOCAL
from fedmolar_analysis.stats.estimates import ALPHA, notes

COLUMNS = (
    *("rank", "variant", "arm", "kind", "personalised", "folds", "seeds", "validation_auc", "auc", "auc_low"),
    *("auc_high", "centralized_variant", "difference", "low", "high", "p", "p_holm"),
    *("significant", "worst_site", "worst_site_auc", "megabytes", "seconds", "note"),
)
PERSONALISED = "each site's cases were scored by that site's own model"


def leaderboard(ranked: Sequence[Entry], models: pd.DataFrame | None = None) -> pd.DataFrame:
    """tables/leaderboard.csv. `models` is the run's training/models.csv."""
    table = to_frame(_row(entry, ranked) | entry.costs(models) for entry in ranked).reindex(columns=COLUMNS)
    ranks = table["validation_auc"].astype(float).round(12).rank(method="min", ascending=False)
    adjusted = pd.Series(holm(table["p"].astype(float)), dtype=float)
    significant = (adjusted < ALPHA).astype("boolean").mask(adjusted.isna())
    return table.assign(rank=ranks.astype("Int64"), p_holm=adjusted, significant=significant)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjusted p-values. NaN stands for a test that could not be made, and is not counted."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def _row(entry: Entry, ranked: Sequence[Entry]) -> Row:
    auc, (reference, difference) = entry.auc(), from_centralized(entry, ranked)
    borrowed = reference.variant if reference and reference.variant != entry.variant else ""
    return {
        **{"variant": entry.variant, "arm": entry.arm, "kind": entry.kind, "personalised": entry.personalised},
        **{"folds": entry.folds, "seeds": len(entry.by_seed), "validation_auc": entry.validation.value},
        **estimate_cells("auc", auc),
        **{"centralized_variant": reference and reference.variant, **difference_cells(difference), "p": difference.p},
        **worst_site_cells({site: entry.auc(site) for site in entry.sites}),
        "note": notes(
            "" if entry.pools else "AUCs are means within sites",
            PERSONALISED if entry.personalised else "the mean of the local models" if entry.kind == LOCAL else "",
            f"not ranked: {entry.validation.note}" if entry.validation.value is None else "",
            f"held against the centralized model of variant {borrowed}" if borrowed else "",
            auc.note,
            difference.note,
        ),
    }
