"""Fine-tuning: FedAvg, then each site trains alone. The rounds alone come out of the same budget."""

from fedmolar.errors import InputError
from fedmolar.models.tensor_files import Arrays
from fedmolar.settings.schema import Settings
from fedmolar.strategies.base import SiteRound, Strategy


class FineTune(Strategy):
    description = "Fine-tuning runs FedAvg, then each site trains its own copy alone for the last rounds."
    personalised = True

    @classmethod
    def refuse_settings(cls, settings: Settings) -> None:
        # A subclass may have its own idea of which rounds are federated.
        if cls is FineTune and settings.strategy.finetune_rounds >= settings.train.rounds:
            raise InputError("strategy.finetune_rounds must be below train.rounds, or nothing is federated.")

    def is_federated(self, round: int) -> bool:
        return round < self.settings.train.rounds - self.settings.strategy.finetune_rounds

    def train(self, site: SiteRound) -> Arrays:
        trained = site.fit(self.site_model(site.received, site.state))
        if not self.is_federated(site.round):
            site.state.update(trained)
        return trained

    def site_model(self, received: Arrays, state: Arrays) -> Arrays:
        return state or received
