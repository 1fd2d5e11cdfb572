"""Rules under which sites train alone: for the last rounds, or for all."""

from fedmolar.errors import InputError
from fedmolar.models.tensor_files import Arrays
from fedmolar.settings.schema import Settings
from fedmolar.strategies.base import Personalised, SiteRound


class FineTune(Personalised):
    """FedAvg, then each site trains alone. The rounds alone come out of the same budget."""

    description = "Fine-tuning runs FedAvg, then each site trains its own copy alone for the last rounds."

    @classmethod
    def refuse_settings(cls, settings: Settings) -> None:
        """Refuse `settings` that leave no federated round."""
        # A subclass may have its own idea of which rounds are federated.
        if cls is FineTune and settings.strategy.finetune_rounds >= settings.train.rounds:
            raise InputError("strategy.finetune_rounds must be below train.rounds, or nothing is federated.")

    def is_federated(self, round: int) -> bool:
        """Return whether `round` comes before those alone."""
        return round < self.settings.train.rounds - self.settings.strategy.finetune_rounds

    def train(self, site: SiteRound) -> Arrays:
        """Train the `site`, and keep the result there in a round alone."""
        trained = site.fit(self.site_model(site.received, site.state))
        if not self.is_federated(site.round):
            site.state.update(trained)
        return trained


class Alone(FineTune):
    """A federation of one site, in which no round is federated."""

    fits_heads = True

    def is_federated(self, round: int) -> bool:
        """Return False for every `round`."""
        return False


class Local(Alone):
    """One model at each site."""

    description = "Local learning trains one model at each site, on that site's cases alone."


class Centralized(Alone):
    """One model on the pooled cases."""

    description = "Centralized learning trains one model on the pooled training cases of all sites."
