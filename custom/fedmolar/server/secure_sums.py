"""The server's side of secure sums: it passes keys between the sites, and adds up what it cannot read."""

from __future__ import annotations

from threading import Lock

import numpy as np

from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.fixed_point import FixedPoint
from fedmolar.privacy.masks import BadMessage, MaskedSum, MasksRemain
from fedmolar.protocol.federation import SiteFailure
from fedmolar.protocol.tasks import AcceptRoster, OfferKey
from fedmolar.server.roster import Roster


def agree_on_keys(roster: Roster) -> None:
    """At the start of every job, so that a resumed study has fresh keys."""
    plan = roster.plan
    offers = {site: answer.reply.offer for site, answer in roster.ask_all(OfferKey(), plan.roster, "").items()}
    roster.ask_all(AcceptRoster(offers=offers), plan.sites, "")
    roster.progress.say(f"{len(offers)} sites have agreed on keys for secure sums.")


class SecureSum:
    """One sum, to which the threads of all sites add."""

    def __init__(self, size: int, form: FixedPoint) -> None:
        self._sum, self._lock = MaskedSum(size, form), Lock()

    def add(self, site: str, masked: Arrays) -> None:
        try:
            with self._lock:
                self._sum.add(masked)
        except BadMessage:
            raise SiteFailure([site], "sent masked values of the wrong number or type.", "rejected") from None

    def reveal(self) -> np.ndarray:
        try:
            return self._sum.reveal()
        except MasksRemain:
            raise RunFailed(
                "The masks of a secure sum did not cancel, so the sites were not all asked the same. Start a new study."
            ) from None
