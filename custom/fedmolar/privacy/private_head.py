"""Fitting a logistic head under differential privacy, from a fixed series of noisy sums over patients.

A site's part is `patient_parts`: one row for each patient, which `noise.clipped_sum` then bounds. The guarantee rests
on that bound, the noise and the series alone. What the server makes of the sums, in `fit_private_head`, decides how
good the head is. Nothing is known of the encoder's scale, so the first three sums find the features' centre and radius.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.accounting import cost_of
from fedmolar.settings.schema import PrivacySettings

_LENGTHS_SHARE, _MEAN_SHARE = 0.025, 0.15  # Of a model's cost. The gradients have the rest.
_LENGTHS = 2.0 ** np.arange(-12, 20, 0.5)  # The middles of a histogram's bins.
_HALF_BIN = 2**0.25
_MOST_SHRINKING = 128  # By centring. A peak further down is taken for noise.
_COUNT = 0.25  # A constant entry, whose sum counts the patients.
# In units of the radius: the intercept's constant feature, the length at which a gradient is cut, and the step size.
_INTERCEPT, _CLIP, _RATE = 0.3, 0.5, 8.0


@dataclass(frozen=True)
class Query:
    kind: Literal["lengths", "mean", "gradient"]
    deviation: float  # Of the noise that its sum needs.

    def size(self, features: int) -> int:
        return len(_LENGTHS) if self.kind == "lengths" else features + 1


def queries(settings: PrivacySettings) -> list[Query]:
    """All that one fit may ask, in order. Their costs add up to that of the settings' epsilon."""
    assert settings.epsilon is not None
    cost = cost_of(settings.epsilon, settings.delta)
    lengths, mean = Query("lengths", (cost * _LENGTHS_SHARE) ** -0.5), Query("mean", (cost * _MEAN_SHARE) ** -0.5)
    gradient = Query("gradient", (cost * (1 - 2 * _LENGTHS_SHARE - _MEAN_SHARE) / settings.steps) ** -0.5)
    return [lengths, mean, lengths, *[gradient] * settings.steps]


def expected_shapes(features: int) -> dict[str, tuple[int, ...]]:
    """Of the arrays that come with every query."""
    return {"center": (features,), "radius": (), "head": (features + 1,)}


@np.errstate(all="ignore")
def patient_parts(
    query: Query, features: np.ndarray, labels: np.ndarray, patients: np.ndarray, asked: Arrays
) -> np.ndarray:
    """`patients` numbers each case's patient from 0. A patient's row depends on nobody else's cases."""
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
    # Not a matrix product, whose rounding depends on a row's place: huge weights would make that the whole logit.
    logits = (features * asked["head"][:-1]).sum(axis=1) + asked["head"][-1]
    residuals = (expit(logits) - labels) / _CLIP
    intercepts = by_patient(residuals, np.full(len(patients), _INTERCEPT))
    return np.column_stack([by_patient(residuals / asked["radius"], centred), intercepts])


def fit_private_head(
    ask: Callable[[Query, Arrays], np.ndarray], settings: PrivacySettings, features: int, noises: float
) -> tuple[np.ndarray, np.ndarray]:
    """The head on the raw features, and their centre. `noises` says how many times over each sum holds its noise.

    The same sums give the same queries, so a resumed fit can be answered from what the sites have stored.
    """
    raw_lengths, mean, centred_lengths, *gradients = queries(settings)
    center, radius, head = np.zeros(features), 1.0, np.zeros(features + 1)

    def raw(scaled: np.ndarray) -> np.ndarray:
        weights = scaled[:-1] / radius
        return np.append(weights, _INTERCEPT * scaled[-1] - (weights * center).sum())

    def total(query: Query) -> np.ndarray:
        return ask(query, {"center": center, "radius": np.array(radius), "head": raw(head)})

    # With room above it, since every longer patient is cut, and pulls the centre towards zero.
    radius = _commonest_length(total(raw_lengths), 0, np.inf) * _HALF_BIN
    summed, noise = total(mean), mean.deviation * np.sqrt(noises)
    patients = max(summed[-1] / _COUNT, noise / _COUNT, 1)
    center = _shrunk(summed[:-1], noise) * radius / np.sqrt(1 - _COUNT**2) / patients
    radius = _commonest_length(total(centred_lengths), radius / _MOST_SHRINKING, 2 * radius)
    path = []
    for query in gradients:
        head = head - _RATE * total(query) / patients
        path.append(head)
    # Where the features have few directions, steps of this size swing to and fro. The mean of two settles that.
    return raw(np.mean(path[-2:], axis=0)), center


def _commonest_length(histogram: np.ndarray, least: float, most: float) -> float:
    allowed = (least <= _LENGTHS) & (most >= _LENGTHS)
    peak = int(np.argmax(np.where(allowed, np.convolve(histogram, [0.5, 1, 0.5], "same"), -np.inf)))
    near = slice(max(peak - 1, 0), peak + 2)
    return float(np.exp(np.average(np.log(_LENGTHS[near]), weights=histogram[near].clip(1e-9))))


def _shrunk(summed: np.ndarray, noise: float) -> np.ndarray:
    """James and Stein's estimate: a sum that is mostly noise would move the centre away from every case."""
    power = (summed * summed).sum()
    return summed * max(0, 1 - len(summed) * noise**2 / power) if power else summed
