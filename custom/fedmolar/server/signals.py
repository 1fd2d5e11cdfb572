"""The server's monitoring signals: how large each site's update is, and how far it agrees with the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedmolar.models.arithmetic import difference
from fedmolar.models.layout import Layout
from fedmolar.models.tensor_files import Arrays
from fedmolar.runs.records import SIGNALS, Result
from fedmolar.strategies import Strategy, Update

_EPSILON = 1e-5  # BatchNorm's own.


def record_signals(
    result: Result, updates: Sequence[Update], before: Arrays, after: Arrays, strategy: Strategy
) -> None:
    """For the round in progress, which took the global model from `before` to `after`."""
    round = result.rounds_done + 1
    by_site, pairs = update_signals(updates, difference(after, before), strategy.layout)
    # In a sequential round each site starts from the one before it, so their changes cannot be compared.
    shifts = {} if strategy.sequential else input_shifts(updates, before, strategy.layout)
    total = sum(update.weight for update in updates)
    result.similarity += [{"round": round} | pair for pair in pairs]
    for update in updates:
        row = {"round": round, "site": update.site, "status": "ok", "note": "", "weight": update.weight / total}
        result.updates.append(row | by_site[update.site] | {"input_shift": shifts.get(update.site)})


def record_own_norms(result: Result, norms: Mapping[str, float | None], weights: Mapping[str, float]) -> None:
    """Under secure sums, where the one signal left is the one that each site measures itself."""
    for site, norm in norms.items():
        row = {"round": result.rounds_done + 1, "site": site, "status": "ok", "note": "", "weight": weights[site]}
        result.updates.append(row | {"update_norm": norm})


def latest_signals(result: Result, site: str) -> dict[str, float]:
    """For TensorBoard: the site's last value of each signal, and its standard deviation over the rounds so far."""
    figures = {}
    for name in SIGNALS:
        values = [row[name] for row in result.updates if row["site"] == site and row.get(name) is not None]
        if values:
            figures[name] = values[-1]
        if len(values) > 1:
            figures[f"{name}_sd_across_rounds"] = float(np.std(values, ddof=1))
    return figures


def input_shifts(updates: Sequence[Update], weights: Arrays, layout: Layout) -> dict[str, float]:
    """How far each site's means in the first BatchNorm layer lie from the median site's, in standard deviations.

    That layer sees the images almost directly, so this shows other images and hardly any difference in labels.
    """
    variance = next(iter(layout.variances), "")
    mean = variance.replace("running_var", "running_mean")
    if mean not in updates[0].change:
        return {}
    changes = np.stack([update.change[mean] for update in updates], dtype=np.float64)
    squared = (changes - np.median(changes, axis=0)) ** 2 / (weights[variance] + _EPSILON)
    return {update.site: float(np.sqrt(own.mean())) for update, own in zip(updates, squared, strict=True)}


def update_signals(
    updates: Sequence[Update], aggregate: Mapping[str, np.ndarray], layout: Layout
) -> tuple[dict[str, dict[str, float | None]], list[dict[str, Any]]]:
    """Each site's norm and cosines, and the cosine of each pair of sites, over the trainable weights."""
    changes = [*(update.change for update in updates), aggregate]
    products = np.zeros((len(changes), len(changes)))
    for name in layout.trainable:
        if name in updates[0].change:
            vectors = np.stack([change[name].ravel() for change in changes], dtype=np.float64)
            products += vectors @ vectors.T
    norms = np.sqrt(products.diagonal())

    def cosine(first: int, second: int) -> float | None:
        scale = norms[first] * norms[second]
        return float(np.clip(products[first, second] / scale, -1, 1)) if scale else None

    by_site, pairs = {}, []
    for index, update in enumerate(updates):
        others = [c for other in range(len(updates)) if other != index and (c := cosine(index, other)) is not None]
        by_site[update.site] = {
            "update_norm": float(norms[index]),
            "cosine_to_aggregate": cosine(index, -1),
            "cosine_to_others": float(np.mean(others)) if others else None,
        }
        for other in range(index + 1, len(updates)):
            pairs.append({"first": update.site, "second": updates[other].site, "cosine": cosine(index, other)})
    return by_site, pairs
