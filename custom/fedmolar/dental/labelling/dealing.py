"""Which rater sees which case, and in what order."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np


def deal(patients: Sequence[str], raters: int, calibration: int, rng: np.random.Generator) -> list[list[int]]:
    """Each rater's cases: up to `calibration` that all share, and an even part of the rest. Patients stay whole."""
    by_patient = defaultdict(list)
    for case, patient in enumerate(patients):
        by_patient[patient].append(case)
    groups = list(by_patient.values())
    shared: list[int] = []
    rest = []
    for group in (groups[place] for place in rng.permutation(len(groups))):
        if len(shared) + len(group) <= calibration:
            shared += group
        else:
            rest.append(group)
    hands = [list(shared) for _ in range(raters)]
    for group in sorted(rest, key=len, reverse=True):
        min(hands, key=len).extend(group)
    return hands


def in_order(cases: Sequence[int], repeat_percent: float, rng: np.random.Generator) -> list[int]:
    """The cases shuffled, some of them twice. At least a quarter of the cases lie between a case and its repeat."""
    order = [cases[place] for place in rng.permutation(len(cases))]
    gap = math.ceil(len(order) / 4)
    repeats = min(math.ceil(len(order) * repeat_percent / 100), len(order) - gap)
    turns: list[tuple[float, int]] = list(enumerate(order))
    for first in rng.choice(len(order) - gap, repeats, replace=False):
        turns.append((rng.uniform(first + gap, len(order)), order[first]))
    return [case for _, case in sorted(turns)]
