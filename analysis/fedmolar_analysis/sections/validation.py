"""The report on finished models at new cases: the answer, the figures at home, and what recalibrating would do."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from fedmolar_analysis.evidence.protocol import Evidence, OperatingPoint
from fedmolar_analysis.render.document import Block, Paragraph, ReportTable
from fedmolar_analysis.render.wording import count, listing, number, percent, probability_text, with_interval
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.results.records import Measure, Performance
from fedmolar_analysis.results.rows import Row, performance_cells, to_frame
from fedmolar_analysis.sections.answer import calls_in_prose
from fedmolar_analysis.sections.columns import text_column, threshold_columns
from fedmolar_analysis.task import Endpoint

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


def validation_blocks(findings: Findings, at_home: AtHome) -> list[Block]:
    """Return how each model in `findings` does on the new cases, beside its figures `at_home`."""
    evidence = findings.shown
    here = {model: performance_of(evidence, model) for model in evidence.roles.models}
    blocks: list[Block] = []
    if withheld := evidence.withheld("test"):
        reasons = listing(f"{site} ({reason})" for site, reason in withheld.items())
        blocks.append(Paragraph(f"There are no results from {reasons}.", kind="warning"))
    for model, found in here.items() if len(here) <= _MOST_IN_PROSE else ():
        if found:
            text = " ".join(_sentences(evidence, model, found, at_home[model], findings.endpoint))
            blocks.append(Paragraph(text, f"{model}:", "answer"))
    return [*blocks, *_beside_home(here, at_home)]


def _sentences(
    evidence: Evidence, model: str, here: Performance, home: Performance | None, endpoint: Endpoint
) -> list[str]:
    sample, threshold, said = evidence.sample("test"), evidence.threshold(model), []
    known = [name for name in ("auc", "within_site_auc") if getattr(here, name).value is not None]
    if known:
        label = "AUC" if known[0] == "auc" else "mean within-site AUC"
        text = f"On these {count(here.cases, 'case')} its {label} is {_in_prose(getattr(here, known[0]))}"
        before = getattr(home, known[0]) if home else Measure()
        said.append(f"{text}." if before.value is None else f"{text}, against {_in_prose(before)} at home.")
    else:
        said.append(f"These {count(here.cases, 'case')} give no AUC, which needs both classes.")
    if threshold.value is not None:
        cells = performance_cells(evidence, sample, model, threshold)
        chance = probability_text(cells["threshold_calibrated"])
        said.append(f"At its own threshold, a probability of {chance}, it {calls_in_prose(cells, endpoint)}.")
        if cells["ppv"] is not None and cells["npv"] is not None:
            said.append(
                f"Of its {endpoint.positive} calls {percent(cells['ppv'])} are right, "
                f"and of its {endpoint.negative} calls {percent(cells['npv'])}."
            )
        if home and home.sensitivity.value is not None and home.specificity.value is not None:
            found, cleared = percent(home.sensitivity.value), percent(home.specificity.value)
            said.append(f"At home it found {found} and cleared {cleared}.")
    if cases := sample.per_case:
        expected = percent(evidence.probabilities(model, cases.scores[model]).mean())
        said.append(
            f"Its probabilities expect {expected} of these cases to be {endpoint.positive}, "
            f"and {percent(here.positives / here.cases)} are."
        )
    return said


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


def model_blocks(models: pd.DataFrame) -> list[Block]:
    """Return the table of `models`, which has a row on each one's file."""
    shown = models.drop(columns=["threshold_probability", "weights_sha256"])
    shown = shown.rename(columns=lambda name: name.replace("_", " ").capitalize())
    shown["Threshold"] = text_column(models, "threshold_probability", probability_text)
    caption = "What each model's file says of it. A case is called positive when its probability reaches the threshold."
    return [ReportTable(models, "models", caption, shown)]


def recalibration_blocks(findings: Findings, copies: Mapping[str, tuple[str, OperatingPoint]]) -> list[Block]:
    """Return what the `copies`, each a model's file and new operating point, do on the cases of `findings`."""
    blocks: list[Block] = []
    if lacking := [model for model in findings.shown.roles.models if model not in copies]:
        blocks.append(Paragraph(f"There is none of {listing(lacking)}, which could not be calibrated on these cases."))
    if not copies:
        return blocks
    refitted = findings.example.with_operating_points({model: point for model, (_, point) in copies.items()})
    table = to_frame(
        {"model": model, "file": file, "platt_slope": point.slope, "platt_intercept": point.intercept}
        | performance_cells(refitted, refitted.sample("test"), model, refitted.threshold(model))
        for model, (file, point) in copies.items()
    ).drop(columns=["auc", "auc_low", "auc_high"])
    shown = {"Model": table["model"], "File": table["file"], **threshold_columns(table), "note": table["note"]}
    shown["J"] = text_column(table, "youden_j", lambda value: number(value, 2))
    text = (
        "A copy has the same network, and so the same AUC, with its calibration and threshold fitted again on these "
        "cases. The figures below come from the very cases that it was fitted on, so they are too good, and are no "
        "validation. Test a copy on other cases before you rely on it. Nothing else in this report uses it."
    )
    caption = "Each copy on the cases that it was fitted on."
    return [Paragraph(text), ReportTable(table, "recalibrated", caption, pd.DataFrame(shown)), *blocks]
