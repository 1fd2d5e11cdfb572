"""What the server does with updates besides aggregating them: it checks each, and measures how they differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedmolar.strategies import Update
from fedmolar.strategies.arithmetic import like
from fedmolar.study.messages import SiteFailure
from fedmolar.training.layout import Layout
from fedmolar.training.tensor_files import Arrays


def checked(site: str, arrays: Mapping[str, Any], expected: Mapping[str, np.ndarray]) -> Arrays:
    """`arrays` in the types of `expected`, or a SiteFailure unless they have its keys and shapes and are finite."""

    def rejected(problem: str) -> SiteFailure:
        return SiteFailure([site], f"sent weights with {problem}.", status="rejected")

    if wrong := sorted(set(arrays) ^ set(expected)):
        raise rejected(f"{len(wrong)} missing or unknown keys, such as {wrong[0]}")
    result = {}
    for name, reference in expected.items():
        array = np.asarray(arrays[name])
        if array.shape != reference.shape:
            raise rejected(f"the shape {array.shape} in place of {reference.shape} for {name}")
        with np.errstate(over="ignore"):
            if array.dtype.kind not in "fiub" or not np.isfinite(array.astype(np.float32, copy=False)).all():
                raise rejected(f"NaN or infinity in {name}")
        result[name] = array if array.dtype == reference.dtype else like(reference, array)
    return result


def with_valid_variances(weights: Arrays, layout: Layout) -> Arrays:
    """No built-in rule takes a variance below 0, but a privacy filter's noise or a user's own rule can."""
    return weights | {name: np.maximum(weights[name], 0) for name in layout.variances}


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
