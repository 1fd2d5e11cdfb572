"""The agreement report of a merge. It names raters, but no file and no patient."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from fedmolar.dental.labelling.decisions import DISPUTED, MAJORITY, SETTLED, Decision
from fedmolar.dental.labelling.key import UNREADABLE, Key
from fedmolar.dental.labelling.standard import Agreement, Record
from fedmolar_analysis.render.document import Block, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import number, with_interval
from fedmolar_analysis.sections.agreement import agreement_sections

_MEASURES = {"kappa": ("quadratic-weighted kappa", "crops"), "mean_iou": ("intersection over union", "teeth")}
_DIGITS = " 2A-2C count as 2, and 3A-3C as 3."
_REPEATS = (
    "Hidden repeats came in the same pack as their first showing, so a rater may have recalled some, which overstates "
    "agreement with oneself. Only the first answer counts towards a decision and towards agreement between raters."
)


def merge_sections(
    key: Key,
    decisions: Sequence[Decision],
    disagreements: pd.DataFrame,
    standard: Record,
    between: Agreement,
    within: Agreement,
    open_work: Sequence[str],
) -> list[Section]:
    """Return the report's sections. Where raters share crops, they take in those of `fedmolar agreement`.

    Args:
        key: The labelling folder's key.
        decisions: One for each case.
        disagreements: As the file of that name has them.
        standard: The reference standard.
        between: The raters' agreement with each other.
        within: Their agreement with themselves.
        open_work: A sentence for each thing that is not finished.
    """
    answer: list[Block] = [Paragraph(text, "Not finished:", "warning") for text in open_work]
    answer += [Paragraph(text, kind="answer") for text in headlines(standard, between, within)]
    work = pd.DataFrame(standard["raters"]).rename(columns={"name": "rater"})
    results: list[Block] = [
        ReportTable(work, "work", "Each rater's pictures, repeats included.", work.rename(columns=str.title))
    ]
    methods: list[Block] = [Paragraph(standard["description"])]
    if between.rows:
        results.append(
            _table(between, key, "between-raters", f"Each pair of raters, on the {key.noun}s that both answered.")
        )
    if within.rows:
        results.append(_table(within, key, "within-raters", "Each rater's two answers to the hidden repeats."))
        methods.append(Paragraph(_REPEATS))
    # A report is passed on, and a file's name may be a patient's, so a case goes by its row in a spreadsheet.
    listed = disagreements.assign(image=range(2, len(disagreements) + 2)).rename(columns={"image": "row_in_file"})
    if len(disputes := listed[listed["outcome"].isin([DISPUTED, MAJORITY, SETTLED])]):
        results.append(
            ReportTable(
                disputes,
                "disputes",
                f"The {key.noun}s on which raters disagreed. The file disagreements.csv names them.",
                disputes.rename(columns=lambda name: name.replace("_", " ").capitalize()),
            )
        )
    if between.rows and key.task == "classes":
        raters = work["rater"][work["answered"] > 0].tolist()
        shared = [decision.readings for decision in decisions if len(decision.readings) > 1]
        places = pd.DataFrame({name: [key.place_of(each.get(name, UNREADABLE)) for each in shared] for name in raters})
        scale = f"The categories are {', '.join(key.scale)}, and an answer of unreadable is no rating."
        paired, _, how = agreement_sections(places, key.scale, scale + ("" if key.classes else _DIGITS), key.ordered)
        answer += paired.blocks[1:]  # Its first sentence is among the headlines.
        methods += how.blocks
    return [Section("Answer", answer), Section("Results", results), Section("Methods", methods)]


def headlines(standard: Record, between: Agreement, within: Agreement) -> list[str]:
    """Return the description of the `standard`, and a sentence each on agreement `between` and `within` raters."""
    return [
        standard["description"],
        _headline("Between raters", between, "pair of raters", "no case has two raters' answers"),
        _headline("Each rater with themselves", within, "rater", "no repeat has two answers"),
    ]


def _headline(lead: str, agreement: Agreement, row_is: str, why_not: str) -> str:
    rows, spread = agreement.rows, agreement.spread
    if not rows:
        return f"{lead}: not measured, as {why_not}."
    agreed, compared = (sum(row[column] for row in rows) for column in ("agreed", "cases"))
    text = f"{lead}: {agreed:,} of {compared:,} pairs of answers agree"
    if spread["mean"] is None:
        return f"{text}."
    measure, unit = _MEASURES[agreement.measure]
    behind = sorted(n for row, n in zip(rows, agreement.behind, strict=True) if row[agreement.measure] is not None)
    size = f"{behind[0]:,}" if behind[0] == behind[-1] else f"{behind[0]:,} to {behind[-1]:,}"
    varies = spread["min"] != spread["max"]
    ends = f", from {number(spread['min'])} to {number(spread['max'])}" if varies else ""
    return f"{text}; mean {measure} {number(spread['mean'])} (n = {size} {unit} for each {row_is}){ends}."


def _table(agreement: Agreement, key: Key, name: str, caption: str) -> ReportTable:
    frame = pd.DataFrame(agreement.rows)
    frame = frame.astype(dict.fromkeys(frame.columns[frame.columns.get_loc("agreed") + 1 :], float))
    shown = frame.loc[:, :"agreed"].rename(columns=str.title)
    if key.task == "boxes":
        return ReportTable(frame, name, caption, shown.assign(Teeth=agreement.behind, IoU=frame["mean_iou"]))
    shown["Readable"] = agreement.behind
    shown["κ (95% CI)"] = [*map(with_interval, frame["kappa"], frame["low"], frame["high"])]
    if not key.classes:
        shown["κ for overlap"] = frame["label_kappa"]
    shown["note"] = frame["kappa"].isna().map({True: "no κ: fewer than two categories were used", False: ""})
    return ReportTable(frame, name, caption, shown)
