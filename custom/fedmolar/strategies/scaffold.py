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
    """The server's state is the control variate c, and a site's state is its own."""

    description = (
        "SCAFFOLD corrects each AdamW step for the site's drift, using control variates of the step direction."
    )
    needs_only_sum = True

    def broadcast(self, weights: Arrays, state: Arrays) -> Arrays:
        """Return c from `state`: at first, zeros like the trainable `weights`."""
        return dict(state) or {name: np.zeros_like(weights[name]) for name in self.layout.trainable}

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        """Average the `updates` as FedAvg does, and move c in `state` by the sites' changes of theirs."""
        # Shares are of all sites, present or not, so c stays the weighted mean of every site's variate.
        for name, control in self.broadcast(weights, state).items():
            state[name] = control + sum(update.weight * update.extras[name] for update in updates)
        return super().aggregate(weights, updates, state)

    def train(self, site: SiteRound) -> Arrays:
        """Train the `site` with corrected steps, and send the change of its variate."""
        own = dict(site.state) or {name: np.zeros_like(control) for name, control in site.extras.items()}
        correction = site.tensors(difference(site.extras, own))
        rates = []

        def correct(parameters: dict[str, Tensor], rate: float) -> None:
            rates.append(rate)
            for name, direction in correction.items():
                parameters[name].sub_(direction, alpha=rate)

        trained = site.fit(site.received, after_step=correct)
        site.reply_extras |= {
            name: (site.received[name] - trained[name]) / sum(rates) - control for name, control in site.extras.items()
        }
        site.state.update(moved(own, site.reply_extras))
        return trained
