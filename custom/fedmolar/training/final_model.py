"""Which weights a training ends with: the last round's, the best round's, or the mean of the last few."""

from __future__ import annotations

import numpy as np

from fedmolar.models.arithmetic import weighted_mean
from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.settings.schema import TrainSettings


def kept_after_round(
    kept: Arrays, weights: Arrays, rounds_left: int, auc: float | None, settings: TrainSettings
) -> Arrays:
    """Take in the model of one more round.

    Args:
        kept: What this returned for the round before; empty at first.
        weights: The round's model.
        rounds_left: How many rounds follow.
        auc: Its validation AUC, if it has one.
        settings: The rule.

    Returns:
        What to keep for `final_weights`.
    """
    if settings.final == "best_validation":
        if auc is not None and auc >= kept.get("auc", 0):
            return prefixed("weights", weights) | {"auc": np.array(auc)}
    elif settings.average_last > 1 and rounds_left < settings.average_last:
        count = int(kept.get("count", 0))
        mean = weighted_mean([under("weights", kept), weights], [count, 1]) if count else weights
        return prefixed("weights", mean) | {"count": np.array(count + 1)}
    return kept


def final_weights(kept: Arrays, last: Arrays) -> Arrays:
    """Return the weights that `kept_after_round` has `kept`, or else the `last` round's."""
    return under("weights", kept) or last
