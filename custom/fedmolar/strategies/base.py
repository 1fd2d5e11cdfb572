"""What a strategy is given, the verbs it may change, and the plainest rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from fedmolar.models.arithmetic import Layout, moved, weighted_mean
from fedmolar.models.tensor_files import Arrays
from fedmolar.settings.schema import Settings

if TYPE_CHECKING:
    import torch

    from fedmolar.training.loop import AfterStep
    from fedmolar.training.step import Penalty


@dataclass(frozen=True)
class Update:
    """What one site sent back after a round."""

    site: str
    change: Arrays  # The site's trained weights minus those it was sent.
    weight: float  # The site's share of all training sites, by cases or equal.
    extras: Arrays = field(default_factory=dict)


class SiteRound(Protocol):
    """One round at one site."""

    name: str
    round: int  # Counted from 0.
    received: Arrays  # The global model.
    extras: Arrays  # What `Strategy.broadcast` sent.
    reply_extras: Arrays  # Sent back beside the update; it must have the keys and shapes of `extras`.

    @property
    def state(self) -> Arrays:
        """Stays on the site's disk between rounds. Change it in place."""

    def fit(
        self,
        weights: Arrays,
        *,
        penalty: Penalty | None = None,
        after_step: AfterStep | None = None,
        freeze_batchnorm: bool = False,
        optimizer: str = "main",
    ) -> Arrays:
        """Train from `weights` for one round, and return the result."""

    def tensors(self, arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
        """The trainable entries of `arrays`, on the training device."""


class Strategy:
    """A federated rule. Left as they are, its verbs make FedAvg. It is built anew for each task.

    Args:
        settings: The variant's settings, with a rule's own under `strategy`.
        layout: Which entries of the model are trainable, and which belong to BatchNorm.
    """

    description: ClassVar[str] = "A strategy of the user's own."
    personalised: ClassVar[bool] = False  # Each site's cases are scored by that site's own model.
    sequential: ClassVar[bool] = False  # Sites train one after another, and `aggregate` sees one update at a time.
    needs_every_site: ClassVar[bool] = False  # It has no model for a site that never trains.
    fits_heads: ClassVar[bool] = False  # It works on a frozen encoder, which `model.layer` asks for.
    # `aggregate` gives the same result for one update that is the weighted mean of all, so secure sums can serve it.
    needs_only_sum: ClassVar[bool] = True

    def __init__(self, settings: Settings, layout: Layout) -> None:
        self.settings, self.layout = settings, layout

    @classmethod
    def refuse_settings(cls, settings: Settings) -> None:
        """Raise InputError for settings under which the rule makes no sense."""

    @classmethod
    def works_on_sum(cls) -> bool:
        """A class that overrides `aggregate` does not inherit `needs_only_sum`, and must set it again."""
        decisive = next(kind for kind in cls.__mro__ if {"aggregate", "needs_only_sum"} & vars(kind).keys())
        return vars(decisive).get("needs_only_sum", False) and not cls.sequential

    def warning_for(self, sites: int) -> str | None:
        """Return what a user should know about the rule with this many `sites` a round."""
        return None

    # At the server. `state` is checkpointed with each round; change it in place.

    def broadcast(self, weights: Arrays, state: Arrays) -> Arrays:
        """Return arrays to send beside the global `weights`, from the server's `state`."""
        return {}

    def aggregate(self, weights: Arrays, updates: Sequence[Update], state: Arrays) -> Arrays:
        """Return the model after `weights`. The `updates` have been checked, and come sorted by site."""
        return moved(weights, mean_change(updates))

    # At a site.

    def train(self, site: SiteRound) -> Arrays:
        """Train one round at `site`, and return the weights."""
        return site.fit(site.received)

    def site_model(self, received: Arrays, state: Arrays) -> Arrays:
        """Return the weights that a site validates and scores with, from those `received` and its `state`."""
        return received

    # At both.

    def kept_at_site(self) -> tuple[str, ...]:
        """Entries of the model that updates leave out."""
        return ()

    def is_federated(self, round: int) -> bool:
        """Return whether sites send updates in this `round`, counted from 0."""
        return True


class FedAvg(Strategy):
    """FedAvg (McMahan et al., 2017): w = sum(n_k / n * w_k), with n_k the training cases before upsampling."""

    description = "FedAvg takes the weighted mean of the sites' weights each round, BatchNorm statistics included."


class Cyclic(Strategy):
    """Cyclical weight transfer (Chang et al., 2018): one model travels from site to site, and nothing is averaged."""

    description = "Cyclic training passes one model from site to site, in a new order each round."
    sequential = True


class Personalised(Strategy):
    """A rule under which each site keeps weights of its own in its state: some entries of the model, or all."""

    personalised = True

    def site_model(self, received: Arrays, state: Arrays) -> Arrays:
        """Return the `received` model with the site's own weights from `state`, once it has any."""
        return received | state


def mean_change(updates: Sequence[Update]) -> Arrays:
    """Return the weighted mean of the changes in `updates`."""
    return weighted_mean([update.change for update in updates], [update.weight for update in updates])
