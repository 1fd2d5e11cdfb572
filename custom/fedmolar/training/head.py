"""Fitting a logistic head on fixed features, from nothing but sums over cases.

The head minimises mean log-loss + penalty / 2 * |w|^2 on standardised features, with a free intercept. That is convex,
and each term that depends on the data is a sum. So it makes no difference whether one site or many hold the cases.

A head is a vector of D weights and then the intercept. What sites see acts on the raw features.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays

# The largest gradient entry at which L-BFGS stops: enough to rank the penalties, and then for the final head.
_ROUGH, _FINE = 1e-5, 1e-8
_MEMORY, _MOST_EVALUATIONS = 30, 2000
_CONSTANT = 1e-12  # A variance below this share of the mean square is rounding.


def moments(features: np.ndarray) -> np.ndarray:
    """The number of cases, the sum of each feature, and the sum of its squares."""
    return np.concatenate([[len(features)], features.sum(0), np.einsum("ij,ij->j", features, features)])


def logits_of(features: np.ndarray, head: np.ndarray) -> np.ndarray:
    return features @ head[:-1] + head[-1]


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Summed over the cases."""
    return float(np.logaddexp(0, np.where(labels == 1, -logits, logits)).sum())


def loss_and_gradient(features: np.ndarray, labels: np.ndarray, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The log-loss of these `rows`, whose `logits` are given, then its gradient by the head."""
    residuals = np.zeros(len(features))  # Zero outside `rows`, so that all folds can share one copy of the features.
    residuals[rows] = expit(logits) - labels[rows]
    return np.concatenate([[log_loss(logits, labels[rows])], residuals @ features, [residuals.sum()]])


@dataclass(frozen=True, eq=False)
class Scaling:
    """The training cases' number, and each feature's mean and standard deviation among them."""

    cases: int
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, summed_moments: np.ndarray) -> Scaling:
        cases = round(summed_moments[0])
        center, mean_square = summed_moments[1:].reshape(2, -1) / cases
        variance = mean_square - center**2
        return cls(cases, center, np.sqrt(np.where(variance > _CONSTANT * mean_square, variance, 1)))

    def raw_head(self, standardised: np.ndarray) -> np.ndarray:
        weights = standardised[:-1] / self.scale
        return np.append(weights, standardised[-1] - weights @ self.center)

    def standardised_gradient(self, raw: np.ndarray) -> np.ndarray:
        return np.append((raw[:-1] - raw[-1] * self.center) / self.scale, raw[-1])


class CaseSums(Protocol):
    """All that a fit needs of the data."""

    def moments(self) -> np.ndarray:
        """Of the training cases."""

    def training_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        """The training cases' loss, then its gradient."""

    def validation_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        """The validation cases' loss, then their number."""


@dataclass(frozen=True, eq=False)
class FittedHead:
    head: np.ndarray
    scaling: Scaling
    penalty: float
    validated: bool  # False if there were no validation cases, so that the penalty is the middle one of the grid.


def fit_head(
    sums: CaseSums, penalties: Sequence[float], path: Arrays, after_penalty: Callable[[], None] = lambda: None
) -> FittedHead:
    """Fit with each penalty, from the strongest down, and refine the head with the least validation loss.

    Each fit starts from the one before. `path` gains its results as they come; give it again to go on from there.
    """
    penalties = sorted(penalties, reverse=True)
    if "moments" not in path:
        path["moments"] = sums.moments()
    scaling = Scaling.of(path["moments"])
    solution = np.zeros(len(scaling.center) + 1)
    for place, penalty in enumerate(penalties):
        if f"solution/{place}" not in path:
            solution = _minimise(sums, scaling, penalty, solution, _ROUGH)
            path[f"validation/{place}"] = sums.validation_sums(scaling.raw_head(solution), scaling, penalty)
            path[f"solution/{place}"] = solution
            after_penalty()
        solution = path[f"solution/{place}"]
    losses, cases = np.transpose([path[f"validation/{place}"] for place in range(len(penalties))])
    validated = bool(cases.min() > 0)
    best = int(np.argmin(losses)) if validated else (len(penalties) - 1) // 2
    solution = _minimise(sums, scaling, penalties[best], path[f"solution/{best}"], _FINE)
    return FittedHead(scaling.raw_head(solution), scaling, penalties[best], validated)


def _minimise(sums: CaseSums, scaling: Scaling, penalty: float, start: np.ndarray, tolerance: float) -> np.ndarray:
    def objective(head: np.ndarray) -> tuple[float, np.ndarray]:
        mean = sums.training_sums(scaling.raw_head(head), scaling, penalty) / scaling.cases
        weights = np.append(head[:-1], 0)
        return mean[0] + penalty / 2 * (weights @ weights), scaling.standardised_gradient(mean[1:]) + penalty * weights

    options = {"gtol": tolerance, "ftol": 0, "maxcor": _MEMORY, "maxfun": _MOST_EVALUATIONS}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    # Short of the fine tolerance, the loss may stop falling because float64 has no more digits.
    if np.abs(found.jac).max() > _ROUGH:
        raise RunFailed(f"The head did not converge with the penalty {penalty:g}. Raise strategy.penalties.")
    return found.x


def head_weights(head: np.ndarray, center: np.ndarray) -> Arrays:
    """A head as the entries of a network's state dict."""
    parts = {"head.weight": head[None, :-1], "head.bias": head[-1:], "head.center": center}
    return {name: values.astype(np.float32) for name, values in parts.items()}


def head_vector(weights: Arrays) -> np.ndarray:
    return np.append(weights["head.weight"], weights["head.bias"]).astype(np.float64)
