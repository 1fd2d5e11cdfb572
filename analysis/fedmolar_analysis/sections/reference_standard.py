"""What the labels are, who made them, and how well the raters agreed."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from fedmolar_analysis.render.document import Block, Paragraph, ReportTable
from fedmolar_analysis.render.wording import Wording, listing, percent, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import measure_of
from fedmolar_analysis.results.records import Agreement, ReferenceStandard
from fedmolar_analysis.results.rows import estimate_cells
from fedmolar_analysis.sections.columns import interval_column
from fedmolar_analysis.sections.manuscript import task_in_prose
from fedmolar_analysis.stats.kappa import quadratic_kappa, rated_pairs

_UNRECORDED = "[Authors: state who made the labels, and how.]"
_EDITED = "The manifest was changed after that, so its labels may no longer be those that the raters gave."


def task_blocks(findings: Findings, wording: Wording, standards: Sequence[ReferenceStandard]) -> list[Paragraph]:
    """Return the manuscript's paragraph on the task of `findings`, in `wording`, and on the labels' `standards`."""
    described = list(dict.fromkeys(each.description for each in standards if each.description))
    text = sentences(
        f"The task was {task_in_prose(findings, wording)}.",
        wording.definition or f"A case is one image, labelled {' or '.join(findings.task.classes)}.",
        "The supplement says how each site's labels were made." if described[1:] else "".join(described) or _UNRECORDED,
        any(each.edited for each in standards) and _EDITED,
    )
    return [Paragraph(text, "Task and labels.", see=("rater-agreement",))]


def standard_blocks(standards: Sequence[ReferenceStandard], sites: Sequence[str]) -> list[Block]:
    """Return what `standards` record of the making of the labels.

    `sites` are all of the study's. A record with no sites of its own is about all of them.
    """
    blocks: list[Block] = []
    rows = []
    for standard in standards:
        where = listing(standard.sites) if standard.sites and set(standard.sites) != set(sites) else ""
        if text := sentences(standard.description, standard.edited and _EDITED):
            blocks.append(Paragraph(text, f"At {where}:" if where else ""))
        rows += [{"sites": where, **_cells(agreement)} for agreement in standard.agreements]
    described = [standard for standard in standards if standard.description]
    covered = {site for standard in described for site in standard.sites or sites}
    if described and (lacking := [site for site in sites if site not in covered]):
        blocks.append(Paragraph(f"How the labels were made at {listing(lacking)} is not recorded here."))
    return [*blocks, *([_table(pd.DataFrame(rows))] if rows else [])]


def agreement_of_raters(labels: pd.DataFrame) -> ReferenceStandard:
    """Return the agreement in `labels`, which has a column for each rater: a label, or -1 for no reading."""
    found = [
        Agreement(
            readings=f"Raters {first} and {second}",
            cases=len(one),
            same_label=int((one == other).sum()),
            label_kappa=measure_of(quadratic_kappa(one, other, labels.max(axis=None) + 2, ordered=False)),
        )
        for first, second, one, other in rated_pairs(labels.set_axis(range(1, labels.shape[1] + 1), axis="columns"))
        if len(one)
    ]
    return ReferenceStandard(agreements=tuple(found))


def _cells(agreement: Agreement) -> dict[str, object]:
    return {
        **agreement.model_dump(include={"readings", "cases", "same_label"}),
        **estimate_cells("label_kappa", agreement.label_kappa),
        **estimate_cells("class_kappa", agreement.class_kappa),
        "note": "only one label was given, so there is no κ" if agreement.label_kappa.value is None else "",
    }


def _table(table: pd.DataFrame) -> ReportTable:
    shown = {
        "Sites": table["sites"],
        "Readings": table["readings"],
        "Cases": table["cases"],
        "Same label": [
            f"{alike:,} ({percent(alike / cases)})"
            for alike, cases in zip(table["same_label"], table["cases"], strict=True)
        ],
        "κ of the label": interval_column(table, "label_kappa", 2),
        "Weighted κ of the class": interval_column(table, "class_kappa", 2),
        "note": table["note"],
    }
    caption = sentences(
        "Agreement between readings, before any disagreement was settled. κ (Cohen, 1960) is 0 for agreement by chance "
        "and 1 for full agreement. Its 95% intervals (Fleiss et al., 1969) treat cases as independent.",
        table["class_kappa"].count() and "The κ of the class has quadratic weights.",
    )
    return ReportTable(table, "rater-agreement", caption, pd.DataFrame(shown))
