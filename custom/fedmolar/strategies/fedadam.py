"""FedAdam (Reddi et al., 2021): v = beta2 * v + (1 - beta2) * change^2, with no bias correction."""

import numpy as np

from fedmolar.strategies.server_optimizer import AdaptiveOptimizer


class FedAdam(AdaptiveOptimizer):
    description = "FedAdam applies the sites' mean update with Adam at the server."

    def second_moment(self, previous: np.ndarray, squared: np.ndarray) -> np.ndarray:
        return previous + (1 - self.settings.strategy.beta2) * (squared - previous)
