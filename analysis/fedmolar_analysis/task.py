"""What a study classifies. `Task` alone knows the classes; statistics, thresholds and sharing see its endpoints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Endpoint:
    """A two-class question about a case.

    Attributes:
        negative: The answer "no", as a report names it.
        positive: The answer "yes".
        members: The labels of the classes for which the answer is yes.
    """

    negative: str
    positive: str
    members: tuple[int, ...] = (1,)

    @property
    def names(self) -> tuple[str, str]:
        """The names of the answers 0 and 1."""
        return self.negative, self.positive

    def answers(self, labels: np.ndarray) -> np.ndarray:
        """Return 1 for each of the task's `labels` that answers yes, and 0 for the others."""
        return np.isin(labels, self.members).astype(int)


@dataclass(frozen=True)
class Task:
    """The classes that a model tells apart. A case's label is its class's place in `classes`.

    Attributes:
        classes: The names, the negative class first.
        subclasses: Finer classes in which a table may give its labels, each with the label that it counts as.
    """

    classes: tuple[str, ...] = ("negative", "positive")
    subclasses: Mapping[str, int] = field(default_factory=dict, compare=False)

    @property
    def outputs(self) -> int:
        """How many output units a network has."""
        return len(self.classes)

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """The two-class questions by which a model is judged."""
        negative, positive = self.classes
        return (Endpoint(negative, positive),)
