"""One site's own deviation v from a shared head: it minimises the site's summed log-loss + strength / 2 * |v|^2.

The site solves this for whatever shared head it is sent. The minimum is a convex function of that head, and its
gradient is the ordinary one at the site's own logits, so the server fits the shared head as it does without deviations.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve
from scipy.special import expit

from fedmolar.training.head import Scaling, log_loss

_SETTLED = 1e-9  # In logits.
_MOST_STEPS, _MOST_HALVINGS = 100, 40


class Deviation:
    """v is a combination of the site's training cases, so Newton's method needs one unknown for each case."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, scaling: Scaling) -> None:
        self._labels = labels
        standardised = _standardised(features, scaling)
        self._products = standardised @ standardised.T

    def fit(self, shared_logits: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray, float]:
        """Each case's share in v, the site's own logits, and the value of the penalty."""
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
            if np.abs(moved).max() ** 2 < _SETTLED:  # Newton's next step would be about the square of this one.
                break
        return shares, shared_logits + shift, float(strength / 2 * (shares @ shift))

    def _newton_step(self, shares: np.ndarray, probabilities: np.ndarray, strength: float) -> np.ndarray:
        """Solves (W K + strength I) step = -slope through a matrix that stays well conditioned as W nears 0."""
        slope, root = probabilities - self._labels + strength * shares, np.sqrt(probabilities * (1 - probabilities))
        matrix = root[:, None] * self._products * root + strength * np.eye(len(root))
        return (root * solve(matrix, root * (self._products @ slope), assume_a="pos") - slope) / strength


def deviation_head(shares: np.ndarray, features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """v, as a head to add to the shared one."""
    return scaling.raw_head(shares @ _standardised(features, scaling))


def _standardised(features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """With a column of ones. A site's own intercept is penalised too, or a site of one class would have no minimum."""
    return np.column_stack([(features - scaling.center) / scaling.scale, np.ones(len(features))])
