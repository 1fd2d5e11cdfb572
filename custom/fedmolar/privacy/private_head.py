"""Fitting a logistic head under differential privacy, from a fixed series of noisy sums over patients.

A site's part is `patient_parts`: one row for each patient, which `noise.clipped_sum` then bounds. The guarantee rests
on that bound, the noise and the series alone. What the server makes of the sums, in `fit_private_head`, decides how
good the head is. Nothing is known of the encoder's scale, so the first three sums find the features' centre and radius.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn, idctn
from scipy.sparse import csr_array

from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.accounting import cost_of
from fedmolar.privacy.bins import FIRST_EDGES, Binormal, histogram_parts, side_by_side, stretch
from fedmolar.settings.schema import PrivacySettings
from fedmolar.training.head import residuals_of, zero_head
from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.task import TWO_CLASSES, Task

_LENGTHS_SHARE, _MEAN_SHARE, _SCORES_SHARE = 0.025, 0.15, 0.08  # Of a model's cost. The gradients have the rest.
_LENGTHS = 2.0 ** np.arange(-12, 20, 0.5)  # The middles of a histogram's bins.
_HALF_BIN = 2**0.25
_MOST_SHRINKING = 128  # By centring. A peak further down is taken for noise.
_COUNT = 0.25  # A constant entry, whose sum counts the patients.
# In units of the radius: the intercept's constant feature, the length at which a gradient is cut, and the step size.
_INTERCEPT, _CLIP, _RATE = 0.3, 0.5, 8.0


@dataclass(frozen=True)
class Query:
    """One sum over the patients of a `task`, of a `kind`, whose noise needs this `deviation`."""

    kind: str  # One of lengths, mean, gradient, scores and held out.
    deviation: float
    task: Task = TWO_CLASSES

    def size(self, features: int) -> int:
        """Return how many values the sum over training patients has, for a head on so many `features`."""
        cells, head = 2 * (len(FIRST_EDGES) + 1) * len(self.task.endpoints), zero_head(features, self.task.outputs)
        return {"lengths": len(_LENGTHS), "mean": features + 1, "scores": cells}.get(self.kind, head.size)


def queries(settings: PrivacySettings, task: Task = TWO_CLASSES) -> list[Query]:
    """Return all that a fit for `task` may ask, in order. Their costs add up to that of the epsilon in `settings`."""
    assert settings.epsilon is not None
    scores = [_SCORES_SHARE] if settings.bounded else []
    gradient = (1 - 2 * _LENGTHS_SHARE - _MEAN_SHARE - sum(scores)) / settings.steps
    shares = [("lengths", _LENGTHS_SHARE), ("mean", _MEAN_SHARE), ("lengths", _LENGTHS_SHARE)]
    shares += [("gradient", gradient)] * settings.steps + [("scores", share) for share in scores]
    return [Query(kind, (cost_of(settings.epsilon, settings.delta) * share) ** -0.5, task) for kind, share in shares]


def held_out_query(settings: PrivacySettings) -> Query:
    """Return the one sum over held-out patients. None of them trains, so it has the whole epsilon in `settings`."""
    return Query("held out", cost_of(settings.epsilon, settings.delta) ** -0.5)


def expected_shapes(features: int, classes: int = 2) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the arrays that come with every query, for so many `features` and `classes`."""
    return {"center": (features,), "radius": (), "head": zero_head(features, classes).shape}


@np.errstate(all="ignore")
def logits_apart(features: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Return the logit that `head` gives each row of `features`, whatever the other rows are.

    A matrix product's rounding depends on a row's place, and huge weights would make that the whole logit.
    """
    if head.ndim == 2:
        return np.column_stack([logits_apart(features, column) for column in head.T])
    return (features * head[:-1]).sum(axis=1) + head[-1]


@np.errstate(all="ignore")
def patient_parts(
    query: Query, features: np.ndarray, labels: np.ndarray, patients: np.ndarray, asked: Arrays
) -> np.ndarray:
    """Return a row for each training patient, which depends on nobody else's cases.

    Args:
        query: What is summed.
        features: Of the cases, in float64.
        labels: Theirs.
        patients: Each case's patient, numbered from 0.
        asked: The arrays of `expected_shapes`.
    """
    cases, centred = np.bincount(patients), features - asked["center"]

    def by_patient(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        return csr_array((weights, (patients, np.arange(len(patients)))), (len(cases), len(patients))) @ values

    if query.kind == "lengths":
        lengths = by_patient(1 / cases[patients], np.linalg.norm(centred, axis=1))
        return np.eye(len(_LENGTHS))[np.searchsorted(_LENGTHS[:-1] * _HALF_BIN, lengths)]
    if query.kind == "mean":
        means = by_patient(1 / cases[patients], centred) / asked["radius"]
        means /= np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1)
        return np.column_stack([means * np.sqrt(1 - _COUNT**2), np.full(len(cases), _COUNT)])
    logits = logits_apart(features, asked["head"])
    if query.kind == "scores":
        return histogram_parts(logits, labels, patients, np.tile(FIRST_EDGES, len(query.task.endpoints)), query.task)
    scaled = np.column_stack([centred / asked["radius"], np.full(len(patients), _INTERCEPT)])
    residuals = np.atleast_2d(residuals_of(logits, labels).T) / _CLIP / _spread(query.task)
    gradients = np.stack([by_patient(own, scaled) for own in residuals], axis=-1)
    return gradients.reshape(len(cases), query.size(features.shape[1]))


def _spread(task: Task) -> float:
    """A softmax errs in two classes at once. With gradient and step divided by this, it moves as one logit does."""
    return 1 if task.binary else np.sqrt(2)


def fit_private_head(
    ask: Callable[[Query, Arrays], np.ndarray],
    settings: PrivacySettings,
    features: int,
    noises: float,
    grid: int = 1,
    task: Task = TWO_CLASSES,
) -> tuple[np.ndarray, np.ndarray, NoisyHistogram | None]:
    """Fit a head. The same sums give the same queries, so a resumed fit is answered from what the sites have stored.

    Args:
        ask: Returns all sites' noisy sum for a query and its arrays.
        settings: They give the series of queries.
        features: How many the head takes.
        noises: How many times over each sum holds the variance that it needs.
        grid: The features are channels x grid x grid, which helps a bounded study to find their centre.
        task: The classes.

    Returns:
        The head on the raw features, their centre and, in a bounded study, the bins for its held-out scores.
    """
    raw_lengths, mean, centred_lengths, *later = queries(settings, task)
    center, radius, head = np.zeros(features), 1.0, zero_head(features, task.outputs)

    def raw(scaled: np.ndarray) -> np.ndarray:
        weights = scaled[:-1] / radius
        return np.concatenate([weights, [_INTERCEPT * scaled[-1] - (weights.T * center).sum(axis=-1)]])

    def total(query: Query) -> np.ndarray:
        return ask(query, {"center": center, "radius": np.array(radius), "head": raw(head)})

    # With room above it, since every longer patient is cut, and pulls the centre towards zero.
    radius = _commonest_length(total(raw_lengths), 0, np.inf) * _HALF_BIN
    summed, noise = total(mean), mean.deviation * np.sqrt(noises)
    patients = max(summed[-1] / _COUNT, noise / _COUNT, 1)
    side = grid if settings.bounded else 1
    center = _shrunk(summed[:-1].reshape(-1, side, side), noise) * radius / np.sqrt(1 - _COUNT**2) / patients
    radius = _commonest_length(total(centred_lengths), radius / _MOST_SHRINKING, 2 * radius)
    path = []
    for query in later[: settings.steps]:
        head = head - _RATE / _spread(task) * total(query).reshape(head.shape) / patients
        path.append(head)
    # Where the features have few directions, steps of this size swing to and fro. The mean of two settles that.
    head, last = np.mean(path[-2:], axis=0), later[-1]
    counts = np.split(stretch(task) * total(last), len(task.endpoints)) if settings.bounded else []
    scores = [Binormal.fit(own, FIRST_EDGES, stretch(task) * last.deviation * np.sqrt(noises)) for own in counts]
    return raw(head), center, side_by_side(scores) if scores else None


def _commonest_length(histogram: np.ndarray, least: float, most: float) -> float:
    allowed = (least <= _LENGTHS) & (most >= _LENGTHS)
    peak = int(np.argmax(np.where(allowed, np.convolve(histogram, [0.5, 1, 0.5], "same"), -np.inf)))
    near = slice(max(peak - 1, 0), peak + 2)
    return float(np.exp(np.average(np.log(_LENGTHS[near]), weights=histogram[near].clip(1e-9))))


def _shrunk(summed: np.ndarray, noise: float) -> np.ndarray:
    """James and Stein's estimate: a sum that is mostly noise would move the centre away from every case.

    Neighbouring cells are alike and their noise is not, so each frequency across the grid is shrunk by itself.
    """
    waves = dctn(summed, axes=(1, 2), norm="ortho")
    kept = 1 - noise**2 / np.maximum((waves * waves).mean(axis=0), noise**2)
    return idctn(waves * kept, axes=(1, 2), norm="ortho").ravel()
