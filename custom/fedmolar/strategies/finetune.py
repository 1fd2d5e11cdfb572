"""Fine-tuning: FedAvg, then each site trains alone. The rounds alone come out of the same budget."""

from fedmolar.strategies.base import SiteRound, Strategy
from fedmolar.training.tensor_files import Arrays


class FineTune(Strategy):
    description = "Fine-tuning runs FedAvg, then each site trains its own copy alone for the last rounds."
    personalised = True

    def is_federated(self, round: int) -> bool:
        return round < self.settings.train.rounds - self.settings.strategy.finetune_rounds

    def train(self, site: SiteRound) -> Arrays:
        trained = site.fit(self.site_model(site.received, site.state))
        if not self.is_federated(site.round):
            site.state.update(trained)
        return trained

    def site_model(self, received: Arrays, state: Arrays) -> Arrays:
        return state or received
