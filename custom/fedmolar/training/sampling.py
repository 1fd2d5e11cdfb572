"""What one epoch shows the network: which images, in which order, and how each is augmented."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fedmolar.seeds import generator
from fedmolar.settings.schema import Settings

Draw = IntEnum("Draw", "FLIP ROTATION SHIFT_X SHIFT_Y SCALE BRIGHTNESS CONTRAST BLUR", start=0)


@dataclass(frozen=True)
class EpochPlan:
    rows: np.ndarray  # Each item's training case.
    augmented: np.ndarray  # Whether each item is augmented.
    draws: np.ndarray  # Each item's uniform numbers, one for each Draw.


def plan_epoch(labels: np.ndarray, settings: Settings, seed: int, site: str, epoch: int, renewal: int) -> EpochPlan:
    """The minority copies, and how they look, stay the same for as long as `renewal` does."""
    rows = np.arange(len(labels))
    if settings.train.balance == "upsample":
        rows = np.concatenate([rows, minority_copies(labels, generator(seed, site, "copies", renewal))])
    which = settings.augment.images
    augmented = np.arange(len(rows)) >= {"all": 0, "copies": len(labels), "none": len(rows)}[which]
    looks = generator(seed, site, "augment", epoch if which == "all" else renewal)
    draws = looks.random((len(rows), len(Draw)), dtype=np.float32)
    order = generator(seed, site, "order", epoch).permutation(len(rows))[: settings.train.epoch_images]
    return EpochPlan(rows[order], augmented[order], draws[order])


def minority_copies(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows of the smaller class, picked with repeats until the classes are even. None when it is empty."""
    smaller, larger = sorted((np.flatnonzero(labels == label) for label in (0, 1)), key=len)
    return rng.choice(smaller, len(larger) - len(smaller)) if len(smaller) else smaller


def case_weights(labels: np.ndarray, settings: Settings) -> np.ndarray:
    """Each case's weight in the loss. With `weighted_loss` both classes weigh the same in all, and the mean is 1."""
    if settings.train.balance != "weighted_loss":
        return np.ones(len(labels), np.float32)
    counts = np.bincount(labels, minlength=2)
    return (len(labels) / (np.count_nonzero(counts) * counts[labels])).astype(np.float32)


def batches(items: int, batch_size: int) -> list[slice]:
    """A last batch of one joins the batch before it, because BatchNorm cannot train on a single image."""
    starts = list(range(0, max(items - 1, 1), batch_size))
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], items], strict=True)]
