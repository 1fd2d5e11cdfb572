"""FedAdagrad (Reddi et al., 2021): v = v + change^2, with no momentum."""

import numpy as np

from fedmolar.strategies.server_optimizer import AdaptiveOptimizer


class FedAdagrad(AdaptiveOptimizer):
    description = "FedAdagrad applies the sites' mean update with Adagrad at the server."

    @property
    def beta1(self) -> float:
        return 0.0

    def second_moment(self, previous: np.ndarray, squared: np.ndarray) -> np.ndarray:
        return previous + squared
