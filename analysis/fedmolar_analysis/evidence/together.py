"""The summaries of several small sites as those of one. Each gives whole numbers, of which only the total is seen.

The AUC compares cases of one site only, so it is the mean of the sites' AUCs, weighed by their pairs of a positive and
a negative case. Its variance comes from each patient's share of those pairs, so a site with one positive case counts.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.histograms import CLASSES
from fedmolar_analysis.evidence.messages import CANDIDATES, Key
from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.stats.roc import counts_at, patients_by_class, placements
from fedmolar_analysis.task import Task

Layout = Mapping[Key, Sequence[str]]  # The models of each group. All sites must use the same.
_COUNTS = 6  # The cases, patients and retested cases of each class.


def layout_of(models: Iterable[Mapping[str, Any]], task: Task) -> Layout:
    """Return the held-out groups of a `task`'s `models`, each given by its model, variant, fold and seed."""
    groups = product(models, ("validation", "test"), range(len(task.endpoints)))
    return grouped(
        (Key(one["variant"], one["fold"], one["seed"], split, place), one["model"]) for one, split, place in groups
    )


def sums_of(predictions: Sequence[pd.DataFrame], layout: Layout) -> np.ndarray:
    """Return one site's numbers for the groups in `layout`, from its `predictions` of each endpoint."""
    rows = pd.concat(own.assign(endpoint=place) for place, own in enumerate(predictions)).sort_values("fold")
    rows = rows.assign(retested=rows.duplicated(["variant", "seed", "split", "endpoint", "model", "case"]))
    groups = dict(list(rows.groupby(list(Key._fields))))
    return np.concatenate([_sums(groups.get(key, rows[:0]), models) for key, models in layout.items()])


def summaries_of(total: np.ndarray, layout: Layout, min_cases: int) -> dict[str, Any]:
    """Return the `SiteSummaries` in the sites' `total` for `layout`, less groups with under `min_cases` of a class."""
    lengths = [_COUNTS + 2 * len(models) * len(CANDIDATES) + (len(models) + 2) ** 2 for models in layout.values()]
    parts = np.split(total, np.cumsum(lengths)[:-1])
    groups = [key._asdict() | _summary(part, layout[key], min_cases) for key, part in zip(layout, parts, strict=True)]
    return {"thresholds": list(CANDIDATES), "groups": groups}


def _sums(rows: pd.DataFrame, models: Sequence[str]) -> np.ndarray:
    cases = rows.drop_duplicates("case").set_index("case")
    logits = rows.pivot(index="case", columns="model", values="logit").reindex(cases.index, columns=models)
    labels, patients = cases["label"].to_numpy(int), pd.factorize(cases["patient"])[0]
    sizes, scores = np.bincount(labels, minlength=2), logits.to_numpy(float).T
    # Each case's pairs, and those that each model ranks correctly. In halves, since a tie counts as one.
    pairs = 2 * sizes[1 - labels]
    won = [np.rint(pairs * placements(labels, own)) if sizes.all() else pairs for own in scores]
    by_patient = [np.bincount(patients, column) for column in (*won, pairs)]
    moments = np.array([*by_patient, np.ones_like(by_patient[0])])
    retested = np.bincount(labels[cases["retested"].to_numpy(bool)], minlength=2)
    calls = [counts_at(labels, own, np.array(CANDIDATES)) for own in scores]
    parts = (sizes, patients_by_class(labels, patients), retested, calls, moments @ moments.T)
    return np.concatenate([np.ravel(part) for part in parts], dtype=float)


def _summary(total: np.ndarray, models: Sequence[str], min_cases: int) -> dict[str, Any]:
    size = len(models)
    counts, calls, products = np.split(total, [_COUNTS, len(total) - (size + 2) ** 2])
    cases, patients, retested = (
        dict(zip(CLASSES, row, strict=True)) for row in counts.astype(int).reshape(3, 2).tolist()
    )
    products, rarer = products.reshape(size + 2, size + 2), min(patients.values())
    won, pairs = products[-1, :size], products[-1, size]
    if min(cases.values()) < min_cases or rarer < 2 or not pairs:
        return {"withheld": f"fewer than {max(min_cases, 2)} cases of a class, even together"}
    # Each patient's won pairs less those that the AUC expects. Every pair was counted at both of its cases.
    surplus = np.column_stack([np.eye(size), -won / pairs]) / (pairs / 2)
    covariance = (surplus @ products[:-1, :-1] @ surplus.T * rarer / (rarer - 1)).tolist()
    true, false = calls.astype(int).reshape(size, 2, -1).swapaxes(0, 1).tolist()
    return cases | {
        "models": list(models),
        "patients": patients if patients != cases else None,
        "retested": retested,
        "auc": (won / pairs).tolist(),
        "covariance": covariance,
        "clustered_covariance": covariance if patients != cases else None,
        "true_positives": true,
        "false_positives": false,
    }
