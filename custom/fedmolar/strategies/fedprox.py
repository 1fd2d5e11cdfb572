"""FedProx (Li et al., 2020): each site minimises its loss plus mu / 2 * |w - w_global|^2."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import SiteRound, Strategy

if TYPE_CHECKING:
    from torch import Tensor


def proximal_term(parameters: Mapping[str, Tensor], anchor: Mapping[str, Tensor], mu: float) -> Tensor:
    first, *others = ((parameters[name] - anchor[name]).square().sum() for name in anchor)
    return mu / 2 * sum(others, first)


class FedProx(Strategy):
    description = "FedProx is FedAvg with a proximal term that holds each site near the global model."

    def train(self, site: SiteRound) -> Arrays:
        penalty = partial(proximal_term, anchor=site.tensors(site.received), mu=self.settings.strategy.mu)
        return site.fit(site.received, penalty=penalty)
