"""The exact arms: a logistic head on a frozen encoder, fitted by `training/head.py` from sums over the sites."""

from fedmolar.errors import InputError
from fedmolar.settings.schema import Settings
from fedmolar.strategies.base import Strategy


class Exact(Strategy):
    """One head for all sites."""

    description = (
        "Exact federation fits the head from the sites' summed losses and gradients, which gives the head that "
        "pooling their training cases would."
    )
    fits_heads = True

    @classmethod
    def refuse_settings(cls, settings: Settings) -> None:
        """Refuse `settings` under which a site's sums would be left out, reweighted or filtered."""
        if (
            settings.federation.fraction < 1
            or settings.federation.weighting != "size"
            or settings.privacy.filter != "none"
        ):
            raise InputError(
                "The exact arms need every site's whole sums, so they cannot go with federation.fraction, "
                "federation.weighting or privacy.filter."
            )


class ExactPersonal(Exact):
    """A shared head, and a deviation from it at each site."""

    description = (
        "Personalised exact federation fits one shared head and, for each site, a penalised deviation from it."
    )
    personalised = True
