"""The server's monitoring signals: how large each site's update is, and how far it agrees with the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedmolar.models.arithmetic import Layout, difference
from fedmolar.models.tensor_files import Arrays
from fedmolar.runs.records import SIGNALS, Result
from fedmolar.strategies import Strategy, Update

_EPSILON = 1e-5  # BatchNorm's own.


def record_signals(
    result: Result, updates: Sequence[Update], before: Arrays, after: Arrays, strategy: Strategy
) -> None:
    """Add the signals of the round in progress to `result`.

    Args:
        result: The model's record.
        updates: What the sites sent.
        before: The global model at the start of the round.
        after: The global model at its end.
        strategy: The arm's.
    """
    round = result.rounds_done + 1
    by_site, pairs = update_signals(updates, difference(after, before), strategy.layout)
    # In a sequential round each site starts from the one before it, so their changes cannot be compared.
    shifts = {} if strategy.sequential else input_shifts(updates, before, strategy.layout)
    total = sum(update.weight for update in updates)
    result.similarity += [{"round": round} | pair for pair in pairs]
    for update in updates:
        row = {"round": round, "site": update.site, "status": "ok", "note": "", "weight": update.weight / total}
        result.updates.append(row | by_site[update.site] | {"input_shift": shifts.get(update.site)})


def latest_signals(result: Result, site: str) -> dict[str, float]:
    """Return the last value of each signal of `site` in `result`, and its standard deviation over the rounds."""
    figures = {}
    for name in SIGNALS:
        values = [row[name] for row in result.updates if row["site"] == site and row.get(name) is not None]
        if values:
            figures[name] = values[-1]
        if len(values) > 1:
            figures[f"{name}_sd_across_rounds"] = float(np.std(values, ddof=1))
    return figures


def input_shifts(updates: Sequence[Update], weights: Arrays, layout: Layout) -> dict[str, float]:
    """Return how far each of `updates` lies from the median one in the first BatchNorm layer of `layout`.

    The unit is that layer's standard deviation in the global `weights`.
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
    """Compare `updates` with each other and with their `aggregate`, over the trainable weights of `layout`.

    Returns:
        Each site's norm and cosines, and a row with the cosine of each pair of sites.
    """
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
        cosines = [cosine(index, other) for other in range(len(updates)) if other != index]
        others = [value for value in cosines if value is not None]
        by_site[update.site] = {
            "update_norm": float(norms[index]),
            "cosine_to_aggregate": cosine(index, -1),
            "cosine_to_others": float(np.mean(others)) if others else None,
        }
        for other in range(index + 1, len(updates)):
            pairs.append({"first": update.site, "second": updates[other].site, "cosine": cosine(index, other)})
    return by_site, pairs
