"""Which cases there are and where they went: the paper's Table 1, the split, the flow and the exclusions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from fedmolar_analysis.evidence.predictions import SPLITS
from fedmolar_analysis.evidence.protocol import Sample
from fedmolar_analysis.plots.flow import Box, flow_diagram
from fedmolar_analysis.render.document import Block, Bullets, Figure, Heading, Paragraph, ReportTable
from fedmolar_analysis.render.style import shorten
from fedmolar_analysis.render.wording import Wording, count, listing, percent, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.roles import POOLED, natural_key

_PURPOSES = {"train": "training", "validation": "validation", "test": "testing"}
_SPLITS = {"train": "Training", "validation": "Validation", "test": "Test"}
_READ, _STUDY = "Given to the raters", "In the study"


def counts_blocks(findings: Findings, cases: pd.DataFrame, wording: Wording, lacking: str) -> list[Block]:
    """Return a sentence on the cases and their split, then their tables.

    Args:
        findings: They say which fold is shown.
        cases: Of every `fold`, with `site`, `split` and `label`. It may have `case`, `patient` and `subclass`, or `n`
            where a row is a count.
        wording: The field's words on the subclasses.
        lacking: A sentence on what the counts lack, or "".
    """
    if cases.empty:
        return [Paragraph("No site shared its counts.")]
    fold, folds, endpoint = _shown_fold(findings, cases), cases["fold"].nunique(), findings.endpoint
    cases = cases.assign(n=cases.get("n", 1), patient=cases.get("patient", ""), subclass=cases.get("subclass", ""))
    cases = cases[cases["fold"] == fold]
    sites = sorted(set(cases["site"]) - {POOLED}, key=natural_key)
    groups = {**dict(iter(cases.groupby("site"))), POOLED: cases}
    counts = pd.DataFrame([{"site": site, **_counts(groups[site], cases)} for site in [*sites, POOLED]])
    splits = pd.DataFrame([{"site": site, **_split_counts(groups[site], cases)} for site in [*sites, POOLED]])
    headings = {"negatives": f"{endpoint.negative} (negative)", "positives": f"{endpoint.positive} (positive)"}
    shown = counts.assign(percent_positive=[percent(value / 100, 1) for value in counts["percent_positive"]])
    shown = shown.rename(columns=lambda name: headings.get(name) or _heading(name))
    caption = f"Cases by site and class. {wording.subclasses if cases['subclass'].any() else ''}".strip()
    which = f" That is the split of fold {fold}, one of {folds}." if folds > 1 else ""
    about_splits = f"Cases by site and split.{which}"
    return [
        Paragraph(_in_a_sentence(cases, len(sites), endpoint.positive) + which),
        *([Paragraph(lacking, kind="warning")] if lacking else []),
        ReportTable(counts, "counts", caption, shown),
        ReportTable(splits, "split-counts", about_splits, splits.rename(columns=_heading), "folded"),
    ]


def _shown_fold(findings: Findings, cases: pd.DataFrame) -> int:
    """Where every site withheld its results, the findings name no fold that was run."""
    return findings.example.fold if cases["fold"].eq(findings.example.fold).any() else cases["fold"].min()


def _heading(name: str) -> str:
    return (name[0].upper() + name[1:]).replace("_", " ")


def _count_patients(cases: pd.DataFrame) -> int | None:
    """Two sites may each number their patients from 1."""
    known = cases.loc[cases["patient"] != "", ["site", "patient"]]
    return len(known.drop_duplicates()) + len(cases) - len(known) if len(known) else None


def _counts(rows: pd.DataFrame, cases: pd.DataFrame) -> dict[str, object]:
    total, positives = int(rows["n"].sum()), int(rows["n"][rows["label"] == 1].sum())
    subclasses = sorted(set(cases["subclass"].unique()) - {""})
    return {
        **{f"class_{name}": int(rows["n"][rows["subclass"] == name].sum()) for name in subclasses},
        "negatives": total - positives,
        "positives": positives,
        "total": total,
        "percent_positive": 100 * positives / total if total else float("nan"),
        **({"patients": _count_patients(rows) or total} if cases["patient"].ne("").any() else {}),
    }


def _split_counts(rows: pd.DataFrame, cases: pd.DataFrame) -> dict[str, int]:
    found: dict[str, int] = {}
    for split in (split for split in SPLITS if cases["split"].eq(split).any()):
        part = rows[rows["split"] == split]
        found |= {
            f"{split}_cases": int(part["n"].sum()),
            f"{split}_positives": int(part["n"][part["label"] == 1].sum()),
        }
    return found


def _in_a_sentence(cases: pd.DataFrame, sites: int, positive: str) -> str:
    patients = _count_patients(cases)
    source = (f" from {count(patients, 'patient')}" if patients else "") + (
        f" at {count(sites, 'site')}" if sites else ""
    )
    parts = [
        f"{part['n'].sum():,} for {purpose} ({part['n'][part['label'] == 1].sum():,} {positive})"
        for split, purpose in _PURPOSES.items()
        if len(part := cases[cases["split"] == split])
    ]
    return f"There are {count(int(cases['n'].sum()), 'case')}{source}: {listing(parts)}."


def flow_blocks(
    findings: Findings, cases: pd.DataFrame, standards: Sequence[ReferenceStandard], lacking: str
) -> list[Block]:
    """Return the flow of `cases`, from the raters that `standards` record to the test results in `findings`.

    What the counts are `lacking` goes in the caption, since a figure is copied without the text around it.
    """
    if cases.empty:
        return []
    positive = f"labelled {shorten(findings.endpoint.positive, 16)}"
    boxes = _flow_boxes(cases, findings.shown.sample("test"), positive, standards)
    caption = sentences(
        "Flow of cases.",
        len(boxes) > 2
        and cases["fold"].nunique() > 1
        and "The cases were split anew for each fold, and the ranges are over the folds.",
        lacking
        or ("n" in cases and "These are the counts that the sites sent, so they lack any that a site withheld."),
        "What was left out before the first box is not known here.",
    )
    return [Figure(flow_diagram(boxes), "flow", caption)]


def _flow_boxes(
    cases: pd.DataFrame, tested: Sample, positive: str, standards: Sequence[ReferenceStandard]
) -> list[Box]:
    named = "case" in cases
    cases = cases.assign(n=cases.get("n", 1), patient=cases.get("patient", ""))
    folds = [rows for _, rows in cases.groupby("fold")]

    def distinct(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop_duplicates(["site", "case"]) if named else rows

    def lines(parts: Sequence[pd.DataFrame]) -> list[str]:
        patients = [_count_patients(part) or 0 for part in parts]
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


def exclusion_blocks(
    findings: Findings, cases: pd.DataFrame, warnings: Mapping[str, int], notes: Sequence[str]
) -> list[Block]:
    """Return which test `cases` the `findings` lack, how many `warnings` of each kind the checks gave, and `notes`."""
    text = "Sites shared no single cases. What each one sent, and what it withheld, is listed below."
    if (tested := findings.example.sample("test").per_case) is not None:
        planned = cases[(cases["fold"] == _shown_fold(findings, cases)) & (cases["split"] == "test")]
        planned = planned.assign(n=planned.get("n", 1)).groupby("site")["n"].sum()
        missing = planned.sub(tested.table["site"].value_counts(), fill_value=0).loc[lambda gap: gap > 0]
        text = "No test case was excluded from the analysis. Cases left out before the data came here are not known."
        if len(missing):
            text = (
                f"{count(int(missing.sum()), 'test case')} at {listing(missing.index)} had no scores and were excluded."
            )
    warned = [
        Paragraph(f"{kind}: {amount:,}.", "The data checks warned of", "warning") for kind, amount in warnings.items()
    ]
    return [Heading("Exclusions and checks"), Paragraph(text), *warned, *([Bullets(notes)] if notes else [])]
