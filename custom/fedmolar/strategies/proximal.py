"""Rules that add a pull towards the global model to a site's loss."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import Personalised, SiteRound, Strategy

if TYPE_CHECKING:
    from torch import Tensor


def proximal_term(parameters: Mapping[str, Tensor], anchor: Mapping[str, Tensor], mu: float) -> Tensor | float:
    """Return `mu` / 2 times the squared distance of `parameters` from `anchor`."""
    return mu / 2 * sum((parameters[name] - anchor[name]).square().sum() for name in anchor)


class FedProx(Strategy):
    """FedProx (Li et al., 2020): each site minimises its loss plus mu / 2 * |w - w_global|^2."""

    description = "FedProx is FedAvg with a proximal term that holds each site near the global model."

    def train(self, site: SiteRound) -> Arrays:
        """Train the `site` under the proximal term."""
        penalty = partial(proximal_term, anchor=site.tensors(site.received), mu=self.settings.strategy.mu)
        return site.fit(site.received, penalty=penalty)


class Ditto(Personalised):
    """Ditto (Li et al., 2021): beside FedAvg, each site trains its own v on loss(v) + lambda / 2 * |v - w_global|^2.

    Each of the two models gets the study's number of passes, so this arm computes twice as much as the others.
    """

    description = "Ditto trains a model of each site's own that is pulled towards the FedAvg model, at twice the work."

    def train(self, site: SiteRound) -> Arrays:
        """Train the own model of the `site`, then its copy of the global one, which is returned."""
        pull = partial(proximal_term, anchor=site.tensors(site.received), mu=self.settings.strategy.ditto_lambda)
        site.state.update(site.fit(self.site_model(site.received, site.state), penalty=pull, optimizer="personal"))
        return site.fit(site.received)
