"""Local and centralized learning: federations of one site, in which no round is federated."""

from fedmolar.strategies.finetune import FineTune


class Alone(FineTune):
    fits_heads = True

    def is_federated(self, round: int) -> bool:
        return False


class Local(Alone):
    description = "Local learning trains one model at each site, on that site's cases alone."


class Centralized(Alone):
    description = "Centralized learning trains one model on the pooled training cases of all sites."
