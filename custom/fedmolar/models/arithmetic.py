"""Arithmetic on state dicts. Every result keeps its input's type, so counters stay integers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fedmolar.models.tensor_files import Arrays


def like(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    is_counter = not np.issubdtype(reference.dtype, np.floating)
    return np.asarray(np.rint(values) if is_counter else values, dtype=reference.dtype)


def weighted_mean(states: Sequence[Mapping[str, np.ndarray]], weights: Sequence[float]) -> Arrays:
    """sum(weight * state) / sum(weight), entry by entry, added up in float64 in the order given."""
    mean = {}
    for name, reference in states[0].items():
        total = np.zeros(reference.shape)
        for state, weight in zip(states, weights, strict=True):
            total += state[name] * np.float64(weight)
        mean[name] = like(reference, total / sum(weights))
    return mean


def across_sites(states: Sequence[Mapping[str, np.ndarray]], rule: Callable[[np.ndarray], np.ndarray]) -> Arrays:
    """Apply `rule` to each entry's values, stacked with the sites along the first axis."""
    return {name: like(first, rule(np.stack([state[name] for state in states]))) for name, first in states[0].items()}


def moved(weights: Mapping[str, np.ndarray], change: Mapping[str, np.ndarray]) -> Arrays:
    """`weights` plus `change`. Entries that `change` lacks stay as they are."""
    return {name: like(array, array + change[name]) if name in change else array for name, array in weights.items()}


def difference(after: Mapping[str, np.ndarray], before: Mapping[str, np.ndarray]) -> Arrays:
    return {name: np.asarray(array - before[name]) for name, array in after.items()}
