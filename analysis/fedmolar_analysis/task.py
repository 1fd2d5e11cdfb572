"""What a study classifies. `Task` alone knows the classes; statistics, thresholds and sharing see its endpoints.

A model's score for a case is one logit where there are two classes, and otherwise a softmax logit for each class.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

MAX_CLASSES = 20
CLASS = "_class"  # The column in which a table for one endpoint keeps the label among all the classes.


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

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Return the log-odds of a yes, from the cases' `scores`."""
        if scores.ndim == 1:
            return scores
        yes = self.answers(np.arange(scores.shape[1])) == 1
        return np.logaddexp.reduce(scores[:, yes], axis=1) - np.logaddexp.reduce(scores[:, ~yes], axis=1)


@dataclass(frozen=True)
class Task:
    """The classes that a model tells apart. A case's label is its class's place in `classes`.

    Attributes:
        classes: The names. Of two, the negative one is first; of grades, the mildest.
        subclasses: Finer classes in which a table may give its labels, each with the label that it counts as.
        ordered: Whether more than two classes are grades.
    """

    classes: tuple[str, ...] = ("negative", "positive")
    subclasses: Mapping[str, int] = field(default_factory=dict, compare=False)
    ordered: bool = False

    @property
    def outputs(self) -> int:
        """How many output units a network has."""
        return len(self.classes)

    @property
    def binary(self) -> bool:
        """Whether there are two classes, so that a threshold decides between them."""
        return len(self.classes) == 2

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """The two-class questions by which a model is judged: each grade and worse, or each class against the rest."""
        if self.binary:
            return (Endpoint(self.classes[0], self.classes[1]),)
        if not self.ordered:
            return tuple(Endpoint(f"not {name}", name, (label,)) for label, name in enumerate(self.classes))
        return tuple(
            Endpoint(f"below {name}", f"{name} or worse", tuple(range(label, self.outputs)))
            for label, name in enumerate(self.classes[1:], 1)
        )

    def columns(self, name: str) -> list[str]:
        """Return a table's columns for a figure of this `name`: one for two classes, and else NAME_CLASS for each."""
        return [name] if self.binary else [f"{name}_{each}" for each in self.classes]

    def with_scores(self, cases: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
        """Return `cases`, which have a `label`, with their `scores` as in a run's predictions."""
        logits = dict(zip(self.columns("logit"), np.reshape(scores, (len(cases), -1)).T, strict=True))
        return cases.assign(label=cases["label"] if self.binary else np.take(self.classes, cases["label"]), **logits)

    def by_endpoint(self, predictions: pd.DataFrame) -> list[pd.DataFrame]:
        """Return a run's `predictions` once for each endpoint, with its 0/1 `label` and its `logit`."""
        if self.binary:
            return [predictions]
        labels = predictions["label"].map(self.classes.index).to_numpy()
        scores = predictions[self.columns("logit")].to_numpy(float)
        return [
            predictions.assign(**{CLASS: labels}, label=one.answers(labels), logit=one.logits(scores))
            for one in self.endpoints
        ]

    def shareable(self, labels: np.ndarray, least: int) -> list[Endpoint]:
        """Return the endpoints whose counts of these `labels` reveal no group of fewer than `least` cases.

        A rare class could be counted by subtraction, so an endpoint that would set it apart from the rest stays too.
        """
        kept: list[Endpoint] = []
        for one in sorted(self.endpoints, key=lambda one: abs(one.answers(labels).mean() - 0.5)):
            answers = [each.answers(np.arange(self.outputs)) for each in (*kept, one)]
            group = np.unique(answers, axis=1, return_inverse=True)[1].ravel()
            if np.bincount(group[labels], minlength=group.max() + 1).min() >= least:
                kept.append(one)
        return kept

    def class_shares(self, yes: np.ndarray) -> np.ndarray:
        """Return each class's probability, as cases x classes, from that of a `yes`, as endpoints x cases."""
        members = [one.answers(np.arange(self.outputs)) for one in self.endpoints]
        return (np.linalg.pinv([*members, np.ones(self.outputs)]) @ [*yes, np.ones(len(yes[0]))]).T


TWO_CLASSES = Task()
