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
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg
from scipy.special import expit

from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays

# The largest gradient entry at which L-BFGS stops: enough to rank the penalties, and then for the final head.
_ROUGH, _FINE = 1e-5, 1e-8
_MEMORY, _MOST_EVALUATIONS = 30, 2000
_CONSTANT = 1e-12  # A variance below this share of the mean square is rounding.
_CHUNK_ROWS = 16
_SETTLED = 1e-6  # A deviation's last step, in logits. The next would be thousands of times smaller.
_MOST_STEPS, _MOST_HALVINGS = 100, 40


def moments(features: np.ndarray) -> np.ndarray:
    """Return the number of cases in `features`, the sum of each feature, and the sum of its squares."""
    squares = np.einsum("ij,ij->j", features, features, dtype=np.float64)
    return np.concatenate([[len(features)], features.sum(0, dtype=np.float64), squares])


def logits_of(features: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Return the logit that `head` gives each row of `features`, computed in float64."""
    return np.concatenate([features[rows] @ head[:-1] for rows in _chunks(features)]) + head[-1]


def _chunks(features: np.ndarray) -> list[slice]:
    """NumPy copies float32 features into float64 to multiply them, so it gets a few rows at a time."""
    if features.dtype == np.float64:
        return [slice(None)]
    return [slice(start, start + _CHUNK_ROWS) for start in range(0, len(features) or 1, _CHUNK_ROWS)]


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the log-loss of `logits` against `labels`, summed over the cases."""
    return float(np.logaddexp(0, np.where(labels == 1, -logits, logits)).sum())


def loss_and_gradient(features: np.ndarray, labels: np.ndarray, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the log-loss of these `rows` of `features` and `labels`, given their `logits`, then its gradient."""
    residuals = np.zeros(len(features))  # Zero outside `rows`, so that all folds can share one copy of the features.
    residuals[rows] = expit(logits) - labels[rows]
    gradient = sum(residuals[chunk] @ features[chunk] for chunk in _chunks(features))
    return np.concatenate([[log_loss(logits, labels[rows])], gradient, [residuals.sum()]])


@dataclass(frozen=True, eq=False)
class Scaling:
    """The training cases' number, and each feature's mean and standard deviation among them."""

    cases: int
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, summed_moments: np.ndarray) -> Scaling:
        """Return the scaling of the cases whose `moments` add up to `summed_moments`."""
        cases = round(summed_moments[0])
        center, mean_square = summed_moments[1:].reshape(2, -1) / cases
        variance = mean_square - center**2
        return cls(cases, center, np.sqrt(np.where(variance > _CONSTANT * mean_square, variance, 1)))

    def raw_head(self, standardised: np.ndarray) -> np.ndarray:
        """Return the head on raw features that gives the same logits as the `standardised` one."""
        weights = standardised[:-1] / self.scale
        return np.append(weights, standardised[-1] - weights @ self.center)

    def standardised_gradient(self, raw: np.ndarray) -> np.ndarray:
        """Return the gradient by the standardised head, from the one by the `raw` head."""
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
    """A head on raw features, with the scaling and the penalty that it was fitted under."""

    head: np.ndarray
    scaling: Scaling
    penalty: float
    validated: bool  # False if there were no validation cases, so that the penalty is the middle one of the grid.


def fit_head(
    sums: CaseSums, penalties: Sequence[float], path: Arrays, after_penalty: Callable[[], None] = lambda: None
) -> FittedHead:
    """Fit with each penalty, from the strongest down, each fit starting from the one before.

    Args:
        sums: The data.
        penalties: The L2 penalties to choose from.
        path: Gains the results as they come. Give it again to go on from there.
        after_penalty: Called after each fit, to save `path`.

    Returns:
        The head with the least validation loss, refined.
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


class Deviation:
    """One site's own deviation v from a shared head: it minimises the site's summed log-loss + strength / 2 * |v|^2.

    The site solves this for whatever shared head it is sent. The minimum is a convex function of that head, with the
    ordinary gradient at the site's own logits, so the server fits the shared head as it does without deviations.
    v is a combination of the site's training cases, so Newton's method needs one unknown for each case.

    Args:
        features: Of the site's training cases.
        labels: Theirs, 0 or 1.
        scaling: That of all sites' training cases.
    """

    def __init__(self, features: np.ndarray, labels: np.ndarray, scaling: Scaling) -> None:
        self._labels = labels
        cases = _standardised(features, scaling)
        # The products of all pairs of cases are kept only while they take less room than the cases.
        factor = cases if len(cases) <= cases.shape[1] else aslinearoperator(cases)
        self._products = factor @ factor.T

    def fit(self, shared_logits: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each case's share in v, the site's own logits and the penalty, for `shared_logits` and `strength`."""
        shares, shift = np.zeros((2, len(shared_logits)))

        def objective(shares: np.ndarray, shift: np.ndarray) -> float:
            return log_loss(shared_logits + shift, self._labels) + strength / 2 * (shares @ shift)

        for _ in range(_MOST_STEPS):
            step = self._newton_step(shares, expit(shared_logits + shift), strength)
            moved, ceiling = self._products @ step, objective(shares, shift) * (1 + 1e-12)
            for _ in range(_MOST_HALVINGS):
                if objective(shares + step, shift + moved) <= ceiling:
                    break
                step, moved = step / 2, moved / 2
            shares, shift = shares + step, shift + moved
            if np.abs(moved).max() < _SETTLED:
                break
        return shares, shared_logits + shift, float(strength / 2 * (shares @ shift))

    def _newton_step(self, shares: np.ndarray, probabilities: np.ndarray, strength: float) -> np.ndarray:
        """Solves (W K + strength I) step = -slope by conjugate gradients, for which sqrt(W) makes it symmetric."""
        slope = probabilities - self._labels + strength * shares
        root = np.sqrt(np.maximum(probabilities * (1 - probabilities), 1e-8))
        matrix = LinearOperator(
            self._products.shape, lambda x: root * (self._products @ (root * x)) + strength * x, dtype=np.float64
        )
        return root * cg(matrix, -slope / root, rtol=1e-4)[0]


def deviation_head(shares: np.ndarray, features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Return the deviation with these `shares` in a site's `features`, under `scaling`, to add to the shared head."""
    return scaling.raw_head(shares @ _standardised(features, scaling))


def _standardised(features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """With a column of ones. A site's own intercept is penalised too, or a site of one class would have no minimum."""
    return np.column_stack([(features - scaling.center) / scaling.scale, np.ones(len(features))])


def head_weights(head: np.ndarray, center: np.ndarray) -> Arrays:
    """Return `head` and the training cases' `center` as entries of a state dict."""
    parts = {"head.weight": head[None, :-1], "head.bias": head[-1:], "head.center": center}
    return {name: values.astype(np.float32) for name, values in parts.items()}


def head_vector(weights: Arrays) -> np.ndarray:
    """Return the head in a state dict's `weights` as one vector."""
    return np.append(weights["head.weight"], weights["head.bias"]).astype(np.float64)
