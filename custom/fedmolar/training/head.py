"""Fitting a logistic head on fixed features, from nothing but sums over cases.

The head minimises mean log-loss + penalty / 2 * |w|^2 on standardised features, with a free intercept. That is convex,
and each term that depends on the data is a sum. So it makes no difference whether one site or many hold the cases.

A head is a vector of D weights and then the intercept. With more than two classes it is multinomial, and has such a
column for each. What sites see acts on the raw features.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg
from scipy.special import expit, log_softmax, softmax

from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays

# The largest gradient entry at which L-BFGS stops: enough to rank the penalties, and then for the final head.
_ROUGH, _FINE = 1e-5, 1e-8
_MEMORY, _MOST_EVALUATIONS = 80, 2000
_FIRST_STEP, _SUFFICIENT = 0.1, 1e-4  # Its length; the share of its promised gain that a step must bring (Armijo).
_LAST_DIGITS = 1e-15  # Short of the fine tolerance, a gain may be too small for float64 to show.
_CONSTANT = 1e-12  # A variance below this share of the mean square is rounding.
_CHUNK_ROWS = 16
_SETTLED = 1e-6  # A deviation's last step, in logits. The next would be thousands of times smaller.
_MOST_STEPS, _MOST_HALVINGS = 100, 40


def zero_head(features: int, classes: int) -> np.ndarray:
    """Return the head on so many `features` that gives each of the `classes` the same probability."""
    return np.zeros(features + 1 if classes == 2 else (features + 1, classes))


def moments(features: np.ndarray) -> np.ndarray:
    """Return the number of cases in `features`, the sum of each feature, and the sum of its squares."""
    return np.concatenate(
        [
            [len(features)],
            features.sum(0, dtype=np.float64),
            np.einsum("ij,ij->j", features, features, dtype=np.float64),
        ]
    )


def logits_of(features: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Return the logits that `head` gives each row of `features`, computed in float64."""
    return np.concatenate([features[rows] @ head[:-1] for rows in _chunks(features)]) + head[-1]


def _chunks(features: np.ndarray) -> list[slice]:
    """NumPy copies float32 features into float64 to multiply them, so it gets a few rows at a time."""
    if features.dtype == np.float64:
        return [slice(None)]
    return [slice(start, start + _CHUNK_ROWS) for start in range(0, len(features) or 1, _CHUNK_ROWS)]


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the log-loss of `logits` against `labels`, summed over the cases."""
    if logits.ndim == 2:
        return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels].sum())
    return float(np.logaddexp(0, np.where(labels == 1, -logits, logits)).sum())


def residuals_of(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the gradient of each case's log-loss by its `logits`: its probabilities less its one of `labels`."""
    return expit(logits) - labels if logits.ndim == 1 else softmax(logits, axis=1) - np.eye(logits.shape[1])[labels]


def loss_and_gradient(features: np.ndarray, labels: np.ndarray, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the log-loss of these `rows` of `features` and `labels`, given their `logits`, then its gradient."""
    # Zero outside `rows`, so that all folds can share one copy of the features.
    residuals = np.zeros((len(features), *logits.shape[1:]))
    residuals[rows] = residuals_of(logits, labels[rows])
    gradient = sum(features[chunk].T @ residuals[chunk] for chunk in _chunks(features))
    return np.concatenate([log_loss(logits, labels[rows]), gradient, residuals.sum(0)], axis=None)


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
        weights = (standardised[:-1].T / self.scale).T
        return np.concatenate([weights, [standardised[-1] - self.center @ weights]])

    def standardised_gradient(self, raw: np.ndarray) -> np.ndarray:
        """Return the gradient by the standardised head, from the one by the `raw` head."""
        centred = raw[:-1] - np.multiply.outer(self.center, raw[-1])
        return np.concatenate([(centred.T / self.scale).T, raw[-1:]])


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
    sums: CaseSums,
    penalties: Sequence[float],
    path: Arrays,
    after_penalty: Callable[[], None] = lambda: None,
    classes: int = 2,
) -> FittedHead:
    """Fit with each penalty, from the strongest down, each fit starting from the one before.

    Args:
        sums: The data.
        penalties: The L2 penalties to choose from.
        path: Gains the results as they come. Give it again to go on from there.
        after_penalty: Called after each fit, to save `path`.
        classes: How many there are.

    Returns:
        The head with the least validation loss, refined.
    """
    penalties = sorted(penalties, reverse=True)
    if "moments" not in path:
        path["moments"] = sums.moments()
    scaling = Scaling.of(path["moments"])
    solution = zero_head(len(scaling.center), classes)
    for place, penalty in enumerate(penalties):
        if f"solution/{place}" not in path:
            solution = _minimise(sums, scaling, penalty, solution, _ROUGH, path)
            path[f"validation/{place}"] = sums.validation_sums(scaling.raw_head(solution), scaling, penalty)
            path[f"solution/{place}"] = solution
            after_penalty()
        solution = path[f"solution/{place}"]
    losses, cases = np.transpose([path[f"validation/{place}"] for place in range(len(penalties))])
    validated = bool(cases.min() > 0)
    best = int(np.argmin(losses)) if validated else (len(penalties) - 1) // 2
    solution = _minimise(sums, scaling, penalties[best], path[f"solution/{best}"], _FINE, path)
    return FittedHead(scaling.raw_head(solution), scaling, penalties[best], validated)


def _minimise(
    sums: CaseSums, scaling: Scaling, penalty: float, start: np.ndarray, tolerance: float, path: Arrays
) -> np.ndarray:
    """By L-BFGS, whose memory stays in `path`.

    That tells how the loss is curved, which holds for the next penalty too. So this needs half the evaluations of
    SciPy's, which forgets, and each of them is an exchange with every site.
    """
    ridge = penalty * np.append(np.ones_like(start[:-1]), 0 * start[-1])

    def objective(head: np.ndarray) -> tuple[float, np.ndarray]:
        mean = sums.training_sums(scaling.raw_head(head.reshape(start.shape)), scaling, penalty) / scaling.cases
        gradient = scaling.standardised_gradient(mean[1:].reshape(start.shape)).ravel()
        return mean[0] + head @ (ridge * head) / 2, gradient + ridge * head

    memory = deque(((step, change + ridge * step) for step, change in path.get("memory", ())), _MEMORY)
    head, length = start.ravel(), 1.0
    loss, gradient = objective(head)
    for _ in range(_MOST_EVALUATIONS):
        if np.abs(gradient).max() <= tolerance:
            break
        step = length * _direction(gradient, memory)
        (new_loss, new_gradient), promised = objective(head + step), -gradient @ step
        if step @ (new_gradient - gradient) > 0:  # The loss is convex, so only rounding can fail this.
            memory.append((step, new_gradient - gradient))
        if new_loss <= loss - _SUFFICIENT * promised:
            head, loss, gradient, length = head + step, new_loss, new_gradient, 1
        elif promised < _LAST_DIGITS:
            break
        else:
            length /= 2
    if not np.abs(gradient).max() <= _ROUGH:
        raise RunFailed(f"The head did not converge with the penalty {penalty:g}. Raise strategy.penalties.")
    path["memory"] = np.array([(step, change - ridge * step) for step, change in memory])
    return head.reshape(start.shape)


def _direction(gradient: np.ndarray, memory: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The two-loop recursion (Nocedal, 1980), over earlier steps and the changes of the gradient along them."""
    if not memory:
        return -_FIRST_STEP * gradient / np.linalg.norm(gradient)
    direction, shares = -gradient, []
    for step, change in reversed(memory):
        shares.append(step @ direction / (step @ change))
        direction -= shares[-1] * change
    step, change = memory[-1]
    direction *= step @ change / (change @ change)
    for step, change in memory:
        direction += (shares.pop() - change @ direction / (step @ change)) * step
    return direction


class Deviation:
    """One site's own deviation v from a shared head: it minimises the site's summed log-loss + strength / 2 * |v|^2.

    The site solves this for whatever shared head it is sent. The minimum is a convex function of that head, with the
    ordinary gradient at the site's own logits, so the server fits the shared head as it does without deviations.
    v is a combination of the site's training cases, so Newton's method needs one unknown for each case.

    Args:
        features: Of the site's training cases.
        labels: Theirs.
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
        shares, shift = np.zeros((2, *shared_logits.shape))

        def objective(shares: np.ndarray, shift: np.ndarray) -> float:
            return log_loss(shared_logits + shift, self._labels) + strength / 2 * float(np.vdot(shares, shift))

        for _ in range(_MOST_STEPS):
            step = self._newton_step(shares, shared_logits + shift, strength)
            moved, ceiling = self._products @ step, objective(shares, shift) * (1 + 1e-12)
            for _ in range(_MOST_HALVINGS):
                if objective(shares + step, shift + moved) <= ceiling:
                    break
                step, moved = step / 2, moved / 2
            shares, shift = shares + step, shift + moved
            if np.abs(moved).max() < _SETTLED:
                break
        return shares, shared_logits + shift, strength / 2 * float(np.vdot(shares, shift))

    def _newton_step(self, shares: np.ndarray, logits: np.ndarray, strength: float) -> np.ndarray:
        """Solves (W K + strength I) step = -slope by conjugate gradients, for which sqrt(W) makes it symmetric."""
        slope, multinomial = residuals_of(logits, self._labels) + strength * shares, logits.ndim == 2
        root = np.sqrt(np.maximum(softmax(logits, axis=1) if multinomial else expit(logits) * expit(-logits), 1e-8))

        def times(flat: np.ndarray) -> np.ndarray:
            product = root * (self._products @ (root * flat.reshape(root.shape)))
            if multinomial:  # A case's W is diag(p) - p p', which leaves out the direction of sqrt(p).
                product -= root * (root * product).sum(axis=1, keepdims=True)
            return product.ravel() + strength * flat

        matrix = LinearOperator((root.size, root.size), times, dtype=np.float64)
        return root * cg(matrix, (-slope / root).ravel(), rtol=1e-4)[0].reshape(root.shape)


def deviation_head(shares: np.ndarray, features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Return the deviation with these `shares` in a site's `features`, under `scaling`, to add to the shared head."""
    return scaling.raw_head(_standardised(features, scaling).T @ shares)


def _standardised(features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """With a column of ones. A site's own intercept is penalised too, or a site of one class would have no minimum."""
    return np.column_stack([(features - scaling.center) / scaling.scale, np.ones(len(features))])


def head_weights(head: np.ndarray, center: np.ndarray) -> Arrays:
    """Return `head` and the training cases' `center` as entries of a state dict."""
    parts = {"head.weight": np.atleast_2d(head[:-1].T), "head.bias": head[-1:].ravel(), "head.center": center}
    return {name: values.astype(np.float32, order="C") for name, values in parts.items()}


def head_vector(weights: Arrays) -> np.ndarray:
    """Return the head in a state dict's `weights` as one array."""
    return np.vstack([weights["head.weight"].T, weights["head.bias"]]).squeeze().astype(np.float64)
