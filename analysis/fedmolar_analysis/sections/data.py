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
from fedmolar_analysis.render.wording import Wording, count, heading_of, listing, percent, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.roles import POOLED, natural_key
from fedmolar_analysis.task import Task

_SPLITS = {"train": "Training", "validation": "Validation", "test": "Testing"}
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
    folds, cases, task = cases["fold"].nunique(), one_fold(findings, cases), findings.task
    groups = {site: cases[cases["site"] == site] for site in sorted(set(cases["site"]) - {POOLED}, key=natural_key)}
    counts, splits = (
        pd.DataFrame({"site": site, **cells(rows, cases, task)} for site, rows in (groups | {POOLED: cases}).items())
        for cells in (_counts, _split_counts)
    )
    headings = {
        column: name + f" ({column[:-1]})" * task.binary
        for column, name in zip(_columns(task), task.classes, strict=True)
    }
    shown = counts.assign(**counts.filter(["percent_positive"]).map(lambda value: percent(value / 100, 1)))
    shown = shown.rename(columns=lambda name: headings.get(name) or heading_of(name))
    caption = sentences("Cases by site and class.", cases["subclass"].any() and wording.subclasses)
    which = folds > 1 and f"That is the split of fold {cases['fold'].iloc[0]}, one of {folds}."
    return [
        Paragraph(sentences(cases_in_prose(findings, cases), _splits_in_prose(cases), which, lacking)),
        ReportTable(counts, "counts", caption, shown),
        ReportTable(
            splits,
            "split-counts",
            sentences("Cases by site and split.", which),
            splits.rename(columns=heading_of),
            "folded",
        ),
    ]


def one_fold(findings: Findings, cases: pd.DataFrame) -> pd.DataFrame:
    """Return the `cases` of the fold that `findings` show, with every column that `counts_blocks` names."""
    # Where every site withheld its results, the findings name no fold that was run.
    fold = findings.example.fold if cases["fold"].eq(findings.example.fold).any() else cases["fold"].min()
    return _completed(cases)[cases["fold"] == fold]


def _completed(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.assign(n=cases.get("n", 1), patient=cases.get("patient", ""), subclass=cases.get("subclass", ""))


def _size(cases: pd.DataFrame, label: int | None = None) -> int:
    """The cases behind these rows, or those with one `label`."""
    return int((cases if label is None else cases[cases["label"] == label])["n"].sum())


def _count_patients(cases: pd.DataFrame) -> int | None:
    """Two sites may each number their patients from 1."""
    known = cases.loc[cases["patient"] != "", ["site", "patient"]]
    return len(known.drop_duplicates()) + len(cases) - len(known) if len(known) else None


def _columns(task: Task) -> list[str]:
    return ["negatives", "positives"] if task.binary else task.columns("labelled")


def _counts(rows: pd.DataFrame, cases: pd.DataFrame, task: Task) -> dict[str, object]:
    subclasses = sorted(set(cases["subclass"].unique()) - {""})
    return {
        **{f"class_{name}": _size(rows[rows["subclass"] == name]) for name in subclasses},
        **{column: _size(rows, label) for label, column in enumerate(_columns(task))},
        "total": _size(rows),
        **({"percent_positive": 100 * _size(rows, 1) / (_size(rows) or float("nan"))} if task.binary else {}),
        **({"patients": _count_patients(rows) or _size(rows)} if cases["patient"].ne("").any() else {}),
    }


def _split_counts(rows: pd.DataFrame, cases: pd.DataFrame, task: Task) -> dict[str, object]:
    return {
        f"{split}_{name}": _size(rows[rows["split"] == split], label)
        for split in SPLITS
        if cases["split"].eq(split).any()
        for label, name in [(None, "cases"), *enumerate(_columns(task))]
        if name != "negatives"
    }


def cases_in_prose(findings: Findings, cases: pd.DataFrame) -> str:
    """Return a sentence on the number and source of the `cases` behind `findings`, or "" if none were counted."""
    cases = one_fold(findings, cases)
    total, patients, sites = _size(cases), _count_patients(cases), set(cases["site"]) - {POOLED}
    if not total:
        return ""
    sizes = {name: _size(cases, label) for label, name in enumerate(findings.task.classes)}
    named = list(sizes.items())[findings.task.binary :]
    if findings.shown.sample("test").noisy and not sites:
        shares = listing(f"{percent(size / total)} labelled {name}" for name, size in named)
        return f"About {total:,} patients were held out for testing, with about {shares}."
    source = f" from {count(patients or 0, 'patient')}" * bool(patients) + f" at {count(len(sites), 'site')}" * bool(
        sites
    )
    opening = "The study had" if "case" in cases else "The sites reported"
    shares = listing(f"{size:,} ({percent(size / total)}) were labelled {name}" for name, size in named)
    return f"{opening} {count(total, 'case')}{source}, of which {shares}."


def _splits_in_prose(cases: pd.DataFrame) -> str:
    parts = [
        f"{_size(part):,} for {purpose.lower()}"
        for split, purpose in _SPLITS.items()
        if len(part := cases[cases["split"] == split])
    ]
    return f"They were split into {listing(parts)}." * (len(parts) > 1)


def flow_blocks(
    findings: Findings, cases: pd.DataFrame, standards: Sequence[ReferenceStandard], lacking: str
) -> list[Block]:
    """Return a paragraph on the `cases` and their flow, from the raters in `standards` to the results in `findings`.

    What the counts are `lacking` goes in the caption, since a figure is copied without the text around it.
    """
    if cases.empty:
        return [Paragraph("No site shared its counts.", "Cases.")]
    positive = f"labelled {shorten(findings.endpoint.positive, 16)}" * findings.task.binary
    boxes = _flow_boxes(cases, findings.shown.sample("test"), positive, standards)
    caption = sentences(
        "Flow of cases.",
        len(boxes) > 2 and cases["fold"].nunique() > 1 and "Ranges are over the folds.",
        lacking
        or ("n" in cases and "These are the counts that the sites sent, so they lack any that a site withheld."),
    )
    text = sentences(
        cases_in_prose(findings, cases), cases["fold"].nunique() == 1 and _splits_in_prose(_completed(cases))
    )
    return [Paragraph(text, "Cases.", see=("flow", "cohort")), Figure(flow_diagram(boxes), "flow", caption)]


def _flow_boxes(
    cases: pd.DataFrame, tested: Sample, positive: str, standards: Sequence[ReferenceStandard]
) -> list[Box]:
    named, cases = "case" in cases, _completed(cases)
    noisy = [f"about {tested.cases:,} patients", *[f"about {tested.positives:,} {positive}"] * tested.binary]
    if tested.noisy and not named:
        return [
            Box(_STUDY, ["not counted, for privacy"], 1, 2),
            Box(_SPLITS["train"], ["not reported"], 0.5, 3, _STUDY),
            Box(_SPLITS["test"], noisy, 1.5, 3, _STUDY),
        ]
    folds = [rows for _, rows in cases.groupby("fold")]

    def distinct(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop_duplicates(["site", "case"]) if named else rows

    def lines(parts: Sequence[pd.DataFrame]) -> list[str]:
        patients = [_count_patients(part) or 0 for part in parts]
        return [
            _spread([*map(_size, parts)], "case") + (" a fold" if len(parts) > 1 else ""),
            *([f"from {_spread(patients, 'patient')}"] if all(patients) else []),
            *[f"{_spread([_size(part, 1) for part in parts])} {positive}"] * bool(positive),
        ]

    everyone = distinct(cases) if named else max(folds, key=_size)
    sites = set(everyone["site"]) - {POOLED}
    boxes = _before_the_study(standards, _size(everyone))
    where = [f"at {count(len(sites), 'site')}"] if sites else []
    boxes.append(Box(_STUDY, [*lines([everyone]), *where], 1, 2, _READ))
    splits, last = [split for split in _SPLITS if cases["split"].eq(split).any()], boxes[-1]
    for place, split in enumerate(splits) if splits != ["test"] else ():
        parts, column = [fold[fold["split"] == split] for fold in folds], place + (3 - len(splits)) / 2
        boxes.append(Box(_SPLITS[split], lines(parts), column, 3, _STUDY))
        last = boxes[-1] if split == "test" else last
    if (lost := _size(distinct(cases[cases["split"] == "test"])) - tested.cases) > 0 and not tested.noisy:
        why = "with no scores" if tested.per_case else "whose results were not shared"
        boxes.append(Box("Not analysed", [count(lost, "case"), why], last.column - 1, 4, last.title, True))
    repeats = ", some more than once" if tested.counted_twice else ""
    over = [f"over {len(folds)} folds{repeats}"] if len(folds) > 1 else []
    analysed = [count(tested.cases, "case"), *over, *[f"{tested.positives:,} {positive}"] * bool(positive)]
    return [*boxes, Box("Analysed", noisy if tested.noisy else analysed, last.column, 5, last.title)]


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
    text = "Sites shared no single cases, so what each one left out is not known here."
    if (tested := findings.example.sample("test").per_case) is not None:
        planned = one_fold(findings, cases).query("split == 'test'").groupby("site")["n"].sum()
        missing = planned.sub(tested.table["site"].value_counts(), fill_value=0).loc[lambda gap: gap > 0]
        text = "No test case was excluded from the analysis. Cases left out before the data came here are not known."
        if len(missing):
            text = (
                f"{count(int(missing.sum()), 'test case')} at {listing(missing.index)} had no scores and were excluded."
            )
    return [
        Heading("Exclusions and checks"),
        Paragraph(text),
        *[
            Paragraph(f"{kind}: {amount:,}.", "The data checks warned of", "warning")
            for kind, amount in warnings.items()
        ],
        *([Bullets(notes)] if notes else []),
    ]
