"""`reference_standard.json`: who labelled, how disagreements were settled, and how well the raters agreed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fedmolar.dental.labelling.agreement import Figures, between_raters, scale_of, within_raters
from fedmolar.dental.labelling.decisions import DECIDED, DISPUTED, SAME_TOOTH, SETTLED, UNANSWERED, Decision
from fedmolar.dental.labelling.key import UNREADABLE, Key
from fedmolar.dental.labelling.returns import Work
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.render.wording import count, listing

Standard = dict[str, Any]


def reference_standard(key: Key, works: Sequence[Work], decisions: Sequence[Decision], majority: bool) -> Standard:
    rating = [work for work in works if not work.pack.settles]
    raters = [work.pack.rater for work in rating]
    between, within = between_raters(key, decisions, raters), within_raters(key, rating)
    used = Counter(decision.how for decision in decisions if decision.usable)
    unused = Counter(UNREADABLE if each.counted else each.how for each in decisions if not each.usable)
    settlers = {rater for decision in decisions if decision.how == SETTLED for rater in decision.counted}
    measure = "mean_iou" if key.task == "boxes" else "kappa"
    standard = {
        "format": 1,
        "task": key.task,
        "classes": None if key.task == "boxes" else list(key.classes or MOLAR_CLASSES),
        "scale": None if key.task == "boxes" else list(scale_of(key)),
        "raters": [
            {"name": work.pack.rater, "pictures": len(work.pack.cases), "answered": len(work.answers)}
            for work in rating
        ],
        "settlers": sorted(settlers),
        "rule": "majority" if majority else "unanimous",
        "cases": len(decisions),
        "shared": sum(len(decision.readings) > 1 for decision in decisions),
        "decided_by": {how: used[how] for how in DECIDED},
        "left_out": {why: unused[why] for why in (UNREADABLE, DISPUTED, UNANSWERED)},
        "between_raters": {"measure": measure, **_spread(between, measure), "pairs": _plain(between)},
        "within_raters": {"measure": measure, **_spread(within, measure), "raters": _plain(within)},
    }
    return standard | {"description": _description(standard, key)}


def _spread(rows: list[Figures], measure: str) -> dict[str, float | None]:
    values = [row[measure] for row in _plain(rows) if row[measure] is not None]
    if not values:
        return dict.fromkeys(("mean", "min", "max"))
    return {"mean": sum(values) / len(values), "min": min(values), "max": max(values)}


def _plain(rows: list[Figures]) -> list[Figures]:
    """JSON has no NaN."""
    return [
        {name: None if isinstance(value, float) and math.isnan(value) else value for name, value in row.items()}
        for row in rows
    ]


def _description(standard: Standard, key: Key) -> str:
    """A paragraph for a paper's methods, which names nobody."""
    raters = count(sum(rater["answered"] > 0 for rater in standard["raters"]), "rater")
    read = count(standard["cases"] - standard["left_out"][UNANSWERED], key.noun)
    did = "labelled"
    if key.task == "boxes":
        corrects = any(case.start for case in key.cases)
        did = "corrected suggested boxes of" if corrects else "drew boxes around"
        did += " the lower third molars on"
    sentences = [f"{raters} {did} {read}, in random order and without file names or each other's answers."]
    if standard["shared"]:
        same = "the same label"
        if key.task == "boxes":
            same = f"the same teeth, with an intersection over union of {SAME_TOOTH} or more"
        sentences.append(f"Of these, {standard['shared']:,} had several raters, who agreed if they gave {same}.")
    ways = ("one rater", "agreement of all who answered", "a majority", "a further reading, blind to the others")
    if decided := [f"{n:,} by {way}" for way, n in zip(ways, standard["decided_by"].values(), strict=True) if n]:
        sentences.append(f"Decided: {listing(decided)}.")
    if left_out := [f"{n:,} {why}" for why, n in standard["left_out"].items() if n]:
        sentences.append(f"Left out: {listing(left_out)}.")
    return " ".join(sentences)
