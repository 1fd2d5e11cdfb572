"""The coordinate-wise median (Yin et al., 2018). Sites count equally, since a bad site could claim any size."""

from collections.abc import Sequence

import numpy as np

from fedmolar.models.arithmetic import across_sites, moved
from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import Strategy, Update


class Median(Strategy):
    description = "The median rule takes the median of each weight across sites."

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        changes = [update.change for update in updates]
        return moved(weights, across_sites(changes, lambda values: np.median(values, axis=0)))
