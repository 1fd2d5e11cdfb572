"""The tables that a merge writes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fedmolar.dental.formats.boxes import COLUMNS
from fedmolar.dental.labelling.decisions import AGREEMENT, SETTLED, Decision
from fedmolar.dental.labelling.key import Answer, Case, Key, relative
from fedmolar.dental.labelling.returns import Work


def manifest(key: Key, decisions: Sequence[Decision], folder: Path, out: Path) -> pd.DataFrame:
    """Return the usable `decisions` on the crops of `key`, with paths from `out` instead of the labelling `folder`.

    Labels are written as words, since `1` means opposite things in two of a manifest's schemes.
    """
    rows = []
    for case, decision in zip(key.cases, decisions, strict=True):
        if decision.usable:
            label = key.label_of(str(next(iter(decision.counted.values()))))
            row = {"image": relative(folder / case.path, out), "label": label, "subclass": decision.subclass}
            rows.append(row | case.cells | _origin(decision))
    columns = ["image", "label", *([] if key.classes else ["subclass"]), *key.cases[0].cells]
    return pd.DataFrame([*rows, *key.kept], columns=[*columns, "labelled_by", "decided_by"])


def boxes(key: Key, decisions: Sequence[Decision]) -> pd.DataFrame:
    """Return the usable `decisions` on the radiographs of `key` as a boxes table, in whole pixels."""
    rows = []
    for case, decision in zip(key.cases, decisions, strict=True):
        if decision.usable:
            teeth: list[tuple[object, ...]] = [(tooth, *case.in_pixels(box)) for tooth, box in decision.boxes.items()]
            for tooth in teeth or [("",) * 5]:
                rows.append(dict(zip(COLUMNS, (case.name, *tooth), strict=True)) | _origin(decision))
    return pd.DataFrame(rows, columns=[*COLUMNS, "labelled_by", "decided_by"])


def answers(key: Key, works: Sequence[Work]) -> pd.DataFrame:
    """Return every picture of the `works` for `key`. One that was not answered has an empty answer."""
    rows = []
    for work in works:
        seen = set()
        for number, place in enumerate(work.pack.cases, 1):
            showing = "settling" if work.pack.settles else "repeat" if place in seen else "first"
            case = key.cases[place]
            rows.append((work.pack.rater, number, case.name, showing, _written(work.answers.get(number, ""), case)))
            seen.add(place)
    return pd.DataFrame(rows, columns=["rater", "picture", "image", "showing", "answer"])


def disagreements(key: Key, decisions: Sequence[Decision]) -> pd.DataFrame:
    """Return the cases of `key` whose `decisions` had differing answers, be it only in the paper's letter or digit."""
    rows = []
    for case, decision in zip(key.cases, decisions, strict=True):
        given = {rater: _written(answer, case) for rater, answer in decision.readings.items()}
        if len(set(given.values())) > 1 and (decision.how != AGREEMENT or key.task == "classes"):
            outcome = "same label, other class" if decision.how == AGREEMENT else decision.how
            settled = _written(next(iter(decision.counted.values())), case) if decision.how == SETTLED else ""
            rows.append((case.name, outcome, "; ".join(f"{rater}: {text}" for rater, text in given.items()), settled))
    return pd.DataFrame(rows, columns=["image", "outcome", "answers", "settled_as"]).sort_values(
        "outcome", kind="stable"
    )


def left_out(key: Key, decisions: Sequence[Decision]) -> pd.DataFrame:
    """Return the cases of `key` whose `decisions` are not usable, with the reason."""
    rows = [(case.name, each.why_unused) for case, each in zip(key.cases, decisions, strict=True) if not each.usable]
    return pd.DataFrame(rows, columns=["image", "reason"])


def _origin(decision: Decision) -> dict[str, str]:
    return {"labelled_by": "; ".join(decision.counted), "decided_by": decision.how}


def _written(answer: Answer, case: Case) -> str:
    if isinstance(answer, str):
        return answer
    teeth = [f"{tooth} at {tuple(case.in_pixels(box))}" for tooth, box in sorted(answer.items())]
    return " and ".join(teeth) or "neither molar"
