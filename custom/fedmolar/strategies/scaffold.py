"""SCAFFOLD (Karimireddy et al., 2020), with its option II for the control variates.

The paper corrects SGD's gradient. AdamW would rescale such a correction, so here it follows each optimizer step:
w = w - lr * (c - c_site). The variates then estimate AdamW's mean step direction, not the mean gradient, and the
paper's convergence proof does not carry over.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fedmolar.models.arithmetic import difference, moved
from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import SiteRound, Strategy, Update

if TYPE_CHECKING:
    from torch import Tensor


class Scaffold(Strategy):
    description = (
        "SCAFFOLD corrects each AdamW step for the site's drift, using control variates of the step direction."
    )
    needs_only_sum = True

    def broadcast(self, weights: Arrays, state: Arrays) -> Arrays:
        return dict(state) or {name: np.zeros_like(weights[name]) for name in self.layout.trainable}

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        # Shares are of all sites, present or not, so c stays the weighted mean of every site's variate.
        for name, control in self.broadcast(weights, state).items():
            state[name] = control + sum(update.weight * update.extras[name] for update in updates)
        return super().aggregate(weights, updates, state)

    def train(self, site: SiteRound) -> Arrays:
        own = dict(site.state) or {name: np.zeros_like(control) for name, control in site.extras.items()}
        correction = site.tensors(difference(site.extras, own))
        rates = []

        def correct(parameters: dict[str, Tensor], rate: float) -> None:
            rates.append(rate)
            for name, direction in correction.items():
                parameters[name].sub_(direction, alpha=rate)

        trained = site.fit(site.received, after_step=correct)
        for name, control in site.extras.items():
            site.reply_extras[name] = (site.received[name] - trained[name]) / sum(rates) - control
        site.state.update(moved(own, site.reply_extras))
        return trained
