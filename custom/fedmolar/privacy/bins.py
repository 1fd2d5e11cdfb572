"""The two noisy histograms of a bounded study: how a site counts, and what the server takes from each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares
from scipy.special import ndtr, ndtri

from fedmolar.models.model_file import ModelInfo
from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.task import TWO_CLASSES, Task

# Logits, for the training patients. They widen outwards, since the noise in a small study's head spreads its scores.
FIRST_EDGES = np.sinh(np.linspace(-2.5, 2.5, 11))
HELD_OUT_BINS = 8  # More would each add noise, and fewer would tie more pairs.
_USUAL_AUC = 0.8


def histogram_parts(
    scores: np.ndarray, labels: np.ndarray, patients: np.ndarray, edges: np.ndarray, task: Task = TWO_CLASSES
) -> np.ndarray:
    """Return each patient's part in a histogram of endpoints x answers x bins, as a row no longer than 1.

    A patient's cases share a weight of 1 in each endpoint. Cutting the row's length instead would favour cases that
    fall into different bins, and so bias the AUC. Several endpoints are scaled down alike, by `stretch`.

    Args:
        scores: Of the cases. A NaN counts in the last bin.
        labels: Theirs.
        patients: Each case's patient, numbered from 0.
        edges: Between the bins, for one endpoint after another. A score on an edge counts above it.
        task: The classes.
    """
    cases, edges = np.bincount(patients), np.reshape(edges, (len(task.endpoints), -1))
    parts = np.zeros((len(cases), len(edges), 2, edges.shape[1] + 1))
    for place, one in enumerate(task.endpoints if len(cases) else ()):
        bins = (~(one.logits(scores)[:, None] < edges[place])).sum(axis=1)
        np.add.at(parts[:, place], (patients, one.answers(labels), bins), 1 / cases[patients])
    return parts.reshape(len(cases), np.prod(parts.shape[1:])) / stretch(task)


def stretch(task: Task) -> float:
    """Return the factor that turns a sum of the `task`'s `histogram_parts`, and its noise, back into patients."""
    return len(task.endpoints) ** 0.5


def side_by_side(scores: Sequence[Binormal]) -> NoisyHistogram:
    """Return the bins for held-out `scores` like these, one for each endpoint.

    A single one gets the threshold with the best Youden's J. It is rounded as logits are, so that a case exactly on it
    is called as `fedmolar predict` calls it.
    """
    threshold = None if scores[1:] else float(np.float32(scores[0].middle))
    return NoisyHistogram(edges=[edge for each in scores for edge in each.edges(threshold)], threshold=threshold)


@dataclass(frozen=True)
class Binormal:
    """Scores that are normal in each class. Four numbers are about all that a noisy histogram can tell.

    Attributes:
        middle: Between the two classes' means.
        spread: The standard deviation within a class.
        separation: How many of those the positive class's mean lies above the other's.
        log_odds: Of a positive case.
    """

    middle: float
    spread: float
    separation: float
    log_odds: float

    @classmethod
    def fit(cls, counts: ArrayLike, edges: ArrayLike, deviation: float) -> Binormal:
        """Fit to the `counts` of both classes in the bins between `edges`, whose noise has this `deviation`."""
        seen = np.reshape(counts, (2, -1))

        def misfit(guess: np.ndarray) -> np.ndarray:
            middle, log_spread, separation, *sizes = guess
            below = ndtr((np.array(edges) - middle) / np.exp(log_spread) + np.array([[0.5], [-0.5]]) * separation)
            expected = np.array(sizes)[:, None] * np.diff(below, prepend=0, append=1)
            # The last three are a weak prior, which decides only where the counts are all noise.
            return np.append(
                (expected - seen) / np.sqrt(deviation**2 + expected), [middle / 2, log_spread, separation - 1]
            )

        sizes = seen.sum(axis=1).clip(2)
        found = least_squares(misfit, [0, 0, 1, *sizes], bounds=([-20, -4, -6, 1, 1], np.inf)).x.tolist()
        return cls(found[0], float(np.exp(found[1])), found[2], float(np.log(found[4] / found[3])))

    def edges(self, threshold: float | None) -> list[float]:
        """Return those of bins that two equal classes would fill evenly, with the nearest moved to `threshold`."""
        quantiles = ndtri(np.arange(1, HELD_OUT_BINS) / HELD_OUT_BINS)
        edges = self.middle + self.spread * np.hypot(1, self.separation / 2) * quantiles
        if threshold is not None:
            edges[np.abs(edges - threshold).argmin()] = threshold
        return edges.tolist()


def calibrated(histogram: NoisyHistogram) -> NoisyHistogram:
    """Return a held-out `histogram` with the Platt scaling that fits it, unless that would reverse the ranking.

    The training patients' histogram cannot serve: a head can part them twice as far as it parts new ones.
    """
    if len(histogram.by_endpoint) > 1:
        return histogram
    scores = Binormal.fit(histogram.counts, histogram.edges, histogram.deviation)
    slope = scores.separation / scores.spread
    fitted = {"slope": slope, "intercept": scores.log_odds - slope * scores.middle}
    return histogram.model_copy(update=fitted if slope > 0 else {})


def histogram_for(model: ModelInfo, threshold: float | None) -> NoisyHistogram:
    """Return bins around a finished `model`'s `threshold`, where its calibration and its AUC at home put its scores."""
    if (
        not model.task.binary
    ):  # Its file has no figures of single endpoints, so the classes are taken as equally common.
        odds = (len(one.members) / (model.task.outputs - len(one.members)) for one in model.task.endpoints)
        return side_by_side([Binormal(np.log(each), 1.2, 1.2, 0) for each in odds])
    home, slope = model.at_home, model.slope or 1
    auc = (home and (home.auc.value or home.within_site_auc.value)) or _USUAL_AUC
    log_odds = float(np.log((home.positives + 1) / (home.cases - home.positives + 1))) if home and home.positives else 0
    separation = float(np.sqrt(2) * ndtri(np.clip(auc, 0.6, 0.99)))
    edges = Binormal((log_odds - (model.intercept or 0)) / slope, separation / slope, separation, 0).edges(threshold)
    return NoisyHistogram(edges=edges, threshold=threshold, slope=model.slope, intercept=model.intercept)
