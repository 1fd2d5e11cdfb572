"""The exact arms: a logistic head on a frozen encoder, fitted by `training/head.py` from sums over the sites."""

from fedmolar.errors import InputError
from fedmolar.settings.schema import Settings
from fedmolar.strategies.base import Strategy


class Exact(Strategy):
    description = (
        "Exact federation fits the head from the sites' summed losses and gradients, which gives the head that "
        "pooling their training cases would."
    )
    fits_heads = True

    @classmethod
    def refuse_settings(cls, settings: Settings) -> None:
        if not settings.model.frozen:
            raise InputError(
                "The exact arms fit a head on a frozen encoder, but this backbone would be trained. Use "
                "--config exact, or set model.layer to the layer whose features the head takes. To train the "
                "backbone, use fedavg."
            )
        federation = settings.federation
        if federation.fraction < 1 or federation.weighting != "size" or settings.privacy.filter != "none":
            raise InputError(
                "The exact arms need every site's whole sums, so they cannot go with federation.fraction, "
                "federation.weighting or privacy.filter."
            )


class ExactPersonal(Exact):
    description = (
        "Personalised exact federation fits one shared head and, for each site, a penalised deviation from it."
    )
    personalised = True
