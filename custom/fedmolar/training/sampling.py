"""What one epoch shows the network: which images, in which order, and how each is augmented."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fedmolar.seeds import generator
from fedmolar.settings.schema import AugmentSettings, TrainSettings

Draw = IntEnum("Draw", "FLIP ROTATION SHIFT_X SHIFT_Y SCALE BRIGHTNESS CONTRAST BLUR", start=0)


@dataclass(frozen=True)
class EpochPlan:
    """The items of one epoch, in order."""

    rows: np.ndarray  # Each item's training case.
    augmented: np.ndarray  # Whether each item is augmented.
    draws: np.ndarray  # Each item's uniform numbers, one for each Draw.


def plan_epoch(
    labels: np.ndarray, train: TrainSettings, augment: AugmentSettings, seed: int, site: str, epoch: int, renewal: int
) -> EpochPlan:
    """Draw one epoch.

    Args:
        labels: Of the site's training cases.
        train: How to balance and cut the epoch.
        augment: Which items are augmented.
        seed: The training's seed.
        site: The site's name, so that sites draw apart.
        epoch: Counted from 0.
        renewal: The minority copies, and how they look, stay the same for as long as this does.

    Returns:
        The items in the order in which they are shown.
    """
    rows = np.arange(len(labels))
    if train.balance == "upsample":
        rows = np.concatenate([rows, *_minority_copies(labels, generator(seed, site, "copies", renewal))])
    augmented = np.arange(len(rows)) >= {"all": 0, "copies": len(labels), "none": len(rows)}[augment.images]
    looks = generator(seed, site, "augment", epoch if augment.images == "all" else renewal)
    draws = looks.random((len(rows), len(Draw)), dtype=np.float32)
    order = generator(seed, site, "order", epoch).permutation(len(rows))[: train.epoch_images]
    return EpochPlan(rows[order], augmented[order], draws[order])


def _minority_copies(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Rows of each class that the site has, picked with repeats until it equals the largest."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return [rng.choice(rows, max(map(len, classes)) - len(rows)) for rows in classes]


def case_weights(labels: np.ndarray, train: TrainSettings) -> np.ndarray:
    """Return the weight of each of `labels` in the loss. If `train` says so, classes weigh alike, with a mean of 1."""
    if train.balance != "weighted_loss":
        return np.ones(len(labels), np.float32)
    counts = np.bincount(labels)
    return (len(labels) / (np.count_nonzero(counts) * counts[labels])).astype(np.float32)


def batches(items: int, batch_size: int) -> list[slice]:
    """Cut `items` into slices of `batch_size`. A last one of one image joins the one before, as BatchNorm needs two."""
    starts = list(range(0, max(items - 1, 1), batch_size))
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], items], strict=True)]
