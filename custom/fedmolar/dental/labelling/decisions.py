"""From raters' answers to one decision for each case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fedmolar.dental.labelling.key import UNREADABLE, Answer, Key
from fedmolar.dental.labelling.returns import Work
from fedmolar.dental.shapes import SAME_TOOTH, Box

ONE_RATER, AGREEMENT, MAJORITY, SETTLED = DECIDED = ("one rater", "agreement", "majority", "settled")
DISPUTED, UNANSWERED = "disputed", "unanswered"


@dataclass(frozen=True)
class Decision:
    """What became of one case."""

    how: str  # One of DECIDED, or DISPUTED or UNANSWERED.
    readings: dict[str, Answer]  # Each rater's first answer. A settler's is not among them.
    counted: dict[str, Answer]  # The answers that the decision rests on, which agree with each other.

    @property
    def usable(self) -> bool:
        """Whether the case has a label or boxes."""
        return bool(self.counted) and UNREADABLE not in self.counted.values()

    @property
    def answer(self) -> Answer:
        """One of the counted answers."""
        return next(iter(self.counted.values()))

    @property
    def origin(self) -> dict[str, str]:
        """Its cells that say who decided, and how."""
        return {"labelled_by": "; ".join(self.counted), "decided_by": self.how}

    @property
    def why_unused(self) -> str:
        """UNREADABLE, DISPUTED or UNANSWERED; or "" for a usable case."""
        return "" if self.usable else UNREADABLE if self.counted else self.how

    @property
    def subclass(self) -> str:
        """The class that most of the counted answers give, or "" in a tie."""
        (first, most), *others = Counter(map(str, self.counted.values())).most_common()
        return "" if others and others[0][1] == most else first

    @property
    def boxes(self) -> dict[int, Box]:
        """The mean of the counted boxes, edge by edge."""
        drawn = [answer for answer in self.counted.values() if isinstance(answer, dict)]
        return {tooth: Box(*np.mean([boxes[tooth] for boxes in drawn], axis=0)) for tooth in sorted(drawn[0])}


def agree(first: Answer, second: Answer, key: Key) -> bool:
    """Return whether `first` and `second` give the same label under `key`, or the same teeth in like boxes."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(first[tooth].iou(second[tooth]) >= SAME_TOOTH for tooth in first)
    return isinstance(first, str) and isinstance(second, str) and key.label_of(first) == key.label_of(second)


def decide_all(key: Key, works: Sequence[Work], majority: bool) -> list[Decision]:
    """Return a decision for each case of `key` from the `works`. With `majority`, most of its raters decide."""
    readings: list[dict[str, Answer]] = [{} for _ in key.cases]
    settlements: list[dict[str, Answer]] = [{} for _ in key.cases]
    for work in works:
        answers = settlements if work.pack.settles else readings
        for case, (first, *_) in work.readings().items():
            answers[case][work.pack.rater] = first
    return [_decide(read, settled, key, majority) for read, settled in zip(readings, settlements, strict=True)]


def _decide(readings: dict[str, Answer], settled: dict[str, Answer], key: Key, majority: bool) -> Decision:
    if not readings:
        return Decision(UNANSWERED, {}, {})
    if _all_agree(readings, key):
        return Decision(AGREEMENT if len(readings) > 1 else ONE_RATER, readings, readings)
    if settled:
        return Decision(SETTLED, readings, settled)
    for answer in readings.values() if majority else ():
        side = {rater: other for rater, other in readings.items() if agree(answer, other, key)}
        if 2 * len(side) > len(readings) and _all_agree(side, key):
            return Decision(MAJORITY, readings, side)
    return Decision(DISPUTED, readings, {})


def _all_agree(readings: dict[str, Answer], key: Key) -> bool:
    return all(agree(first, second, key) for first, second in combinations(readings.values(), 2))
