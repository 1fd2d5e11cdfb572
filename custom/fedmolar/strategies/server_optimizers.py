"""Server optimizers treat the sites' mean change as a step direction (Reddi et al., 2021).

Only trainable weights pass through them. BatchNorm statistics are averaged: momentum can drive a variance below 0.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from fedmolar.models.arithmetic import moved
from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import Strategy, Update, mean_change


class ServerOptimizer(Strategy, ABC):
    """A rule that turns the mean change of each trainable weight into a step."""

    needs_only_sum = True

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        """Step along the mean of the `updates`, keeping the optimizer's moments in `state`."""
        change = mean_change(updates)
        return moved(weights, change | {name: self._step(name, change[name], state) for name in self.layout.trainable})

    @abstractmethod
    def _step(self, name: str, change: np.ndarray, state: Arrays) -> np.ndarray:
        """The step of the weight with this `name`, from its mean `change`."""


class FedAvgM(ServerOptimizer):
    """FedAvgM (Hsu et al., 2019): v = momentum * v + change, and the step is lr * v."""

    description = "FedAvgM applies the sites' mean update with momentum at the server."

    def _step(self, name: str, change: np.ndarray, state: Arrays) -> np.ndarray:
        state[name] = self.settings.strategy.momentum * state.get(name, 0) + change
        return self.settings.strategy.momentum_lr * state[name]


class FedAdam(ServerOptimizer):
    """FedAdam (Reddi et al., 2021): m = beta1 * m + (1 - beta1) * change, and the step is lr * m / (sqrt(v) + tau).

    v = beta2 * v + (1 - beta2) * change^2, from tau^2, with no bias correction. The rules below change v.
    """

    description = "FedAdam applies the sites' mean update with Adam at the server."
    has_momentum = True

    def _step(self, name: str, change: np.ndarray, state: Arrays) -> np.ndarray:
        settings = self.settings.strategy
        beta1 = settings.beta1 if self.has_momentum else 0
        first = beta1 * state.get(f"m/{name}", 0) + (1 - beta1) * change
        second = self._second_moment(state.get(f"v/{name}", np.full_like(change, settings.tau**2)), change**2)
        state[f"m/{name}"], state[f"v/{name}"] = first, second
        return settings.adaptive_lr * first / (np.sqrt(second) + settings.tau)

    def _second_moment(self, previous: np.ndarray, squared: np.ndarray) -> np.ndarray:
        return previous + (1 - self.settings.strategy.beta2) * (squared - previous)


class FedYogi(FedAdam):
    """FedYogi (Reddi et al., 2021): v = v - (1 - beta2) * change^2 * sign(v - change^2)."""

    description = "FedYogi applies the sites' mean update with Yogi at the server."

    def _second_moment(self, previous: np.ndarray, squared: np.ndarray) -> np.ndarray:
        return previous - (1 - self.settings.strategy.beta2) * squared * np.sign(previous - squared)


class FedAdagrad(FedAdam):
    """FedAdagrad (Reddi et al., 2021): v = v + change^2, with no momentum."""

    description = "FedAdagrad applies the sites' mean update with Adagrad at the server."
    has_momentum = False

    def _second_moment(self, previous: np.ndarray, squared: np.ndarray) -> np.ndarray:
        return previous + squared
