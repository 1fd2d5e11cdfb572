"""FedAvgM (Hsu et al., 2019): v = momentum * v + change, and the step is lr * v."""

import numpy as np

from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.server_optimizer import ServerOptimizer


class FedAvgM(ServerOptimizer):
    description = "FedAvgM applies the sites' mean update with momentum at the server."

    def step(self, name: str, change: np.ndarray, state: Arrays) -> np.ndarray:
        state[name] = self.settings.strategy.momentum * state.get(name, 0) + change
        return self.settings.strategy.momentum_lr * state[name]
