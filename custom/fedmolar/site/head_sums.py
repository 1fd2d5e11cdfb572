"""The sums over cases that a head is fitted from. `training.head.CaseSums` says what each holds."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fedmolar.training import head as logistic
from fedmolar.training.head import Deviation, Scaling, deviation_head

_BLOCK = 64  # Rows.


@dataclass(eq=False)
class SiteSums:
    """The `CaseSums` of one site's cases. Its `features` are shared by all fits, so it picks from them by rows."""

    features: np.ndarray
    labels: np.ndarray
    training_rows: np.ndarray
    validation_rows: np.ndarray
    deviation_penalty: float | None = None  # If set, the site deviates, under this multiple of the shared penalty.
    _deviations: dict[bytes, Deviation] = field(default_factory=dict)

    def moments(self) -> np.ndarray:
        """Return those of the training cases."""
        return logistic.moments(self.features[self.training_rows])

    def training_sums(self, head: np.ndarray, scaling: Scaling | None, penalty: float) -> np.ndarray:
        """Return the training cases' loss at `head`, then its gradient. A deviation needs `scaling` and `penalty`."""
        if self.features.dtype == np.float32 and not self.deviation_penalty:
            blocks = np.array_split(self.training_rows, len(self.training_rows) // _BLOCK + 1)
            return np.sum([self._sums_of_block(rows, head) for rows in blocks], axis=0)
        logits, paid = logistic.logits_of(self.features, head)[self.training_rows], 0.0
        if self.deviation_penalty:
            _, logits, paid = self._deviate(logits, scaling, penalty)
        sums = logistic.loss_and_gradient(self.features, self.labels, self.training_rows, logits)
        sums[0] += paid
        return sums

    def validation_sums(self, head: np.ndarray, scaling: Scaling | None, penalty: float) -> np.ndarray:
        """As `training_sums`, but return the validation cases' loss, then their number."""
        rows = self.validation_rows
        logits = logistic.logits_of(self.features[rows], self.own_head(head, scaling, penalty))
        return np.array([logistic.log_loss(logits, self.labels[rows]), len(rows)])

    def own_head(self, head: np.ndarray, scaling: Scaling | None, penalty: float) -> np.ndarray:
        """Return the shared `head`, plus the site's deviation under this `scaling` and `penalty` if it has one."""
        if not self.deviation_penalty:
            return head
        assert scaling is not None
        features = self.features[self.training_rows]
        shares, _, _ = self._deviate(logistic.logits_of(features, head), scaling, penalty)
        return head + deviation_head(shares, features, scaling)

    def _sums_of_block(self, rows: np.ndarray, head: np.ndarray) -> np.ndarray:
        """Widening the features costs more than the arithmetic, so one widened block serves logits and gradient."""
        block, every = self.features[rows].astype(np.float64), np.arange(len(rows))
        return logistic.loss_and_gradient(block, self.labels[rows], every, logistic.logits_of(block, head))

    def _deviate(
        self, logits: np.ndarray, scaling: Scaling | None, penalty: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        assert scaling is not None and self.deviation_penalty is not None
        # It changes only if the fit starts again without a lost site.
        key = scaling.center.tobytes() + scaling.scale.tobytes()
        if key not in self._deviations:
            rows = self.training_rows
            self._deviations = {key: Deviation(self.features[rows], self.labels[rows], scaling)}
        # The shared penalty is set against the mean loss of all sites' cases, and this one against a sum.
        return self._deviations[key].fit(logits, scaling.cases * penalty * self.deviation_penalty)


@dataclass(frozen=True)
class PooledSums:
    """The `CaseSums` of several `sites` together, with no copy of their features."""

    sites: list[SiteSums]

    def moments(self) -> np.ndarray:
        """Return the total of each site's."""
        return np.sum([site.moments() for site in self.sites], axis=0)

    def training_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        """Return the total of each site's, for the same `head`, `scaling` and `penalty`."""
        return np.sum([site.training_sums(head, scaling, penalty) for site in self.sites], axis=0)

    def validation_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        """Return the total of each site's, for the same `head`, `scaling` and `penalty`."""
        return np.sum([site.validation_sums(head, scaling, penalty) for site in self.sites], axis=0)
