"""Rules for sites whose images differ, and whose BatchNorm statistics therefore do."""

import math

from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import Personalised, SiteRound, Strategy


class FedBN(Personalised):
    """FedBN (Li et al., 2021): BatchNorm layers, statistics and affine weights alike, never leave the site."""

    description = "FedBN averages all weights except the BatchNorm layers, which each site keeps for itself."
    needs_every_site = True

    def kept_at_site(self) -> tuple[str, ...]:
        """Return every BatchNorm entry."""
        return self.layout.batchnorm

    def train(self, site: SiteRound) -> Arrays:
        """Train with the BatchNorm layers of the `site`, and keep them there."""
        trained = site.fit(self.site_model(site.received, site.state))
        site.state.update({name: trained[name] for name in self.layout.batchnorm})
        return trained


class FixBN(Strategy):
    """FixBN (Zhong et al., 2023): FedAvg, with the averaged BatchNorm statistics frozen for the later rounds."""

    description = "FixBN is FedAvg with the BatchNorm statistics frozen part-way, so that all sites normalise alike."

    def train(self, site: SiteRound) -> Arrays:
        """Train the `site`, with the statistics frozen once `strategy.freeze_after` of the rounds are done."""
        first_frozen = math.ceil(round(self.settings.strategy.freeze_after * self.settings.train.rounds, 9))
        return site.fit(site.received, freeze_batchnorm=site.round >= first_frozen)
