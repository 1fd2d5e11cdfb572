"""Under differential privacy, taking every trace of the training cases out of a real site's replies."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from fedmolar.data.snapshot import SiteData
from fedmolar.data.splits import TRAIN
from fedmolar.protocol.messages import CaseList
from fedmolar.protocol.tasks import DescribeReply, ModelReply, Reply, ScoreReply, SumsReply


class Redaction:
    """For the site whose cases `data` returns."""

    def __init__(self, data: Callable[[], SiteData]) -> None:
        self._data = data

    def apply(self, reply: Reply) -> None:
        """Redact `reply`. Its parts are replaced and none is changed, since the site's own records hold them too."""
        if isinstance(reply, DescribeReply):
            hidden = {"training_cases": dict.fromkeys(reply.description.training_cases), "fixed_split": False}
            reply.description = reply.description.model_copy(update=hidden)
            reply.counts = [count for count in reply.counts if count.split != TRAIN]
            reply.cases = reply.cases and self._cases(reply.cases)
        if isinstance(reply, ScoreReply) and reply.scores:
            places = np.searchsorted(self._held_out, reply.scores.case).tolist()
            reply.scores = reply.scores.model_copy(update={"case": places})
        # The time that a sum takes tells the number of its cases.
        if isinstance(reply, ModelReply):
            reply.cost = reply.cost.model_copy(update={"seconds": 0.0, "training_seconds": 0.0, "images": 0})
        if isinstance(reply, SumsReply):
            reply.seconds = 0.0

    @cached_property
    def _held_out(self) -> np.ndarray:
        """The cases that some fold scores. They are numbered afresh, since gaps would count the others."""
        return np.flatnonzero(np.any([splits != TRAIN for splits in self._data().splits.values()], axis=0))

    def _cases(self, cases: CaseList) -> CaseList:
        def held_out(values: list) -> list:
            return [values[row] for row in self._held_out]

        return CaseList(
            patient=pd.factorize(np.array(held_out(cases.patient)))[0].tolist(),
            label=held_out(cases.label),
            subclass=held_out(cases.subclass),
            split={fold: held_out(splits) for fold, splits in cases.split.items()},
        )
