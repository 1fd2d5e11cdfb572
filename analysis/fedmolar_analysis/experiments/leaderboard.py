"""One row for each variant and arm, ranked on validation data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedmolar_analysis.experiments.folds import at_site, mean_auc, paired_difference, seeds_of, sites_of
from fedmolar_analysis.experiments.study import Entry, Study, counterpart, read_study
from fedmolar_analysis.render.wording import number, p_value
from fedmolar_analysis.results.rows import Row, estimate_cells, notes, to_frame
from fedmolar_analysis.roles import LOCAL
from fedmolar_analysis.sections.columns import interval_column
from fedmolar_analysis.stats.estimates import ALPHA, Estimate

COLUMNS = (
    *("rank", "variant", "arm", "kind", "personalised", "folds", "seeds", "validation_auc", "auc", "auc_low"),
    *("auc_high", "centralized_variant", "difference", "low", "high", "p", "p_holm"),
    *("significant", "worst_site", "worst_site_auc", "megabytes", "seconds", "note"),
)
PERSONALISED = "each site's cases were scored by that site's own model"


def leaderboard(predictions: pd.DataFrame, models: pd.DataFrame | None = None) -> pd.DataFrame:
    """tables/leaderboard.csv, from a run's predictions.csv and training/models.csv."""
    return leaderboard_of(read_study(predictions, models))


def leaderboard_of(study: Study) -> pd.DataFrame:
    table = to_frame(_row(entry, study) for entry in study.ranked).reindex(columns=COLUMNS)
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


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard as text for people, without the columns that say nothing. `note` holds each row's footnote."""
    worst = zip(table["worst_site"], table["worst_site_auc"], strict=True)
    columns = {
        "Rank": [number(rank, 0) for rank in table["rank"]],
        "Variant": list(table["variant"]) if table["variant"].nunique() > 1 else [],
        "Arm": list(table["arm"]),
        "Validation AUC": [number(auc) for auc in table["validation_auc"]],
        "Test AUC (95% CI)": interval_column(table, "auc"),
        "Minus centralized (95% CI)": interval_column(table, "difference"),
        "p (Holm)": [p_value(p) for p in table["p_holm"]],
        "Worst site": ["" if pd.isna(site) else f"{number(auc)} ({site})" for site, auc in worst],
        "MB sent": [number(megabytes, 1) for megabytes in table["megabytes"]],
        "Seconds": [number(seconds, 0) for seconds in table["seconds"]],
        "note": list(table["note"]),
    }
    return pd.DataFrame({name: cells for name, cells in columns.items() if any(cells)})


def from_centralized(entry: Entry, study: Study) -> tuple[Entry | None, Estimate]:
    """The centralized model that an entry is held against, and the entry minus it."""
    reference = counterpart(entry, "centralized", study.ranked)
    if reference is None or reference is entry:
        return None, Estimate(None)
    return reference, paired_difference(entry.test, reference.test)


def difference_cells(difference: Estimate) -> Row:
    """Under the names that comparisons.csv uses."""
    return {"difference": difference.value, "low": difference.low, "high": difference.high}


def _row(entry: Entry, study: Study) -> Row:
    auc = mean_auc(entry.test)
    reference, difference = from_centralized(entry, study)
    borrowed = reference.variant if reference and reference.variant != entry.variant else ""
    by_site = {site: mean_auc(at_site(entry.test, site)).value for site in sites_of(entry.test)}
    known = {site: value for site, value in by_site.items() if value is not None}
    worst = min(known, key=known.__getitem__, default=None)
    return {
        **{"variant": entry.variant, "arm": entry.arm, "kind": entry.kind, "personalised": entry.personalised},
        **{"folds": len(entry.test), "seeds": len(seeds_of(entry.test)), "validation_auc": entry.validation.value},
        **estimate_cells("auc", auc),
        "centralized_variant": reference and reference.variant,
        **difference_cells(difference),
        **{"p": difference.p, "worst_site": worst, "worst_site_auc": known.get(worst or "")},
        **{"megabytes": entry.megabytes, "seconds": entry.seconds},
        "note": notes(
            PERSONALISED if entry.personalised else "the mean of the local models" if entry.kind == LOCAL else "",
            f"not ranked: {entry.validation.note}" if entry.validation.value is None else "",
            f"held against the centralized model of variant {borrowed}" if borrowed else "",
            auc.note,
            difference.note,
        ),
    }
