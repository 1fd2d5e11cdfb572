"""FixBN (Zhong et al., 2023): FedAvg, with the averaged BatchNorm statistics frozen for the later rounds."""

import math

from fedmolar.models.tensor_files import Arrays
from fedmolar.strategies.base import SiteRound, Strategy


class FixBN(Strategy):
    description = "FixBN is FedAvg with the BatchNorm statistics frozen part-way, so that all sites normalise alike."

    def train(self, site: SiteRound) -> Arrays:
        first_frozen = math.ceil(round(self.settings.strategy.freeze_after * self.settings.train.rounds, 9))
        return site.fit(site.received, freeze_batchnorm=site.round >= first_frozen)
