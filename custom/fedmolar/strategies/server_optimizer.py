"""Server optimizers treat the sites' mean change as a step direction (Reddi et al., 2021).

Only trainable weights pass through them. BatchNorm statistics are averaged: momentum can drive a variance below 0.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fedmolar.models.arithmetic import moved
from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import Strategy, Update, mean_change


class ServerOptimizer(Strategy):
    needs_only_sum = True

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        change = mean_change(updates)
        return moved(weights, change | {name: self.step(name, change[name], state) for name in self.layout.trainable})

    def step(self, name: str, change: np.ndarray, state: Arrays) -> np.ndarray:
        raise NotImplementedError


class AdaptiveOptimizer(ServerOptimizer):
    """m = beta1 * m + (1 - beta1) * change, and the step is lr * m / (sqrt(v) + tau), with v starting at tau^2."""

    @property
    def beta1(self) -> float:
        return self.settings.strategy.beta1

    def step(self, name: str, change: np.ndarray, state: Arrays) -> np.ndarray:
        settings = self.settings.strategy
        first = self.beta1 * state.get(f"m/{name}", 0) + (1 - self.beta1) * change
        second = self.second_moment(state.get(f"v/{name}", np.full_like(change, settings.tau**2)), change**2)
        state[f"m/{name}"], state[f"v/{name}"] = first, second
        return settings.adaptive_lr * first / (np.sqrt(second) + settings.tau)

    def second_moment(self, previous: np.ndarray, squared: np.ndarray) -> np.ndarray:
        raise NotImplementedError
