"""The report on finished models at new cases: the verdict, the figures at home, and what recalibrating would do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.protocol import OperatingPoint
from fedmolar_analysis.plots.forests import Panel, forest
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import (
    capital,
    heading_of,
    in_prose,
    listing,
    number,
    percent,
    probability_text,
    sentences,
    with_interval,
)
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.results.records import Measure, Performance
from fedmolar_analysis.results.rows import Row, estimate_cells, performance_cells, to_frame
from fedmolar_analysis.sections.answer import aucs_in_prose, calls_in_prose, the_model
from fedmolar_analysis.sections.columns import text_column, threshold_columns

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
_COMPARED = ("auc", "sensitivity", "specificity")
# For each verdict: the reply, and what a paper may say of the AUC.
_VERDICTS = {
    "holds": ("Yes, its AUC holds.", "held on new cases"),
    "shifted": ("Its AUC holds, but its threshold does not.", "held on new cases"),
    "worse": ("No, it is worse than at home.", "was lower on new cases than in its own study"),
    "inconclusive": ("Inconclusive.", "was neither shown to hold on new cases, nor to be lower"),
    "unknown": ("There is nothing to compare with.", "could not be compared with that of its own study"),
}
_LEAST_FALL = 0.05
_MOST_IN_PROSE = 3
_MODELS_A_TABLE = 2


class _Outcome(NamedTuple):
    """One model's figures here and at home, the change in each of `_COMPARED`, and a key of `_VERDICTS`."""

    here: Performance
    home: Performance | None
    changes: Mapping[str, Measure]
    verdict: str

    @property
    def fallen(self) -> list[str]:
        """Which of sensitivity and specificity are lower than at home, significantly and by enough to matter."""
        return [
            name
            for name in _COMPARED[1:]
            if (self.changes[name].high or 0) < 0 and (self.changes[name].value or 0) < -_LEAST_FALL
        ]


def _measure(performance: Performance | None, name: str) -> Measure:
    """Where nothing could be pooled, the mean within sites stands for the AUC."""
    if performance and name == "auc" and performance.auc.value is None:
        return performance.within_site_auc
    return getattr(performance, name, Measure())


def change(here: Measure, home: Measure) -> Measure:
    """Return `here` minus `home`, which come from different cases, with limits recovered from theirs (MOVER)."""
    (value, low, high), (before, below, above) = (
        np.array([one.value, one.low, one.high], float) for one in (here, home)
    )
    gap = value - before
    limits = gap - np.hypot(value - low, above - before), gap + np.hypot(high - value, before - below)
    return Measure() if np.isnan(limits).any() else Measure(value=gap, low=limits[0], high=limits[1])


def _outcomes(findings: Findings, at_home: AtHome) -> dict[str, _Outcome]:
    found = {}
    for model in findings.shown.roles.models:
        if here := performance_of(findings.shown, model):
            changes = {name: change(_measure(here, name), _measure(at_home[model], name)) for name in _COMPARED}
            low, high = changes["auc"].low, changes["auc"].high or 0
            # A model that may only guess has nothing to hold.
            holds = low is not None and low > -findings.options.margin and (_measure(here, "auc").low or 0) > 0.5
            verdict = "unknown" if low is None else "holds" if holds else "worse" if high < 0 else "inconclusive"
            one = _Outcome(here, at_home[model], changes, verdict)
            found[model] = one._replace(verdict="shifted") if holds and one.fallen else one
    return found


def verdict_blocks(findings: Findings, at_home: AtHome) -> list[Block]:
    """Return whether each model in `findings` does as well on the new cases as `at_home`, with a figure."""
    outcomes, withheld, blocks = _outcomes(findings, at_home), findings.shown.withheld("test"), list[Block]()
    rows: dict[str, dict[str, Measure]] = {}
    for model, one in outcomes.items():
        here, home = _measure(one.here, "auc"), _measure(one.home, "auc")
        text = sentences(
            f"Its AUC was {in_prose(here)} here"
            + f", and {in_prose(home)} in its own study" * (home.value is not None)
            + ".",
            one.fallen and f"At its threshold, its {listing(one.fallen)} fell significantly.",
            len(outcomes) == 1 and calls_in_prose(findings, model),
        )
        question = f"Does {the_model(findings, model)} do as well on these cases as in its own study?"
        blocks.append(Paragraph(text, f"{question} {_VERDICTS[one.verdict][0]}", "answer"))
        name = f"{model}, " * (len(outcomes) > 1)
        rows |= {f"{name}these cases": {model: here}, f"{name}its own study": {model: home}}
    if withheld or not outcomes:
        reasons = listing(f"{site} ({reason})" for site, reason in withheld.items()) or "any site"
        blocks.append(Paragraph(f"There are no results from {reasons}.", kind="warning"))
    caption = "AUCs with 95% confidence intervals; 0.5 is guessing and 1 is perfect."
    return [*blocks, Figure(forest(Palette(outcomes), Panel("AUC", rows)), "answer", caption)] if rows else blocks


def conclusion(findings: Findings, at_home: AtHome) -> str:
    """Return what a paper may conclude from the `findings` of a validation, beside the figures `at_home`."""
    return sentences(
        *(
            f"The AUC of {the_model(findings, model)} {_VERDICTS[one.verdict][1]}."
            + f" Its {listing(one.fallen)} fell." * bool(one.fallen)
            for model, one in _outcomes(findings, at_home).items()
        )
    )


def next_steps(findings: Findings, at_home: AtHome, phantoms: bool) -> list[Paragraph]:
    """Return what to do about the `findings` of a validation, beside the figures `at_home`, or on `phantoms`."""
    outcomes = _outcomes(findings, at_home).values()
    verdicts = {one.verdict for one in outcomes}
    steps = {
        "Use real images.": phantoms and "Validate on labelled images of patients.",
        "Find the cause.": "worse" in verdicts
        and "Compare the images, crops and labelling with the model's own study, then train again with this site.",
        "Validate on more cases.": "inconclusive" in verdicts and "These are too few to tell whether the AUC holds.",
        "Choose the threshold again.": any(one.fallen for one in outcomes)
        and "Refit it on these cases, and test it on others.",
        "Test it prospectively.": not (phantoms or verdicts & {"worse", "inconclusive"})
        and "Compare the model with clinicians on consecutive patients.",
    }
    return [Paragraph(text, lead) for lead, text in steps.items() if text]


def result_blocks(findings: Findings, at_home: AtHome) -> list[Block]:
    """Return each model's results in `findings` beside its figures `at_home`, in prose and in one table."""
    outcomes, rows = _outcomes(findings, at_home), []
    for model, one in outcomes.items():
        rows.append({"model": model, "cases": "here", **_cells(one.here, one.changes), "verdict": one.verdict})
        rows += [{"model": model, "cases": "at home", **_cells(one.home, {})}] if one.home else []
    text = sentences(
        aucs_in_prose(findings),
        *(
            _changes_in_prose(findings, model, one)
            for model, one in outcomes.items()
            if len(outcomes) <= _MOST_IN_PROSE
        ),
    )
    caption = (
        "Results here and at home, which is on the test cases of the model's own study, with 95% intervals. The ideal "
        "calibration slope is 1, and the ideal intercept 0; a negative intercept means that risks are overstated."
    )
    paragraph = Paragraph(text, "Performance.", see=("beside-home", "roc-pooled"))
    return [paragraph, ReportTable(to_frame(rows), "beside-home", caption, _shown(rows))] if rows else []


def _changes_in_prose(findings: Findings, model: str, outcome: _Outcome) -> str:
    changes = listing(
        f"{in_prose(each, signed=True)} in {name.replace('auc', 'AUC')}"
        for name, each in outcome.changes.items()
        if each.value is not None
    )
    return sentences(
        calls_in_prose(findings, model),
        changes and f"From its own study, {the_model(findings, model)} changed by {changes}.",
        not outcome.home and f"The file of {the_model(findings, model)} holds no figures from its own study.",
    )


def method_blocks(findings: Findings, models: pd.DataFrame) -> list[Paragraph]:
    """Return the methods of the validation with these `findings`, of the `models` that have a row each."""
    described = (
        f"{capital(the_model(findings, row.model))} used the network {row.network}"
        + f", trained at {row.trained_at}" * bool(row.trained_at)
        + "."
        for row in models[:_MOST_IN_PROSE].itertuples()
    )
    text = sentences(
        *described,
        "Nothing was trained here, and each image was prepared as in the model's own study.",
        "A change from that study had a 95% interval from the two studies' own (Zou and Donner, 2008). The AUC held if "
        f"its lower limit exceeded −{findings.options.margin:g}, and was otherwise worse if its upper limit "
        "was below zero.",
    )
    return [Paragraph(text, "Validation.", see=("models",))]


def _cells(performance: Performance, changes: Mapping[str, Measure]) -> Row:
    cells: Row = {"n": performance.cases, "positives": performance.positives, "sites": performance.sites}
    for name in _MEASURES:
        cells |= estimate_cells(name, getattr(performance, name))
    for name, each in changes.items():
        cells |= estimate_cells(f"{name}_change", each)
    return cells


def _shown(rows: list[Row]) -> pd.DataFrame:
    """A column for each set of cases while they are few, since the eye then compares along a row."""
    several = len({row["model"] for row in rows})
    texts = pd.DataFrame(
        {
            "Cases": f"{row['n']:,}",
            "Share positive": "" if row["positives"] is None else percent(row["positives"] / row["n"]),
            "Sites": str(row["sites"]),
            **{
                heading: with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"], digits=digits)
                for name, (heading, digits) in _MEASURES.items()
            },
        }
        for row in rows
    ).set_axis([f"{row['model']}, {row['cases']}" if several > 1 else capital(row["cases"]) for row in rows])
    texts = texts.loc[:, texts.ne("").any()]
    if several > _MODELS_A_TABLE:
        return texts.rename_axis("Model").reset_index()
    return texts.T.rename_axis("Measure").reset_index()


def model_blocks(models: pd.DataFrame) -> list[Block]:
    """Return the table of `models`, which has a row on each one's file."""
    shown = models.drop(columns=["threshold_probability", "weights_sha256"]).rename(columns=heading_of)
    shown["Threshold"] = text_column(models, "threshold_probability", probability_text)
    caption = "What each model's file says of it. A case is called positive when its probability reaches the threshold."
    return [ReportTable(models, "models", caption, shown)]


def recalibration_blocks(findings: Findings, copies: Mapping[str, tuple[str, OperatingPoint]]) -> list[Block]:
    """Return what the `copies`, each a model's file and new operating point, do on the cases of `findings`."""
    lacking = listing(model for model in findings.shown.roles.models if model not in copies)
    blocks = (
        [Paragraph(f"There is none of {lacking}, which could not be calibrated on these cases.")] if lacking else []
    )
    if not copies:
        return [*blocks]
    refitted = findings.example.with_operating_points({model: point for model, (_, point) in copies.items()})
    table = to_frame(
        {"model": model, "file": file, "platt_slope": point.slope, "platt_intercept": point.intercept}
        | performance_cells(refitted, refitted.sample("test"), model, refitted.threshold(model), with_auc=False)
        for model, (file, point) in copies.items()
    )
    shown = {
        "Model": table["model"],
        "File": table["file"],
        **threshold_columns(table),
        "J": text_column(table, "youden_j", lambda value: number(value, 2)),
        "note": table["note"],
    }
    text = (
        "A copy has the same network, and so the same AUC, with its calibration and threshold fitted again on these "
        "cases. The figures below come from the very cases that it was fitted on, so they are too good, and are no "
        "validation. Test a copy on other cases before you rely on it. Nothing else in this report uses it."
    )
    return [
        Paragraph(text),
        ReportTable(table, "recalibrated", "Each copy on the cases that it was fitted on.", pd.DataFrame(shown)),
        *blocks,
    ]
