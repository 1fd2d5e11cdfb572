"""Robust means of each weight. Sites count equally, since a bad site could claim any size."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fedmolar.models.arithmetic import across_sites, moved
from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import Strategy, Update


class Median(Strategy):
    """The coordinate-wise median (Yin et al., 2018)."""

    description = "The median rule takes the median of each weight across sites."

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        """Move `weights` by the median of the `updates`."""
        changes = [update.change for update in updates]
        return moved(weights, across_sites(changes, lambda values: np.median(values, axis=0)))


class TrimmedMean(Strategy):
    """The coordinate-wise trimmed mean (Yin et al., 2018): floor(trim * sites) values are dropped at each end."""

    description = "The trimmed mean drops the highest and lowest sites' values of each weight and averages the rest."

    def warning_for(self, sites: int) -> str | None:
        """Say so if `sites` are too few for any to be dropped."""
        drops_none = self.settings.strategy.trim * sites < 1
        return "With so few sites, trimmed_mean drops none at this strategy.trim." if drops_none else None

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        """Move `weights` by the trimmed mean of the `updates`."""
        from scipy.stats import trim_mean  # A second to import, which no other arm should pay.

        rule = partial(trim_mean, proportiontocut=self.settings.strategy.trim, axis=0)
        return moved(weights, across_sites([update.change for update in updates], rule))
