"""Arithmetic on state dicts. Every result keeps its input's type, so counters stay integers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedmolar.models.tensor_files import Arrays


@dataclass(frozen=True)
class Layout:
    """Which entries of a state dict are what, so that aggregation needs no torch.

    Attributes:
        trainable: The parameters that training changes.
        batchnorm: Weights, biases, statistics and counters of every BatchNorm layer.
    """

    trainable: tuple[str, ...]
    batchnorm: tuple[str, ...] = ()

    @property
    def variances(self) -> tuple[str, ...]:
        """The BatchNorm entries that must stay positive."""
        return tuple(name for name in self.batchnorm if name.endswith("running_var"))


def like(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `values` in the type of `reference`, rounded if that is an integer."""
    is_counter = not np.issubdtype(reference.dtype, np.floating)
    return np.asarray(np.rint(values) if is_counter else values, dtype=reference.dtype)


def weighted_mean(states: Sequence[Mapping[str, np.ndarray]], weights: Sequence[float]) -> Arrays:
    """Return the mean of `states` under `weights`, entry by entry, added up in float64 in the order given."""
    mean = {}
    for name, reference in states[0].items():
        total = np.zeros(reference.shape)
        for state, weight in zip(states, weights, strict=True):
            total += state[name] * np.float64(weight)
        mean[name] = like(reference, total / sum(weights))
    return mean


def moved(weights: Mapping[str, np.ndarray], change: Mapping[str, np.ndarray]) -> Arrays:
    """`weights` plus `change`. Entries that `change` lacks stay as they are."""
    return {name: like(array, array + change[name]) if name in change else array for name, array in weights.items()}


def difference(after: Mapping[str, np.ndarray], before: Mapping[str, np.ndarray]) -> Arrays:
    """Return `after` minus `before`, for each entry of `after`."""
    return {name: np.asarray(array - before[name]) for name, array in after.items()}
