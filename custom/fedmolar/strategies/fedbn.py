"""FedBN (Li et al., 2021): BatchNorm layers, statistics and affine weights alike, never leave the site."""

from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import SiteRound, Strategy


class FedBN(Strategy):
    description = "FedBN averages all weights except the BatchNorm layers, which each site keeps for itself."
    personalised = True
    needs_every_site = True

    def kept_at_site(self) -> tuple[str, ...]:
        return self.layout.batchnorm

    def train(self, site: SiteRound) -> Arrays:
        trained = site.fit(self.site_model(site.received, site.state))
        site.state.update({name: trained[name] for name in self.layout.batchnorm})
        return trained

    def site_model(self, received: Arrays, state: Arrays) -> Arrays:
        return received | state
