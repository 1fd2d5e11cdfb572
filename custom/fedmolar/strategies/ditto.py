"""Ditto (Li et al., 2021): beside FedAvg, each site trains its own v on loss(v) + lambda / 2 * |v - w_global|^2.

Each of the two models gets the study's number of passes, so this arm computes twice as much as the others.
"""

from functools import partial

from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import SiteRound, Strategy
from fedmolar.strategies.fedprox import proximal_term


class Ditto(Strategy):
    description = "Ditto trains a model of each site's own that is pulled towards the FedAvg model, at twice the work."
    personalised = True

    def train(self, site: SiteRound) -> Arrays:
        pull = partial(proximal_term, anchor=site.tensors(site.received), mu=self.settings.strategy.ditto_lambda)
        site.state.update(site.fit(self.site_model(site.received, site.state), penalty=pull, optimizer="personal"))
        return site.fit(site.received)

    def site_model(self, received: Arrays, state: Arrays) -> Arrays:
        return state or received
