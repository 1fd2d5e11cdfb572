"""The report on finished models at new cases: the answer, the figures at home, and what recalibrating would do."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from fedmolar_analysis.evidence.frozen import Frozen
from fedmolar_analysis.performance import Measure, Performance
from fedmolar_analysis.render.document import Block, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import count, listing, number, percent, probability_text, with_interval
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.performance import performance_of
from fedmolar_analysis.results.rows import Row, performance_cells, to_frame
from fedmolar_analysis.sections.answer import calls_in_prose
from fedmolar_analysis.sections.columns import text_column, threshold_columns
from fedmolar_analysis.sections.decisions import calibration_section, decision_section
from fedmolar_analysis.sections.pooled import pairs_section, pooled_section
from fedmolar_analysis.sections.sites import sites_section, subgroups_section

# By model; None where its file holds no figures.
AtHome = Mapping[str, Performance | None]

_MEASURES = {
    "auc": ("AUC", 3),
    "within_site_auc": ("Mean within-site AUC", 3),
    "sensitivity": ("Sensitivity", 2),
    "specificity": ("Specificity", 2),
    "brier": ("Brier score", 3),
    "calibration_slope": ("Calibration slope", 2),
    "calibration_intercept": ("Calibration intercept", 2),
}
_MOST_IN_PROSE = 3
_MODELS_A_TABLE = 2


def validation_results(findings: Findings) -> list[Section]:
    """The sections of a study's report that choose nothing on the cases."""
    sections = (pooled_section, pairs_section, sites_section, subgroups_section, calibration_section, decision_section)
    return [section(findings) for section in sections]


def validation_answer(evidence: Frozen, at_home: AtHome, classes: tuple[str, str]) -> list[Block]:
    here = {model: performance_of(evidence, model) for model in evidence.roles.models}
    blocks: list[Block] = []
    if withheld := evidence.withheld("test"):
        reasons = listing(f"{site} ({reason})" for site, reason in withheld.items())
        blocks.append(Paragraph(f"There are no results from {reasons}.", kind="warning"))
    for model, found in here.items() if len(here) <= _MOST_IN_PROSE else ():
        if found:
            text = " ".join(_sentences(evidence, model, found, at_home[model], classes))
            blocks.append(Paragraph(text, f"{model}:", "answer"))
    return [*blocks, *_beside_home(here, at_home)]


def _sentences(
    evidence: Frozen, model: str, here: Performance, home: Performance | None, classes: tuple[str, str]
) -> list[str]:
    sample, threshold, sentences = evidence.sample("test"), evidence.threshold(model), []
    known = [name for name in ("auc", "within_site_auc") if getattr(here, name).value is not None]
    if known:
        label = "AUC" if known[0] == "auc" else "mean within-site AUC"
        text = f"On these {count(here.cases, 'case')} its {label} is {_in_prose(getattr(here, known[0]))}"
        before = getattr(home, known[0]) if home else Measure()
        sentences.append(f"{text}." if before.value is None else f"{text}, against {_in_prose(before)} at home.")
    else:
        sentences.append(f"These {count(here.cases, 'case')} give no AUC, which needs both classes.")
    if threshold.value is not None:
        cells = performance_cells(evidence, sample, model, threshold)
        chance = probability_text(cells["threshold_calibrated"])
        sentences.append(f"At its own threshold, a probability of {chance}, it {calls_in_prose(cells, classes)}.")
        if cells["ppv"] is not None and cells["npv"] is not None:
            sentences.append(
                f"Of its {classes[1]} calls {percent(cells['ppv'])} are right, and of its {classes[0]} calls "
                f"{percent(cells['npv'])}."
            )
        if home and home.sensitivity.value is not None and home.specificity.value is not None:
            found, cleared = percent(home.sensitivity.value), percent(home.specificity.value)
            sentences.append(f"At home it found {found} and cleared {cleared}.")
    if cases := sample.per_case:
        expected = percent(evidence.probabilities(model, cases.scores[model]).mean())
        sentences.append(
            f"Its probabilities expect {expected} of these cases to be {classes[1]}, "
            f"and {percent(here.positives / here.cases)} are."
        )
    return sentences


def _in_prose(measure: Measure) -> str:
    return with_interval(measure.value, measure.low, measure.high).replace("(", "(95% CI ")


def _beside_home(here: AtHome, at_home: AtHome) -> list[Block]:
    found = {
        (model, where): figures[model]
        for model in here
        for where, figures in (("here", here), ("at home", at_home))
        if figures[model]
    }
    blocks: list[Block] = []
    if rows := [{"model": model, "cases": where, **_cells(each)} for (model, where), each in found.items() if each]:
        caption = (
            "Each model on these cases and at home, with 95% intervals. At home means on the test cases of the study "
            "that made it. The ideal calibration slope is 1, and the ideal intercept 0."
        )
        blocks.append(ReportTable(to_frame(rows), "beside-home", caption, _shown(rows)))
    if without := [model for model, figures in at_home.items() if figures is None]:
        text = f"The file of {listing(without)} holds no figures from its own study, so there are none to compare with."
        blocks.append(Paragraph(text, kind="note"))
    return blocks


def _cells(performance: Performance) -> Row:
    cells: Row = {"n": performance.cases, "positives": performance.positives, "sites": performance.sites}
    for name in _MEASURES:
        measure = getattr(performance, name)
        cells |= {name: measure.value, f"{name}_low": measure.low, f"{name}_high": measure.high}
    return cells


def _shown(rows: list[Row]) -> pd.DataFrame:
    """A column for each set of cases while they are few, since the eye then compares along a row."""
    texts = pd.DataFrame(
        {
            "Cases": f"{row['n']:,}",
            "Share positive": percent(row["positives"] / row["n"]),
            "Sites": str(row["sites"]),
            **{
                heading: with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"], digits=digits)
                for name, (heading, digits) in _MEASURES.items()
            },
        }
        for row in rows
    ).set_axis([f"{row['model']}, {row['cases']}" for row in rows])
    texts = texts.loc[:, texts.ne("").any()]
    if len({row["model"] for row in rows}) > _MODELS_A_TABLE:
        return texts.rename_axis("Model").reset_index()
    return texts.T.rename_axis("Measure").reset_index()


def recalibration_section(refitted: Frozen | None, files: Mapping[str, str]) -> Section:
    """`files` names the copy of each model that has one."""
    if refitted is None:
        return Section("A recalibrated copy", [])
    rows = []
    for model, decision in refitted.decisions.items():
        row: Row = {"model": model, "file": files.get(model), "note": decision.platt.note}
        if model in files:
            row |= {"platt_slope": decision.platt.slope, "platt_intercept": decision.platt.intercept}
            row |= performance_cells(refitted, refitted.sample("test"), model, refitted.threshold(model))
        rows.append({name: value for name, value in row.items() if not name.startswith("auc")})
    if not files:
        reasons = "; ".join(f"{row['model']}: {row['note']}" for row in rows)
        return Section("A recalibrated copy", [Paragraph(f"There is none. {reasons}.")])
    table = to_frame(rows)
    shown = {"Model": table["model"], "File": table["file"], **threshold_columns(table), "note": table["note"]}
    shown["J"] = text_column(table, "youden_j", lambda value: number(value, 2))
    text = (
        "A copy has the same network, and so the same AUC, with its calibration and threshold fitted again on these "
        "cases. The figures below come from the very cases that it was fitted on, so they are too good, and are no "
        "validation. Test a copy on other cases before you rely on it. Nothing else in this report uses it."
    )
    caption = f"Each copy on the cases that it was fitted on. The threshold rule is {refitted.options.threshold_rule}."
    blocks: list[Block] = [Paragraph(text), ReportTable(table, "recalibrated", caption, pd.DataFrame(shown))]
    return Section("A recalibrated copy", blocks)
