"""FedYogi (Reddi et al., 2021): v = v - (1 - beta2) * change^2 * sign(v - change^2)."""

import numpy as np

from fedmolar.strategies.server_optimizer import AdaptiveOptimizer


class FedYogi(AdaptiveOptimizer):
    description = "FedYogi applies the sites' mean update with Yogi at the server."

    def second_moment(self, previous: np.ndarray, squared: np.ndarray) -> np.ndarray:
        return previous - (1 - self.settings.strategy.beta2) * squared * np.sign(previous - squared)
