"""The flow of cases, from the raters to the results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from fedmolar_analysis.evidence.protocol import Sample
from fedmolar_analysis.plots.flow import Box, flow_diagram
from fedmolar_analysis.reference_standard import ReferenceStandard
from fedmolar_analysis.render.document import Block, Figure
from fedmolar_analysis.render.style import shorten
from fedmolar_analysis.render.wording import count
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.sections.data_flow import count_patients

_SPLITS = {"train": "Training", "validation": "Validation", "test": "Test"}
_READ, _STUDY = "Given to the raters", "In the study"


def flow_blocks(
    cases: pd.DataFrame,
    tested: Sample,
    classes: tuple[str, str],
    standards: Sequence[ReferenceStandard] = (),
    remark: str = "",
) -> list[Block]:
    """`cases` is as for `data_blocks`, but of every `fold`. `tested` are the cases behind the results.

    `remark` says what the counts lack. It goes in the caption, since a figure is copied without the text around it.
    """
    if cases.empty:
        return []
    boxes = flow_boxes(cases, tested, f"labelled {shorten(classes[1], 16)}", standards)
    caption = "Flow of cases."
    if len(boxes) > 2 and cases["fold"].nunique() > 1:
        caption += " The cases were split anew for each fold, and the ranges are over the folds."
    if remark:
        caption += f" {remark}"
    elif "n" in cases:
        caption += " These are the counts that the sites sent, so they lack any that a site withheld."
    caption += (
        f" What was left out before the {'rating' if boxes[0].title == _READ else 'first box'} is not known here."
    )
    return [Figure(flow_diagram(boxes), "flow", caption)]


def flow_boxes(cases: pd.DataFrame, tested: Sample, positive: str, standards: Sequence[ReferenceStandard]) -> list[Box]:
    named = "case" in cases
    cases = cases.assign(n=cases.get("n", 1), patient=cases.get("patient", ""))
    folds = [rows for _, rows in cases.groupby("fold")]

    def distinct(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop_duplicates(["site", "case"]) if named else rows

    def lines(parts: Sequence[pd.DataFrame]) -> list[str]:
        patients = [count_patients(part) or 0 for part in parts]
        return [
            _spread([part["n"].sum() for part in parts], "case") + (" a fold" if len(parts) > 1 else ""),
            *([f"from {_spread(patients, 'patient')}"] if all(patients) else []),
            f"{_spread([part['n'][part['label'] == 1].sum() for part in parts])} {positive}",
        ]

    everyone = distinct(cases) if named else max(folds, key=lambda fold: fold["n"].sum())
    sites = set(everyone["site"]) - {POOLED}
    boxes = _before_the_study(standards, int(everyone["n"].sum()))
    where = [f"at {count(len(sites), 'site')}"] if sites else []
    *sizes, positives = lines([everyone])
    boxes.append(Box(_STUDY, [*sizes, *where, positives], 1, 2, _READ))
    splits, last = [split for split in _SPLITS if cases["split"].eq(split).any()], boxes[-1]
    for column, split in enumerate(splits, int(len(splits) < 3)) if splits != ["test"] else ():
        boxes.append(Box(_SPLITS[split], lines([fold[fold["split"] == split] for fold in folds]), column, 3, _STUDY))
        last = boxes[-1] if split == "test" else last
    if (lost := int(distinct(cases[cases["split"] == "test"])["n"].sum()) - tested.cases) > 0:
        why = "with no scores" if tested.per_case else "whose results were not shared"
        boxes.append(Box("Not analysed", [count(lost, "case"), why], 1 if last.column == 2 else 2, 4, last.title, True))
    repeats = ", some more than once" if tested.counted_twice else ""
    over = [f"over {len(folds)} folds{repeats}"] if len(folds) > 1 else []
    analysed = [count(tested.cases, "case"), *over, f"{tested.positives:,} {positive}"]
    return [*boxes, Box("Analysed", analysed, last.column, 5, last.title)]


def _before_the_study(standards: Sequence[ReferenceStandard], cases: int) -> list[Box]:
    """Only where the records account for every case of the study."""
    read = sum(standard.read or 0 for standard in standards)
    left_out = sum((Counter(standard.left_out) for standard in standards), Counter[str]())
    if not read or read - left_out.total() != cases:
        return []
    reasons = [f"{number:,} {shorten(reason, 28)}" for reason, number in left_out.items()]
    return [
        Box(_READ, [count(read, "case")], 1, 0),
        *([Box("Left out", reasons, 2, 1, _READ, True)] if reasons else []),
    ]


def _spread(numbers: Sequence[int], noun: str = "") -> str:
    low, high = int(min(numbers)), int(max(numbers))
    most = count(high, noun) if noun else f"{high:,}"
    return f"{low:,} to {most}" if low < high else most
