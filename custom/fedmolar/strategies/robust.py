"""Robust means of each weight. Sites count equally, since a bad site could claim any size."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fedmolar.models.arithmetic import like, moved
from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import Strategy, Update


class Median(Strategy):
    """The coordinate-wise median (Yin et al., 2018)."""

    description = "The median rule takes the median of each weight across sites."

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        """Move `weights` by the median of the `updates`."""
        return moved(weights, _across_sites(updates, np.median))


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

        return moved(weights, _across_sites(updates, partial(trim_mean, proportiontocut=self.settings.strategy.trim)))


def _across_sites(updates: Sequence[Update], mean: Callable[..., np.ndarray]) -> Arrays:
    return {
        name: like(first, mean(np.stack([update.change[name] for update in updates]), axis=0))
        for name, first in updates[0].change.items()
    }
