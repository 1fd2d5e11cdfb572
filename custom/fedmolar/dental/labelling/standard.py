"""The reference standard: who labelled, how disagreements were settled, and how well the raters agreed before that."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from fedmolar.dental.labelling.decisions import DECIDED, DISPUTED, SETTLED, UNANSWERED, Decision, agree
from fedmolar.dental.labelling.key import UNREADABLE, Answer, Key
from fedmolar.dental.labelling.returns import Work
from fedmolar.dental.shapes import SAME_TOOTH
from fedmolar_analysis.render.wording import count, listing, sentences
from fedmolar_analysis.stats.kappa import quadratic_kappa

Record = dict[str, Any]


@dataclass(frozen=True)
class Agreement:
    """How well pairs of readings agree: those of each two raters, or each rater's own two.

    Attributes:
        measure: `kappa` or `mean_iou`.
        rows: The raters and figures of each pair. A figure that cannot be computed is None.
        behind: For each row, how many crops or teeth its measure rests on. Unreadable ones are not among them.
    """

    measure: str
    rows: list[Record]
    behind: list[int]

    @property
    def spread(self) -> Record:
        """The `measure`, with its `mean`, `min` and `max` over the rows."""
        values = [row[self.measure] for row in self.rows if row[self.measure] is not None]
        return {
            "measure": self.measure,
            "mean": fmean(values) if values else None,
            "min": min(values, default=None),
            "max": max(values, default=None),
        }


def measure_agreement(key: Key, works: Sequence[Work]) -> tuple[Agreement, Agreement]:
    """Return how well the raters' `works` on `key` agree: each two on their first answers, and each on its repeats."""
    readings = {work.pack.rater: work.readings() for work in works}
    between = [
        ({"first": first, "second": second}, [(one[case][0], other[case][0]) for case in sorted(one.keys() & other)])
        for (first, one), (second, other) in combinations(readings.items(), 2)
    ]
    within = [
        ({"rater": rater}, [(given[0], given[1]) for given in own.values() if len(given) > 1])
        for rater, own in readings.items()
    ]
    return _agreement(key, between), _agreement(key, within)


def reference_standard(
    key: Key,
    works: Sequence[Work],
    decisions: Sequence[Decision],
    between: Agreement,
    within: Agreement,
    majority: bool,
) -> Record:
    """Return the content of `reference_standard.json`.

    Args:
        key: The labelling folder's key.
        works: The raters' work, without the settlers'.
        decisions: One for each case.
        between: The raters' agreement with each other.
        within: Their agreement with themselves.
        majority: Whether a majority decided.
    """
    used = Counter(decision.how for decision in decisions if decision.usable)
    unused = Counter(decision.why_unused for decision in decisions)
    standard = {
        "format": 1,
        "task": key.task,
        "classes": None if key.task == "boxes" else list(key.labels.classes),
        "scale": None if key.task == "boxes" else list(key.scale),
        "ordered": key.ordered,
        "raters": [
            {"name": work.pack.rater, "pictures": len(work.pack.cases), "answered": len(work.answers)} for work in works
        ],
        "settlers": sorted({rater for decision in decisions if decision.how == SETTLED for rater in decision.counted}),
        "rule": "majority" if majority else "unanimous",
        "cases": len(decisions),
        "shared": sum(len(decision.readings) > 1 for decision in decisions),
        "decided_by": {how: used[how] for how in DECIDED},
        "left_out": {why: unused[why] for why in (UNREADABLE, DISPUTED, UNANSWERED)},
        "between_raters": between.spread | {"pairs": between.rows},
        "within_raters": within.spread | {"raters": within.rows},
    }
    return standard | {"description": _description(standard, key)}


def _agreement(key: Key, compared: Sequence[tuple[Record, list[tuple[Answer, Answer]]]]) -> Agreement:
    agreement = Agreement("mean_iou" if key.task == "boxes" else "kappa", [], [])
    for raters, pairs in compared:
        if pairs:
            figures, behind = _overlap(pairs) if key.task == "boxes" else _kappas(pairs, key)
            counts = {"cases": len(pairs), "agreed": sum(agree(*pair, key) for pair in pairs)}
            agreement.rows.append(raters | counts | figures)
            agreement.behind.append(behind)
    return agreement


def _overlap(pairs: Sequence[tuple[Answer, Answer]]) -> tuple[Record, int]:
    drawn = [(one, other) for one, other in pairs if isinstance(one, dict) and isinstance(other, dict)]
    overlaps = [one[tooth].iou(other[tooth]) for one, other in drawn for tooth in one.keys() & other.keys()]
    return {"mean_iou": fmean(overlaps) if overlaps else None}, len(overlaps)


def _kappas(pairs: Sequence[tuple[Answer, Answer]], key: Key) -> tuple[Record, int]:
    rated = [pair for pair in pairs if UNREADABLE not in pair]
    places = np.array([[key.place_of(pair[side]) for pair in rated] for side in (0, 1)])
    labels = np.array([[key.labels.classes.index(key.label_of(str(pair[side]))) for pair in rated] for side in (0, 1)])
    kappa = quadratic_kappa(places[0], places[1], len(key.scale), key.ordered)
    on_label = quadratic_kappa(labels[0], labels[1], len(key.labels.classes), ordered=False)
    figures = {"kappa": kappa.value, "low": kappa.low, "high": kappa.high, "label_kappa": on_label.value}
    # JSON has no NaN.
    return {name: None if value is None or math.isnan(value) else value for name, value in figures.items()}, len(rated)


def _description(standard: Record, key: Key) -> str:
    """A paragraph for a paper's methods, which names nobody."""
    raters = count(sum(rater["answered"] > 0 for rater in standard["raters"]), "rater")
    read = count(standard["cases"] - standard["left_out"][UNANSWERED], key.noun)
    did, same = "labelled", "the same label"
    if key.task == "boxes":
        drew = "corrected suggested boxes of" if any(case.start for case in key.cases) else "drew boxes around"
        did = f"{drew} the lower third molars on"
        same = f"the same teeth, with an intersection over union of {SAME_TOOTH} or more"
    ways = ("one rater", "agreement of all who answered", "a majority", "a further reading, blind to the others")
    decided = [f"{n:,} by {way}" for way, n in zip(ways, standard["decided_by"].values(), strict=True) if n]
    left_out = [f"{n:,} {why}" for why, n in standard["left_out"].items() if n]
    return sentences(
        f"{raters} {did} {read}, in random order and without file names or each other's answers.",
        key.kept and f"They were chosen with a model's help, and {len(key.kept):,} others kept their earlier label.",
        standard["shared"] and f"Of these, {standard['shared']:,} had several raters, who agreed if they gave {same}.",
        decided and f"Decided: {listing(decided)}.",
        left_out and f"Left out: {listing(left_out)}.",
    )
