"""A round of a secure sum: the site's record of what it was asked, and the masking of its answer.

A site answers one request in each round, and under one set of keys it answers once. Two different answers under one
mask would show their difference.
"""

from __future__ import annotations

import numpy as np
from filelock import FileLock

from fedmolar.data.fingerprint import digest
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.fixed_point import FixedPoint, OutOfRange
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import Message
from fedmolar.protocol.plan import Training
from fedmolar.site.context import SiteContext
from fedmolar.site.keys import SiteKeys
from fedmolar.site.owed import CHANGED_REQUEST, request_hash
from fedmolar_analysis.files import read_json, write_json

_OUT_OF_RANGE = (
    "its update holds NaN, infinity or a value too large for a secure sum, so it sent none, and answers no more in "
    "this study. If a network has diverged, start a new one with a lower train.lr."
)


class MaskedRound:
    """One round at one site. Making one claims the round, so that happens before any work on it.

    Args:
        context: The client's.
        site: The site that answers.
        training: The model.
        number: The round.
        asked: The request and its arrays.
        counted_by_job: For a fit with no set number of rounds, which counts from 0 again when it is resumed.
    """

    def __init__(
        self,
        context: SiteContext,
        site: str,
        training: Training,
        number: int,
        asked: tuple[Message, Arrays],
        counted_by_job: bool = False,
    ) -> None:
        self._masker = SiteKeys(context, site).masker()
        self._keys, records = digest(self._masker.roster), context.privacy_folder(site)
        self._overflow_mark = records / "overflow.json"
        if self._overflow_mark.exists():
            raise SendableError(_OUT_OF_RANGE)
        self._folder = records / training.key / (self._keys if counted_by_job else "rounds")
        self._number = number
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            # With the round before, since a server could otherwise steer sites apart through the state that they keep.
            before = self._entry(number - 1).get("binding")
            self._binding = digest([context.plan.id, number, before, request_hash(*asked)])
            self._claim()

    def masked(self, values: np.ndarray, form: FixedPoint) -> Arrays:
        """Return `values` in this `form`, under masks that cancel only between sites that were asked the same."""
        try:
            return self._masker.mask(values, form, self._binding)
        except OutOfRange:
            # This refusal is not masked. A server that could provoke it often would find the site's own sums by it.
            write_json(self._overflow_mark, {"round": self._number})
            raise SendableError(_OUT_OF_RANGE) from None

    def _claim(self) -> None:
        entry = self._entry(self._number) or {"binding": self._binding, "keys": []}
        if entry["binding"] != self._binding:
            raise SendableError(CHANGED_REQUEST)
        if self._keys in entry["keys"]:
            raise SendableError("it has answered this round under these keys. --resume agrees on fresh ones.")
        write_json(self._folder / f"{self._number}.json", entry | {"keys": [*entry["keys"], self._keys]})

    def _entry(self, number: int) -> dict:
        path = self._folder / f"{number}.json"
        return read_json(path) if path.exists() else {}
