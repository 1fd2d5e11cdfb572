"""How well raters agree with each other and with themselves, before anything is settled."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fedmolar.dental.labelling.decisions import Decision, agree
from fedmolar.dental.labelling.key import UNREADABLE, Answer, Key
from fedmolar.dental.labelling.returns import Work
from fedmolar_analysis.stats.kappa import quadratic_kappa

Figures = dict[str, Any]


def scale_of(key: Key) -> tuple[str, ...]:
    """As in the paper, kappa takes the digit of a class and not its letter."""
    return key.classes or ("1", "2", "3")


def place_of(answer: Answer, key: Key) -> int:
    """A class's place on the scale, or -1 for no rating."""
    if answer == UNREADABLE:
        return -1
    return scale_of(key).index(str(answer) if key.classes else str(answer)[0])


def shared_places(key: Key, decisions: Sequence[Decision], raters: Sequence[str]) -> pd.DataFrame:
    """One column a rater, and one row for each crop that several have answered."""
    rows = [
        [place_of(decision.readings.get(rater, UNREADABLE), key) for rater in raters]
        for decision in decisions
        if len(decision.readings) > 1
    ]
    return pd.DataFrame(rows, columns=list(raters), dtype=int)


def between_raters(key: Key, decisions: Sequence[Decision], raters: Sequence[str]) -> list[Figures]:
    shared = [decision.readings for decision in decisions if len(decision.readings) > 1]
    rows = []
    for first, second in combinations(raters, 2):
        if pairs := [(each[first], each[second]) for each in shared if first in each and second in each]:
            rows.append({"first": first, "second": second} | _figures(pairs, key))
    return rows


def within_raters(key: Key, works: Sequence[Work]) -> list[Figures]:
    rows = []
    for work in works:
        if pairs := [(answers[0], answers[1]) for answers in work.readings().values() if len(answers) > 1]:
            rows.append({"rater": work.pack.rater} | _figures(pairs, key))
    return rows


def _figures(pairs: Sequence[tuple[Answer, Answer]], key: Key) -> Figures:
    """A figure that cannot be computed is None."""
    figures: Figures = {"cases": len(pairs), "agreed": sum(agree(*pair, key) for pair in pairs)}
    if key.task == "boxes":
        drawn = [(one, other) for one, other in pairs if isinstance(one, dict) and isinstance(other, dict)]
        overlaps = [one[tooth].iou(other[tooth]) for one, other in drawn for tooth in one.keys() & other.keys()]
        return figures | {"mean_iou": float(np.mean(overlaps)) if overlaps else None}
    places = np.array([[place_of(answer, key) for answer in pair] for pair in pairs])
    first, second = places[places.min(axis=1) >= 0].T
    kappa = quadratic_kappa(first, second, len(scale_of(key)))
    on_label = quadratic_kappa(np.minimum(first, 1), np.minimum(second, 1), 2)
    return figures | {"kappa": kappa.value, "low": kappa.low, "high": kappa.high, "label_kappa": on_label.value}
