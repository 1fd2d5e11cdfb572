"""The agreement report of a merge."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from fedmolar.dental.labelling.agreement import Figures, scale_of, shared_places
from fedmolar.dental.labelling.decisions import Decision
from fedmolar.dental.labelling.key import Key
from fedmolar.dental.labelling.standard import Standard
from fedmolar_analysis.render.document import Block, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import number, with_interval
from fedmolar_analysis.sections.agreement import agreement_sections

_MEASURES = {"kappa": "quadratic-weighted kappa", "mean_iou": "intersection over union"}


def merge_sections(
    key: Key, decisions: Sequence[Decision], standard: Standard, open_work: Sequence[str]
) -> list[Section]:
    """The report of `fedmolar agreement`, where raters share crops, within the account of the whole labelling."""
    warnings = [Paragraph(text, "Not finished:", "warning") for text in open_work]
    answer: list[Block] = [*warnings, *(Paragraph(text, kind="answer") for text in headlines(standard))]
    work = pd.DataFrame(standard["raters"]).rename(columns={"name": "rater"})
    results: list[Block] = [
        ReportTable(work, "work", "Each rater's pictures, repeats included.", work.rename(columns=str.title))
    ]
    methods: list[Block] = [Paragraph(standard["description"])]
    if pairs := standard["between_raters"]["pairs"]:
        results.append(
            _table(pairs, key, "between-raters", f"Each pair of raters, on the {key.noun}s that both answered.")
        )
    if repeats := standard["within_raters"]["raters"]:
        results.append(_table(repeats, key, "within-raters", "Each rater's two answers to the hidden repeats."))
        methods.append(Paragraph(_REPEATS))
    if pairs and key.task == "classes":
        places = shared_places(key, decisions, work["rater"][work["answered"] > 0].tolist())
        scale = f"The categories are {', '.join(scale_of(key))}, and an answer of unreadable is no rating."
        if not key.classes:
            scale += " 2A-2C count as 2, and 3A-3C as 3."
        paired, _, how = agreement_sections(places, scale_of(key), scale)
        answer += paired.blocks[1:]  # Its first sentence is among the headlines.
        methods += how.blocks
    return [Section("Answer", answer), Section("Results", results), Section("Methods", methods)]


_REPEATS = (
    "Hidden repeats came in the same pack as their first showing, so a rater may have recalled some, which overstates "
    "agreement with oneself. Only the first answer counts towards a decision and towards agreement between raters."
)


def headlines(standard: Standard) -> list[str]:
    between, within = standard["between_raters"], standard["within_raters"]
    return [
        standard["description"],
        _headline("Between raters", between, between["pairs"], "no case has two raters' answers"),
        _headline("Each rater with themselves", within, within["raters"], "no repeat has two answers"),
    ]


def _headline(lead: str, spread: Figures, rows: list[Figures], why_not: str) -> str:
    if not rows:
        return f"{lead}: not measured, as {why_not}."
    agreed, compared = (sum(row[column] for row in rows) for column in ("agreed", "cases"))
    text = f"{lead}: {agreed:,} of {compared:,} pairs of answers agree"
    if spread["mean"] is not None:
        text += f"; mean {_MEASURES[spread['measure']]} {number(spread['mean'])}"
    if spread["min"] != spread["max"]:
        text += f", from {number(spread['min'])} to {number(spread['max'])}"
    return text + "."


def _table(rows: list[Figures], key: Key, name: str, caption: str) -> ReportTable:
    frame = pd.DataFrame(rows)
    frame = frame.astype(dict.fromkeys(frame.columns[frame.columns.get_loc("agreed") + 1 :], float))
    shown = frame.loc[:, :"agreed"].rename(columns=str.title)
    if key.task == "boxes":
        shown["Mean IoU"] = frame["mean_iou"]
    else:
        shown["κ (95% CI)"] = [*map(with_interval, frame["kappa"], frame["low"], frame["high"])]
        shown["note"] = frame["kappa"].isna().map({True: "no κ: fewer than two categories were used", False: ""})
        if not key.classes:
            shown.insert(len(shown.columns) - 1, "κ for overlap", frame["label_kappa"])
    return ReportTable(frame, name, caption, shown)
