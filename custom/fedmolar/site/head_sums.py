"""The sums over one site's cases that a head is fitted from."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fedmolar.training import head as logistic
from fedmolar.training.deviation import Deviation, deviation_head
from fedmolar.training.head import Scaling


@dataclass(eq=False)
class SiteSums:
    """The `CaseSums` of cases that are at hand."""

    features: np.ndarray
    labels: np.ndarray
    training_rows: np.ndarray
    validation_rows: np.ndarray
    deviation_penalty: float | None = None  # If set, the site deviates, under this multiple of the shared penalty.
    _deviations: dict[bytes, Deviation] = field(default_factory=dict)

    def moments(self) -> np.ndarray:
        return logistic.moments(self.features[self.training_rows])

    def training_sums(self, head: np.ndarray, scaling: Scaling | None, penalty: float) -> np.ndarray:
        logits, paid = logistic.logits_of(self.features, head)[self.training_rows], 0.0
        if self.deviation_penalty:
            _, logits, paid = self._deviate(logits, scaling, penalty)
        sums = logistic.loss_and_gradient(self.features, self.labels, self.training_rows, logits)
        sums[0] += paid
        return sums

    def validation_sums(self, head: np.ndarray, scaling: Scaling | None, penalty: float) -> np.ndarray:
        rows = self.validation_rows
        logits = logistic.logits_of(self.features[rows], self.own_head(head, scaling, penalty))
        return np.array([logistic.log_loss(logits, self.labels[rows]), len(rows)])

    def own_head(self, head: np.ndarray, scaling: Scaling | None, penalty: float) -> np.ndarray:
        """The shared head, plus the site's deviation if it has one."""
        if not self.deviation_penalty:
            return head
        assert scaling is not None
        features = self.features[self.training_rows]
        shares, _, _ = self._deviate(logistic.logits_of(features, head), scaling, penalty)
        return head + deviation_head(shares, features, scaling)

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
