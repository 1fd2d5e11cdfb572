"""Under differential privacy, taking every trace of the training cases out of a real site's replies."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from fedmolar.data.snapshot import SiteData
from fedmolar.data.splits import TRAIN
from fedmolar.protocol.messages import CaseList
from fedmolar.protocol.tasks import DescribeReply, ModelReply, Reply


def redact(reply: Reply, data: Callable[[], SiteData]) -> None:
    """Redact a `reply` of the site whose cases `data` returns.

    Its parts are replaced and none is changed, since the site's own records hold them too.
    """
    if isinstance(reply, DescribeReply):
        hidden = {"training_cases": dict.fromkeys(reply.description.training_cases), "fixed_split": False}
        reply.description = reply.description.model_copy(update=hidden)
        reply.counts = [count for count in reply.counts if count.split != TRAIN]
        reply.cases = reply.cases and _cases(reply.cases, _held_out(data()))
    if isinstance(reply, ModelReply) and reply.scores:
        places = np.searchsorted(_held_out(data()), reply.scores.case).tolist()
        reply.scores = reply.scores.model_copy(update={"case": places})
    if isinstance(reply, ModelReply):  # The time that a task takes tells the number of its cases.
        reply.cost = reply.cost.model_copy(update={"seconds": 0.0, "training_seconds": 0.0, "images": 0})


def _held_out(data: SiteData) -> np.ndarray:
    """The cases that some fold scores. They are numbered afresh, since gaps would count the others."""
    return np.flatnonzero(np.any([splits != TRAIN for splits in data.splits.values()], axis=0))


def _cases(cases: CaseList, rows: np.ndarray) -> CaseList:
    return CaseList(
        patient=pd.factorize(np.take(cases.patient, rows))[0].tolist(),
        label=np.take(cases.label, rows).tolist(),
        subclass=np.take(cases.subclass, rows).tolist(),
        split={fold: np.take(splits, rows).tolist() for fold, splits in cases.split.items()},
    )
